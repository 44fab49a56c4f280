"""Open-set cross-validation, and the report card of the rates that it measured."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, NotRequired

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from app.evaluation.configuration import Configuration, Dataset, Rows
from app.recognition.arrays import Labels, nth_photo, sum_by_person
from app.recognition.crowding import NEIGHBOURHOOD, CrowdDetector
from app.recognition.decision import SAMPLE_SIZE, centred, estimate_strangers, unit
from app.recognition.recogniser import AcceptanceRule, Ruling, in_crowd

FOLDS = 6  # each person is a stranger in one fold, and has one photo held out in each of the other five
PROBES_EACH = 10  # the most photos of one stranger that are used
ENOUGH_PROBES = 30
ENOUGH_PEOPLE = 5
Z_95 = 1.959964

# One record for each probe.
Attempts = NDArray[np.void]
ATTEMPT = np.dtype(
    [
        ("person", np.int64),  # the label of the probe
        ("mated", bool),  # the person is enrolled
        ("rank", np.int64),  # of the right person, from 1; 0 for a stranger
        ("score", np.float64),  # the nominee's, on the scale that decides
        ("threshold", np.float64),
        ("guarded", bool),  # turned away, whatever the score, by the response rule's check on similarity
        ("accepted", bool),
    ]
)


class Rate(TypedDict):
    """`count` out of `of`, with its 95% Wilson interval. The rate is null when nothing could be tried."""

    count: int
    of: int
    rate: float | None
    low: float
    high: float


class Rates(TypedDict):
    rank1: Rate
    identified: Rate
    misnamed: Rate
    strangers_accepted: Rate


class Report(Rates):
    """Cross-validated on the gallery, holding out both single photos and whole people."""

    people: int
    photos: int
    sampled: bool
    target_fpir: float
    too_small: bool
    notes: list[str]
    # The next two are missing from report cards that were made before they were added.
    templates: NotRequired[Rates]  # what an untrained gallery does with the same probes
    warning: NotRequired[str | None]  # if the model is worse than that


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
    labels, probed = dataset.labels[fold.enrolled], dataset.labels[fold.probes]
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
    is_right = people[ranking] == probed[:, None]
    ranks = np.where(is_right.any(axis=1), is_right.argmax(axis=1) + 1, 0)

    records = []
    for row, nominee in enumerate(ranking[:, 0]):
        decide = partial(rule.for_model, recogniser, float(scores[row, nominee])) if recogniser else rule.for_closest
        crowding = partial(crowds.crowding, probes[row], templates[nominee], templates[closest[row]])
        ruling = in_crowd(decide, float(similarities[row, nominee]), crowding)
        records.append(_record(probed[row], ranks[row], ruling))
    return np.array(records, ATTEMPT)


def _record(person: int, rank: int, ruling: Ruling) -> tuple[int, bool, int, float, float, bool, bool]:
    """One row of ATTEMPT."""
    if ruling.response_threshold is None:
        scores = ruling.similarity, ruling.threshold, False
    else:
        scores = ruling.score, ruling.response_threshold, not ruling.is_similar_enough
    return person, rank > 0, rank, *scores, ruling.accepted


def joined(folds: Iterable[Attempts]) -> Attempts:
    """Join several folds' attempts into one array."""
    return np.concatenate([np.zeros(0, ATTEMPT), *folds])


def identified(attempts: Attempts) -> NDArray[np.bool_]:
    """Which probes were accepted under the right name."""
    return np.asarray(attempts["accepted"] & (attempts["rank"] == 1))


