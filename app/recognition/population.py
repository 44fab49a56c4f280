"""Measures a cautious prior for a network that has none, from the vectors of many different people."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from app.errors import Invalid
from app.recognition.arrays import Labels, sum_by_person
from app.recognition.decision import Prior, Vectors, unit

MIN_PEOPLE = 100
MAX_COMPARED = 2_000  # people whose pairwise scores are used
MIN_MATED = 30  # photos of people who have another, before their scores are used

# A site's people are more alike than a general population. These margins are the ones that SFace's own prior has.
MEAN_MARGIN = 0.9  # in measured standard deviations
SD_FACTOR = 1.2
FLOOR_SDS = 3.25
MIN_TAIL = 1.05

TAIL_PAIRS = 25  # the tail is measured at the score that this many pairs exceed
SAME_PERSON_SDS = 6.0  # a pair this far above the median is taken for one person under two labels
MAX_FLOOR = 0.8


@dataclass(frozen=True)
class MeasuredPopulation:
    """A network's prior, and how much data it was measured on."""

    prior: Prior
    same_person_floor: float  # a photo less similar than this to a template is taken for someone else
    people: int
    photos: int


def measure_population(vectors: Vectors, labels: Labels) -> MeasuredPopulation:
    """Measure a prior from (photos, d) `vectors` and their (photos,) labels. One photo a person is enough.

    Raise `Invalid` if there are too few people, or if the vectors do not tell people apart.
    """
    _, person, photo_counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(photo_counts) < MIN_PEOPLE:
        raise Invalid(
            "too_few_people", f"Calibration needs at least {MIN_PEOPLE} different people, and got {len(photo_counts)}."
        )
    if not np.isfinite(vectors).all():
        raise _unusable("some of its numbers are not finite")
    vectors = unit(vectors)
    sums = sum_by_person(vectors, person).astype(np.float32)
    centre = unit(sums).mean(axis=0)
    if np.linalg.norm(centre) > 0.999:
        raise _unusable("every face gets almost the same vector")

    strangers = _stranger_scores(unit(unit(sums) - centre))
    mean, sd = float(strangers.mean()), float(strangers.std())
    floor = same_person_floor = mean + FLOOR_SDS * sd
    if not 0 < floor < MAX_FLOOR:
        raise _unusable("different people get very similar vectors")
    if (has_another := photo_counts[person] > 1).sum() >= MIN_MATED:
        photos, others = vectors[has_another], unit(sums[person] - vectors)[has_another]
        mated = np.vecdot(unit(photos - centre), unit(others - centre))
        if np.median(mated) < floor:
            raise _unusable("photos of one person are hardly more similar than photos of two")
        same_person_floor = min(floor, float(np.quantile(mated, 0.01)))

    share = TAIL_PAIRS / len(strangers)
    tail = (float(np.quantile(strangers, 1 - share)) - mean) / (sd * -NormalDist().inv_cdf(share))
    prior = Prior(centre, mean + MEAN_MARGIN * sd, SD_FACTOR * sd, floor, max(tail, MIN_TAIL))
    return MeasuredPopulation(prior, same_person_floor, len(photo_counts), len(labels))


def _stranger_scores(templates: Vectors) -> Vectors:
    """The scores of all pairs of centred (people, d) templates, without the pairs that are clearly one person."""
    sample = templates[np.random.default_rng(0).permutation(len(templates))[:MAX_COMPARED]]
    scores: Vectors = (sample @ sample.T)[np.triu_indices(len(sample), 1)]
    return np.asarray(scores[scores <= np.median(scores) + SAME_PERSON_SDS * scores.std()])


def _unusable(cause: str) -> Invalid:
    return Invalid("unusable_network", f"The network does not tell these people apart: {cause}.")
