"""Opens a database: connects, migrates, and checks the encryption key."""

import math

from pydantic import SecretStr
from sqlalchemy import URL, exc

from app.errors import Unavailable
from app.settings import Settings
from app.storage.database import MAX_CONNECTIONS, Database, parse_url, sqlite_url
from app.storage.encryption import unlock
from app.storage.migrate import migrate, setup_transaction

_FEWEST_CONNECTIONS = 3  # one each for a door, a durable write and the background


def open_database(settings: Settings, workers: int = 1) -> Database:
    """The database that `settings` name, with one worker's share of the server's connections."""
    if settings.database_url:
        url = parse_url(settings.database_url.get_secret_value())
    else:
        url = sqlite_url(settings.sqlite_file)
    concurrency = math.ceil(settings.concurrency / workers)
    most = max(MAX_CONNECTIONS // workers, _FEWEST_CONNECTIONS)
    return open_url(url, settings.encryption_key, pool_size=concurrency + 3, max_connections=most)


def open_url(
    url: URL, passphrase: SecretStr | None, pool_size: int = 1, *, max_connections: int = MAX_CONNECTIONS
) -> Database:
    database = Database(url, pool_size, max_connections=max_connections)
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
