"""Similarity between faces, and the threshold at which a gallery accepts strangers at a stated rate."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

MIN_TARGET_FPIR = 1e-6
MAX_TARGET_FPIR = 0.1
SAMPLE_SIZE = 256  # people whose pairwise scores describe a gallery
SAME_PERSON_SDS = 4.0  # a pair this far above the rest is taken for one person under two ids


@dataclass(frozen=True)
class Prior:
    """What is assumed about a pipeline's scores before any are measured in a gallery."""

    centre: Vectors  # the population's mean vector
    mean: float  # of the similarity between strangers
    sd: float
    floor: float  # no threshold is ever lower
    tail: float = 1.0  # how much further out the highest scores lie than a normal curve puts them
    whitening: Vectors | None = None  # (d, d); gives centred vectors about the same variance in every direction


@dataclass(frozen=True)
class Strangers:
    """The distribution of the similarity between two different people in one gallery."""

    mean: float
    sd: float
    floor: float
    tail: float = 1.0

    def threshold(self, target_fpir: float, people: int) -> float:
        """The similarity that a stranger reaches with any of `people` templates at the rate `target_fpir`.

        It is mean + tail * sd * z, where a normal variable exceeds z with probability target_fpir / people.
        """
        if not MIN_TARGET_FPIR <= target_fpir <= MAX_TARGET_FPIR:
            raise ValueError(f"target_fpir {target_fpir} is out of range")
        deviations = self.tail * -NormalDist().inv_cdf(target_fpir / max(people, 1))
        return max(self.mean + self.sd * deviations, self.floor)


def unit(vectors: Vectors) -> Vectors:
    """Scale (..., d) `vectors` to length one along the last axis, as float32. Zero stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)


def template_of(vectors: Vectors) -> Vectors:
    """The (d,) template of one person: the unit mean of their (photos, d) vectors."""
    return unit(vectors.mean(axis=0))


def centred(vectors: Vectors, prior: Prior) -> Vectors:
    """Subtract the population mean from (..., d) vectors and scale to length one.

    The dot product of two centred vectors is their `similarity`.
    """
    return unit(vectors - prior.centre)


def each_against_the_rest(vectors: Vectors, prior: Prior) -> Vectors:
    """The similarity of each of one person's (photos, d) vectors to the template of their others."""
    others = unit(vectors.sum(axis=0) - vectors)
    return np.asarray((centred(vectors, prior) * centred(others, prior)).sum(axis=1))


def whitened(vectors: Vectors, prior: Prior) -> Vectors:
    """Centred (..., d) `vectors` with the directions in which all people vary most turned down, of length one."""
    return vectors if prior.whitening is None else unit(vectors @ prior.whitening)


def estimate_strangers(templates: Vectors, prior: Prior) -> Strangers:
    """Estimate the stranger scores from centred (people, d) `templates`, at most SAMPLE_SIZE of them.

    The scores between them are blended with the prior. The prior alone is not enough, because people photographed by
    one camera score higher with each other.
    """
    scores = _between_different_people(templates, prior)
    people = len(scores)
    if people < 2:
        return Strangers(prior.mean, prior.sd, prior.floor, prior.tail)
    pairs = scores[np.triu(np.ones_like(scores, dtype=bool), 1)]
    weight = (people - 1) / (people + 4)
    variance = float(pairs.var(ddof=1)) if people >= 3 else prior.sd**2
    return Strangers(
        mean=weight * float(pairs.mean()) + (1 - weight) * prior.mean,
        sd=(weight * variance + (1 - weight) * prior.sd**2) ** 0.5,
        floor=prior.floor,
        tail=prior.tail,
    )


def _between_different_people(templates: Vectors, prior: Prior) -> Vectors:
    """The (people, people) scores, keeping only the first id of anyone enrolled twice."""
    templates = templates[np.isfinite(templates).all(axis=1)]
    scores: Vectors = templates @ templates.T
    earlier = np.tri(len(scores), k=-1, dtype=bool)
    # The limit is relative to the gallery's median, so that many similar people are not taken for one person.
    # With fewer than four people, one duplicate pair could be the median.
    usual = max(prior.mean, float(np.median(scores[earlier]))) if len(scores) >= 4 else prior.mean
    distinct = ~(earlier & (scores > usual + SAME_PERSON_SDS * prior.sd)).any(axis=1)
    return np.asarray(scores[np.ix_(distinct, distinct)])
