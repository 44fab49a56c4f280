"""From a train request to a model with its report card. `auto` keeps the simplest unless another is clearly better."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
import scipy
from typing_extensions import TypedDict

from app.errors import Invalid
from app.evaluation.configuration import Configuration, Dataset
from app.evaluation.report import (
    FOLDS,
    Attempts,
    Rates,
    Report,
    cross_validate,
    identified,
    joined,
    percent,
    rates_of,
    report_card,
)
from app.recognition.arrays import Labels
from app.recognition.method import About, Limit, describe_params, parse_params
from app.recognition.methods import MethodDescription, describe
from app.recognition.recogniser import Recogniser
from app.recognition.regression import LINEAR_LIMIT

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
TESTING_SHARE = 0.85  # of the progress bar


@dataclass(frozen=True)
class Recipe:
    """A train request. None stands for the method's default, or leaves the choice to `auto`."""

    method: str = "auto"
    features: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    decision: str | None = None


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


@dataclass(frozen=True)
class Trained:
    """A trained model, with what is recorded about it."""

    configuration: Configuration
    recogniser: Recogniser | None  # None when the gallery's stored templates are the model
    details: dict[str, Any]
    report: Report
    comparison: list[Comparison] | None


def describe_with_auto() -> list[MethodDescription]:
    """Describe every method that a train request can name. `auto` is last, with the limits of `template`."""
    methods = describe()
    auto = next(method for method in methods if method["name"] == "template").copy()
    auto["name"], auto["params"], auto["response_rule"] = "auto", describe_params(AutoParams), True
    auto["summary"] = (
        "Compares several methods on this gallery, and keeps the simplest unless another is clearly better."
    )
    return [*methods, auto]


def check(recipe: Recipe, photo_counts: Labels) -> None:
    """Raise the `Invalid` that `train` would raise, using only each person's number of photos."""
    candidates, _ = _plan(recipe)
    _refusals(candidates, photo_counts)


def train(recipe: Recipe, dataset: Dataset, target_fpir: float, progress: Progress) -> Trained:
    """Cross-validate what `recipe` asks for, then train the chosen configuration on all of `dataset`."""
    candidates, budget_seconds = _plan(recipe)
    contest = compare(
        candidates, dataset, target_fpir, lambda done, doing: progress(done * TESTING_SHARE, doing), budget_seconds
    )
    chosen = contest.winner.candidate
    recogniser, details = None, {}
    if not chosen.is_stored_templates:
        progress(TESTING_SHARE, f"Training {chosen}")
        recogniser = chosen.train(dataset.samples(chosen.features), dataset.labels)
        details = dict(recogniser.fit.details)
        if chosen.decision == "response":
            details["response_threshold"] = recogniser.response_threshold(target_fpir)
    comparison = list(contest.comparison.values()) if recipe.method == "auto" else None
    return Trained(chosen, recogniser, details, contest.winner.report, comparison)


def _plan(recipe: Recipe) -> tuple[list[Configuration], float]:
    """The candidates to compare, and the seconds allowed for it."""
    if recipe.method != "auto":
        return [Configuration.parse(recipe.method, recipe.features, recipe.params, recipe.decision)], float("inf")
    Configuration.parse("plsr", recipe.features, decision=recipe.decision)  # only to refuse an invalid choice
    candidates = [
        Configuration.parse(method, features, decision=decision)
        for method, features, decision in SHORTLIST
        if recipe.features in (None, features) and recipe.decision in (None, decision)
    ]
    return candidates, parse_params(AutoParams, recipe.params).budget_seconds


def _refusals(candidates: Sequence[Configuration], photo_counts: Labels) -> dict[Configuration, Invalid]:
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
    unsuitable = _refusals(candidates, gallery.photo_counts)
    suitable = [candidate for candidate in candidates if candidate not in unsuitable]
    tested = gallery.sample(QUICK_SAMPLE if all(map(_is_quick, suitable)) else SAMPLE)
    deadline = time.monotonic() + budget_seconds
    trials: dict[Configuration, Trial] = {}
    by_templates = cache(lambda: joined(cross_validate(Configuration.parse("template"), tested, target_fpir)))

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
            if candidate.is_stored_templates:
                report["templates"], report["warning"] = rates_of(attempts), None
            else:
                report["templates"] = rates_of(by_templates())
                report["warning"] = warning_about(attempts, by_templates(), target_fpir)

    winner = choose(list(trials.values()), target_fpir)
    rows = {each: _row(each, trials.get(each), unsuitable.get(each), each == winner.candidate) for each in candidates}
    return Contest(list(trials.values()), winner, rows)


def choose(trials: Sequence[Trial], target_fpir: float) -> Trial:
    """Return the first trial, unless others are clearly better: then the one of those that identifies most."""
    baseline, *others = trials
    better = [trial for trial in others if _beats(trial, baseline, target_fpir)]
    return max(better, key=lambda trial: trial.report["identified"]["count"], default=baseline)


def warning_about(attempts: Attempts, by_templates: Attempts, target_fpir: float) -> str | None:
    """Say how a model's `attempts` are clearly worse than the templates' on the same probes. None if they are not."""
    model, templates = rates_of(attempts), rates_of(by_templates)
    advice = "To go back to the templates, train the method `template`."
    if _accepts_more_wrongly(model, templates, target_fpir):
        ours, theirs = (each["strangers_accepted"]["count"] + each["misnamed"]["count"] for each in (model, templates))
        return f"This model accepted {ours} strangers or wrong names, and plain templates {theirs}. {advice}"
    if _identifies_more(by_templates, attempts):
        return (
            f"This model identified {percent(model['identified'])} of the held-out photos, "
            f"and plain templates {percent(templates['identified'])}. {advice}"
        )
    if not model["identified"]["of"]:
        return f"Nobody has a second photo to test with, so this model may be worse than plain templates. {advice}"
    return None


def _beats(trial: Trial, baseline: Trial, target_fpir: float) -> bool:
    if trial.report["too_small"] or _accepts_more_wrongly(trial.report, baseline.report, target_fpir):
        return False
    return _identifies_more(trial.attempts, baseline.attempts)


def _accepts_more_wrongly(ours: Rates, theirs: Rates, target_fpir: float) -> bool:
    """Whether `ours` has more strangers or wrong names than `theirs`, and significantly more than the target."""
    pairs = [(ours["strangers_accepted"], theirs["strangers_accepted"]), (ours["misnamed"], theirs["misnamed"])]
    return any(a["count"] > b["count"] and _beyond_luck(a["count"], a["of"], target_fpir) for a, b in pairs)


def _identifies_more(ours: Attempts, theirs: Attempts) -> bool:
    """McNemar's exact test, which counts only the probes on which the two disagree."""
    gained, lost = np.sum(identified(ours) & ~identified(theirs)), np.sum(identified(theirs) & ~identified(ours))
    return _beyond_luck(int(gained), int(gained + lost), 0.5)


def _beyond_luck(count: int, tries: int, chance: float) -> bool:
    return count > 0 and bool(scipy.special.bdtrc(count - 1, tries, chance) <= SIGNIFICANCE)


def _is_quick(candidate: Configuration) -> bool:
    return candidate.method.limits[candidate.features].people >= LINEAR_LIMIT.people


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
