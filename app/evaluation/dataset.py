"""A gallery's photos, as training and evaluation see them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from app.recognition.arrays import Labels, Samples
from app.recognition.decision import Prior, Vectors, centred
from app.recognition.method import Limit

Rows = NDArray[np.int64]

SAMPLED_PHOTOS_EACH = 20  # so that a few much-photographed people do not fill a sample


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled photos: their vectors, and a way to load their other features."""

    labels: Labels  # (photos,): any number for each person
    vectors: Vectors  # (photos, d): unit length, not centred
    prior: Prior
    load: Callable[[str, Rows], Samples]  # the "pixels" or "gabor" features of some rows

    @property
    def photo_counts(self) -> Labels:
        return np.unique(self.labels, return_counts=True)[1]

    def samples(self, features: str, rows: Rows | None = None) -> Samples:
        """The `features` of `rows`, or of every photo, in the form that a recogniser takes."""
        if rows is None:
            rows = np.arange(len(self.labels))
        return centred(self.vectors[rows], self.prior) if features == "embedding" else self.load(features, rows)

    def sample(self, limit: Limit) -> "Dataset":
        """Return all people if they fit `limit`, else a fixed random sample. Its features are loaded only once."""
        rows = np.arange(len(self.labels)) if limit.admits(self.photo_counts) else self._draw(limit)
        loaded = cache(lambda features: self.load(features, rows))
        return Dataset(self.labels[rows], self.vectors[rows], self.prior, lambda features, some: loaded(features)[some])

    def _draw(self, limit: Limit) -> Rows:
        rng = np.random.default_rng(0)
        people = rng.permutation(np.unique(self.labels))[: limit.people]
        rows = np.flatnonzero(np.isin(self.labels, people))
        photos = [rng.permutation(rows[self.labels[rows] == person])[:SAMPLED_PHOTOS_EACH] for person in people]
        return np.sort(np.concatenate(photos)[: limit.photos])
