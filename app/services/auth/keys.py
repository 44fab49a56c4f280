"""API keys. Only a digest is stored, and it is looked up on every request, so a revocation is immediate."""

import hashlib
import logging
import os
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from app.errors import Conflict, Invalid, NotFound, Unauthenticated
from app.services.activity import audit
from app.services.activity.event_types import KeyDetails
from app.services.common.callers import SERVICE, Caller, Role
from app.services.common.fields import DoorName, GalleryName, Input, Line, Record
from app.services.common.paging import Page, Paging, page
from app.services.state.binding import lock_binding
from app.services.state.gallery import covers
from app.settings import Settings
from app.storage.database import Database
from app.storage.tables import doors, galleries, keys, now

SHORT_KEY = 16

log = logging.getLogger(__name__)

_BOUND = keys.outerjoin(galleries).outerjoin(doors, doors.c.id == keys.c.door_id)
_ALL_KEYS = select(keys, galleries.c.name.label("gallery"), doors.c.name.label("door")).select_from(_BOUND)
_BY_DIGEST = (
    select(keys.c.id, keys.c.name, keys.c.role, galleries.c.name, keys.c.rate_limit, doors.c.name)
    .select_from(_BOUND)
    .where(keys.c.digest == bindparam("digest"), keys.c.revoked_at.is_(None))
)
_FULL_ADMINS = select(keys.c.id).where(keys.c.role == "admin", keys.c.gallery_id.is_(None), keys.c.revoked_at.is_(None))


class NewKey(Input):
    name: Line = Field(examples=["front door"])
    """Shown in events, as the place where a person was seen."""
    role: Role = Field(examples=["identify"])
    gallery: GalleryName | None = Field(None, examples=["default"])
    """The only gallery it may use, and its default."""
    door: DoorName | None = Field(None, examples=[None])
    """The only door at which it may make attempts. Such a key has the role `identify`, and can do nothing else."""
    rate_limit: int | None = Field(None, ge=0, le=10**9, examples=[600])
    """Requests a minute on each replica; 0 for no limit. By default none for admins, else FACEGATE_RATE_LIMIT."""


class Key(Record):
    id: int
    name: str
    role: Role
    gallery: str | None
    door: str | None = None
    rate_limit: int | None
    created_at: datetime
    revoked_at: datetime | None


class IssuedKey(Key):
    key: str
    """Shown this once."""


@dataclass(frozen=True)
class Keys:
    database: Database
    settings: Settings

    def authenticate(self, secret: str) -> Caller:
        """The caller that a key belongs to, or `Unauthenticated`."""
        with self.database.read() as connection:
            row = connection.execute(_BY_DIGEST, {"digest": _digest(secret)}).first()
        if row is None:
            raise Unauthenticated("invalid_key", "This key is unknown or revoked.")
        key_id, name, role, gallery, rate_limit, door = row
        if rate_limit is None:
            rate_limit = 0 if role == "admin" else self.settings.rate_limit
        return Caller(key_id, name, role, gallery, rate_limit, door=door)

    def own(self, caller: Caller) -> Key:
        with self.database.read() as connection:
            return _find(connection, caller.key_id or 0)

    def page(self, caller: Caller, paging: Paging, gallery: str | None = None) -> Page[Key]:
        """With `gallery`, only the keys that may use it."""
        caller.require_every_gallery()
        with self.database.read() as connection:
            return page(connection, _ALL_KEYS.where(covers(keys.c.gallery_id, gallery)), keys.c.id, paging, _to_key)

    def issue(self, caller: Caller, new: NewKey) -> IssuedKey:
        caller.require_every_gallery()
        secret = _new_secret()
        with self.database.write() as connection:
            return IssuedKey(**_insert(connection, caller, new, secret).model_dump(), key=secret)

    def revoke(self, caller: Caller, key_id: int) -> None:
        caller.require_every_gallery()
        with self.database.write() as connection:
            if connection.scalars(_FULL_ADMINS.order_by(keys.c.id).with_for_update()).all() == [key_id]:
                raise Conflict("last_admin_key", "This is the only admin key. Create another first.")
            if _find(connection, key_id).revoked_at is None:
                connection.execute(update(keys).where(keys.c.id == key_id).values(revoked_at=now()))
                audit.record(connection, caller, "key.revoked", details=KeyDetails(id=key_id))

    def ensure_admin(self, connection: Connection) -> None:
        """Make sure that an admin key exists. Call it under the set-up lock."""
        if self.settings.admin_key:
            self._follow_settings(connection, self.settings.admin_key.get_secret_value().strip())
        elif connection.scalar(_FULL_ADMINS) is None:
            secret = _new_secret()
            self._write_admin_key_file(secret)  # before the commit, so that a stored key is never lost
            _insert(connection, SERVICE, NewKey(name="admin", role="admin"), secret)
            log.warning("The admin key was generated into %s", self.settings.admin_key_file)
        elif self.settings.admin_key_file.exists():
            log.info("The first admin key is in %s", self.settings.admin_key_file)

    def _follow_settings(self, connection: Connection, secret: str) -> None:
        """Make FACEGATE_ADMIN_KEY work and delete its former value. A key that was revoked stays revoked."""
        if len(secret) < SHORT_KEY:
            log.warning("FACEGATE_ADMIN_KEY is short enough to guess: try `openssl rand -hex 32`")
        is_current = keys.c.digest == _digest(secret)
        retired = delete(keys).where(keys.c.from_settings, ~is_current, keys.c.revoked_at.is_(None))
        for key_id in connection.scalars(retired.returning(keys.c.id)).all():
            audit.record(connection, SERVICE, "key.revoked", details=KeyDetails(id=key_id))
        if connection.scalar(select(keys.c.id).where(is_current)) is None:
            _insert(connection, SERVICE, NewKey(name="admin", role="admin"), secret, from_settings=True)

    def _write_admin_key_file(self, secret: str) -> None:
        path = self.settings.admin_key_file
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.touch(mode=0o600, exist_ok=False)
        with path.open("w") as file:
            print(secret, file=file, flush=True)
            os.fsync(file.fileno())


def _insert(connection: Connection, caller: Caller, new: NewKey, secret: str, *, from_settings: bool = False) -> Key:
    if new.door and new.role != "identify":
        raise Invalid("invalid_request", "role: a key that is bound to a door must have the role identify.")
    gallery, door_id = lock_binding(connection, new.gallery, new.door)
    values = new.model_dump(exclude={"gallery", "door"}) | {"door_id": door_id}
    values |= {"gallery_id": gallery and gallery.id, "digest": _digest(secret), "from_settings": from_settings}
    key_id = connection.execute(insert(keys).returning(keys.c.id), values).scalar_one()
    audit.record(connection, caller, "key.created", gallery, details=KeyDetails(id=key_id, role=new.role))
    return _find(connection, key_id)


def _find(connection: Connection, key_id: int) -> Key:
    if row := connection.execute(_ALL_KEYS.where(keys.c.id == key_id)).first():
        return _to_key(row)
    raise NotFound("key_not_found", f"There is no key {key_id}.")


def _to_key(row: Any) -> Key:
    return Key.model_validate(row._asdict())


def _new_secret() -> str:
    return f"fg_{secrets.token_hex(32)}"


def _digest(secret: str) -> str:
    """A fast hash is enough, since a generated key has 256 random bits."""
    return hashlib.sha256(secret.encode()).hexdigest()
