"""What an operator does on the machine itself, without a key: backup, restore, and changes of keys."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from pydantic import SecretStr, ValidationError
from sqlalchemy import Connection, select

from app.errors import Conflict, FacegateError, Invalid, NotFound
from app.services.activity import audit
from app.services.activity.event_types import CountDetails, RestoreDetails
from app.services.auth.keys import Keys, NewKey
from app.services.common.callers import SERVICE, Caller
from app.services.people.restoring import Restored, load_backup, save_standing
from app.services.state import standby
from app.services.state.hooks import Hooks
from app.settings import Settings
from app.storage import backup, encryption, scrubbing
from app.storage.cipher import Cipher
from app.storage.database import Database
from app.storage.opening import open_database
from app.storage.tables import subjects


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
        save_standing(source, database.cipher, target, cipher, hooks)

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
    """Load a backup in one transaction."""
    passphrases = [settings.encryption_key, *filter(None, [old_key])]
    with backup.restoring(database, file, ledger_file, passphrases, settings.data_dir) as restoring:
        connection = restoring.connection
        if not replace and connection.scalar(select(subjects.c.id).limit(1)):
            raise Conflict("database_not_empty", "People are enrolled here. Add --replace to overwrite them.")
        restored = load_backup(restoring, hooks, keep_erasures=keep_erasures)
        Keys(database, settings).ensure_admin(connection)
        details = RestoreDetails(subjects=restored.counts["subjects"])
        if rows := sum(len(each.removed) + len(each.restricted) for each in restored.later):
            details["kept" if keep_erasures else "undone"] = rows
        if restored.standby:
            details["standby"] = True
        audit.record(connection, SERVICE, "backup.restored", details=details)
    scrubbing.empty_log(database)
    return restored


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
        with database.write() as connection:
            cipher = encryption.change_key(connection, database.cipher, new_key.get_secret_value())
            audit.record(connection, SERVICE, "encryption.rotated")
        database.cipher = cipher
        with suppress(FacegateError):  # the rotation stands, and housekeeping does this again
            scrubbing.scrub(database, even_if_large=True)
    return True
