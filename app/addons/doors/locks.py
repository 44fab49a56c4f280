"""Fires a door's relay: at most once for each grant, and never late."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from datetime import datetime
from typing import Literal

import httpx
from prometheus_client import Counter
from pydantic import Field

from app.addons.doors.broker import Broker
from app.addons.doors.events import OpenedDetails, RelayDetails, log_event
from app.addons.doors.panels.card_reads import report_card
from app.addons.doors.panels.settings import OsdpDevice
from app.addons.doors.relays import AxisRelay, MqttRelay, ShellyRelay, WebRelay
from app.addons.doors.settings import Door
from app.clock import now
from app.errors import Conflict, Invalid
from app.services.activity import audit
from app.services.common import outgoing
from app.services.common.background import logging_failures
from app.services.common.callers import SERVICE, Caller
from app.services.common.fields import Record
from app.services.common.outgoing import Failure
from app.services.state.metrics import Metrics
from app.services.state.standby import on_standby
from app.services.state.subject import EntryRow
from app.storage.database import Database


class RelayOutcome(Record):
    relay: Literal["fired", "failed", "none"] = Field("none", examples=["fired"])
    """`none` if the door has no relay, or was not to open. A panel that got the card read counts as `fired`."""
    relay_failure: str | None = Field(None, examples=[None])
    """Why the relay failed."""


class Opened(RelayOutcome):
    event_id: int
    relay_kind: str | None
    """Of the relay that the door had at that moment."""
    fingerprint: str | None = Field(examples=[None])
    """Of the certificate that was not trusted."""


def relay_deadline(since: datetime) -> datetime:
    """When a grant stops counting. `since` is when the person was last seen."""
    return audit.expires_at("door.granted", since)


class Locks:
    def __init__(self, database: Database, broker_url: httpx.URL | None, metrics: Metrics) -> None:
        self.database, self._broker_url = database, broker_url
        meaning = "Relays that failed to fire."
        self._failures = Counter("facegate_relay_failures", meaning, ["gallery"], registry=metrics.home)
        self._failures.labels("")

    def unlock(
        self, door: Door, event_id: int, since: datetime, person: EntryRow, then: Callable[[RelayOutcome], object]
    ) -> None:
        """Fire the relay in the background, and `then` tell what became of it."""

        def run() -> None:
            with logging_failures("Answering an approach"):
                then(_outcome(door, self._fire(door, event_id, since, person)))

        if door.relay:
            threading.Thread(target=run, name="Unlock", daemon=True).start()
        else:
            then(RelayOutcome())

    def open_by_hand(self, caller: Caller, door: Door, seconds: float | None) -> Opened:
        if isinstance(door.relay, OsdpDevice):
            raise Conflict("panel_decides", "This door's panel owns the lock, and opens for a badge. Open it there.")
        if seconds is not None:
            if not isinstance(door.relay, ShellyRelay | AxisRelay):
                detail = "seconds: only a shelly or axis relay can be told how long to stay open. Leave it out."
                raise Invalid("invalid_request", detail)
            door = replace(door, relay=door.relay.model_copy(update={"seconds": seconds}))
        with self.database.write(urgent=True) as connection:
            if on_standby(connection):
                raise Conflict("standby", "This site is on standby, and fires no relay. Run `facegate resume`.")
            details = OpenedDetails(seconds=seconds) if seconds else None
            event_id = log_event(connection, caller, "door.opened", door, details=details)
        failure = self._fire(door, event_id, caller.asked_at or now(), None)
        return Opened(
            **dict(_outcome(door, failure)),
            event_id=event_id,
            relay_kind=door.relay and door.relay.kind,
            fingerprint=failure and failure.fingerprint,
        )

    def _fire(self, door: Door, event_id: int, since: datetime, person: EntryRow | None) -> Failure | None:
        failure = Failure("no_answer")  # stands if anything else goes wrong
        with logging_failures("Firing a relay"):
            try:
                if isinstance(door.relay, OsdpDevice):
                    report_card(self.database, door, door.relay, person, relay_deadline(since))
                elif door.relay:
                    fire(door.relay, relay_deadline(since), self._broker_url)
                return None
            except Failure as error:
                failure = error
        self._failures.labels(door.gallery).inc()
        details = RelayDetails(cause=failure.cause, event_id=event_id)
        if failure.fingerprint:
            details["fingerprint"] = failure.fingerprint
        with logging_failures("Logging a relay's failure"), self.database.write() as connection:
            log_event(connection, SERVICE, "door.relay_failed", door, details=details)
        return failure


def _outcome(door: Door, failure: Failure | None) -> RelayOutcome:
    if failure:
        return RelayOutcome(relay="failed", relay_failure=failure.cause)
    return RelayOutcome(relay="fired" if door.relay else "none")


def fire(relay: WebRelay | MqttRelay, deadline: datetime, broker_url: httpx.URL | None = None) -> None:
    """Send the one request or message that opens a door. It returns, or raises Failure, by `deadline`."""
    if now() >= deadline:
        raise Failure("too_late")
    if isinstance(relay, MqttRelay):
        return _by(deadline, lambda: _publish(relay, deadline, broker_url))
    client = outgoing.HttpClient(relay.credentials(), deadline, relay.fingerprint)
    try:
        return _by(deadline, lambda: _request(relay, client))
    finally:
        client.abort()


def _publish(relay: MqttRelay, deadline: datetime, broker_url: httpx.URL | None) -> None:
    if broker_url is None:
        raise Failure("no_broker")
    with Broker(broker_url) as broker:
        if not broker.publish_once(relay.topic, relay.payload, deadline):
            raise Failure("too_late")


def _request(relay: WebRelay, client: outgoing.HttpClient) -> None:
    with outgoing.failures(), client:
        reply = client.send(relay.request())
        if not reply.is_success:
            raise Failure("wrong_password" if reply.status_code == 401 else f"http_{reply.status_code}")
        if cause := relay.failure(reply):
            raise Failure(cause)


def _by(deadline: datetime, attempt: Callable[[], None]) -> None:
    """Wait for `attempt` until the deadline. It gets a thread because a name lookup can hang."""
    result: Future[None] = Future()

    def run() -> None:
        try:
            attempt()
            result.set_result(None)
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="Relay", daemon=True).start()
    try:
        result.result((deadline - now()).total_seconds())
    except TimeoutError:
        raise Failure("no_answer") from None
