"""API keys. Only a digest is stored, and it is looked up on every request, so a revocation is immediate."""

import hashlib
import logging
import os
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any, Literal, Self

from pydantic import Field, model_validator
from pydantic_core import to_jsonable_python
from sqlalchemy import Connection, Select, bindparam, delete, insert, select, union_all, update

from app.clock import now
from app.errors import Conflict, FacegateError, Invalid, NotFound, Unauthenticated
from app.services.activity import audit
from app.services.activity.event_types import KeyDetails
from app.services.common.callers import SERVICE, Caller, Right, Role, rights_of
from app.services.common.fields import DoorName, GalleryName, Groups, Input, Line, LivenessMode, Moment, Tagged, etag_of
from app.services.common.paging import Page, Paging, page
from app.services.state.credentials import Overlap, lock_binding
from app.services.state.gallery import Gallery, covers, find_gallery
from app.services.state.hooks import Hooks
from app.settings import Settings
from app.storage import ledger
from app.storage.database import Database
from app.storage.tables import galleries, keys
from app.vision.networks.pipelines import Pipelines

SHORTEST_ADMIN_KEY = 16

log = logging.getLogger(__name__)

_ALL_KEYS = select(keys, galleries.c.name.label("gallery")).select_from(keys.outerjoin(galleries))
_LOCKED = _ALL_KEYS.with_for_update(of=keys, key_share=True)
_NOW = bindparam("now", callable_=now, type_=keys.c.expires_at.type)
_USABLE = keys.c.revoked_at.is_(None) & (keys.c.expires_at.is_(None) | (keys.c.expires_at > _NOW))
_IN_OVERLAP = (keys.c.previous_digest == bindparam("digest")) & (keys.c.previous_until > _NOW)
_BY_DIGEST = _ALL_KEYS.where(_USABLE, (keys.c.digest == bindparam("digest")) | _IN_OVERLAP)
_DIGESTS = bindparam("digests", expanding=True, type_=keys.c.digest.type)
_WORKING_DIGESTS = union_all(
    select(keys.c.digest).where(_USABLE, keys.c.digest.in_(_DIGESTS)),
    select(keys.c.previous_digest).where(_USABLE, keys.c.previous_digest.in_(_DIGESTS), keys.c.previous_until > _NOW),
)
_FULL_ADMINS = select(keys.c.id, keys.c.expires_at).where(
    keys.c.role == "admin", keys.c.gallery_id.is_(None), ~keys.c.operator, _USABLE
)


class NewKey(Input):
    name: Line = Field(examples=["front door"])
    """Shown in events, as the place where a person was seen."""
    role: Role = Field(examples=["identify"])
    gallery: GalleryName | None = Field(None, examples=["default"])
    """The only gallery it may use, and its default."""
    door: DoorName | None = Field(None, examples=[None])
    """The only door at which it may make attempts. Such a key has the role `identify`, and can do nothing else."""
    rate_limit: int | None = Field(None, ge=0, le=10**9, examples=[600])
    """Requests a minute on each replica; 0 for no limit. By default FACEGATE_RATE_LIMIT, but for admin and scim."""
    expires_at: Moment | None = Field(None, examples=[None])
    """From then on it is refused. By default it never expires."""
    groups: Groups | None = Field(None, examples=[None])
    """For an `enroll` key: the groups that it may give to people. By default none."""
    liveness: LivenessMode | None = Field(None, examples=["enforce"])
    """By default `enforce` for `identify` and `enroll` keys. Send `off` for a key that sends stored photos or crops."""

    @model_validator(mode="after")
    def _suits_its_role(self) -> Self:
        if self.door and self.role != "identify":
            raise ValueError("a key that is bound to a door must have the role identify")
        if self.groups and self.role != "enroll":
            raise ValueError("only an enroll key has groups. Leave them out, or send the role enroll")
        return self

    @property
    def effective_liveness(self) -> LivenessMode:
        return self.liveness or ("enforce" if self.role in ("identify", "enroll") else "off")


