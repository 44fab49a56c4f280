"""A comparison of methods on a folder of photos as JSON, with the data of its plots. It holds no face."""

from typing import Literal, NotRequired

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from app.evaluation.groups import GroupResult
from app.evaluation.report import Attempts
from app.evaluation.training import Comparison, Contest

MAX_RANK = 20
BINS = 40
RATES: dict[Literal["rank1", "identified", "misnamed", "strangers_accepted"], str] = {
    "rank1": "Rank 1",
    "identified": "Identified",
    "misnamed": "Misnamed",
    "strangers_accepted": "Strangers accepted",
}
GROUP_CAVEAT = (
    "The intervals treat photos as independent, but one person's photos are not. "
    "In a small group, one pair of look-alikes can make the whole figure."
)


class TradeOff(TypedDict):
    """As the threshold falls: the share of strangers accepted, and of enrolled people not identified."""

    fpir: list[float]
    fnir: list[float]


class Histogram(TypedDict):
    """Counts of the score that is compared with the threshold. `threshold` is the mean over all probes."""

    edges: list[float]
    mated: list[int]
    strangers: list[int]
    threshold: float


class Curves(TypedDict):
    cmc: list[float]  # the share of mated probes with the right person among the first 1, 2, ...
    trade_off: TradeOff
    histogram: Histogram | None


class Skipped(TypedDict):
    file: str
    code: str
    detail: str


class Result(Comparison):
    name: str
    curves: Curves | None


class Findings(TypedDict):
    folder: str
    pipeline: str
    target_fpir: float
    people: int
    photos: int
    skipped: list[Skipped]
    results: list[Result]
    groups: NotRequired[list[GroupResult]]  # for the chosen method, if a table of groups was given
    group_notes: NotRequired[list[str]]


def results_of(contest: Contest) -> list[Result]:
    """Each configuration's row of the comparison, with its plots' data."""
    drawn = {trial.candidate: _curves(trial.attempts, trial.report["people"]) for trial in contest.trials}
    return [Result(**row, name=str(each), curves=drawn.get(each)) for each, row in contest.comparison.items()]


def _curves(attempts: Attempts, people: int) -> Curves:
    return Curves(cmc=cmc(attempts, people), trade_off=trade_off(attempts), histogram=histogram(attempts))


def cmc(attempts: Attempts, people: int) -> list[float]:
    """The cumulative match curve: the share of mated probes with the right person among the first 1, 2, ..."""
    ranks = attempts["rank"][attempts["mated"]]
    return [float(np.mean(ranks <= rank)) for rank in range(1, min(people, MAX_RANK) + 1)] if len(ranks) else []


def trade_off(attempts: Attempts) -> TradeOff:
    """The error rates when all thresholds move by the same amount. The report card's rates lie on this curve."""
    mated = attempts["mated"]
    if mated.all() or not mated.any():
        return TradeOff(fpir=[], fnir=[])
    margins = np.where(attempts["guarded"], -np.inf, attempts["score"] - attempts["threshold"])
    strangers, right = np.sort(margins[~mated]), np.sort(margins[attempts["rank"] == 1])
    bars = np.unique(np.append(strangers, -np.inf))[::-1]  # each keeps out that stranger, and all below

    def above(ordered: NDArray[np.float64]) -> NDArray[np.intp]:
        return len(ordered) - np.searchsorted(ordered, bars, side="right")

    return TradeOff(fpir=(above(strangers) / len(strangers)).tolist(), fnir=(1 - above(right) / mated.sum()).tolist())


def histogram(attempts: Attempts) -> Histogram | None:
    """Count the scores of mated probes and of strangers. None if there are no attempts."""
    if not len(attempts):
        return None
    scores, mated = attempts["score"], attempts["mated"]
    edges = np.linspace(min(scores.min(), 0), max(scores.max(), 1), BINS + 1)
    return Histogram(
        edges=edges.tolist(),
        mated=np.histogram(scores[mated], edges)[0].tolist(),
        strangers=np.histogram(scores[~mated], edges)[0].tolist(),
        threshold=float(attempts["threshold"].mean()),
    )


def headline(findings: Findings) -> str:
    """One sentence on the data and the target."""
    return (
        f"{findings['people']:,} people, {findings['photos']:,} photos, {findings['pipeline']} pipeline, "
        f"aiming to accept {100 * findings['target_fpir']:g}% of strangers."
    )


def notes(findings: Findings) -> list[str]:
    """The remarks that are shown under the table."""
    chosen = next(result for result in findings["results"] if result["chosen"])
    report = chosen["report"]
    lines = [f"Pick {chosen['name']}: no other is clearly better.", *(report["notes"] if report else [])]
    if report and (warning := report.get("warning")):
        lines.append(warning)
    lines += [f"Not tried: {result['detail']}" for result in findings["results"] if result["detail"]]
    if skipped := len(findings["skipped"]):
        lines.append(
            f"The rates leave out {skipped:,} of {skipped + findings['photos']:,} files. "
            "At a door, a photo with no usable face is one more miss."
        )
    return lines
