"""Finds the few templates worth scoring exactly, among up to millions."""

import faiss
import numpy as np
from numpy.typing import NDArray

from app.recognition.decision import Vectors

LENGTH = 128
TRAINING_ROWS = 4096


class Shortlist:
    """32 bytes a template (faiss PQ64x4fs), in the same rows as the index it serves."""

    def __init__(self, vectors: Vectors) -> None:
        self._faiss = faiss.IndexPQFastScan(vectors.shape[1], 64, 4, faiss.METRIC_INNER_PRODUCT)
        self._faiss.train(np.ascontiguousarray(vectors[:: max(1, len(vectors) // TRAINING_ROWS)]))
        self._faiss.add(vectors)
        self._packer = self._faiss.get_CodePacker()  # type: ignore[attr-defined]

    def write(self, rows: NDArray[np.intp], vectors: Vectors) -> None:
        """Rows past the end must follow on from it, in order."""
        known = rows < self._faiss.ntotal
        if known.any():
            # In place, because faiss's own removal moves every later row.
            blocks = faiss.rev_swig_ptr(self._faiss.codes.get(), self._faiss.codes.size())
            blocks = blocks.reshape(-1, self._packer.block_size)
            for row, code in zip(rows[known], self._faiss.pq.compute_codes(vectors[known]), strict=True):
                self._packer.pack_1(code, int(row), blocks)
        if not known.all():
            self._faiss.add(vectors[~known])

    def search(self, vector: Vectors) -> NDArray[np.intp]:
        rows: NDArray[np.intp] = self._faiss.search(vector[None], LENGTH)[1][0]
        return rows[rows >= 0]
