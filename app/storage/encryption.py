"""Checks the passphrase against a database, encrypts one that was plain, and changes the passphrase."""

import os

from sqlalchemy import Connection, Table, bindparam, update

from app.errors import FacegateError
from app.storage import facts, scrubbing
from app.storage.bulk import batches, resealed, sealed_columns
from app.storage.cipher import FACT, Cipher
from app.storage.migrate import stored_tables

MIN_PASSPHRASE_LENGTH = 16
WRONG_KEY = ("encryption_key_missing", "encryption_key_wrong")  # the codes with which `unlock` refuses a passphrase
_PLAIN_COLUMN = "plain_column"  # "<table>.<column>", which a migration filled without the key


def unlock(connection: Connection, passphrase: str | None) -> Cipher:
    """The database's cipher. Call it holding the set-up lock, since it may rewrite every sealed value."""
    fact, plain_column = facts.get(connection, FACT), facts.get(connection, _PLAIN_COLUMN)
    if plain_column:
        facts.put(connection, _PLAIN_COLUMN, None)
    plain = Cipher(None, fact="")
    if fact is None:
        return change_key(connection, plain, passphrase) if passphrase else plain
    cipher = _checked_cipher(fact, passphrase)
    if plain_column:
        table, _, column = plain_column.partition(".")
        _reseal(connection, stored_tables()[table], [column], plain, cipher)
        scrubbing.note_erasure(connection)  # the plain copies
    return cipher


def change_key(connection: Connection, old: Cipher, passphrase: str) -> Cipher:
    """Encrypt everything under a new passphrase. Once that commits, a process with the `old` cipher cannot write."""
    if len(passphrase) < MIN_PASSPHRASE_LENGTH:
        raise FacegateError(
            "encryption_key_weak",
            f"FACEGATE_ENCRYPTION_KEY needs at least {MIN_PASSPHRASE_LENGTH} characters: try `openssl rand -hex 32`.",
        )
    salt = os.urandom(16)
    new = Cipher.from_passphrase(passphrase, salt)
    new.fact = f"{salt.hex()}:{new.seal(b'').hex()}"
    facts.lock(connection)
    old.require_current(connection)
    for table in stored_tables().values():
        if columns := sealed_columns(table):
            _reseal(connection, table, columns, old, new)
    facts.put(connection, FACT, new.fact)
    scrubbing.note_erasure(connection)  # the copies that are plain, or under the old key
    return new


def _checked_cipher(fact: str, passphrase: str | None) -> Cipher:
    if not passphrase:
        raise FacegateError("encryption_key_missing", "The data is encrypted: set FACEGATE_ENCRYPTION_KEY.")
    salt, proof = (bytes.fromhex(part) for part in fact.split(":"))
    cipher = Cipher.from_passphrase(passphrase, salt)
    try:
        cipher.open(proof)
    except FacegateError:
        raise FacegateError(
            "encryption_key_wrong", "FACEGATE_ENCRYPTION_KEY is not the key that this data was encrypted with."
        ) from None
    cipher.fact = fact
    return cipher


def _reseal(connection: Connection, table: Table, columns: list[str], old: Cipher, new: Cipher) -> None:
    key = {f"where_{column.name}": column for column in table.primary_key}
    statement = update(table).where(*(column == bindparam(name) for name, column in key.items()))
    for rows in batches(connection, table):
        changes = [
            resealed(row, columns, old, new) | {name: row[column.name] for name, column in key.items()} for row in rows
        ]
        connection.execute(statement, changes)
