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
from app.services.activity.events import ALL_EVENTS, to_event
from app.services.activity.webhooks import Failure, change_webhook
from app.services.common import outgoing
from app.services.common.background import lease, logging_failures
from app.services.common.callers import SERVICE
from app.services.common.outgoing import parse_url
from app.services.state.standby import on_standby
from app.storage.cipher import Cipher
from app.storage.database import Database
from app.storage.tables import deliveries, events, webhooks

CLAIM_SECONDS = 30  # after this, a message whose sender died is sent again
MAX_BACK_OFF_SECONDS = 3600
JITTER = 0.25  # so that messages which failed together do not come back together
OVERLOADED = (429, 503)  # their Retry-After holds back every message to the receiver
NOT_SENT = "too_late"
WITHDRAWN = "withdrawn"  # the webhook or the event was deleted meanwhile


class _Result(NamedTuple):
    outcome: str
    status: int = 0  # of the reply, if there was one
    retry_after: str = ""

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300


def _is_paused(moment: object) -> Any:
    return webhooks.c.paused_until.is_not(None) & (webhooks.c.paused_until > moment)


def _is_due(moment: object) -> Any:
    return (deliveries.c.status == "pending") & (deliveries.c.due_at <= moment)


# Built once, since it is asked ten times a second.
_WITH_WORK = select(webhooks.c.id).where(
    webhooks.c.enabled,
    ~_is_paused(bindparam("now")),
    exists().where(_is_due(bindparam("now")), deliveries.c.webhook_id == webhooks.c.id),
)


@dataclass
class Dispatcher:
    database: Database
    stopping: threading.Event
    _lanes: dict[int, threading.Thread] = field(default_factory=dict)
    on_failure: Callable[[], object] = field(default=lambda: None, kw_only=True)  # called for each failed attempt

    def dispatch(self) -> None:
        """Start a thread for each webhook that has messages due and no thread yet. On standby, none is started."""
        with self.database.read() as connection:
            webhook_ids = connection.scalars(_WITH_WORK, {"now": now()}).all()
            if webhook_ids and on_standby(connection):
                return
        self._lanes = {webhook_id: lane for webhook_id, lane in self._lanes.items() if lane.is_alive()}
        for webhook_id in set(webhook_ids) - set(self._lanes):
            self._lanes[webhook_id] = threading.Thread(target=self._drain, args=[webhook_id], daemon=True)
            self._lanes[webhook_id].start()

    def _drain(self, webhook_id: int) -> None:
        with logging_failures("Webhook delivery"):
            while not self.stopping.is_set() and (message := self._claim(webhook_id)):
                self._record(message, self._send(message))

    def _claim(self, webhook_id: int) -> Any:
        """Take the message that expires first, so that recognitions go before the rest."""
        due = _is_due(now()) & (deliveries.c.webhook_id == webhook_id)
        paused = exists().where(webhooks.c.id == webhook_id, _is_paused(now()))
        first = select(deliveries.c.id).where(due, ~paused).order_by(deliveries.c.expires_at, deliveries.c.id).limit(1)
        claimed = lease(deliveries.c.due_at, CLAIM_SECONDS).where(due, deliveries.c.id == first.scalar_subquery())
        claimed = claimed.values(attempts=deliveries.c.attempts + 1).returning(deliveries)
        with self.database.write(durable=False) as connection:
            connection.execute(update(deliveries).where(due, deliveries.c.expires_at <= now()).values(status="expired"))
            return None if on_standby(connection) else connection.execute(claimed).first()

    def _send(self, message: Any) -> _Result:
        with self.database.read() as connection:
            webhook = connection.execute(select(webhooks).where(webhooks.c.id == message.webhook_id)).first()
            row = connection.execute(ALL_EVENTS.where(events.c.id == message.event_id)).first()
        if webhook is None or row is None:
            return _Result(WITHDRAWN)
        event, sent_at = to_event(row).model_dump(mode="json"), now()
        body = json.dumps({"type": event["type"], "timestamp": event["time"], "data": event})
        headers = {
            "content-type": "application/json",
            "webhook-id": message.message_id,
            "webhook-timestamp": str(int(sent_at.timestamp())),
            "webhook-signature": self._signature(webhook, message.message_id, sent_at, body),
        }
        url = parse_url(self.database.cipher.open(webhook.address).decode())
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
        moment = now()
        asked = asked_wait(result.retry_after, moment)
        retry_at = moment + wait_after(message.attempts, asked)
        values: dict[str, object] = {"outcome": result.outcome, "due_at": retry_at}
        if result.is_success:
            values["status"] = "delivered"
        elif result.outcome == NOT_SENT:  # the claim counted an attempt that was never made
            values = {"status": "expired", "attempts": message.attempts - 1}
        elif retry_at >= message.expires_at:
            values["status"] = "expired"
        was_attempted = result.outcome not in (NOT_SENT, WITHDRAWN)
        if was_attempted and not result.is_success:
            self.on_failure()
        with self.database.write(durable=False) as connection:
            if was_attempted:
                _note_on_webhook(connection, self.database.cipher, message.webhook_id, result, moment, asked)
            connection.execute(update(deliveries).where(deliveries.c.id == message.id).values(values))


def _note_on_webhook(
    connection: Connection, cipher: Cipher, webhook_id: int, result: _Result, moment: datetime, asked: timedelta
) -> None:
    this = update(webhooks).where(webhooks.c.id == webhook_id)
    if result.is_success:
        connection.execute(this.where(webhooks.c.last_failure.is_not(None)).values(last_failure=None))
        return
    connection.execute(this.values(last_failure=Failure(time=moment, outcome=result.outcome).model_dump(mode="json")))
    if result.status == 410 and connection.execute(this.values(disabled_reason="gone")).rowcount:
        change_webhook(connection, cipher, SERVICE, webhook_id, {"enabled": False})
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
