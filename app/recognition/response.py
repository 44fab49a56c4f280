"""The threshold t of the regression paper's rule (equation 2), which accepts on the cosine between responses."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import scipy

from app.recognition.arrays import Matrix

MIN_PEOPLE = 10  # responses span the enrolled people, so among a few everyone resembles someone
FLOOR = 0.1  # a model of identical photos scores everyone zero, which must never pass
_ALMOST_ONE = 1 - 1e-6


@dataclass(frozen=True)
class Calibration:
    """The distribution of a stranger's best cosine, after Fisher's transform (arctanh)."""

    mean: float
    sd: float
    strangers: int  # the number of people measured; people count here, not photos
    people: int  # the number of people in the gallery

    @classmethod
    def of(cls, best_scores: Matrix, strangers: int, people: int) -> Self:
        """Measure it from the (probes,) best scores of `strangers` people, for a gallery of `people`."""
        z = np.arctanh(np.clip(best_scores.astype(np.float64), -_ALMOST_ONE, _ALMOST_ONE))
        return cls(float(z.mean()), float(z.std(ddof=1)), strangers, people)

    def threshold(self, target_fpir: float) -> float:
        """The cosine that a stranger's best score reaches at the rate `target_fpir`."""
        # A normal tail would let too many in: a small gallery's spread is uncertain, and a large one's is skewed.
        deviations = max(_after_few(self.strangers, target_fpir), _best_of_many(self.people, target_fpir))
        return max(float(np.tanh(self.mean + self.sd * deviations)), FLOOR)


def _after_few(seen: int, rate: float) -> float:
    """How many standard deviations a new draw exceeds at `rate`, if `seen` draws gave the estimate (Student's t)."""
    return float(-scipy.special.stdtrit(seen - 1, rate) * np.sqrt(1 + 1 / seen))


@lru_cache
def _best_of_many(draws: int, rate: float) -> float:
    """How many standard deviations above its mean the largest of `draws` normal scores lies at `rate`."""
    quantiles = scipy.special.ndtri(((np.arange(1000) + 0.5) / 1000) ** (1 / draws))
    return float((-scipy.special.ndtri(rate / draws) - quantiles.mean()) / quantiles.std())
