"""Sends queued webhook messages. Each webhook has its own thread, so a slow receiver delays no other."""

import json
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx
from sqlalchemy import Connection, bindparam, exists, select, update
from standardwebhooks.webhooks import Webhook as Signer

from app.clock import back_off, now
from app.services.activity.audit import OTHER_LIFETIME
from app.services.activity.events import ALL_EVENTS, Event, to_event
from app.services.activity.webhooks import Failure, change_webhook
from app.services.common import outgoing
from app.services.common.background import lease, logging_failures
from app.services.common.callers import SERVICE
from app.services.state.standby import on_standby
from app.storage.database import Database
from app.storage.tables import deliveries, events, webhooks

CLAIM_SECONDS = 30  # after this, a message whose sender died is sent again
MAX_BACK_OFF_SECONDS = 3600
JITTER = 0.25  # so that messages which failed together do not come back together
OVERLOADED = (429, 503)  # their Retry-After holds back every message to the receiver

# Built once, since they are asked ten times a second.
_NOW = bindparam("now", callable_=now, type_=deliveries.c.due_at.type)
_PAUSED = webhooks.c.paused_until.is_not(None) & (webhooks.c.paused_until > _NOW)
_DUE = (deliveries.c.status == "pending") & (deliveries.c.due_at <= _NOW)
_WITH_WORK = select(webhooks.c.id).where(
    webhooks.c.enabled, ~_PAUSED, exists().where(_DUE, deliveries.c.webhook_id == webhooks.c.id)
)


class _Result(NamedTuple):
    outcome: str
    status: int = 0  # of the reply, if there was one
    retry_after: str = ""

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300


