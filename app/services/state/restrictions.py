"""What restricts entry, and the stricter of two values. Deleting, merging and restoring must keep it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python
from sqlalchemy import ColumnElement, Connection, Table

from app.services.state.subject import SubjectRow
from app.storage.cipher import Cipher

T = TypeVar("T")
Values = Mapping[str, Any]  # a row's, by column
Stricter = Callable[[Any, Any], Any]  # from the restored and the latest value, one that allows no more than the latest

_UNRESTRICTED = {"active": True} | dict.fromkeys(("valid_from", "valid_until", "erase_after", "consent_withdrawn_at"))


@dataclass(frozen=True)
class Kept:
    """A table whose deletions and restrictions outlive a restore. Its rows need an `id` and a `created_at`."""

    table: Table
    name: str  # of its rows, in the plural, for the restore's report
    columns: Mapping[str, Stricter] = field(default_factory=dict)  # a sealed one is compared in plain
    remove: Callable[[Connection, Cipher, ColumnElement[bool]], object] | None = None  # if a DELETE is not enough
    store: Callable[[Connection, int, Values], object] | None = None  # if an UPDATE is not enough
    adjust: Callable[[Values, Values], Values] | None = None  # more values, from both rows' `columns`
    label: str = "id"  # the column that names a row in the report
    unreported: Sequence[str] = ()  # the `columns` that restrict nothing by themselves
    private: Callable[[Values], Values] = dict  # those of the `columns` that a ledger file may hold, naming nobody


def restored(value: T, _latest: T) -> T:
    """For a column that only `Kept.adjust` reads."""
    return value


def latest(_restored: T, value: T) -> T:
    """For values of which neither is the stricter, such as a secret."""
    return value


def both(one: bool, other: bool) -> bool:
    return one and other


def either(one: bool, other: bool) -> bool:
    return one or other


def earlier(one: Any, other: Any) -> Any:
    """The lesser of two times or numbers, where None is no limit."""
    return min((each for each in (one, other) if each is not None), default=None)


def later(one: Any, other: Any) -> Any:
    return max((each for each in (one, other) if each is not None), default=None)


def common(one: Sequence[str] | None, other: Sequence[str] | None) -> Sequence[str] | None:
    """The names that are in both, in any case. None stands for every name."""
    if one is None or other is None:
        return other if one is None else one
    allowed = {name.casefold() for name in other}
    return [name for name in one if name.casefold() in allowed]


def strictest(*order: str) -> Stricter:
    """For a setting whose values are given here, least strict first."""
    return lambda one, other: max(one, other, key=order.index)


def _later_consent(consent: Values | None, other: Values | None) -> Values | None:
    if not (consent and other):
        return None
    return {**consent, "given_at": max(consent["given_at"], other["given_at"], key=datetime.fromisoformat)}


# The columns of a subject that the ledger follows. None of them can name a person.
LIMITS: dict[str, Stricter] = {
    "active": both,
    "valid_from": later,
    "valid_until": earlier,
    "erase_after": earlier,
    "groups": common,
    "consent": _later_consent,
    "consent_withdrawn_at": later,
}


def limits_of(subject: SubjectRow) -> dict[str, Any]:
    """The subject's `LIMITS`, as JSON."""
    limits = {name: getattr(subject, name) for name in LIMITS} | {"consent": time_only(subject.consent)}
    return dict(to_jsonable_python(limits))


def time_only(consent: Values | None) -> Values | None:
    """A consent without its text, which may name the person."""
    return consent and {"given_at": consent["given_at"]}


def narrowed(columns: Mapping[str, Stricter], row: Values, limits: Values) -> dict[str, Any]:
    """The values to change so that `row` allows no more than `limits`, which may give only some of `columns`."""
    wanted = {name: columns[name](row[name], limits[name]) for name in columns if name in limits}
    return {name: value for name, value in wanted.items() if value != row[name]}


def restrictions_of(subject: SubjectRow) -> dict[str, Any]:
    """Those of the subject's fields that bar them, now or later, with their values."""
    return {name: value for name, free in _UNRESTRICTED.items() if (value := getattr(subject, name)) != free}
