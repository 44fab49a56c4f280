"""Checks the passphrase against a database, and encrypts one that was plain."""

import os

from sqlalchemy import Connection, Table, update

from app.errors import FacegateError
from app.storage import facts, scrubbing
from app.storage.bulk import batches, sealed_columns
from app.storage.cipher import Cipher
from app.storage.tables import metadata

MIN_PASSPHRASE_LENGTH = 16
_FACT = "encryption"  # "<salt>:<a sealed empty message>", in hex
_PLAIN_COLUMN = "plain_column"  # "<table>.<column>", which a migration filled without the key


def unlock(connection: Connection, passphrase: str | None) -> Cipher:
    """The database's cipher. Call it holding the set-up lock, since it may rewrite every sealed value."""
    fact, plain_column = facts.get(connection, _FACT), facts.get(connection, _PLAIN_COLUMN)
    if plain_column:
        facts.put(connection, _PLAIN_COLUMN, None)
    if fact is None:
        return _encrypt(connection, passphrase) if passphrase else Cipher(None)
    cipher = _checked_cipher(fact, passphrase)
    if plain_column:
        table, _, column = plain_column.partition(".")
        _seal(connection, metadata.tables[table], [column], cipher)
        scrubbing.note_erasure(connection)  # the plain copies
    return cipher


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
    return cipher


def _encrypt(connection: Connection, passphrase: str) -> Cipher:
    if len(passphrase) < MIN_PASSPHRASE_LENGTH:
        raise FacegateError(
            "encryption_key_weak",
            f"FACEGATE_ENCRYPTION_KEY needs at least {MIN_PASSPHRASE_LENGTH} characters: try `openssl rand -hex 32`.",
        )
    salt = os.urandom(16)
    cipher = Cipher.from_passphrase(passphrase, salt)
    for table in metadata.sorted_tables:
        if columns := sealed_columns(table):
            _seal(connection, table, columns, cipher)
    facts.put(connection, _FACT, f"{salt.hex()}:{cipher.seal(b'').hex()}")
    scrubbing.note_erasure(connection)  # the plain copies
    return cipher


def _seal(connection: Connection, table: Table, columns: list[str], cipher: Cipher) -> None:
    for rows in batches(connection, table):
        for row in rows:
            if values := {name: cipher.seal(row[name]) for name in columns if row[name]}:
                same_row = (column == row[column.name] for column in table.primary_key)
                connection.execute(update(table).where(*same_row).values(values))
