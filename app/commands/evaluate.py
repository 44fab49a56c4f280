"""The commands that measure: `evaluate` compares the methods, and `calibrate` finds an added network's prior."""

import json
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.settings import Settings
from app.terminal import Cropped, counted, progress_bar, say, say_columns

if TYPE_CHECKING:
    from app.evaluation.findings import Findings

SKIPPED_SHOWN = 5


def evaluate(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="One sub-folder of photos a person.")],
    method: Annotated[
        list[str] | None,
        typer.Option("--method", "-m", help="Such as plsr, lda:gabor or pcr:pixels:response; repeat it. Default: all."),
    ] = None,
    pipeline: Annotated[
        Literal["neural", "classic"] | None, typer.Option(help="Default: neural if its weights can be had.")
    ] = None,
    target_fpir: Annotated[
        float | None, typer.Option(help="The share of strangers that may be accepted. Default: the pipeline's.")
    ] = None,
    cropped: Cropped = False,
    html_file: Annotated[
        Path, typer.Option("--html", dir_okay=False, writable=True, help="Where to write the report with its plots.")
    ] = Path("facegate-report.html"),
    json_file: Annotated[
        Path, typer.Option("--json", dir_okay=False, writable=True, help="Where to write the same figures as JSON.")
    ] = Path("facegate-report.json"),
    groups: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A CSV file with an id column and columns of groups to report."),
    ] = None,
) -> None:
    """Compare recognition methods on a folder of your own photos. Needs no server."""
    from app.evaluation.page import page
    from app.recognition.decision import MAX_TARGET_FPIR, MIN_TARGET_FPIR
    from app.services.models.folder_evaluation import evaluate_folder, parse_candidates
    from app.services.state.networks import pipelines_for
    from app.vision.networks.registry import population

    if target_fpir is not None and not MIN_TARGET_FPIR <= target_fpir <= MAX_TARGET_FPIR:
        raise typer.BadParameter(f"--target-fpir must lie between {MIN_TARGET_FPIR:g} and {MAX_TARGET_FPIR:g}.")
    candidates = parse_candidates(method or [])
    for file in (html_file, json_file):
        file.parent.mkdir(parents=True, exist_ok=True)  # better to fail now than after the work

    pipelines = pipelines_for(Settings())
    if pipeline != "classic":
        pipelines.prepare()
    chosen = pipelines.get(pipeline or pipelines.preferred)
    if pipeline is None and pipelines.neural_problem:
        typer.echo(f"Using the classic pipeline. {pipelines.neural_problem}", err=True)

    with progress_bar() as bar:
        task = bar.add_task("Starting", total=1)
        findings = evaluate_folder(
            folder,
            chosen,
            candidates,
            target_fpir or population(chosen.name).default_target_fpir,
            lambda done, doing: bar.update(task, completed=done, description=doing),
            cropped,
            groups.read_bytes() if groups else None,
        )

    _show(findings)
    if groups:
        _show_groups(findings)
    json_file.write_text(json.dumps(findings, indent=2, allow_nan=False), encoding="utf-8")
    html_file.write_text(page(findings), encoding="utf-8")
    typer.echo(f"Wrote {typer.format_filename(html_file)} and {typer.format_filename(json_file)}.")


def _show(findings: "Findings") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from app.evaluation.findings import RATES, headline, notes
    from app.evaluation.report import percent

    tried = [(result, report) for result in findings["results"] if (report := result["report"])]
    probes = tried[0][1]  # the same for every method
    columns = (Column(f"{title}\nof {probes[rate]['of']}", justify="right") for rate, title in RATES.items())
    table = Table(Column("Method", no_wrap=True), *columns, box=box.SIMPLE_HEAD)
    for result, report in tried:
        cells = (percent(report[rate]) for rate in RATES)
        table.add_row(result["name"], *cells, style="bold" if result["chosen"] else None)

    console = Console(markup=False, emoji=False, highlight=False)  # names are the user's text
    console.print(f"{findings['folder']}: {headline(findings)}", table, *notes(findings), sep="\n")
    for skipped in findings["skipped"][:SKIPPED_SHOWN]:
        console.print(f"  {skipped['file']}: {skipped['detail']}")
    if len(findings["skipped"]) > SKIPPED_SHOWN:
        console.print("  The report lists the rest.")


def _show_groups(findings: "Findings") -> None:
    from app.evaluation.findings import GROUP_CAVEAT
    from app.evaluation.report import interval, percent

    say("", "The chosen method by group, with 95% intervals:")
    say_columns(
        (
            f"  {group['column']}: {group['value']} ({counted(group['people'], 'person', 'people')})",
            f"identified {percent(group['identified'])} ({interval(group['identified'])}),",
            f"strangers accepted {percent(group['strangers_accepted'])} ({interval(group['strangers_accepted'])})",
        )
        for group in findings["groups"]
    )
    say(GROUP_CAVEAT, *findings["group_notes"])


def calibrate(
    network: Annotated[str, typer.Argument(help="NAME, for the file NAME.onnx in FACEGATE_NETWORKS_DIR.")],
    folder: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Photos, in one sub-folder for each person.")
    ] = None,
    gallery: Annotated[str | None, typer.Option(help="Use this gallery's stored photos instead.")] = None,
) -> None:
    """Measure how an added network scores strangers, from at least 100 people. No gallery can use it before."""
    from app.services.gallery.calibration import calibrate_network, faces_in_folder, faces_in_gallery
    from app.services.maintenance import open_existing
    from app.services.state.networks import pipelines_for

    if (folder is None) == (gallery is None):
        raise typer.BadParameter("Give either --folder or --gallery.")
    with closing(open_existing(settings := Settings())) as database, progress_bar() as bar:
        pipelines = pipelines_for(settings)
        pipelines.prepare()
        pipeline, track = pipelines.get(network), partial(bar.track, description="Describing faces")
        if folder:
            faces = faces_in_folder(folder, pipeline, track)
        else:
            faces = faces_in_gallery(database, gallery or "", pipeline, track)
        measured = calibrate_network(database, pipeline, faces)
    say(
        f"Calibrated {network} on {counted(measured.photos, 'photo')} of {measured.people:,} people. Strangers are "
        f"assumed to score {measured.prior.mean:.3f}, with a standard deviation of {measured.prior.sd:.3f}.",
        f"To move a gallery over, change its pipeline to {network}.",
    )
