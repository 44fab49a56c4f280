"""What outlives a restore. Add-ons list their own tables in `Hooks.kept`.

A site's standing is which rows it has in the `Kept` tables, and what each allows. A restore may not exceed it.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, get_args

from pydantic_core import to_json
from sqlalchemy import Connection, Select, Table, delete, insert, select, update

from app.clock import now
from app.services.common.callers import SERVICE
from app.services.common.fields import LivenessMode
from app.services.people import syncing
from app.services.people.erasure import erase_photos, erase_subjects, erase_whole_gallery
from app.services.people.learning import remove_learned
from app.services.people.subjects import record_change, store_fields
from app.services.state.gallery import Gallery, lock_gallery
from app.services.state.hooks import Hooks
from app.services.state.restrictions import (
    LIMITS,
    Kept,
    Values,
    both,
    common,
    earlier,
    either,
    latest,
    narrowed,
    restored,
    strictest,
    time_only,
)
from app.services.state.subject import ALL_SUBJECTS, SubjectRow, status_of
from app.storage import ledger
from app.storage.bulk import among, last_id
from app.storage.cipher import Cipher
from app.storage.tables import (
    Moment,
    Sealed,
    active_models,
    galleries,
    keys,
    learned_faces,
    models,
    photos,
    subjects,
    webhooks,
)
from app.vision.networks.registry import population


class Rows(NamedTuple):
    """One table's. They are tuples, since there may be millions."""

    last_id: int
    columns: Sequence[str]  # `id`, `created_at`, and those that restrict
    by_id: dict[int, Sequence[Any]]


Standing = Mapping[str, Rows]  # by the table's name


@dataclass
class Difference:
    """The restored rows of one table that allow more than before, each by its label."""

    name: str
    removed: list[str] = field(default_factory=list)
    restricted: list[str] = field(default_factory=list)


def read_standing(connection: Connection, cipher: Cipher, tables: Sequence[Kept]) -> Standing:
    return {
        kept.table.name: Rows(
            last_id(connection, kept.table),
            _columns(kept),
            {row["id"]: tuple(row.values()) for row in _rows(connection, cipher, kept.table, _columns(kept))},
        )
        for kept in tables
    }


def save_standing(
    source: Connection, cipher: Cipher, file: Connection, file_cipher: Cipher, tables: Sequence[Kept]
) -> None:
    """Write the standing of `source` into a ledger file."""
    for kept in tables:
        columns, rows = [], []
        for row in _rows(source, cipher, kept.table, _columns(kept)):
            shown = {"id": row["id"], "created_at": row["created_at"], **kept.private(row)}
            columns = list(shown)
            rows.append(list(shown.values()))
        text = to_json([last_id(source, kept.table), columns, rows], bytes_mode="hex")
        file.execute(insert(ledger.standings).values(name=kept.table.name, data=file_cipher.seal(zlib.compress(text))))


def load_standing(file: Connection, cipher: Cipher, tables: Sequence[Kept]) -> Standing:
    """What `save_standing` wrote."""
    standing = {}
    for kept in tables:
        if sealed := file.scalar(select(ledger.standings.c.data).filter_by(name=kept.table.name)):
            last, columns, rows = json.loads(zlib.decompress(cipher.open(sealed)))
            typed = (tuple(_typed(kept.table, dict(zip(columns, row, strict=True))).values()) for row in rows)
            standing[kept.table.name] = Rows(last, columns, {row[0]: row for row in typed})
    return standing


def has_held(standing: Standing, connection: Connection, tables: Sequence[Kept]) -> bool:
    """Whether the restored rows come from the standing's own past, so that any which it lacks were removed.

    They do not if one has an id that it never gave out, or gave to another row.
    """
    for table in (kept.table for kept in tables if kept.table.name in standing):
        then = standing[table.name]
        for row_id, created_at in connection.execute(select(table.c.id, table.c.created_at)):
            if row_id > then.last_id or (row_id in then.by_id and then.by_id[row_id][1] != created_at):
                return False
    return True


