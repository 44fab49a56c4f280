"""An approximate search that finds the few templates worth scoring exactly, among up to millions."""

import math

import faiss
import numpy as np
from numpy.typing import NDArray

from app.recognition.decision import Vectors, unit

LENGTH = 128
TRAINING_ROWS = 4096
MAX_CODES = 256  # for one template; faiss adds up their scores in 16 bits


class Shortlist:
    """Compressed copies of an index's templates, in the same rows. Two numbers share one 4-bit code (faiss PQ4fs).

    The codebook does not depend on the gallery, so every replica has the same shortlist, whatever the order of changes.
    It is trained on random vectors, and a fixed random rotation makes the templates look like those.
    """

    def __init__(self, vectors: Vectors) -> None:
        size = vectors.shape[1]
        codes = min(math.ceil(size / 2), MAX_CODES)
        padded = codes * math.ceil(size / codes)
        rng = np.random.default_rng(0)
        self._rotation = np.linalg.qr(rng.standard_normal((padded, padded)))[0][:size].astype(np.float32)
        self._faiss = faiss.IndexPQFastScan(padded, codes, 4, faiss.METRIC_INNER_PRODUCT)
        self._faiss.train(unit(rng.standard_normal((TRAINING_ROWS, padded), np.float32)))
        self._faiss.add(vectors @ self._rotation)
        self._packer = self._faiss.get_CodePacker()  # type: ignore[attr-defined]

    def write(self, rows: NDArray[np.intp], vectors: Vectors) -> None:
        """Store (n, d) `vectors` in `rows`. New rows must follow the last one, in order."""
        rotated = vectors @ self._rotation
        known = rows < self._faiss.ntotal
        if known.any():
            # In place, because faiss's own removal moves every later row.
            blocks = faiss.rev_swig_ptr(self._faiss.codes.get(), self._faiss.codes.size())
            blocks = blocks.reshape(-1, self._packer.block_size)
            for row, code in zip(rows[known], self._faiss.pq.compute_codes(rotated[known]), strict=True):
                block, place = divmod(int(row), self._packer.nvec)  # faiss refuses a place from 32,768 on
                self._packer.pack_1(code, place, blocks[block : block + 1])
        if not known.all():
            self._faiss.add(rotated[~known])

    def search(self, vector: Vectors) -> NDArray[np.intp]:
        """The rows of at most LENGTH templates that are about the closest to a (d,) vector."""
        (scores,), (rows,) = self._faiss.search(vector[None] @ self._rotation, LENGTH)
        # Which of the rows that tie for the last place faiss returns depends on their order, so none is kept.
        kept = scores > scores[-1] if scores[0] > scores[-1] else True
        return np.asarray(rows[kept & (rows >= 0)], np.intp)
