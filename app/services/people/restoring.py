"""Loading a backup so that it gives no access back. Add-ons list their own tables in `Hooks.kept`.

A site's standing is which rows it has in the `Kept` tables, and what each allows. A restore may not exceed it.
"""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, get_args

from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, Table, delete, insert, select, update

from app.clock import now
from app.services.common.callers import SERVICE
from app.services.common.fields import LivenessMode
from app.services.people import syncing
from app.services.people.erasure import erase_learned, erase_photos, erase_subjects, erase_whole_gallery, galleries_with
from app.services.people.subjects import record_change, store_fields
from app.services.state import standby
from app.services.state.gallery import lock_gallery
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
from app.storage import backup, ledger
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
    standings,
    subjects,
    webhooks,
)
from app.vision.networks.registry import population

_LIVENESS = strictest(*get_args(LivenessMode))
_BOOKKEEPING = ("synced", "from_roster", "suspended_at")
_WITH_GALLERY = ALL_SUBJECTS.add_columns(galleries.c.name.label("gallery"))
_REVOKED_FROM_SETTINGS = select(keys).where(keys.c.from_settings, keys.c.revoked_at.is_not(None))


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


class Restored(NamedTuple):
    counts: backup.Counts  # of the backup's rows, by table
    later: list[Difference]  # what the backup held that was removed or restricted since
    standby: bool


def load_backup(restore: backup.Restore, hooks: Sequence[Hooks], *, keep_erasures: bool) -> Restored:
    """Replace all data with the backup's, and then remove and restrict again whatever was since."""
    connection, cipher, tables = restore.connection, restore.cipher, _kept_tables(hooks)
    before = _later_standings(restore, tables)
    barred = [row for row in connection.execute(_WITH_GALLERY) if _is_barred(SubjectRow._make(row[:-1]))]
    revoked = connection.execute(_REVOKED_FROM_SETTINGS).mappings().all()
    serving = connection.scalars(select(active_models.c.model_id)).all()

    counts = restore.load()
    compared = {name: (each, _has_held(each, connection, tables)) for name, each in before.items()}
    is_own_past = "here" in compared and compared["here"][1]
    if on_standby := not is_own_past or standby.on_standby(connection):
        standby.set_standby(connection, True, max(each.taken_at for each in (restore.backup, restore.ledger) if each))

    connection.exec_driver_sql("SAVEPOINT loaded")  # to report what is not kept, it is applied and undone
    entries = ledger.entries_since(connection, restore.backup.connection)
    later = [_narrow(connection, cipher, each, entries, list(compared.values())) for each in tables]
    if is_own_past:
        _note_lost(connection, cipher, barred)
        later.append(_retire_lax_models(connection, serving))
    for key in revoked:  # or the setting would make it anew
        if not connection.scalar(select(keys.c.id).filter_by(digest=key["digest"])):
            connection.execute(insert(keys), {name: value for name, value in key.items() if name != "id"})
    if not keep_erasures:
        connection.exec_driver_sql("ROLLBACK TO SAVEPOINT loaded")

    for each in hooks:
        each.after_restore(connection)
    return Restored(counts, [each for each in later if each.removed or each.restricted], on_standby)


def save_standing(
    source: Connection, cipher: Cipher, file: Connection, file_cipher: Cipher, hooks: Sequence[Hooks]
) -> None:
    """Write the standing of `source` into a ledger file."""
    for kept in _kept_tables(hooks):
        columns, rows = [], []
        for row in _rows(source, cipher, kept.table, _columns(kept)):
            shown = {"id": row["id"], "created_at": row["created_at"], **kept.private(row)}
            columns = list(shown)
            rows.append(list(shown.values()))
        text = to_json([last_id(source, kept.table), columns, rows], bytes_mode="hex")
        file.execute(insert(standings).values(name=kept.table.name, data=file_cipher.seal(zlib.compress(text))))


def _kept_tables(hooks: Sequence[Hooks]) -> list[Kept]:
    """In the order in which they are narrowed: webhooks before any event, and galleries after what they hold."""
    of_addons = (kept for each in hooks for kept in each.kept())
    return [_WEBHOOKS, _KEYS, _SUBJECTS, _PHOTOS, _LEARNED, *of_addons, _GALLERIES]


def _later_standings(restore: backup.Restore, tables: Sequence[Kept]) -> dict[str, Standing]:
    """Those of the ledger file and of this database, each unless it is older than the backup."""
    later, file, taken_at = {}, restore.ledger, restore.backup.taken_at
    if file and file.taken_at >= taken_at:
        later["file"] = (_read_standing if file.is_backup else _load_standing)(file.connection, file.cipher, tables)
    if (standby.copied_at(restore.connection) or taken_at) >= taken_at:
        later["here"] = _read_standing(restore.connection, restore.cipher, tables)
    return later


def _read_standing(connection: Connection, cipher: Cipher, tables: Sequence[Kept]) -> Standing:
    return {
        kept.table.name: Rows(
            last_id(connection, kept.table),
            _columns(kept),
            {row["id"]: tuple(row.values()) for row in _rows(connection, cipher, kept.table, _columns(kept))},
        )
        for kept in tables
    }


