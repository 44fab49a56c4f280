"""A roster's rows, from CSV as spreadsheets save it."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path

from app.commands.roster_columns import may_restrict_entry
from app.errors import Invalid

_HEADINGS = {
    "id": ("id", "subject", "subjectid", "person", "personid", "employeeid", "userid"),
    "photo": ("photo", "photos", "photopath", "photofile", "image", "imagepath", "path", "file", "filename"),
    "name": ("name", "fullname"),
    "badge": ("badge", "badgenumber", "badgeno", "badgeid"),
    "active": ("active", "isactive"),
    "valid_from": ("validfrom",),
    "valid_until": ("validuntil", "validto"),
}
_FIELD_OF = {heading: field for field, headings in _HEADINGS.items() for heading in headings}
_TO_SPACES = str.maketrans("\t\N{NO-BREAK SPACE}", "  ")
_HEADER_WITHIN_ROWS = 10  # a title may come first


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]  # by field; the blank ones are left out
    photos: list[str]


@dataclass(frozen=True)
class Table:
    fields: set[str]
    ignored: list[str]  # headings
    rows: list[Row]


def read_table(file: Path) -> Table:
    text = _text_of(file)
    if not (records := _from_header_on(text)):
        raise roster_fault(file, "it needs a header row with the columns id and photo, separated by , or ;")
    try:
        (_, headings), *body = records
    except csv.Error as error:
        raise roster_fault(file, f"it is not valid CSV ({error}). Look for a stray quotation mark") from None
    fields = [_field_of(heading) for heading in headings]
    ignored = [heading for heading, field in zip(headings, fields, strict=True) if heading and not field]
    body = [(line, cells) for line, cells in body if [_field_of(cell) for cell in cells] != fields]  # repeated headers
    _check_columns(file, headings, fields, [cells for _, cells in body])

    rows = []
    for line, cells in body:
        filled = [(at, field, cell) for at, (field, cell) in enumerate(zip_longest(fields, cells)) if cell]
        if any(at >= len(fields) for at, _, _ in filled):
            raise roster_fault(file, f"line {line} has more cells than the header. Put quotes around text with , or ;")
        details = {field: cell.translate(_TO_SPACES) for _, field, cell in filled if field and field != "photo"}
        if filled:
            rows.append(Row(line, details, [cell for _, field, cell in filled if field == "photo"]))
    return Table(set(filter(None, fields)), ignored, rows)


def is_roster(file: Path) -> bool:
    return file.is_file() and _from_header_on(file.read_text("utf-8-sig", errors="replace")) is not None


def roster_fault(file: Path, cause: str) -> Invalid:
    return Invalid("invalid_roster", f"Nothing was imported from {file.name}: {cause}.")


def _text_of(file: Path) -> str:
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise roster_fault(
            file, 'it is not UTF-8 text (perhaps UTF-16, Windows-1252 or a workbook). In Excel, save it as "CSV UTF-8"'
        )
    return text


def _from_header_on(text: str) -> Iterator[tuple[int, list[str]]] | None:
    """The rows from the header on. The delimiter is the first with which a header is found."""
    for delimiter in ",;\t":
        with suppress(csv.Error):
            records = _records(text, delimiter)
            for line, cells in islice(records, _HEADER_WITHIN_ROWS):
                if {"id", "photo"} <= set(map(_field_of, cells)):
                    return chain([(line, cells)], records)
    return None


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    return ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)


def _check_columns(file: Path, headings: list[str], fields: list[str | None], rows: list[list[str]]) -> None:
    for single in _HEADINGS.keys() - {"photo"}:
        if fields.count(single) > 1:
            raise roster_fault(file, f"{fields.count(single)} columns give the {single}. Keep one")
    for at, (heading, field) in enumerate(zip(headings, fields, strict=True)):
        if not field and may_restrict_entry(heading, (row[at] for row in rows if at < len(row))):
            raise roster_fault(
                file,
                f'the column "{heading or at + 1}" may say who can enter, and would be ignored. '
                "Name it active, valid_from or valid_until, or remove it",
            )


def _field_of(heading: str) -> str | None:
    return _FIELD_OF.get(_letters(heading))


def _letters(heading: str) -> str:
    """A heading's letters in lower case, so that "Valid Until" is valid_until and "Photo 2" is a photo."""
    return "".join(filter(str.isalpha, heading.casefold()))
