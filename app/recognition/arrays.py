"""The array shapes that every method shares, and a few small operations on them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # loads each part on first use, which keeps the server's start short
from numpy.typing import NDArray

Samples = NDArray[Any]  # (photos, d) vectors, or (photos, height, width) grey crops
Matrix = NDArray[np.floating[Any]]
Labels = NDArray[np.int64]
Arrays = dict[str, NDArray[Any]]

TINY = 1e-12
BATCH = 64  # probes scored at a time, which bounds a method's working memory


def unit_rows(rows: Matrix) -> Matrix:
    """Scale (..., d) `rows` to length one along the last axis. The dtype is kept, and zero stays zero."""
    scaled: Matrix = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), TINY)
    return scaled


def sum_by_person(rows: Matrix, labels: Labels) -> Matrix:
    """Add up each person's rows: (photos, d) -> (people, d). `labels` are (photos,), numbered from 0.

    This is Y'X for the one-hot matrix Y, without building Y.
    """
    photos = np.arange(len(labels))
    sums: Matrix = scipy.sparse.csr_array((np.ones(len(labels), rows.dtype), (labels, photos))) @ rows
    return sums


def nth_photo(labels: Labels, rng: np.random.Generator) -> Labels:
    """Number each person's photos 0, 1, ... in a random order: (photos,) labels -> (photos,) numbers."""
    shuffled = np.lexsort((rng.random(len(labels)), labels))
    ordered = labels[shuffled]
    nth = np.empty(len(labels), np.int64)
    nth[shuffled] = np.arange(len(labels)) - np.searchsorted(ordered, ordered)
    return nth


def in_batches(score: Callable[[Samples], Matrix], samples: Samples) -> Matrix:
    """Call `score` on BATCH samples at a time, and join the results into one (probes, people) matrix."""
    return np.concatenate([score(samples[start : start + BATCH]) for start in range(0, len(samples), BATCH)])
