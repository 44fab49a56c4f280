"""CSV as spreadsheets and HR systems save it and show it."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from itertools import islice

HEADER_WITHIN_LINES = 20  # a title may come first
BOM = "\ufeff"  # begins a file, since Excel needs it to read UTF-8

# A spreadsheet whose list separator is the semicolon begins a cell after each one, ignoring our quotes.
_RISKY_CELL_START = re.compile(r"^(?=[\W\d_])|(?<=;)(?=[\s\"]*[=+@-])")


class BadCsv(ValueError):
    """Its text names the cause, as a clause."""


def csv_lines(data: bytes, score: Callable[[list[str]], tuple[int, ...]]) -> Iterator[tuple[int, list[str]]]:
    """The number and the stripped cells of each line that is not blank.

    `score` says how much a line's cells look like the header. The delimiter that gives the best one is used.
    """
    text = data.decode("utf-8-sig", errors="replace")
    if "\0" in text or "\N{REPLACEMENT CHARACTER}" in text:
        raise BadCsv('it is not UTF-8 text (perhaps UTF-16 or Windows-1252). In Excel, save it as "CSV UTF-8"')

    def split_at(delimiter: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        lines = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        return (line for line in lines if any(line[1]))

    def best_score(delimiter: str) -> tuple[int, ...]:
        best: tuple[int, ...] = ()
        with suppress(csv.Error):
            for _, cells in islice(split_at(delimiter), HEADER_WITHIN_LINES):
                best = max(best, score(cells))
        return best

    try:
        yield from split_at(max(",;\t|", key=best_score))
    except csv.Error as error:
        raise BadCsv(f"it is not valid CSV ({error}). Look for a stray quotation mark") from None


def csv_text(rows: Iterable[Iterable[object]], zone: tzinfo = UTC) -> str:
    """Times are shown in `zone`. An apostrophe marks text that would run as a formula, or be read as a number."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([_cell(value, zone) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: object, zone: tzinfo) -> object:
    if isinstance(value, str):
        return _RISKY_CELL_START.sub("'", value)
    if isinstance(value, datetime):
        return value.astimezone(zone).isoformat(timespec="milliseconds")
    if isinstance(value, dict):
        return json.dumps(value).replace(";", "\\u003b") if value else None
    return value