@dataclass
class Dispatcher:
    database: Database
    stopping: threading.Event
    on_failure: Callable[[], object]  # called for each failed attempt
    _lanes: dict[int, threading.Thread] = field(default_factory=dict)

    def dispatch(self) -> None:
        """Start a thread for each webhook that has messages due and no thread yet. On standby, none is started."""
        with self.database.read() as connection:
            webhook_ids = connection.scalars(_WITH_WORK).all()
            if webhook_ids and on_standby(connection):
                return
        self._lanes = {webhook_id: lane for webhook_id, lane in self._lanes.items() if lane.is_alive()}
        for webhook_id in set(webhook_ids) - set(self._lanes):
            self._lanes[webhook_id] = threading.Thread(target=self._drain, args=[webhook_id], daemon=True)
            self._lanes[webhook_id].start()

    def _drain(self, webhook_id: int) -> None:
        with logging_failures("Webhook delivery"):
            while not self.stopping.is_set() and (message := self._claim(webhook_id)):
                with self.database.read() as connection:
                    webhook = connection.execute(select(webhooks).where(webhooks.c.id == webhook_id)).first()
                    event = connection.execute(ALL_EVENTS.where(events.c.id == message.event_id)).first()
                if webhook and event:  # otherwise the message was deleted with one of them
                    self._record(message, self._send(message, webhook, to_event(event)))

    def _claim(self, webhook_id: int) -> Any:
        """Take the message that expires first, so that recognitions go before the rest."""
        due = _DUE & (deliveries.c.webhook_id == webhook_id)
        paused = exists().where(webhooks.c.id == webhook_id, _PAUSED)
        first = select(deliveries.c.id).where(due, ~paused).order_by(deliveries.c.expires_at, deliveries.c.id).limit(1)
        claimed = lease(deliveries.c.due_at, CLAIM_SECONDS).where(due, deliveries.c.id == first.scalar_subquery())
        claimed = claimed.values(attempts=deliveries.c.attempts + 1).returning(deliveries)
        with self.database.write(durable=False) as connection:
            connection.execute(update(deliveries).where(due, deliveries.c.expires_at <= now()).values(status="expired"))
            return None if on_standby(connection) else connection.execute(claimed).first()

    def _send(self, message: Any, webhook: Any, event: Event) -> _Result:
        data, sent_at = event.model_dump(mode="json"), now()
        body = json.dumps({"type": event.type, "timestamp": data["time"], "data": data})
        headers = {
            "content-type": "application/json",
            "webhook-id": message.message_id,
            "webhook-timestamp": str(int(sent_at.timestamp())),
            "webhook-signature": self._signature(webhook, message.message_id, sent_at, body),
        }
        url = outgoing.parse_url(self.database.cipher.open(webhook.address).decode())
        request = httpx.Request("POST", url, headers=headers, content=body)
        if url.userinfo:
            request = next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        try:
            with outgoing.failures(), outgoing.HttpClient(deadline=message.expires_at) as client:
                reply = client.send(request)  # its body is never read
        except outgoing.Failure as failure:
            return _Result(failure.cause)
        return _Result(f"HTTP {reply.status_code}", reply.status_code, reply.headers.get("retry-after", ""))

    def _signature(self, webhook: Any, message_id: str, sent_at: datetime, body: str) -> str:
        """During a rotation's overlap there are two signatures, and a receiver accepts either."""
        in_overlap = webhook.previous_until and sent_at < webhook.previous_until
        sealed = [webhook.secret, webhook.previous_secret] if in_overlap else [webhook.secret]
        signers = (Signer(self.database.cipher.open(secret).decode()) for secret in sealed)
        return " ".join(signer.sign(message_id, sent_at, body) for signer in signers)

    def _record(self, message: Any, result: _Result) -> None:
        moment, delivery = now(), update(deliveries).where(deliveries.c.id == message.id)
        asked = asked_wait(result.retry_after, moment)
        retry_at = moment + wait_after(message.attempts, asked)
        with self.database.write(durable=False) as connection:
            if result.outcome == "too_late":  # the claim counted an attempt that was never made
                connection.execute(delivery.values(status="expired", attempts=message.attempts - 1))
                return
            self._note_on_webhook(connection, message.webhook_id, result, moment, asked)
            if result.is_success or retry_at >= message.expires_at:
                delivery = delivery.values(status="delivered" if result.is_success else "expired")
            connection.execute(delivery.values(outcome=result.outcome, due_at=retry_at))

    def _note_on_webhook(
        self, connection: Connection, webhook_id: int, result: _Result, moment: datetime, asked: timedelta
    ) -> None:
        this = update(webhooks).where(webhooks.c.id == webhook_id)
        if result.is_success:
            connection.execute(this.where(webhooks.c.last_failure.is_not(None)).values(last_failure=None))
            return
        self.on_failure()
        failure = Failure(time=moment, outcome=result.outcome)
        connection.execute(this.values(last_failure=failure.model_dump(mode="json")))
        if result.status == 410 and connection.execute(this.values(disabled_reason="gone")).rowcount:
            change_webhook(connection, self.database.cipher, SERVICE, webhook_id, {"enabled": False})
        elif asked and result.status in OVERLOADED:
            connection.execute(this.values(paused_until=moment + min(asked, timedelta(seconds=MAX_BACK_OFF_SECONDS))))


def asked_wait(retry_after: str, moment: datetime) -> timedelta:
    """The wait that a Retry-After header asks for, in seconds or as a date. It is zero if the header is unreadable."""
    if retry_after.isdecimal():
        return timedelta(seconds=min(float(retry_after), OTHER_LIFETIME.total_seconds()))
    try:
        date = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return timedelta()
    return min(max(date.replace(tzinfo=date.tzinfo or UTC) - moment, timedelta()), OTHER_LIFETIME)


def wait_after(attempts: int, asked: timedelta) -> timedelta:
    """The wait after so many failed `attempts`: up to 1, 3, 9... seconds, and never less than the receiver `asked`."""
    wait = timedelta(seconds=back_off(attempts, 1, MAX_BACK_OFF_SECONDS, factor=3))
    jitter = random.uniform(0, JITTER)
    return max(wait * (1 - jitter), asked * (1 + jitter))
