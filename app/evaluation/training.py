"""From a train request to a model with its report card."""

from dataclasses import asdict, dataclass, field
from typing import Any

from app.evaluation.auto import AutoParams, Comparison, Progress, compare, refusals, shortlist
from app.evaluation.configuration import Configuration, Dataset
from app.evaluation.report import Report
from app.recognition.arrays import Labels
from app.recognition.method import parse_params
from app.recognition.recogniser import DecisionRule, Recogniser

TESTING_SHARE = 0.85  # of the progress bar


@dataclass(frozen=True)
class Recipe:
    """A train request. None stands for the method's default, or leaves the choice to `auto`."""

    method: str = "auto"
    features: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    decision: str | None = None


@dataclass(frozen=True)
class Trained:
    """A trained model, with what is recorded about it."""

    recogniser: Recogniser | None  # None when the gallery's stored templates are the model
    method: str
    features: str
    params: dict[str, Any]
    decision: DecisionRule
    details: dict[str, Any]
    report: Report
    comparison: list[Comparison] | None


def check(recipe: Recipe, photo_counts: Labels) -> None:
    """Raise the `Invalid` that `train` would raise, using only each person's number of photos."""
    candidates, _ = _plan(recipe)
    refusals(candidates, photo_counts)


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
    return Trained(
        recogniser=recogniser,
        method=chosen.method.name,
        features=chosen.features,
        params=asdict(chosen.params),
        decision=chosen.decision,
        details=details,
        report=contest.winner.report,
        comparison=list(contest.comparison.values()) if recipe.method == "auto" else None,
    )


def _plan(recipe: Recipe) -> tuple[list[Configuration], float]:
    """The candidates to compare, and the seconds allowed for it."""
    if recipe.method == "auto":
        return shortlist(recipe.features, recipe.decision), parse_params(AutoParams, recipe.params).budget_seconds
    return [Configuration.parse(recipe.method, recipe.features, recipe.params, recipe.decision)], float("inf")
