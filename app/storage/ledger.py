"""The ledger: what was erased, restricted or revoked, so that a restore need not undo it.

An entry names nobody. It points at a row by its number and creation time, which a rename or a restore does not change,
and which a person who is enrolled again does not share. An erased id or photo is kept only as a keyed digest.
"""

import hmac
import secrets
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, Protocol

from sqlalchemy import ColumnElement, Connection, Select, delete, exists, insert, select, true, tuple_

from app.clock import now
from app.storage.cipher import Cipher
from app.storage.tables import ledger, ledger_secrets, subjects

Kind = Literal[
    "gallery.erased",
    "subject.erased",
    "photo.erased",
    "subject.changed",
    "subject.renamed",
    "key.revoked",
    "key.deleted",
    "key.rotated",
]

# By table, row id and creation time: the row's latest values, or None if it was removed.
Entries = dict[tuple[str, int, datetime], list[Mapping[str, Any] | None]]

_BATCH = 5000
_IS_RENAME = ledger.c.kind == "subject.renamed"
_TABLES = {"gallery": "galleries", "subject": "subjects", "photo": "photos", "key": "keys"}


class Row(Protocol):
    @property
    def id(self) -> int: ...

    @property
    def created_at(self) -> datetime: ...


def note(connection: Connection, kind: Kind, rows: Iterable[Row]) -> None:
    """Add an entry for each of `rows`. Call it in the transaction that erases or revokes them."""
    _insert(connection, [_entry(kind, row) for row in rows])


def note_state(connection: Connection, kind: Kind, row: Row, state: Mapping[str, Any]) -> None:
    """Record a row's new `state`, in place of its earlier one."""
    connection.execute(delete(ledger).filter_by(kind=kind, row_id=row.id, row_created_at=row.created_at))
    _insert(connection, [_entry(kind, row) | {"state": state}])


def entries_since(connection: Connection, backup: Connection) -> Entries:
    """The entries that `backup` lacks. It has the others applied, or an earlier restore was meant to undo them."""
    held = set(backup.scalars(select(ledger.c.token)))
    in_order = connection.execute(select(ledger).where(~_IS_RENAME).order_by(ledger.c.time))
    entries: Entries = {}
    for entry in {(each.kind, each.row_id, each.row_created_at): each for each in in_order}.values():
        if entry.token not in held:
            state = {"revoked_at": entry.time.isoformat()} if entry.kind == "key.revoked" else entry.state
            row = _TABLES[entry.kind.partition(".")[0]], entry.row_id, entry.row_created_at
            entries.setdefault(row, []).append(state)
    return entries


def forget_states(connection: Connection, people: ColumnElement[bool]) -> None:
    """Delete the recorded restrictions of the subjects that match `people`. Call it before they are erased."""
    rows = select(subjects.c.id, subjects.c.created_at).where(people)
    theirs = tuple_(ledger.c.row_id, ledger.c.row_created_at).in_(rows)
    connection.execute(delete(ledger).where(ledger.c.kind == "subject.changed", theirs))


def note_erased_people(connection: Connection, cipher: Cipher, gallery: str, people: Iterable[Any]) -> None:
    """As `note`, for rows that also have an `external_id`, which `erased_ids` will then know."""
    _note_named(connection, cipher, "subject.erased", [(each, f"{gallery}/{each.external_id}") for each in people])


def note_renamed(connection: Connection, cipher: Cipher, gallery: str, person: Any) -> None:
    """Record the id that a person is about to lose, which `former_ids` will then know."""
    _note_named(connection, cipher, "subject.renamed", [(person, f"{gallery}/{person.external_id}")])


def note_erased_photos(connection: Connection, cipher: Cipher, photos: Iterable[Any]) -> None:
    """As `note`, for rows that also have a `subject_id` and a `digest`, which `erased_photos` will then know."""
    _note_named(connection, cipher, "photo.erased", [(each, f"/{each.subject_id}/{each.digest}") for each in photos])


def erased_ids(
    connection: Connection, cipher: Cipher, gallery: str, external_ids: Collection[str], but: Select[int] | None = None
) -> set[str]:
    """Those of `external_ids` that were ever the id of someone erased from the gallery of this name, in any case.

    Someone may have been enrolled under such an id since, so ask only about the ids that are about to be created.
    `but` selects the row ids of people to pass over.
    """
    erasure = ledger.alias()
    same_row = (erasure.c.row_id == ledger.c.row_id) & (erasure.c.row_created_at == ledger.c.row_created_at)
    counted: ColumnElement[bool] = exists().where(same_row, erasure.c.kind == "subject.erased")
    return _known(
        connection, cipher, gallery, external_ids, counted if but is None else counted & ledger.c.row_id.not_in(but)
    )


def former_ids(connection: Connection, cipher: Cipher, gallery: str, external_ids: Collection[str]) -> set[str]:
    """Those of `external_ids` that someone who is still in the gallery had before a rename, in any case."""
    is_present = exists().where(subjects.c.id == ledger.c.row_id, subjects.c.created_at == ledger.c.row_created_at)
    return _known(connection, cipher, gallery, external_ids, _IS_RENAME & is_present)


def erased_photos(connection: Connection, cipher: Cipher, subject_id: int, digests: Collection[str]) -> set[str]:
    """Those of the uploads' `digests` whose photo was erased from this person."""
    return _known(connection, cipher, f"/{subject_id}", digests, true())


def _note_named(connection: Connection, cipher: Cipher, kind: Kind, rows: Iterable[tuple[Row, str]]) -> None:
    if not (secret := next(iter(_secrets(connection, cipher)), None)):
        secret = secrets.token_bytes(32)
        connection.execute(insert(ledger_secrets).values(token=_token(), secret=cipher.seal(secret)))
    _insert(connection, [_entry(kind, row) | {"id_digest": _digest(secret, name)} for row, name in rows])


def _known(
    connection: Connection, cipher: Cipher, owner: str, names: Collection[str], counted: ColumnElement[bool]
) -> set[str]:
    asked = [(_digest(secret, f"{owner}/{each}"), each) for secret in _secrets(connection, cipher) for each in names]
    known: set[str] = set()
    for start in range(0, len(asked), _BATCH):
        digests = [digest for digest, _ in asked[start : start + _BATCH]]
        known.update(connection.scalars(select(ledger.c.id_digest).where(ledger.c.id_digest.in_(digests), counted)))
    return {name for digest, name in asked if digest in known}


def _entry(kind: Kind, row: Row) -> dict[str, Any]:
    return {"token": _token(), "time": now(), "kind": kind, "row_id": row.id, "row_created_at": row.created_at}


def _insert(connection: Connection, entries: list[dict[str, Any]]) -> None:
    if entries:
        connection.execute(insert(ledger), entries)


def _secrets(connection: Connection, cipher: Cipher) -> list[bytes]:
    """There are several after the ledgers of two databases were joined."""
    return [cipher.open(sealed) for sealed in connection.scalars(select(ledger_secrets.c.secret))]


def _digest(secret: bytes, path: str) -> str:
    """The case of the last part of `path` does not count."""
    owner, _, name = path.rpartition("/")
    return hmac.digest(secret, f"{owner}/{name.casefold()}".encode(), "sha256")[:16].hex()


def _token() -> str:
    return secrets.token_hex(16)