def narrow(
    connection: Connection,
    cipher: Cipher,
    kept: Kept,
    entries: ledger.Entries,
    standings: Sequence[tuple[Standing, bool]],
) -> Difference:
    """Remove and restrict a table's restored rows as the ledger and each standing say.

    Each standing comes with whether it `has_held` the rows. Where two differ in a secret, the last counts.
    """
    table, difference = kept.table, Difference(kept.name)
    words = [(standing[table.name], held) for standing, held in standings if table.name in standing]
    gone, changed = [], {}
    for row in _rows(connection, cipher, table, [*_columns(kept), kept.label]):
        states = [
            state and _typed(table, state) for state in entries.get((table.name, row["id"], row["created_at"]), ())
        ]
        for rows, held in words:
            then = rows.by_id.get(row["id"])
            if then and then[1] == row["created_at"]:
                states.append(dict(zip(rows.columns, then, strict=True)))
            elif held:
                states.append(None)
        if None in states:
            gone.append(row["id"])
            difference.removed.append(str(row[kept.label]))
        elif values := _changes(kept, row, list(filter(None, states))):
            changed[row["id"]] = values
            if values.keys() - set(kept.unreported):
                difference.restricted.append(str(row[kept.label]))
    if gone and kept.remove:
        kept.remove(connection, cipher, gone)
    elif gone:
        connection.execute(delete(table).where(among(table.c.id, gone)))
    for row_id, values in changed.items():
        if kept.store:
            kept.store(connection, row_id, values)
        else:
            sealed = {name: cipher.seal(each) for name, each in values.items() if isinstance(each, bytes)}
            connection.execute(update(table).filter_by(id=row_id).values(values | sealed))
    return difference


def _changes(kept: Kept, restored: Values, states: Sequence[Values]) -> dict[str, Any]:
    row = dict(restored)
    for state in states:
        if news := {name: value for name, value in state.items() if value != restored.get(name)}:
            is_whole = state.keys() >= kept.columns.keys()
            row |= narrowed(kept.columns, row, news) | dict(kept.adjust(row, state) if kept.adjust and is_whole else {})
    return {name: value for name, value in row.items() if name not in restored or value != restored[name]}


def _columns(kept: Kept) -> list[str]:
    return ["id", "created_at", *kept.columns]