class KeyRotation(Overlap):
    expires_at: Moment | None = Field(None, examples=[None])
    """If sent, the key's new expiry. Null means never."""


class Key(Tagged):
    id: int
    name: str
    role: Role
    gallery: str | None
    door: str | None = None
    rate_limit: int | None
    created_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None = None
    previous_until: datetime | None = None
    """After a rotation: until when the secret before works too."""
    groups: list[str] | None = None
    """Those that it may give to people. Null means any, if its role can give groups at all."""
    liveness: LivenessMode = "off"
    """The stricter of this, the gallery's and the door's counts."""


class OwnKey(Key):
    rights: list[Right]
    operator: bool
    """True for the session of a person who signed in."""


class IssuedKey(Key):
    key: str
    """Shown this once."""


@dataclass(frozen=True)
class Keys:
    database: Database
    settings: Settings
    hooks: Sequence[Hooks] = ()
    pipelines: Pipelines | None = None  # to ask whether liveness can be checked

    def authenticate(self, secret: str) -> Caller:
        """The caller that a key belongs to, or `Unauthenticated`."""
        with self.database.read() as connection:
            row = connection.execute(_BY_DIGEST, {"digest": _digest(secret)}).first()
        if row is None:
            raise Unauthenticated("invalid_key", "This key is unknown or revoked, or has expired.")
        if row.from_settings and _is_guessable(secret):  # an earlier release stored it, and the setting is gone
            raise Unauthenticated("invalid_key", "This key is easy to guess. Set a stronger FACEGATE_ADMIN_KEY.")
        default_limit = 0 if row.role in ("admin", "scim") or row.operator else self.settings.rate_limit
        return Caller(
            key_id=row.id,
            key_name=row.name,
            role=row.role,
            gallery=row.gallery,
            rate_limit=default_limit if row.rate_limit is None else row.rate_limit,
            refusal_limit=0 if row.role == "admin" else self.settings.refusal_limit,
            door=row.door,
            groups=None if row.groups is None else tuple(row.groups),
            liveness=row.liveness,
            is_operator=row.operator,
        )

    def working(self, presented: Iterable[str]) -> set[str]:
        """Those of the `presented` secrets that `authenticate` would accept now."""
        by_digest = {_digest(secret): secret for secret in presented}
        with self.database.read() as connection:
            return {by_digest[each] for each in connection.scalars(_WORKING_DIGESTS, {"digests": list(by_digest)})}

    def own(self, caller: Caller) -> OwnKey:
        with self.database.read() as connection:
            key = _find(connection, caller.key_id or 0)
        return OwnKey(**dict(key), rights=rights_of(caller.role), operator=caller.is_operator)

    def get(self, caller: Caller, key_id: int) -> Key:
        caller.require_every_gallery()
        with self.database.read() as connection:
            return _find(connection, key_id)

    def page(self, caller: Caller, paging: Paging, gallery: str | None = None) -> Page[Key]:
        """With `gallery`, only the keys that may use it."""
        caller.require_every_gallery()
        found = _ALL_KEYS.where(covers(keys.c.gallery_id, gallery), ~keys.c.operator)
        with self.database.read() as connection:
            return page(connection, found, keys.c.id, paging, _to_key)

    def issue(self, caller: Caller, new: NewKey) -> IssuedKey:
        caller.require_every_gallery()
        _check_expiry(new.expires_at)
        if new.role == "scim" and not new.gallery:
            raise Invalid("invalid_request", "gallery: a scim key is bound to one gallery. Send its name.")
        if new.effective_liveness != "off" and self.pipelines and (problem := self.pipelines.liveness_problem):
            way_out = 'Or send "liveness": "off", and a photograph of a person will match with this key.'
            raise Invalid("weights_missing", f"liveness: {problem} {way_out}")
        secret = new_secret()
        with self.database.write() as connection:
            gallery = lock_binding(connection, self.hooks, new.gallery, new.door)
            return IssuedKey(**dict(_create(connection, caller, new, secret, gallery)), key=secret)

    def revoke(self, caller: Caller, key_id: int) -> None:
        caller.require_every_gallery()
        with self.database.write() as connection:
            _require_another_admin(connection, key_id)
            key = _to_key(_row(connection, key_id, _LOCKED))
            caller.require_current(key.etag)
            if not key.revoked_at:
                connection.execute(update(keys).filter_by(id=key_id).values(revoked_at=now()))
                ledger.note(connection, "key.revoked", [key])
                _record_change(connection, caller, "key.revoked", key)

    def rotate(self, caller: Caller, key_id: int, rotation: KeyRotation) -> IssuedKey:
        """Give a key a new secret. Its id, name and rights stay."""
        caller.require_every_gallery()
        secret = new_secret()
        with self.database.write() as connection:
            if rotation.expires_at:
                _require_another_admin(connection, key_id)
            old = _row(connection, key_id, _LOCKED.where(~keys.c.operator))
            caller.require_current(_to_key(old).etag)
            if old.revoked_at:
                raise Conflict("key_revoked", "This key is revoked. Create a new one.")
            if old.from_settings:
                raise Conflict("key_from_settings", "This key is FACEGATE_ADMIN_KEY. Change that, and restart.")
            expires_at = rotation.expires_at if "expires_at" in rotation.model_fields_set else old.expires_at
            _check_expiry(expires_at)
            has_expired = old.expires_at and old.expires_at <= now()
            until = rotation.end(None if has_expired else old.previous_until)
            values = {
                "digest": _digest(secret),
                "previous_digest": old.digest,
                "previous_until": until and min(until, old.expires_at or until),
                "expires_at": expires_at,
            }
            connection.execute(update(keys).filter_by(id=key_id).values(values))
            ledger.note_state(connection, "key.rotated", old, to_jsonable_python(values))
            return IssuedKey(**dict(_record_change(connection, caller, "key.rotated", _to_key(old))), key=secret)

    def admin_key_source(self) -> Literal["settings", "file"] | None:
        """Where the first admin key can be read, as long as it is current."""
        with self.database.read() as connection:
            return self._admin_key_source(connection)

    def ensure_admin(self, connection: Connection) -> None:
        """Make sure that an admin key exists. Call it under the set-up lock."""
        if self.settings.admin_key:
            self._follow_settings(connection, self.settings.admin_key.get_secret_value().strip())
        elif connection.scalar(_FULL_ADMINS) is None:
            secret = new_secret()
            self._write_admin_key_file(secret)  # before the commit, so that a stored key is never lost
            _create(connection, SERVICE, NewKey(name="admin", role="admin"), secret)
            log.warning("The admin key was generated into %s", self.settings.admin_key_file)
        elif self._admin_key_source(connection):
            log.info("The first admin key is in %s", self.settings.admin_key_file)

    def _admin_key_source(self, connection: Connection) -> Literal["settings", "file"] | None:
        given = self.settings.admin_key
        try:
            secret = given.get_secret_value() if given else self.settings.admin_key_file.read_text()
        except (OSError, UnicodeError):
            return None
        if connection.scalar(_FULL_ADMINS.where(keys.c.digest == _digest(secret.strip()))) is None:
            return None
        return "settings" if given else "file"

    def _follow_settings(self, connection: Connection, secret: str) -> None:
        """Make FACEGATE_ADMIN_KEY work and delete its former value. A key that was revoked stays revoked."""
        if _is_guessable(secret):
            raise FacegateError(
                "admin_key_weak",
                f"FACEGATE_ADMIN_KEY is easy to guess. It needs at least {SHORTEST_ADMIN_KEY} characters that are no "
                "repeat or run: try `openssl rand -hex 32`.",
            )
        is_current = keys.c.digest == _digest(secret)
        retired = delete(keys).where(keys.c.from_settings, ~is_current, keys.c.revoked_at.is_(None))
        for key in connection.execute(retired.returning(keys.c.id, keys.c.created_at)).all():
            ledger.note(connection, "key.deleted", [key])
            audit.record(connection, SERVICE, "key.revoked", details=KeyDetails(id=key.id))
        if connection.scalar(select(keys.c.id).where(is_current)) is None:
            _create(connection, SERVICE, NewKey(name="admin", role="admin"), secret, from_settings=True)

    def _write_admin_key_file(self, secret: str) -> None:
        path = self.settings.admin_key_file
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.touch(mode=0o600, exist_ok=False)
        with path.open("w") as file:
            print(secret, file=file, flush=True)
            os.fsync(file.fileno())


