"""Managing webhooks, and reading their delivery logs."""

import base64
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import Connection, Select, delete, exists, func, insert, select, update

from app.clock import now
from app.errors import Conflict, Invalid, NotFound
from app.services.activity import audit
from app.services.activity.event_types import SHORT_LIVED, WantedType, WebhookDetails
from app.services.common.callers import DEFAULT_GALLERY, Caller
from app.services.common.fields import DoorName, GalleryName, Input, Record, Tagged, etag_of
from app.services.common.outgoing import masked, parse_url, permitted_addresses, refuse_masked
from app.services.common.paging import Page, Paging, page
from app.services.state.credentials import Overlap, lock_binding
from app.services.state.gallery import Gallery, covers, find_gallery
from app.services.state.hooks import Hooks
from app.services.state.standby import on_standby
from app.storage.cipher import Cipher
from app.storage.database import Database
from app.storage.tables import deliveries, events, galleries, webhooks

MATCH = "recognition.match"
TEST_LIFETIME = timedelta(seconds=10)

_SETTINGS = ("url", "types", "gallery", "door", "enabled", "previous_until")  # what the tag and the audit log cover
_WAITING = (deliveries.c.webhook_id == webhooks.c.id) & (deliveries.c.status == "pending")
_PENDING = select(func.count()).where(_WAITING).correlate(webhooks).scalar_subquery().label("pending")
_ALL_DELIVERIES = select(deliveries, events.c.type.label("event_type"), events.c.time.label("event_time")).join(events)
_WITH_ORPHANS = select(webhooks, galleries.c.name.label("gallery"), _PENDING).select_from(webhooks.outerjoin(galleries))
_LIVE = _WITH_ORPHANS.where(~webhooks.c.orphaned)
# A deleted gallery's webhook that has nothing left to send.
FINISHED_ORPHAN = webhooks.c.orphaned & ~exists().where(_WAITING)

Url = Annotated[str, Field(max_length=2000)]
Types = Annotated[list[WantedType], Field(max_length=50)]


class NewWebhook(Input):
    url: Url = Field(examples=["http://127.0.0.1:9000/facegate"])
    types: Types = Field([], examples=[["recognition.match", "subject"]])
    """Event types or whole families. Empty means every event."""
    gallery: GalleryName | None = Field(None, examples=[None])
    """Null means every gallery. Left out, it is `default` if `types` take `recognition.match`, and else null."""
    door: DoorName | None = Field(None, examples=[None])
    """Only the events of this door."""


class WebhookChange(Input):
    url: Url | None = Field(None, examples=[None])
    types: Types | None = None
    enabled: bool | None = None
    """Turning it off drops the messages that wait."""
    gallery: None = None
    """Send null to confirm that a webhook without a gallery is to hear `recognition.match` from every gallery."""


class Failure(Record):
    time: datetime
    outcome: str = Field(examples=["HTTP 503"])


class Webhook(Tagged):
    id: int
    url: str
    """A password or token in it is shown as `***`. Sent back like that, the address stays as it is."""
    types: list[str]
    gallery: str | None
    door: str | None = None
    enabled: bool
    """A receiver that answers 410 turns it off."""
    created_at: datetime
    disabled_reason: Literal["gone"] | None = None
    """`gone` if the receiver turned it off."""
    last_failure: Failure | None = None
    """The latest attempt, if it failed. Null again once a message is delivered."""
    previous_until: datetime | None = None
    """After a rotation: until when the secret before signs too."""
    paused_until: datetime | None = None
    """Nothing is sent until then, as the receiver asked with Retry-After."""
    pending: int = 0
    """How many messages wait."""


class ChangedWebhook(Webhook):
    dropped: int
    """How many waiting messages were dropped, because it was turned off."""


class IssuedWebhook(Webhook):
    secret: str
    """For checking signatures. Shown this once."""


class Delivery(Record):
    id: int
    message_id: str
    event_id: int
    event_type: str
    event_time: datetime
    status: Literal["pending", "delivered", "expired", "dropped"]
    attempts: int
    outcome: str | None
    """Of the last attempt."""
    expires_at: datetime
    may_retry: bool
    """Whether it can be sent again. A decision cannot, since it could open a door with nobody there."""


