"""The people in a CSV roster. All of it is checked before anything is sent."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from app.commands.people import Details, Enrollee, Intake, folded
from app.commands.roster_table import Row, Table, roster_fault

FAULTS_SHOWN = 5

_CLEAR_DATES = ("%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y")  # 01/02/2030 is not one
_ROUNDED_BY_EXCEL = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


@dataclass(frozen=True)
class _Entry:
    line: int
    details: Details
    photos: list[str]


def read_roster(file: Path, table: Table, date_format: str | None = None) -> Intake:
    """A person may have several rows, which must not contradict each other."""
    entries: dict[str, list[_Entry]] = defaultdict(list)
    faults = []
    for row in table.rows:
        try:
            details = _details_of(row, date_format)
            entries[details.id].append(_Entry(row.line, details, row.photos))
        except ValueError as fault:
            faults.append(f"line {row.line}: {fault}")

    intake = Intake()
    badge_lines: dict[str, int] = {}
    for theirs in entries.values():
        line = theirs[0].line
        try:
            details = _combined(theirs, says_who_is_active="active" in table.fields)
        except ValueError as fault:
            faults.append(f"line {line}: {fault}")
            continue
        if details.badge and badge_lines.setdefault(details.badge, line) != line:
            faults.append(f"line {line}: the badge is also given on line {badge_lines[details.badge]}")
        paths = [_locate(file.parent, text) for entry in theirs for text in entry.photos]
        photos = [photo for path in paths for photo in (intake.photos_in(path) if path.is_dir() else [path])]
        intake.people.append(Enrollee(details, photos))

    if faults or not intake.people:
        more = [f"and {len(faults) - FAULTS_SHOWN} more"] if len(faults) > FAULTS_SHOWN else []
        raise roster_fault(file, "; ".join(faults[:FAULTS_SHOWN] + more) or "it lists nobody")
    return intake


def _details_of(row: Row, date_format: str | None) -> Details:
    values: dict[str, Any] = dict(row.cells)
    if "id" not in values:
        raise ValueError("the id is empty")
    for field, text in row.cells.items():
        if field in ("id", "badge") and _ROUNDED_BY_EXCEL.fullmatch(text):
            raise ValueError(f'{field} "{text}" has lost digits in a spreadsheet: format the column as text')
        if field in ("valid_from", "valid_until"):
            values[field] = _moment(field, text, date_format)
    try:
        return Details.model_validate(values)
    except ValidationError as error:
        field, message = str(error.errors()[0]["loc"][0]), error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ValueError(
            f'{field} "{row.cells[field]}" {"must be yes or no" if field == "active" else message}'
        ) from None


def _moment(field: str, text: str, date_format: str | None) -> datetime:
    """In this machine's time zone, unless it names one. A `valid_until` without a time includes that day."""
    if not (parsed := _parse_date(text, date_format)):
        raise ValueError(f'{field} "{text}" is no clear date: write 2030-01-31, or pass e.g. --date-format %d/%m/%Y')
    moment, has_time = parsed
    try:
        return (moment + timedelta(days=field == "valid_until" and not has_time)).astimezone()
    except (OverflowError, OSError, ValueError):
        raise ValueError(f'{field} "{text}" is out of range: leave it empty for no limit') from None


def _parse_date(text: str, date_format: str | None) -> tuple[datetime, bool] | None:
    for day, clock in product([date_format] if date_format else _CLEAR_DATES, ("", " %H:%M", " %H:%M:%S")):
        with suppress(ValueError, re.error):
            return datetime.strptime(text, day + clock), bool(re.search("%[HI]", day + clock))  # noqa: DTZ007
    with suppress(ValueError):
        return datetime.fromisoformat(text), len(text) > len("2030-01-31")
    return None


def _combined(entries: list[_Entry], *, says_who_is_active: bool) -> Details:
    values: dict[str, Any] = {}
    for entry in entries:
        for field, value in entry.details.model_dump(exclude_none=True).items():
            if values.setdefault(field, value) != value:
                raise ValueError(f"line {entry.line} gives the same person another {field}")
    details = Details.model_validate(values)
    if says_who_is_active and details.active is None:  # in many a sheet, an empty cell means no
        raise ValueError("active is empty: write yes or no")
    if details.valid_from and details.valid_until and details.valid_from >= details.valid_until:
        raise ValueError("valid_from must lie before valid_until")
    return details


def _locate(folder: Path, text: str) -> Path:
    """A roster made on Windows or macOS has backslashes, and names whose case or accents differ from the files'."""
    path = folder
    for part in Path(text.replace("\\", "/")).parts:
        alike = [] if (path / part).exists() else _by_folded_name(path).get(folded(part), [])
        path = alike[0] if len(alike) == 1 else path / part
    return path


@cache
def _by_folded_name(folder: Path) -> dict[str, list[Path]]:
    entries = defaultdict(list)
    for entry in folder.iterdir() if folder.is_dir() else ():
        entries[folded(entry.name)].append(entry)
    return entries