def _record_change(connection: Connection, caller: Caller, event_type: str, before: Key) -> Key:
    after, gallery = _find(connection, before.id), find_gallery(connection, before.gallery) if before.gallery else None
    audit.record(connection, caller, event_type, gallery, details=KeyDetails(id=before.id), before=before, after=after)
    return after


def _require_another_admin(connection: Connection, key_id: int) -> None:
    """Raise if ending this key would leave no admin key, now or once the others have expired."""
    admins = connection.execute(_FULL_ADMINS.order_by(keys.c.id).with_for_update()).all()
    lasting = [each.id for each in admins if each.expires_at is None]
    if lasting == [key_id] or [each.id for each in admins] == [key_id]:
        detail = "Without this key, no admin could sign in. First create another admin key that does not expire."
        raise Conflict("last_admin_key", detail)


def _is_guessable(secret: str) -> bool:
    """Whether it is short, repeats a short piece, or is mostly runs such as `aaaa` and `1234`."""
    steps = {pair for pair in pairwise(secret) if abs(ord(pair[0]) - ord(pair[1])) > 1}
    shortest_repeat = (secret + secret).find(secret, 1)
    return shortest_repeat < SHORTEST_ADMIN_KEY or len(steps) < 5


def _check_expiry(expires_at: datetime | None) -> None:
    if expires_at and expires_at <= now():
        raise Invalid("invalid_request", "expires_at: the key would have expired already. Send a later time, or null.")