@dataclass(frozen=True)
class Webhooks:
    database: Database
    hooks: Sequence[Hooks]

    def page(self, caller: Caller, paging: Paging, gallery: str | None = None) -> Page[Webhook]:
        """With `gallery`, only the webhooks that hear of it."""
        caller.require_every_gallery()
        found = _LIVE.where(covers(webhooks.c.gallery_id, gallery))
        with self.database.read() as connection:
            return page(connection, found, webhooks.c.id, paging, partial(_to_webhook, self.database.cipher))

    def get(self, caller: Caller, webhook_id: int) -> Webhook:
        caller.require_every_gallery()
        with self.database.read() as connection:
            return _find(connection, self.database.cipher, webhook_id)

    def create(self, caller: Caller, new: NewWebhook) -> IssuedWebhook:
        caller.require_every_gallery()
        _check_types(new.types, new.door)
        address, secret = self._checked_address(new.url), _new_secret()
        is_unsaid = "gallery" not in new.model_fields_set and not new.door
        name = DEFAULT_GALLERY if is_unsaid and audit.hears(new.types, MATCH) else new.gallery
        with self.database.write() as connection:
            gallery = lock_binding(connection, self.hooks, name, new.door)
            values = new.model_dump(include={"types", "door"}) | {
                "address": address,
                "gallery_id": gallery and gallery.id,
                "enabled": False,
                "secret": self.database.cipher.seal(secret),
            }
            webhook_id = connection.execute(insert(webhooks).returning(webhooks.c.id), values).scalar_one()
            # Enabled afterwards: until this call returns, the receiver has no secret to check a message with.
            after = _settings(_find(connection, self.database.cipher, webhook_id)) | {"enabled": True}
            details = WebhookDetails(id=webhook_id)
            audit.record(connection, caller, "webhook.created", gallery, details=details, after=after)
            connection.execute(update(webhooks).where(webhooks.c.id == webhook_id).values(enabled=True))
            return IssuedWebhook(**dict(_find(connection, self.database.cipher, webhook_id)), secret=secret.decode())

    def update(self, caller: Caller, webhook_id: int, change: WebhookChange) -> ChangedWebhook:
        values = change.model_dump(exclude_none=True, exclude={"url"})
        if change.url is not None and change.url != self.get(caller, webhook_id).url:
            values["address"] = self._checked_address(change.url)
        with self.database.write() as connection:
            old = self._lock(connection, caller, webhook_id)
            confirms_all = "gallery" in change.model_fields_set
            if confirms_all and old.gallery:
                raise Invalid("invalid_request", "gallery: it cannot be changed. Create another webhook.")
            if change.types is not None:
                _check_types(change.types, old.door)
                adds_matches = audit.hears(change.types, MATCH) and not audit.hears(old.types, MATCH)
                if adds_matches and not old.gallery and not confirms_all:
                    raise Invalid(
                        "invalid_request",
                        "types: this webhook would hear the matches of every gallery, test galleries too. "
                        'Create one for a single gallery, or send "gallery": null as well.',
                    )
            dropped = change_webhook(connection, self.database.cipher, caller, webhook_id, values) if values else 0
            return ChangedWebhook(**dict(_find(connection, self.database.cipher, webhook_id)), dropped=dropped)

    def delete(self, caller: Caller, webhook_id: int) -> None:
        with self.database.write() as connection:
            old = self._lock(connection, caller, webhook_id)
            connection.execute(delete(webhooks).where(webhooks.c.id == webhook_id))
            details, gallery = WebhookDetails(id=webhook_id), _gallery_of(connection, old)
            audit.record(connection, caller, "webhook.deleted", gallery, details=details, before=_settings(old))

    def rotate_secret(self, caller: Caller, webhook_id: int, overlap: Overlap) -> IssuedWebhook:
        secret = _new_secret()
        with self.database.write() as connection:
            old = self._lock(connection, caller, webhook_id)
            until = overlap.end(old.previous_until)
            values = {
                "secret": self.database.cipher.seal(secret),
                "previous_secret": webhooks.c.secret if until else None,
                "previous_until": until,
            }
            connection.execute(update(webhooks).where(webhooks.c.id == webhook_id).values(values))
            new = _find(connection, self.database.cipher, webhook_id)
            _record_change(connection, caller, old, new, WebhookDetails(id=webhook_id, fields=["secret"]))
            return IssuedWebhook(**dict(new), secret=secret.decode())

    def deliveries(self, caller: Caller, webhook_id: int, paging: Paging) -> Page[Delivery]:
        self.get(caller, webhook_id)
        log = _ALL_DELIVERIES.where(deliveries.c.webhook_id == webhook_id)
        with self.database.read() as connection:
            return page(connection, log, deliveries.c.id, paging, _to_delivery, newest_first=True)

    def send_test(self, caller: Caller, webhook_id: int) -> Delivery:
        """Queue a `webhook.test`, which names no person, badge, door or decision."""
        with self.database.write() as connection:
            gallery = _gallery_of(connection, self._ready_to_send(connection, caller, webhook_id))
            event_id = audit.record(connection, caller, audit.TEST, gallery, details=WebhookDetails(id=webhook_id))
            queued = audit.enqueue(connection, webhook_id, event_id, now(), now() + TEST_LIFETIME)
            return _find_delivery(connection, webhook_id, queued)

    def send_again(self, caller: Caller, webhook_id: int, delivery_id: int) -> Delivery:
        """Queue a message once more, under the same message id."""
        with self.database.write() as connection:
            self._ready_to_send(connection, caller, webhook_id)
            old = _find_delivery(connection, webhook_id, delivery_id)
            if old.status == "pending":
                raise Conflict("delivery_pending", "This message is still being sent.")
            if not old.may_retry:
                raise Conflict("delivery_stale", "A decision is never sent again, since it could open a door.")
            until = audit.expires_at(old.event_type, now())
            queued = audit.enqueue(connection, webhook_id, old.event_id, now(), until, old.message_id)
            return _find_delivery(connection, webhook_id, queued)

    def _ready_to_send(self, connection: Connection, caller: Caller, webhook_id: int) -> Webhook:
        """Lock a webhook for a message that an admin asks for, and end its pause."""
        webhook = self._lock(connection, caller, webhook_id)
        if not webhook.enabled:
            raise Conflict("webhook_disabled", "This webhook is turned off. Turn it on first.")
        if on_standby(connection):
            raise Conflict("standby", "The site is on standby, and sends nothing. Resume it first.")
        connection.execute(update(webhooks).where(webhooks.c.id == webhook_id).values(paused_until=None))
        return webhook

    def _lock(self, connection: Connection, caller: Caller, webhook_id: int) -> Webhook:
        caller.require_every_gallery()
        connection.execute(select(webhooks.c.id).filter_by(id=webhook_id).with_for_update(key_share=True))
        webhook = _find(connection, self.database.cipher, webhook_id)
        caller.require_current(webhook.etag)
        return webhook

    def _checked_address(self, url: str) -> bytes:
        refuse_masked(url)
        permitted_addresses(parse_url(url))
        return self.database.cipher.seal(url.encode())


