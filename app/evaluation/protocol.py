"""Open-set cross-validation: tests a configuration on photos and people that it was not trained on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from app.evaluation.configuration import Configuration
from app.evaluation.dataset import Dataset, Rows
from app.recognition.acceptance import AcceptanceRule, Ruling, in_crowd
from app.recognition.arrays import Labels, nth_photo, sum_by_person
from app.recognition.crowding import NEIGHBOURHOOD, CrowdDetector
from app.recognition.decision import SAMPLE_SIZE, centred, estimate_strangers, unit

FOLDS = 6  # each person is a stranger in one fold, and has one photo held out in each of the other five
PROBES_EACH = 10  # the most photos of one stranger that are used

# One record for each probe.
Attempts = NDArray[np.void]
ATTEMPT = np.dtype(
    [
        ("mated", bool),  # the person is enrolled
        ("rank", np.int64),  # of the right person, from 1; 0 for a stranger
        ("score", np.float64),  # the nominee's, on the scale that decides
        ("threshold", np.float64),
        ("guarded", bool),  # turned away, whatever the score, by the response rule's check on similarity
        ("accepted", bool),
    ]
)


@dataclass(frozen=True)
class Fold:
    """The rows of a dataset that are enrolled, and the rows that are then identified."""

    enrolled: Rows
    probes: Rows


def split(labels: Labels) -> list[Fold]:
    """Divide photos into folds by their (photos,) labels.

    A photo is at most once a mated probe and once a stranger's probe. A person's only photo is never a mated probe.
    """
    rng = np.random.default_rng(0)
    _, person, counts = np.unique(labels, return_inverse=True, return_counts=True)
    nth = nth_photo(person, rng)
    stranger_in = (rng.permutation(len(counts)) % FOLDS)[person]
    mated_in = np.where((counts[person] > 1) & (nth < FOLDS - 1), (stranger_in + 1 + nth) % FOLDS, -1)

    folds = []
    for fold in range(FOLDS):
        strangers = (stranger_in == fold) & (len(counts) > 2)  # two people must remain to be told apart
        mated = mated_in == fold
        probes = np.flatnonzero(mated | (strangers & (nth < PROBES_EACH)))
        if len(probes):
            folds.append(Fold(np.flatnonzero(~strangers & ~mated), probes))
    return folds


def cross_validate(candidate: Configuration, dataset: Dataset, target_fpir: float) -> Iterator[Attempts]:
    """Yield each fold's attempts. The probes and their order are the same for every configuration."""
    for fold in split(dataset.labels):
        yield attempt(candidate, dataset, fold, target_fpir)


def attempt(candidate: Configuration, dataset: Dataset, fold: Fold, target_fpir: float) -> Attempts:
    """Enrol and train on one part of `dataset`, thresholds included, and identify the other."""
    labels = dataset.labels[fold.enrolled]
    people, columns = np.unique(labels, return_inverse=True)
    sums = sum_by_person(dataset.vectors[fold.enrolled], columns).astype(np.float32)
    templates = centred(unit(sums), dataset.prior)
    strangers = estimate_strangers(templates[:SAMPLE_SIZE], dataset.prior)
    rule = AcceptanceRule.of(dataset.prior, strangers, len(people), target_fpir)
    crowds = CrowdDetector.of(dataset.prior, templates[:SAMPLE_SIZE], len(people))
    probes = dataset.samples("embedding", fold.probes)
    similarities = probes @ templates.T
    closest = np.argpartition(-similarities, min(NEIGHBOURHOOD, len(people) - 1), axis=1)[:, :NEIGHBOURHOOD]

    recogniser = None
    if not candidate.is_stored_templates:
        recogniser = candidate.train(dataset.samples(candidate.features, fold.enrolled), labels)
    scores = recogniser.scores(dataset.samples(candidate.features, fold.probes)) if recogniser else similarities
    ranking = np.argsort(-scores, axis=1, kind="stable")
    is_right = people[ranking] == dataset.labels[fold.probes, None]
    ranks = np.where(is_right.any(axis=1), is_right.argmax(axis=1) + 1, 0)

    records = []
    for row, nominee in enumerate(ranking[:, 0]):
        decide = partial(rule.for_model, recogniser, float(scores[row, nominee])) if recogniser else rule.for_closest
        crowding = partial(crowds.crowding, probes[row], templates[nominee], templates[closest[row]])
        ruling = in_crowd(decide, float(similarities[row, nominee]), crowding)
        records.append(_record(int(ranks[row]), ruling))
    return np.array(records, ATTEMPT)


def _record(rank: int, ruling: Ruling) -> tuple[bool, int, float, float, bool, bool]:
    """One row of ATTEMPT."""
    if ruling.response_threshold is None:
        return rank > 0, rank, ruling.similarity, ruling.threshold, False, ruling.accepted
    return rank > 0, rank, ruling.score, ruling.response_threshold, not ruling.is_similar_enough, ruling.accepted


def probe_labels(labels: Labels) -> Labels:
    """Whose photo each attempt of `cross_validate` is, for a dataset with these labels."""
    return np.concatenate([labels[:0], *(labels[fold.probes] for fold in split(labels))])


def joined(folds: list[Attempts]) -> Attempts:
    """Join several folds' attempts into one array."""
    return np.concatenate([np.zeros(0, ATTEMPT), *folds])


def identified(attempts: Attempts) -> NDArray[np.bool_]:
    """Which probes were accepted under the right name."""
    return np.asarray(attempts["accepted"] & (attempts["rank"] == 1))
