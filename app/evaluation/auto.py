"""Compares configurations on one gallery, and keeps the simplest unless another is clearly better."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import scipy
from typing_extensions import TypedDict

from app.errors import Invalid
from app.evaluation.configuration import Configuration
from app.evaluation.dataset import Dataset
from app.evaluation.protocol import FOLDS, Attempts, cross_validate, identified, joined
from app.evaluation.report import Report, report_card
from app.recognition.arrays import Labels
from app.recognition.method import Limit
from app.recognition.params import About
from app.recognition.subspace import LINEAR_LIMITS

Progress = Callable[[float, str], None]  # the share done, and what is being done

# The simplest first, then the most promising, since time may run out.
SHORTLIST = [
    ("template", "embedding", "threshold"),
    ("kpcr", "embedding", "response"),
    ("pcr", "gabor", "response"),
    ("plsr", "embedding", "response"),
    ("plsr", "embedding", "threshold"),
    ("lda", "embedding", "threshold"),
    ("pcr", "gabor", "threshold"),
    ("pcr", "pixels", "threshold"),
    ("pcr", "pixels", "response"),
]
SIGNIFICANCE = 0.2  # a site has about a hundred probes: at this level, three gained and none lost is significant
QUICK_SAMPLE = Limit(people=2_000, photos=6_000)  # for methods whose cost is linear in the photos
SAMPLE = Limit(people=200, photos=800)


@dataclass(frozen=True)
class AutoParams:
    budget_seconds: Annotated[float, About("Time for comparing; the first candidate always finishes.", 0, 3600)] = 60


class Comparison(TypedDict):
    """One configuration's result. It has a report only if it was tried; otherwise `detail` says why not."""

    method: str
    features: str
    decision: str
    status: Literal["tried", "unsuitable", "out_of_time"]
    chosen: bool
    detail: str | None
    seconds: float
    report: Report | None


@dataclass(frozen=True)
class Trial:
    """A configuration that was cross-validated, with its results."""

    candidate: Configuration
    attempts: Attempts
    report: Report
    seconds: float


@dataclass(frozen=True)
class Contest:
    """The trials of one comparison, and the one that was chosen."""

    trials: list[Trial]
    winner: Trial
    comparison: dict[Configuration, Comparison]


def shortlist(features: str | None, decision: str | None) -> list[Configuration]:
    """The configurations that `auto` tries, limited to the given `features` and `decision`."""
    Configuration.parse("plsr", features, decision=decision)  # only to refuse an invalid choice
    return [
        Configuration.parse(method, its_features, decision=its_decision)
        for method, its_features, its_decision in SHORTLIST
        if features in (None, its_features) and decision in (None, its_decision)
    ]


def refusals(candidates: Sequence[Configuration], photo_counts: Labels) -> dict[Configuration, Invalid]:
    """Return why each unsuitable configuration cannot be trained. If none can be trained, raise the first reason."""
    reasons = {}
    for candidate in candidates:
        try:
            candidate.check(photo_counts)
        except Invalid as reason:
            reasons[candidate] = reason
    if len(reasons) == len(candidates):
        raise reasons[candidates[0]]
    return reasons


def compare(
    candidates: Sequence[Configuration],
    gallery: Dataset,
    target_fpir: float,
    progress: Progress,
    budget_seconds: float = float("inf"),
) -> Contest:
    """Cross-validate each configuration that suits `gallery`, all on the same probes, and choose one."""
    unsuitable = refusals(candidates, gallery.photo_counts)
    suitable = [candidate for candidate in candidates if candidate not in unsuitable]
    tested = gallery.sample(QUICK_SAMPLE if all(map(_is_quick, suitable)) else SAMPLE)
    deadline = time.monotonic() + budget_seconds
    trials: dict[Configuration, Trial] = {}

    def out_of_time() -> bool:
        return bool(trials) and time.monotonic() >= deadline

    for done, candidate in enumerate(suitable):
        if out_of_time():
            break
        started = time.monotonic()
        folds: list[Attempts] = []
        progress(done / len(suitable), f"Testing {candidate}")
        for fold in cross_validate(candidate, tested, target_fpir):
            folds.append(fold)
            progress((done + len(folds) / FOLDS) / len(suitable), f"Testing {candidate}")
            if out_of_time():
                break
        else:
            attempts = joined(folds)
            report = report_card(attempts, tested, gallery, target_fpir)
            trials[candidate] = Trial(candidate, attempts, report, time.monotonic() - started)

    winner = choose(list(trials.values()), target_fpir)
    rows = {each: _row(each, trials.get(each), unsuitable.get(each), each == winner.candidate) for each in candidates}
    return Contest(list(trials.values()), winner, rows)


def choose(trials: Sequence[Trial], target_fpir: float) -> Trial:
    """Return the first trial, unless others are clearly better: then the one of those that identifies most."""
    baseline, *others = trials
    better = [trial for trial in others if _beats(trial, baseline, target_fpir)]
    return max(better, key=lambda trial: trial.report["identified"]["count"], default=baseline)


def _beats(trial: Trial, baseline: Trial, target_fpir: float) -> bool:
    """Whether `trial` identifies significantly more probes, without accepting significantly more wrong ones."""
    if trial.report["too_small"]:
        return False
    for ours, theirs in (
        (trial.report["strangers_accepted"], baseline.report["strangers_accepted"]),
        (trial.report["misnamed"], baseline.report["misnamed"]),
    ):
        if ours["count"] > theirs["count"] and _beyond_luck(ours["count"], ours["of"], target_fpir):
            return False
    # McNemar's exact test: only the probes on which the two disagree are evidence.
    right, right_before = identified(trial.attempts), identified(baseline.attempts)
    gained, lost = np.sum(right & ~right_before), np.sum(right_before & ~right)
    return _beyond_luck(int(gained), int(gained + lost), 0.5)


def _beyond_luck(count: int, tries: int, chance: float) -> bool:
    return count > 0 and bool(scipy.special.bdtrc(count - 1, tries, chance) <= SIGNIFICANCE)


def _is_quick(candidate: Configuration) -> bool:
    return candidate.method.limits[candidate.features].people >= LINEAR_LIMITS["embedding"].people


def _row(candidate: Configuration, trial: Trial | None, refusal: Invalid | None, chosen: bool) -> Comparison:
    return Comparison(
        method=candidate.method.name,
        features=candidate.features,
        decision=candidate.decision,
        status="tried" if trial else "unsuitable" if refusal else "out_of_time",
        chosen=chosen,
        detail=None if trial else refusal.detail if refusal else "Raise budget_seconds to try it.",
        seconds=round(trial.seconds, 2) if trial else 0.0,
        report=trial.report if trial else None,
    )