def change_webhook(
    connection: Connection, cipher: Cipher, caller: Caller, webhook_id: int, values: dict[str, Any]
) -> int:
    """Store checked `values`, which ends a pause. Returns how many waiting messages were dropped by turning it off."""
    old = _find(connection, cipher, webhook_id, _WITH_ORPHANS)
    implied = {"paused_until": None} | ({"disabled_reason": None} if values.get("enabled") else {})
    connection.execute(update(webhooks).where(webhooks.c.id == webhook_id).values(values | implied))
    details = WebhookDetails(id=webhook_id, fields=sorted("url" if name == "address" else name for name in values))
    if values.get("enabled") is False:
        waiting = update(deliveries).filter_by(webhook_id=webhook_id, status="pending")
        details["dropped"] = connection.execute(waiting.values(status="dropped")).rowcount
    _record_change(connection, caller, old, _find(connection, cipher, webhook_id, _WITH_ORPHANS), details)
    return details.get("dropped", 0)


def orphan_webhooks(connection: Connection, gallery: Gallery) -> None:
    """Let a gallery's webhooks outlive it, to send what is queued. Housekeeping deletes them afterwards."""
    theirs = update(webhooks).filter_by(gallery_id=gallery.id, door=None, enabled=True)
    connection.execute(theirs.values(gallery_id=None, orphaned=True))


def _check_types(types: list[str], door: str | None) -> None:
    if door and types and all(audit.is_of(each, ["recognition"]) for each in types):
        raise Invalid("invalid_request", "types: a door sends no recognition events. Send door.granted, or door.")


def _settings(webhook: Webhook) -> dict[str, Any]:
    return webhook.model_dump(include=set(_SETTINGS))


def _record_change(connection: Connection, caller: Caller, old: Webhook, new: Webhook, details: WebhookDetails) -> None:
    gallery, before, after = _gallery_of(connection, old), _settings(old), _settings(new)
    audit.record(connection, caller, "webhook.updated", gallery, details=details, before=before, after=after)


def _gallery_of(connection: Connection, webhook: Webhook) -> Gallery | None:
    return find_gallery(connection, webhook.gallery) if webhook.gallery else None


def _new_secret() -> bytes:
    return b"whsec_" + base64.b64encode(secrets.token_bytes(32))


def _find(connection: Connection, cipher: Cipher, webhook_id: int, among: Select[*tuple[Any, ...]] = _LIVE) -> Webhook:
    if row := connection.execute(among.where(webhooks.c.id == webhook_id)).first():
        return _to_webhook(cipher, row)
    raise NotFound("webhook_not_found", f"There is no webhook {webhook_id}.")


def _find_delivery(connection: Connection, webhook_id: int, delivery_id: int) -> Delivery:
    theirs = _ALL_DELIVERIES.where(deliveries.c.webhook_id == webhook_id, deliveries.c.id == delivery_id)
    if row := connection.execute(theirs).first():
        return _to_delivery(row)
    raise NotFound("delivery_not_found", f"This webhook has no delivery {delivery_id}.")


def _to_webhook(cipher: Cipher, row: Any) -> Webhook:
    fields = row._asdict() | {"url": masked(cipher.open(row.address).decode())}
    if row.paused_until and row.paused_until <= now():
        fields["paused_until"] = None
    etag = etag_of(row.id, row.created_at, *(fields[name] for name in _SETTINGS))
    return Webhook.model_validate(fields | {"etag": etag})


def _to_delivery(row: Any) -> Delivery:
    may_retry = row.status != "pending" and not audit.is_of(row.event_type, SHORT_LIVED)
    return Delivery.model_validate(row._asdict() | {"may_retry": may_retry})
