"""What an operator does on the machine itself, without a key: backup, restore and a recovery key."""

from pathlib import Path

from pydantic import ValidationError

from app.errors import Invalid, NotFound
from app.services.activity import audit
from app.services.activity.event_types import CountDetails
from app.services.auth.keys import Keys, NewKey
from app.services.common.callers import SERVICE
from app.settings import Settings
from app.storage import backup, scrubbing
from app.storage.database import Database
from app.storage.migrate import setup_transaction
from app.storage.opening import open_database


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


def restore_backup(database: Database, settings: Settings, file: Path, *, replace: bool) -> backup.Counts:
    counts = backup.restore(database, file, settings.encryption_key, replace=replace, scratch=settings.data_dir)
    with setup_transaction(database) as connection:
        if settings.admin_key:
            Keys(database, settings).ensure_admin(connection)
        audit.record(connection, SERVICE, "backup.restored", details=CountDetails(subjects=counts["subjects"]))
    scrubbing.empty_log(database)
    return counts
