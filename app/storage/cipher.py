"""Encryption at rest: AES-256-GCM under a key stretched from the operator's passphrase."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from sqlalchemy import Connection

from app.errors import FacegateError, Unavailable
from app.storage import facts

FACT = "encryption"  # "<salt>:<a sealed empty message>", in hex
_NONCE_BYTES = 12


class Cipher:
    """Without a key, bytes pass unchanged."""

    def __init__(self, key: bytes | None, fact: str | None = None) -> None:
        self._aes = AESGCM(key) if key else None
        self.fact = fact  # the database's `FACT` when it was unlocked, or "" if it had none

    @classmethod
    def from_passphrase(cls, passphrase: str, salt: bytes) -> "Cipher":
        return cls(Scrypt(salt=salt, length=32, n=2**15, r=8, p=1).derive(passphrase.encode()))

    def seal(self, plain: bytes) -> bytes:
        if self._aes is None:
            return plain
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, plain, None)

    def open(self, sealed: bytes) -> bytes:
        if self._aes is None:
            return sealed
        try:
            return self._aes.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        except InvalidTag:
            raise FacegateError("undecryptable", "Stored data does not decrypt. Restore it from a backup.") from None

    def require_current(self, connection: Connection) -> None:
        """Raise `Unavailable` if the database's key has changed. Call it first in every writing transaction.

        On Postgres this read holds a lock on `facts` until the transaction ends, and a change of key waits for it.
        """
        if self.fact is not None and self.fact != (facts.get(connection, FACT) or ""):
            raise Unavailable(
                "encryption_key_changed",
                "The encryption key has changed. Restart with the new FACEGATE_ENCRYPTION_KEY.",
            )