def _rows(connection: Connection, cipher: Cipher, table: Table, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """With sealed values opened."""
    sealed = [name for name in names if isinstance(table.c[name].type, Sealed)]
    for row in connection.execute(select(*table.c[*dict.fromkeys(names)]).order_by(table.c.id)).mappings():
        yield dict(row) | {name: cipher.open(row[name]) for name in sealed if row[name] is not None}


def _typed(table: Table, state: Values) -> dict[str, Any]:
    """Values from JSON, as the table gives them."""
    typed = dict(state)
    for name, value in state.items():
        if value is not None and name in table.c:
            if isinstance(table.c[name].type, Moment):
                typed[name] = datetime.fromisoformat(value)
            elif isinstance(table.c[name].type, Sealed):
                typed[name] = bytes.fromhex(value)
    return typed


_LIVENESS = strictest(*get_args(LivenessMode))
_BOOKKEEPING = ("synced", "from_roster", "suspended_at")
_WITH_GALLERY = ALL_SUBJECTS.add_columns(galleries.c.name.label("gallery"))


def kept_tables(hooks: Sequence[Hooks]) -> list[Kept]:
    """In the order in which they are narrowed: webhooks before any event, and galleries after what they hold."""
    of_addons = (kept for each in hooks for kept in each.kept())
    return [_WEBHOOKS, _KEYS, _SUBJECTS, _PHOTOS, _LEARNED, *of_addons, _GALLERIES]


def barred_people(connection: Connection) -> list[Any]:
    """Those whom a sync would give more access if it had to create them again."""
    return [row for row in connection.execute(_WITH_GALLERY) if _is_barred(SubjectRow._make(row[:-1]))]


def note_lost(connection: Connection, cipher: Cipher, people: Sequence[Any]) -> None:
    """Count those of `people` whom the backup lacks as erased, so that a sync does not create them again."""
    present = set(connection.scalars(select(subjects.c.id).where(among(subjects.c.id, [row.id for row in people]))))
    for name in {row.gallery for row in people if row.id not in present}:
        lost = [row for row in people if row.gallery == name and row.id not in present]
        ledger.note_erased_people(connection, cipher, name, lost)


def serving_models(connection: Connection) -> Sequence[int]:
    return connection.scalars(select(active_models.c.model_id)).all()


def retire_lax_models(connection: Connection, serving: Sequence[int]) -> Difference:
    """Deactivate each model with the response rule that is not among `serving`. No other rule can admit more."""
    lax = select(models.c.id).where(models.c.decision == "response", ~among(models.c.id, serving))
    retiring = delete(active_models).where(active_models.c.model_id.in_(lax)).returning(active_models.c.model_id)
    return Difference("models", restricted=[str(each) for each in connection.scalars(retiring)])


def _is_barred(person: SubjectRow) -> bool:
    said = dict(person.synced or {})
    for name in ("valid_from", "valid_until", "erase_after"):
        if said.get(name):
            said[name] = datetime.fromisoformat(said[name])
    is_out = status_of(person) in ("suspended", "expired") or person.consent_withdrawn_at is not None
    return is_out or bool(syncing.widened(person, said))


def _erase_people(connection: Connection, _cipher: Cipher, ids: Sequence[int]) -> None:
    """Without the cipher, since the ledger knows the ids of those who were erased on purpose."""
    owners = select(subjects.c.id, galleries.c.name).join(galleries).where(among(subjects.c.id, ids))
    for gallery, theirs in _by_gallery(connection, owners):
        erase_subjects(connection, SERVICE, gallery, among(subjects.c.id, theirs))


def _erase_photos(connection: Connection, cipher: Cipher, ids: Sequence[int]) -> None:
    owners = select(photos.c.id, galleries.c.name).select_from(photos.join(subjects).join(galleries))
    for gallery, theirs in _by_gallery(connection, owners.where(among(photos.c.id, ids))):
        erase_photos(connection, cipher, SERVICE, gallery, among(photos.c.id, theirs))


def _erase_galleries(connection: Connection, cipher: Cipher, ids: Sequence[int]) -> None:
    for name in connection.scalars(select(galleries.c.name).where(among(galleries.c.id, ids))).all():
        erase_whole_gallery(connection, cipher, SERVICE, lock_gallery(connection, name))


def _by_gallery(connection: Connection, owners: Select[int, str]) -> Iterator[tuple[Gallery, list[int]]]:
    ids = defaultdict(list)
    for row_id, name in connection.execute(owners):
        ids[name].append(row_id)
    return ((lock_gallery(connection, name), theirs) for name, theirs in ids.items())


def _restrict_person(connection: Connection, row_id: int, values: Values) -> None:
    *row, name = connection.execute(_WITH_GALLERY.where(subjects.c.id == row_id)).one()
    if fields := values.keys() - {*_BOOKKEEPING, "consent_withdrawn_at"}:
        record_change(connection, SERVICE, lock_gallery(connection, name), SubjectRow._make(row), values, fields)
    else:
        store_fields(connection, SubjectRow._make(row), values)


def _keep_books(backup: Values, then: Values) -> Values:
    """A suspension that had been lifted counts from now, so that it does not erase their face at once."""
    suspended_at = then["suspended_at"] or (None if backup["active"] else now())
    return {"synced": syncing.after_restore(backup, then), "suspended_at": suspended_at}


def _stricter_target(backup: Values, then: Values) -> Values:
    """Without a target of its own, a gallery has its pipeline's, and the pipeline may have changed."""

    def target(gallery: Values) -> float:
        pipeline = "classic" if (gallery["pipeline"] or backup["pipeline"]) == "classic" else "neural"
        return gallery["target_fpir"] or population(pipeline).default_target_fpir

    return {"target_fpir": target(then)} if target(then) < target(backup) else {}


_SUBJECTS = Kept(
    subjects,
    "people",
    LIMITS
    | {"badge": lambda badge, then: badge if badge == then else None}
    | {"from_roster": either, "synced": restored, "suspended_at": restored},
    remove=_erase_people,
    store=_restrict_person,
    adjust=_keep_books,
    label="external_id",
    unreported=_BOOKKEEPING,
    private=lambda row: {**row, "consent": time_only(row["consent"])},
)
_PHOTOS = Kept(photos, "photos", remove=_erase_photos)
_LEARNED = Kept(learned_faces, "learnt faces", remove=remove_learned)
_GALLERIES = Kept(
    galleries,
    "galleries",
    {
        "liveness": _LIVENESS,
        "require_consent": either,
        "learning": strictest("confident", "badge", "off"),
        "erase_faces_after_days": earlier,
        "pipeline": restored,
        "target_fpir": restored,
    },
    remove=_erase_galleries,
    adjust=_stricter_target,
    label="name",
)
_KEYS = Kept(
    keys,
    "keys",
    {"revoked_at": earlier, "groups": common, "liveness": _LIVENESS}
    | dict.fromkeys(("digest", "previous_digest", "previous_until", "expires_at", "rate_limit"), latest),
    label="name",
)
_WEBHOOKS = Kept(
    webhooks,
    "webhooks",
    {"enabled": both, "orphaned": either, "types": lambda types, then: then or types}
    | dict.fromkeys(("address", "secret", "previous_secret", "previous_until"), latest),
)
