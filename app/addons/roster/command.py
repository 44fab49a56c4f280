"""`facegate import`: enrol everyone in a folder, a zip or a roster."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import ValidationError

from app.addons.roster.cells import DATED, local_zone
from app.addons.roster.shapes import FieldChange, ImportOptions, ImportPreview, PersonPreview, stopped
from app.errors import Invalid
from app.services.common.advice import advice
from app.terminal import (
    DEFAULT_URL,
    SOME_REFUSED,
    AsJson,
    CaFile,
    Cropped,
    InGallery,
    Key,
    Url,
    connect,
    counted,
    legible,
    progress_bar,
    say,
    say_columns,
    say_json,
)


def _for_rosters(help_text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help_text, rich_help_panel="Rosters", **settings)


def import_people(
    source: Annotated[
        Path,
        typer.Argument(
            exists=True,
            help="A CSV or xlsx roster, a folder with a sub-folder or an id.jpg a person, or a zip of either.",
        ),
    ],
    cropped: Cropped = False,
    force: Annotated[bool, typer.Option("--force", help="Skip the quality and duplicate checks.")] = False,
    reinstate: Annotated[
        bool, _for_rosters("Undo suspensions, erasures and removals that were made by hand.", "--reinstate")
    ] = False,
    date_format: Annotated[str | None, _for_rosters("Such as %d/%m/%Y. Default: 2030-01-31.")] = None,
    parallel: Annotated[int, typer.Option(min=1, max=16, help="How many people to send at a time.")] = 3,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
    ca_file: CaFile = None,
    gallery: InGallery = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print what would change, and change nothing.")] = False,
    photos: Annotated[Path | None, _for_rosters("A folder or zip of photos that are named by id.", exists=True)] = None,
    sheet: Annotated[str | None, _for_rosters("The sheet of a workbook.")] = None,
    mappings: Annotated[
        list[str] | None, _for_rosters('What a column holds: "Last Day=valid_until".', "--map", metavar="COLUMN=FIELD")
    ] = None,
    ignore: Annotated[list[str] | None, _for_rosters("A column to leave out.", metavar="COLUMN")] = None,
    hidden_rows: Annotated[
        Literal["include", "skip"] | None, _for_rosters("What to do with hidden or struck-out rows.")
    ] = None,
    timezone: Annotated[
        str | None, _for_rosters("Of the dates, such as Europe/Berlin. Default: the doors', or this machine's.")
    ] = None,
    sync: Annotated[
        bool, _for_rosters("Suspend those whom an earlier roster listed and this one lacks.", "--sync")
    ] = False,
    max_suspensions: Annotated[
        int | None, _for_rosters("How many --sync may suspend. Default: a fifth.", min=0)
    ] = None,
    adopt: Annotated[bool, _for_rosters("Has no effect: a roster takes over whom it lists.", "--adopt")] = False,
    allow_erasure: Annotated[bool, _for_rosters("Accept an erase_after that has passed.", "--allow-erasure")] = False,
) -> None:
    """Enrol many people, and keep their records up to date. Running it again changes only what differs."""
    from app.addons.roster.sending import Sender  # a server has no use for the client
    from app.addons.roster.sources import opened

    options = _options(
        sheet=sheet,
        map=mappings,
        ignore=ignore,
        hidden_rows=hidden_rows,
        date_format=date_format,
        timezone=timezone,
        fallback_timezone=local_zone(),
        reinstate=reinstate,
        sync=sync,
        max_suspensions=max_suspensions,
        allow_erasure=allow_erasure,
    )
    with opened(source, photos) as given, connect(url, key, gallery, ca_file) as server:
        if given.roster is None and (sync or adopt or mappings):
            raise Invalid("invalid_request", f"--sync, --adopt and --map go with a roster, and {source} is none.")
        sender = Sender(server, given, options, parallel, cropped, force)
        if dry_run:
            preview = sender.preview()
            say_json(preview.model_dump(mode="json")) if as_json else _show_preview(preview)
            if preview.stops:
                raise stopped(preview.stops)
            refused = given.refused or any(person.refusal or person.missing_photos for person in preview.people)
        else:
            with progress_bar() as bar:
                task = bar.add_task("Starting")
                summary = sender.run(
                    lambda what, done, of: bar.update(task, description=f"{what} {done}/{of}", completed=done, total=of)
                )
            (say_json if as_json else _show_summary)(summary)
            refused = summary["refused"]
    if refused:
        raise typer.Exit(SOME_REFUSED)


def _options(**given: Any) -> ImportOptions:
    try:
        return ImportOptions.model_validate({name: value for name, value in given.items() if value not in (None, "")})
    except ValidationError as error:
        fault = error.errors()[0]
        flag = f"--{fault['loc'][0]}".replace("_", "-")
        raise typer.BadParameter(advice(fault), param_hint=flag) from None


def _show_preview(preview: ImportPreview) -> None:
    """The result of `--dry-run`."""
    if preview.columns:
        say(f"Columns of the sheet {preview.sheet}:" if preview.sheet else "Columns:")
        say_columns((f"  {each.heading or each.number}", each.field or f"({each.state})") for each in preview.columns)
    if any(column.field in DATED for column in preview.columns):
        say(f"Dates that name no time zone are read in {preview.timezone}.")
    if preview.people:
        say("People:")
        say_columns(row for person in preview.people for row in _rows_of(person))
    _show_unmatched([photo.model_dump() for photo in preview.unmatched_photos])
    say(*(f"Warning: {warning.detail}" for warning in preview.warnings))
    if (counts := preview.counts).listed:
        photos = sum(len(person.photos) for person in preview.people if person.takes_photos)
        say(
            f"{counted(counts.listed, 'person', 'people')} for the gallery {preview.gallery}: {counts.create:,} new, "
            f"{counts.update:,} to update, {counts.unchanged:,} unchanged, {counts.skip:,} skipped, "
            f"{counts.refused:,} refused, "
            f"{counts.missing:,} missing and to suspend, {counted(photos, 'photo')} to send. Nothing was changed."
        )


def _show_summary(summary: dict[str, Any]) -> None:
    """The result of an import."""
    for warning in summary["warnings"]:
        typer.echo(legible(": ".join(filter(None, ("Warning", warning["subject"], warning["detail"])))), err=True)
    if summary["skipped"]:
        say("Skipped, as no photos:", *(f"  {file}" for file in summary["skipped"]))
    _show_unmatched(summary["unmatched_photos"])
    if summary["suspended"]:
        say("Suspended, as the roster lacks them:", *(f"  {subject}" for subject in summary["suspended"]))
    if summary["erased"]:
        say("Skipped, as they were erased:", *(f"  {subject}" for subject in summary["erased"]))
    if summary["refused"]:
        say("Refused:")
        say_columns((f"  {each['file'] or each['subject']}", each["detail"]) for each in summary["refused"])
    records = {"created": summary["records_created"], "updated": summary["records_updated"]}
    written = "".join(f", {counted(count, 'record')} {what}" for what, count in records.items() if count)
    say(
        f"{counted(summary['people'], 'person', 'people')} for the gallery {summary['gallery']}: "
        f"{counted(summary['stored'], 'photo')} stored, {summary['already_stored']:,} there already, "
        f"{len(summary['refused']):,} refused{written}."
    )


def _show_unmatched(photos: list[dict[str, str]]) -> None:
    if photos:
        say("Files that were given to nobody:")
        say_columns((f"  {photo['file']}", photo["detail"]) for photo in photos)


def _rows_of(person: PersonPreview) -> Iterator[tuple[str, ...]]:
    label, is_new = f"  {person.id}", person.action == "create"
    yield label, person.action, "; ".join(_described(change, is_new=is_new) for change in person.changes)
    if person.photos:
        yield label, "photos" if person.takes_photos else "not sent", ", ".join(each.file for each in person.photos)
    if person.refusal:
        yield label, "refused", person.refusal.detail
    yield from ((label, "warning", warning.detail) for warning in person.warnings)


def _described(change: FieldChange, *, is_new: bool) -> str:
    return f"{change.field}: {'' if is_new else _shown(change.old) + ' -> '}{_shown(change.new)}"


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):  # consent
        return "given"
    return (", ".join(value) if isinstance(value, list) else value) or "(none)"
