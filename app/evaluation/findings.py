"""A comparison of methods on a folder of photos, as JSON. It holds counts and file names, and no face."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from app.evaluation.auto import Comparison, Contest
from app.evaluation.curves import Curves, curves
from app.evaluation.groups import GroupResult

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
    drawn = {trial.candidate: curves(trial.attempts, trial.report["people"]) for trial in contest.trials}
    return [Result(**row, name=str(each), curves=drawn.get(each)) for each, row in contest.comparison.items()]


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
