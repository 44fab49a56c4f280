"""Opens a database: connects, migrates, and checks the encryption key."""

from pydantic import SecretStr
from sqlalchemy import URL, exc

from app.errors import Unavailable
from app.settings import Settings
from app.storage.database import Database, parse_url, sqlite_url
from app.storage.encryption import unlock
from app.storage.migrate import migrate, setup_transaction


def open_database(settings: Settings) -> Database:
    if settings.database_url:
        url = parse_url(settings.database_url.get_secret_value())
    else:
        url = sqlite_url(settings.sqlite_file)
    return open_url(url, settings.encryption_key, pool_size=settings.concurrency + 3)


def open_url(url: URL, passphrase: SecretStr | None, pool_size: int = 1) -> Database:
    database = Database(url, pool_size)
    try:
        migrate(database)
        with setup_transaction(database) as connection:
            database.cipher = unlock(connection, passphrase.get_secret_value() if passphrase else None)
    except (Unavailable, exc.DatabaseError) as error:
        database.close()
        reason = str(error.__cause__ or error).splitlines()[0]
        raise Unavailable("database_unavailable", f"Cannot open {url.set(query={})}: {reason}") from error
    except BaseException:
        database.close()
        raise
    return database
