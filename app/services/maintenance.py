"""What an operator does on the machine itself, without a key: backup, restore, and changes of keys."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import SecretStr, ValidationError
from sqlalchemy import Connection, insert, select

from app.errors import Conflict, FacegateError, Invalid, NotFound
from app.services.activity import audit
from app.services.activity.event_types import CountDetails, RestoreDetails
from app.services.auth.keys import Keys, NewKey
from app.services.common.callers import SERVICE, Caller
from app.services.people.restoring import (
    Difference,
    Standing,
    barred_people,
    has_held,
    kept_tables,
    load_standing,
    narrow,
    note_lost,
    read_standing,
    retire_lax_models,
    save_standing,
    serving_models,
)
from app.services.state import standby
from app.services.state.hooks import Hooks
from app.services.state.restrictions import Kept
from app.settings import Settings
from app.storage import backup, encryption, ledger, scrubbing
from app.storage.cipher import Cipher
from app.storage.database import Database
from app.storage.opening import open_database
from app.storage.tables import keys, subjects

_REVOKED_FROM_SETTINGS = select(keys).where(keys.c.from_settings, keys.c.revoked_at.is_not(None))


class Restored(NamedTuple):
    counts: backup.Counts  # of the backup's rows, by table
    later: list[Difference]  # what the backup held that was removed or restricted since
    standby: bool


def open_existing(settings: Settings) -> Database:
    """Open the database, but never create one: a backup of a mistyped, empty folder would seem to work."""
    if not settings.database_url and not settings.sqlite_file.exists():
        raise NotFound(
            "no_database",
            f"There is no database in {settings.data_dir}. "
            "Set FACEGATE_DATA_DIR or FACEGATE_DATABASE_URL as the service has it.",
        )
    return open_database(settings)


def recovery_key(database: Database, settings: Settings, name: str) -> str:
    try:
        new = NewKey(name=name, role="admin")
    except ValidationError:
        raise Invalid("invalid_request", "A key's name is one line of at most 200 characters.") from None
    return Keys(database, settings).issue(SERVICE, new).key


def take_backup(database: Database, settings: Settings, file: Path) -> backup.Counts:
    counts = backup.back_up(database, file, settings.encryption_key)
    with database.write() as connection:
        audit.record(connection, SERVICE, "backup.taken", details=CountDetails(subjects=counts["subjects"]))
    return counts


def resume(database: Database, caller: Caller) -> bool:
    """End standby. False if the site was not on standby."""
    caller.require_every_gallery()
    with database.write() as connection:
        if was_on_standby := standby.on_standby(connection):
            standby.set_standby(connection, False)
            audit.record(connection, caller, "site.resumed")
    return was_on_standby


def save_ledger(database: Database, settings: Settings, file: Path, hooks: Sequence[Hooks]) -> backup.Counts:
    def add_standing(source: Connection, target: Connection, cipher: Cipher) -> None:
        save_standing(source, database.cipher, target, cipher, kept_tables(hooks))

    return backup.save_ledger(database, file, settings.encryption_key, add_standing)


def restore(
    database: Database,
    settings: Settings,
    file: Path,
    hooks: Sequence[Hooks],
    *,
    replace: bool,
    keep_erasures: bool = True,
    ledger_file: Path | None = None,
    old_key: SecretStr | None = None,
) -> Restored:
    """Load a backup and, in the same transaction, remove and restrict again whatever was since."""
    passphrases, tables = [settings.encryption_key, *filter(None, [old_key])], kept_tables(hooks)
    with backup.restoring(database, file, ledger_file, passphrases, settings.data_dir) as restoring:
        connection, cipher = restoring.connection, restoring.cipher
        if not replace and connection.scalar(select(subjects.c.id).limit(1)):
            raise Conflict("database_not_empty", "People are enrolled here. Add --replace to overwrite them.")
        standings, barred = _later_standings(restoring, tables), barred_people(connection)
        revoked, serving = connection.execute(_REVOKED_FROM_SETTINGS).mappings().all(), serving_models(connection)

        counts = restoring.load()
        compared = {name: (each, has_held(each, connection, tables)) for name, each in standings.items()}
        is_own_past = "here" in compared and compared["here"][1]
        if not is_own_past or standby.on_standby(connection):
            copy_of = max(each.taken_at for each in (restoring.backup, restoring.ledger) if each)
            standby.set_standby(connection, True, copy_of)

        connection.exec_driver_sql("SAVEPOINT loaded")  # to report what is not kept, it is applied and undone
        entries = ledger.entries_since(connection, restoring.backup.connection)
        later = [narrow(connection, cipher, each, entries, list(compared.values())) for each in tables]
        if is_own_past:
            note_lost(connection, cipher, barred)
            later.append(retire_lax_models(connection, serving))
        for key in revoked:  # or the setting would make it anew
            if not connection.scalar(select(keys.c.id).filter_by(digest=key["digest"])):
                connection.execute(insert(keys), {name: value for name, value in key.items() if name != "id"})
        if not keep_erasures:
            connection.exec_driver_sql("ROLLBACK TO SAVEPOINT loaded")

        for each in hooks:
            each.after_restore(connection)
        Keys(database, settings).ensure_admin(connection)
        restored = Restored(
            counts, [each for each in later if each.removed or each.restricted], standby.on_standby(connection)
        )
        audit.record(connection, SERVICE, "backup.restored", details=_details(restored, keep_erasures))
    scrubbing.empty_log(database)
    return restored


def _later_standings(restoring: backup.Restore, tables: Sequence[Kept]) -> dict[str, Standing]:
    """Those of the ledger file and of this database, each unless it is older than the backup."""
    standings, file, taken_at = {}, restoring.ledger, restoring.backup.taken_at
    if file and file.taken_at >= taken_at:
        standings["file"] = (read_standing if file.is_backup else load_standing)(file.connection, file.cipher, tables)
    if (standby.copied_at(restoring.connection) or taken_at) >= taken_at:
        standings["here"] = read_standing(restoring.connection, restoring.cipher, tables)
    return standings


def _details(restored: Restored, kept: bool) -> RestoreDetails:
    details = RestoreDetails(subjects=restored.counts["subjects"])
    if rows := sum(len(each.removed) + len(each.restricted) for each in restored.later):
        details["kept" if kept else "undone"] = rows
    if restored.standby:
        details["standby"] = True
    return details


def rotate_encryption_key(settings: Settings, new_key: SecretStr) -> bool:
    """Encrypt everything under `new_key`. False if it is the key already, as after a run that was killed late."""
    if new_key == settings.encryption_key:
        raise Invalid("invalid_request", "The new key is the same as FACEGATE_ENCRYPTION_KEY.")
    try:
        database = open_existing(settings)
    except FacegateError as error:
        if error.code not in encryption.WRONG_KEY:
            raise
        open_existing(settings.model_copy(update={"encryption_key": new_key})).close()
        return False
    with closing(database):
        encryption.rotate(
            database,
            new_key.get_secret_value(),
            lambda connection: audit.record(connection, SERVICE, "encryption.rotated"),
        )
        with suppress(FacegateError):  # the rotation stands, and housekeeping does this again
            scrubbing.scrub(database, even_if_large=True)
    return True
