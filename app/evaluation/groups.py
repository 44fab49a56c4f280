"""Reads groups of people from CSV, and gives a report card's rates for each, to show whom the system works for."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from app.csv_text import HEADER_WITHIN_LINES, BadCsv, csv_lines
from app.errors import Invalid
from app.evaluation.report import Attempts, Rates, rates_of

MAX_VALUES = 20  # a column with more holds names or numbers, not groups
ID_HEADINGS = ("id", "folder", "subject", "person", "subjectid", "personid", "employeeid", "userid", "faceid", "name")

Row = tuple[int, list[str]]  # the line number, and the cells


@dataclass(frozen=True)
class Group:
    """The people who have one value in one column of a table."""

    column: str
    value: str
    labels: Sequence[int]


class GroupResult(Rates):
    """The rates on the probes of one group's people, who were compared with the whole gallery."""

    column: str
    value: str
    people: int  # who gave a probe


def results_by_group(attempts: Attempts, groups: Sequence[Group]) -> list[GroupResult]:
    """Split `attempts` by whose photo each was."""
    results = []
    for group in groups:
        theirs = attempts[np.isin(attempts["person"], group.labels)]
        people = len(np.unique(theirs["person"]))
        results.append(GroupResult(column=group.column, value=group.value, people=people, **rates_of(theirs)))
    return results


def parse_groups(data: bytes, people: Sequence[str]) -> tuple[list[Group], list[str]]:
    """Read a table in which one column names a person and each other column puts them in a group.

    `people` are the names that may occur. A person's label is their position in it. Returns the groups, and notes on
    what was left out.
    """
    headings, id_column, rows = _split(data)
    cells_of, unknown = _cells_by_label(rows, headings, id_column, people)
    if not cells_of:
        raise _fault(f'no value in the column "{headings[id_column]}" is the name of a sub-folder')

    groups, notes = [], []
    for at, heading in enumerate(headings):
        if at != id_column:
            found = _groups_in(heading or f"column {at + 1}", {label: cells[at] for label, cells in cells_of.items()})
            if len(found) > MAX_VALUES:
                notes.append(f'The column "{heading}" has more than {MAX_VALUES} values, so it is left out.')
            else:
                groups += found
    if not groups:
        raise _fault(f"it needs a column of groups, with 1 to {MAX_VALUES} different values")
    if unknown:
        notes.append(f'Rows that name no sub-folder: {len(unknown)}, such as "{unknown[0]}".')
    if missing := [name for label, name in enumerate(people) if label not in cells_of]:
        notes.append(f'People without a row, who are in no group: {len(missing)}, such as "{missing[0]}".')
    return groups, notes


def _split(data: bytes) -> tuple[list[str], int, list[Row]]:
    """The headings, the position of the id among them, and the rows below."""
    try:
        lines = csv_lines(data, lambda cells: (_id_column(cells) is not None, sum(map(bool, cells))))
        rows = [(number, [" ".join(cell.split()) for cell in cells]) for number, cells in lines]
    except BadCsv as error:
        raise _fault(str(error)) from None
    for at, (_, headings) in enumerate(rows[:HEADER_WITHIN_LINES]):
        if (id_column := _id_column(headings)) is not None and sum(map(bool, headings)) > 1:
            return headings, id_column, [row for row in rows[at + 1 :] if row[1] != headings]
    raise _fault("it needs a header row with a column named id, and a column of groups")


def _id_column(headings: list[str]) -> int | None:
    letters = ["".join(filter(str.isalpha, heading.casefold())) for heading in headings]
    return next((letters.index(each) for each in ID_HEADINGS if each in letters), None)


def _cells_by_label(
    rows: list[Row], headings: list[str], id_column: int, people: Sequence[str]
) -> tuple[dict[int, list[str]], list[str]]:
    """Each listed person's cells, and the ids that match nobody."""
    exact, similar = {name: label for label, name in enumerate(people)}, defaultdict(list)
    for label, name in enumerate(people):
        similar[_loose_id(name)].append(label)

    cells_of: dict[int, list[str]] = {}
    unknown = []
    for line, cells in rows:
        if any(cells[len(headings) :]):
            raise _fault(f"line {line} has more cells than the header. Put quotes around text with , or ;")
        cells = [cell for cell, _ in zip_longest(cells, headings, fillvalue="")]
        name, cells[id_column] = cells[id_column], ""
        labels = [exact[name]] if name in exact else similar[_loose_id(name)]
        if len(labels) > 1:
            raise _fault(f'"{name}" on line {line} could be any of {len(labels)} sub-folders. Write it exactly')
        if not labels:
            unknown.append(name)
        elif _folded("\t".join(cells_of.setdefault(labels[0], cells))) != _folded("\t".join(cells)):
            raise _fault(f'line {line} lists "{name}" again, with other values')
    return cells_of, unknown


def _groups_in(column: str, value_of: dict[int, str]) -> list[Group]:
    """One group for each value, whatever its case. An empty cell is no group."""
    members = defaultdict(list)
    for label, value in sorted(value_of.items()):
        if value:
            members[_folded(value)].append(label)
    return [Group(column, value_of[labels[0]], labels) for _, labels in sorted(members.items())]


def _loose_id(name: str) -> str:
    """Spreadsheets drop the leading zeros of a number."""
    name = _folded(" ".join(name.split()))
    return name.lstrip("0") or "0" if name.isdecimal() else name


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text.casefold())


def _fault(cause: str) -> Invalid:
    return Invalid("invalid_groups", f"The table of groups cannot be used: {cause}.")