def report_card(attempts: Attempts, tested: Dataset, gallery: Dataset, target_fpir: float) -> Report:
    """Summarise the `attempts` made on `tested`, which is `gallery` or a sample of it."""
    mated, strangers = attempts[attempts["mated"]], attempts[~attempts["mated"]]
    people, photos = len(tested.photo_counts), len(tested.labels)
    sampled = photos < len(gallery.labels)
    too_small = people < ENOUGH_PEOPLE or min(len(mated), len(strangers)) < ENOUGH_PROBES
    rates = rates_of(attempts)

    notes = []
    if too_small:
        notes.append(
            f"The gallery is too small to tell: that takes {ENOUGH_PEOPLE} people and {ENOUGH_PROBES} held-out photos "
            f"each of enrolled people and of strangers, and it gave {people}, {len(mated)} and {len(strangers)}."
        )
    if not len(mated):
        notes.append("Nobody has a second photo to hold out, so identification could not be measured.")
    if rates["strangers_accepted"]["low"] > target_fpir:
        notes.append(
            "More strangers were accepted than the target allows. Look for one person enrolled under two ids, "
            "or lower target_fpir."
        )
    elif len(strangers) < (needed := math.ceil(3 / target_fpir)):  # the rule of three
        notes.append(
            f"{len(strangers):,} attempts by strangers cannot confirm a rate of {target_fpir:g}; "
            f"that takes about {needed:,}."
        )
    if sampled:
        notes.append(
            f"Measured on a sample of {people:,} people and {photos:,} photos. "
            "A gallery with more people has a higher threshold, and identifies somewhat fewer."
        )
    return Report(
        people=people,
        photos=photos,
        sampled=sampled,
        target_fpir=target_fpir,
        rank1=rates["rank1"],
        identified=rates["identified"],
        misnamed=rates["misnamed"],
        strangers_accepted=rates["strangers_accepted"],
        too_small=too_small,
        notes=notes,
    )


def rates_of(attempts: Attempts) -> Rates:
    """The four rates of a report card."""
    mated, strangers = attempts[attempts["mated"]], attempts[~attempts["mated"]]
    return Rates(
        rank1=rate(mated["rank"] == 1),
        identified=rate(identified(mated)),
        misnamed=rate(mated["accepted"] & (mated["rank"] > 1)),
        strangers_accepted=rate(strangers["accepted"]),
    )


def rate(outcomes: NDArray[np.bool_]) -> Rate:
    """The share of true values in `outcomes`, with its 95% Wilson interval."""
    count, total = int(outcomes.sum()), len(outcomes)
    if not total:
        return Rate(count=0, of=0, rate=None, low=0.0, high=1.0)
    centre = (count + Z_95**2 / 2) / (total + Z_95**2)
    margin = Z_95 * math.sqrt(count * (total - count) / total + Z_95**2 / 4) / (total + Z_95**2)
    low, high = max(0.0, round(centre - margin, 6)), round(centre + margin, 6)
    return Rate(count=count, of=total, rate=round(count / total, 6), low=low, high=high)


def clearly_worse(new: Rates, serving: Rates, target_fpir: float) -> str | None:
    """Say in which rate `new` is worse than `serving`, so far that each lies outside the other's interval."""

    def exceeds(more: Rate, less: Rate) -> bool:
        if more["rate"] is None or less["rate"] is None:
            return False
        return more["rate"] > less["high"] and less["rate"] < more["low"]

    def counts(name: Literal["identified", "misnamed", "strangers_accepted"], what: str) -> str:
        ours, theirs = (f"{each[name]['count']:,} of {each[name]['of']:,}" for each in (new, serving))
        return f"{what.format(ours)}, and what serves now {theirs}"

    if exceeds(serving["identified"], new["identified"]):
        return counts("identified", "it identified {} held-out photos")
    if exceeds(new["misnamed"], serving["misnamed"]) and new["misnamed"]["low"] > target_fpir:
        return counts("misnamed", "it gave the wrong name to {} held-out photos")
    strangers = new["strangers_accepted"]
    if exceeds(strangers, serving["strangers_accepted"]) and strangers["low"] > target_fpir:
        return counts("strangers_accepted", "it accepted {} strangers")
    return None


def interval(measured: Rate) -> str:
    """Format a rate's 95% interval."""
    return f"{measured['low']:.1%} to {measured['high']:.1%}"


def percent(measured: Rate) -> str:
    """Format a rate as a percentage, or "-" if nothing was tried."""
    return "-" if measured["rate"] is None else f"{measured['rate']:.1%}"