def _load_standing(file: Connection, cipher: Cipher, tables: Sequence[Kept]) -> Standing:
    """What `save_standing` wrote."""
    standing = {}
    for kept in tables:
        if sealed := file.scalar(select(standings.c.data).filter_by(name=kept.table.name)):
            last, columns, rows = json.loads(zlib.decompress(cipher.open(sealed)))
            typed = (tuple(_typed(kept.table, dict(zip(columns, row, strict=True))).values()) for row in rows)
            standing[kept.table.name] = Rows(last, columns, {row[0]: row for row in typed})
    return standing


def _has_held(standing: Standing, connection: Connection, tables: Sequence[Kept]) -> bool:
    """Whether the restored rows come from the standing's own past, so that any which it lacks were removed.

    They do not if one has an id that it never gave out, or gave to another row.
    """
    for table in (kept.table for kept in tables if kept.table.name in standing):
        then = standing[table.name]
        for row_id, created_at in connection.execute(select(table.c.id, table.c.created_at)):
            if row_id > then.last_id or (row_id in then.by_id and then.by_id[row_id][1] != created_at):
                return False
    return True


def _narrow(
    connection: Connection,
    cipher: Cipher,
    kept: Kept,
    entries: ledger.Entries,
    later: Sequence[tuple[Standing, bool]],
) -> Difference:
    """Remove and restrict a table's restored rows as the ledger and each `later` standing say.

    Each standing comes with whether it `_has_held` the rows. Where two differ in a secret, the last counts.
    """
    table, difference = kept.table, Difference(kept.name)
    words = [(standing[table.name], held) for standing, held in later if table.name in standing]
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
        kept.remove(connection, cipher, among(table.c.id, gone))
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


def _note_lost(connection: Connection, cipher: Cipher, people: Sequence[Any]) -> None:
    """Count those of `people` whom the backup lacks as erased, so that a sync does not create them again."""
    present = set(connection.scalars(select(subjects.c.id).where(among(subjects.c.id, [row.id for row in people]))))
    for name in {row.gallery for row in people if row.id not in present}:
        lost = [row for row in people if row.gallery == name and row.id not in present]
        ledger.note_erased_people(connection, cipher, name, lost)


def _retire_lax_models(connection: Connection, serving: Sequence[int]) -> Difference:
    """Deactivate each model with the response rule that is not among `serving`. No other rule can admit more."""
    lax = select(models.c.id).where(models.c.decision == "response", ~among(models.c.id, serving))
    retiring = delete(active_models).where(active_models.c.model_id.in_(lax)).returning(active_models.c.model_id)
    return Difference("models", restricted=[str(each) for each in connection.scalars(retiring)])


def _is_barred(person: SubjectRow) -> bool:
    """Whether a sync would give them more access if it had to create them again."""
    is_out = status_of(person) in ("suspended", "expired") or person.consent_withdrawn_at is not None
    return is_out or bool(syncing.widened(person, _typed(subjects, person.synced or {})))


def _erase_people(connection: Connection, _cipher: Cipher, which: ColumnElement[bool]) -> None:
    """Without the cipher, since the ledger knows the ids of those who were erased on purpose."""
    for name in galleries_with(connection, subjects, which):
        erase_subjects(connection, SERVICE, lock_gallery(connection, name), which)


def _erase_photos(connection: Connection, cipher: Cipher, which: ColumnElement[bool]) -> None:
    for name in galleries_with(connection, photos.join(subjects), which):
        erase_photos(connection, cipher, SERVICE, lock_gallery(connection, name), which)


def _erase_learned(connection: Connection, cipher: Cipher, which: ColumnElement[bool]) -> None:
    for name in galleries_with(connection, learned_faces.join(subjects), which):
        erase_learned(connection, cipher, lock_gallery(connection, name), which)


def _erase_galleries(connection: Connection, cipher: Cipher, which: ColumnElement[bool]) -> None:
    for name in connection.scalars(select(galleries.c.name).where(which)).all():
        erase_whole_gallery(connection, cipher, SERVICE, lock_gallery(connection, name))


def _restrict_person(connection: Connection, row_id: int, values: Values) -> None:
    *row, name = connection.execute(_WITH_GALLERY.where(subjects.c.id == row_id)).one()
    if fields := values.keys() - {*_BOOKKEEPING, "consent_withdrawn_at"}:
        record_change(connection, SERVICE, lock_gallery(connection, name), SubjectRow._make(row), values, fields)
    else:
        store_fields(connection, SubjectRow._make(row), values)


def _keep_books(old: Values, then: Values) -> Values:
    """A suspension that had been lifted counts from now, so that it does not erase their face at once."""
    suspended_at = then["suspended_at"] or (None if old["active"] else now())
    return {"synced": syncing.after_restore(old, then), "suspended_at": suspended_at}


def _stricter_target(old: Values, then: Values) -> Values:
    """Without a target of its own, a gallery has its pipeline's, and the pipeline may have changed."""

    def target(gallery: Values) -> float:
        pipeline = "classic" if (gallery["pipeline"] or old["pipeline"]) == "classic" else "neural"
        return gallery["target_fpir"] or population(pipeline).default_target_fpir

    return {"target_fpir": target(then)} if target(then) < target(old) else {}


# The core's tables. They stand last, since they name the functions above.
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
_LEARNED = Kept(learned_faces, "learnt faces", remove=_erase_learned)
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
