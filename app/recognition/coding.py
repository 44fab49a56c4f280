"""The solver of collaborative representation (Zhu, Zhang, Hu and Shiu, equations 1 and 2).

A probe y is written as a combination of all photos, the columns of M: rho = (M'M + lambda I)^-1 M'y. The closest person
is the one with the smallest residual r_k = |y - M_k rho_k| / |rho_k|, where M_k and rho_k belong to person k.
"""

from collections.abc import Sequence

import numpy as np

from app.recognition.arrays import TINY, Labels, Matrix

FLAT = 1e-3  # a shorter vector is rounding error, which must not be scaled up to length one


class Roster:
    """An order of the photos in which people with the same number of photos form one block.

    Each block is then one array operation, with no loop over people.
    """

    def __init__(self, labels: Labels) -> None:
        counts = np.bincount(labels)
        by_person = np.lexsort((labels, counts[labels]))
        self._photos_each, people = np.unique(counts, return_counts=True)
        self._ends = np.cumsum(self._photos_each * people)
        blocks = zip(np.split(by_person, self._ends[:-1]), self._photos_each, strict=True)
        self.order = np.concatenate([rows.reshape(-1, each).T.ravel() for rows, each in blocks])
        self.people = np.argsort(counts, kind="stable")  # the label of each block's people, block after block

    def blocks(self, values: Matrix) -> list[Matrix]:
        """Split (..., photos) `values`, in this order, into one (..., photos each, people) view for each block."""
        return [
            values[..., start:end].reshape(*values.shape[:-1], each, -1)
            for start, end, each in zip([0, *self._ends], self._ends, self._photos_each, strict=False)
        ]


class Coder:
    """Solves the ridge problem for a stack of dictionaries, each (d, photos), in the roster's order, not normalised.

    It does not keep the dictionaries. The caller passes them again with the probes, so that overlapping patches can be
    views of the same images.
    """

    def __init__(self, dictionaries: Sequence[Matrix], roster: Roster, ridge: float, remove_mean: bool) -> None:
        self._roster = roster
        self._remove_mean = remove_mean
        m = np.array(dictionaries, np.float64)
        if remove_mean:
            m -= m.mean(axis=1, keepdims=True)
        scales = _reciprocal_lengths(m.mT)[:, None]
        m *= scales
        self._by_photos = m.shape[2] <= m.shape[1]
        gram = m.mT @ m if self._by_photos else m @ m.mT
        self._inverse = np.linalg.inv(gram + ridge * np.eye(gram.shape[1])).astype(np.float32)
        self._scales = scales.astype(np.float32)
        self._own_grams = [np.einsum("sdik,sdjk->sijk", own, own) for own in roster.blocks(m.astype(np.float32))]

    def fitness(self, dictionaries: Sequence[Matrix], probes: Matrix) -> Matrix:
        """Score (stack, probes, d) `probes`; return (stack, probes, people), in the roster's order.

        The score is 1 / r_k^2 = |rho_k|^2 / |y - M_k rho_k|^2. A flat probe scores zero for everyone.
        """
        y = self._level(probes.astype(np.float64))  # the inverse would magnify any mean left by rounding
        y = (y * _reciprocal_lengths(y)[..., None]).astype(np.float32)
        if self._by_photos:
            likeness = self._correlate(dictionaries, y)
            rho: Matrix = likeness @ self._inverse
        else:  # the same rho is M'(MM' + lambda I)^-1 y
            both = np.concatenate([y, self._level(y @ self._inverse)], axis=1)
            likeness, rho = np.split(self._correlate(dictionaries, both), 2, axis=1)
        blocks = map(_fitness, self._roster.blocks(rho), self._roster.blocks(likeness), self._own_grams)
        return np.concatenate(list(blocks), axis=2)

    def _correlate(self, dictionaries: Sequence[Matrix], vectors: Matrix) -> Matrix:
        """M'v. If v has zero mean, the result is the same as with zero-mean dictionaries."""
        products = np.empty((*vectors.shape[:2], self._scales.shape[2]), np.float32)
        for v, dictionary, product in zip(vectors, dictionaries, products, strict=True):
            np.matmul(v, dictionary, out=product)
        products *= self._scales
        return products

    def _level(self, vectors: Matrix) -> Matrix:
        return vectors - vectors.mean(axis=-1, keepdims=True) if self._remove_mean else vectors


def _fitness(rho: Matrix, likeness: Matrix, own_grams: Matrix) -> Matrix:
    """|y - M_k rho_k|^2 = 1 + rho_k'(M_k'M_k rho_k - 2 M_k'y), so nothing is reconstructed."""
    slope = np.einsum("sijk,spjk->spik", own_grams, rho)
    slope -= 2 * likeness
    residuals = 1 + np.einsum("spik,spik->spk", rho, slope)
    return np.asarray(np.einsum("spik,spik->spk", rho, rho) / np.maximum(residuals, TINY))


def _reciprocal_lengths(vectors: Matrix) -> Matrix:
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))
    return np.asarray(np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > FLAT))
