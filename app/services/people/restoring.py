"""Finds what a restore undid of the ledger's entries, and does it again."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, Table, delete, select

from app.services.activity import audit
from app.services.activity.event_types import KeyDetails
from app.services.auth.keys import KeySecrets, replace_secrets, revoke_key
from app.services.common.callers import SERVICE
from app.services.people.erasure import erase_photos, erase_subjects, erase_whole_gallery
from app.services.people.subjects import restrict_subject
from app.services.state.gallery import lock_gallery
from app.services.state.restrictions import Limits, tightened
from app.services.state.subject import ALL_SUBJECTS, SubjectRow
from app.storage.bulk import among
from app.storage.cipher import Cipher
from app.storage.ledger import Kind
from app.storage.tables import galleries, keys, ledger, photos, subjects

_GALLERY = galleries.c.name.label("gallery")


@dataclass(frozen=True)
class Undone:
    """What is back after a restore, although the ledger says that it went after the backup was taken."""

    galleries: list[str]
    people: dict[str, list[int]]  # row ids by gallery name, as are the photos
    photos: dict[str, list[int]]  # of people who stay
    restrictions: list[tuple[str, SubjectRow, Limits]]
    revoked_keys: list[int]
    deleted_keys: list[int]
    rotated_keys: dict[int, KeySecrets]

    def counts(self) -> dict[str, int]:
        """How many of each kind there are, by a name for people to read. Kinds with none are left out."""
        counts = {
            "erased galleries": len(self.galleries),
            "erased people": sum(map(len, self.people.values())),
            "erased photos": sum(map(len, self.photos.values())),
            "people suspended or restricted": len(self.restrictions),
            "revoked keys": len(self.revoked_keys) + len(self.deleted_keys),
            "rotated keys": len(self.rotated_keys),
        }
        return {name: count for name, count in counts.items() if count}


def find_undone(connection: Connection, in_backup: Collection[str]) -> Undone:
    """Compare restored data with the ledger. `in_backup` are the tokens of the entries that the backup held.

    Those are passed over: the backup has them applied already, or an earlier restore was meant to undo them.
    """

    def later(kind: Kind, table: Table, rows: Select[*tuple[Any, ...]]) -> Iterator[Any]:
        same_row = (ledger.c.row_id == table.c.id) & (ledger.c.row_created_at == table.c.created_at)
        entries = rows.add_columns(ledger.c.state, ledger.c.token).join(ledger, same_row).where(ledger.c.kind == kind)
        latest = {row.id: row for row in connection.execute(entries.order_by(ledger.c.time))}
        return (row for row in latest.values() if row.token not in in_backup)

    everyone = ALL_SUBJECTS.add_columns(_GALLERY)
    people = list(later("subject.erased", subjects, everyone))
    erased = {row.id for row in people}
    all_photos = select(photos.c.id, photos.c.subject_id, _GALLERY).select_from(photos.join(subjects).join(galleries))
    changed = [
        (row.gallery, SubjectRow._make(row[: len(SubjectRow._fields)]), Limits(**row.state))
        for row in later("subject.changed", subjects, everyone)
        if row.id not in erased
    ]
    unrevoked = select(keys.c.id, keys.c.digest).where(keys.c.revoked_at.is_(None))
    revoked = [row.id for row in later("key.revoked", keys, unrevoked)]
    return Undone(
        galleries=[row.gallery for row in later("gallery.erased", galleries, select(galleries.c.id, _GALLERY))],
        people=_by_gallery(people),
        photos=_by_gallery([row for row in later("photo.erased", photos, all_photos) if row.subject_id not in erased]),
        restrictions=[(gallery, person, limits) for gallery, person, limits in changed if tightened(person, limits)],
        revoked_keys=revoked,
        deleted_keys=[row.id for row in later("key.deleted", keys, unrevoked)],
        rotated_keys={
            row.id: KeySecrets(**row.state)
            for row in later("key.rotated", keys, unrevoked)
            if row.id not in revoked and row.digest != row.state["digest"]
        },
    )


def redo(connection: Connection, cipher: Cipher, undone: Undone) -> None:
    """Erase, restrict, revoke and rotate again, with the usual events. Call it in the restore's transaction."""
    for key_id in undone.revoked_keys:
        revoke_key(connection, SERVICE, key_id)
    for key_id, secrets in undone.rotated_keys.items():
        replace_secrets(connection, SERVICE, key_id, secrets)
    for key_id in undone.deleted_keys:
        connection.execute(delete(keys).filter_by(id=key_id))
        audit.record(connection, SERVICE, "key.revoked", details=KeyDetails(id=key_id))
    for name, person, limits in undone.restrictions:
        restrict_subject(connection, SERVICE, lock_gallery(connection, name), person, limits)
    for name, ids in undone.photos.items():
        erase_photos(connection, cipher, SERVICE, lock_gallery(connection, name), among(photos.c.id, ids))
    for name, ids in undone.people.items():
        if name not in undone.galleries:  # without the cipher, since the ledger knows their ids already
            erase_subjects(connection, SERVICE, lock_gallery(connection, name), among(subjects.c.id, ids))
    for name in undone.galleries:
        erase_whole_gallery(connection, cipher, SERVICE, lock_gallery(connection, name))


def _by_gallery(rows: Sequence[Any]) -> dict[str, list[int]]:
    ids = defaultdict(list)
    for row in rows:
        ids[row.gallery].append(row.id)
    return ids