def insert_key(connection: Connection, new: NewKey, secret: str, gallery: Gallery | None, **columns: object) -> Key:
    """Store a key of the locked `gallery`, and log nothing."""
    values = new.model_dump(exclude={"gallery"}) | {
        "gallery_id": gallery and gallery.id,
        "digest": _digest(secret),
        "groups": None if new.role in ("admin", "scim") else new.groups or [],
        "liveness": new.effective_liveness,
    }
    return _find(connection, connection.execute(insert(keys).returning(keys.c.id), values | columns).scalar_one())


def _create(
    connection: Connection, caller: Caller, new: NewKey, secret: str, gallery: Gallery | None = None, **columns: object
) -> Key:
    key = insert_key(connection, new, secret, gallery, **columns)
    audit.record(connection, caller, "key.created", gallery, details=KeyDetails(id=key.id, role=key.role), after=key)
    return key


def _row(connection: Connection, key_id: int, among: Select[*tuple[Any, ...]] = _ALL_KEYS) -> Any:
    if row := connection.execute(among.where(keys.c.id == key_id)).first():
        return row
    raise NotFound("key_not_found", f"There is no key {key_id}.")


def _find(connection: Connection, key_id: int) -> Key:
    return _to_key(_row(connection, key_id))


def _to_key(row: Any) -> Key:
    etag = etag_of(row.id, row.created_at, row.revoked_at, row.expires_at, row.previous_until)
    return Key.model_validate(row._asdict() | {"etag": etag})


def new_secret() -> str:
    return f"fg_{secrets.token_hex(32)}"


def _digest(secret: str) -> str:
    """A fast hash is enough, since a generated key has 256 random bits."""
    return hashlib.sha256(secret.encode()).hexdigest()
