"""Sends queued webhook messages. Each webhook has its own thread, so a slow receiver delays no other."""

import json
import threading
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import httpx
from sqlalchemy import bindparam, exists, select, update
from standardwebhooks.webhooks import Webhook as Signer

from app.errors import Invalid
from app.services.activity.events import ALL_EVENTS, to_event
from app.services.activity.webhooks import change_webhook
from app.services.common.addresses import parse_url
from app.services.common.background import logging_failures
from app.services.common.callers import SERVICE
from app.services.common.outgoing import HttpClient, TooLate, UnknownHost
from app.storage.database import Database
from app.storage.tables import deliveries, events, now, webhooks

CLAIM = timedelta(seconds=30)  # after this, a message whose sender died is sent again
MAX_BACK_OFF_SECONDS = 3600
NOT_SENT = "not sent"


def _is_due(moment: object) -> Any:
    return (deliveries.c.status == "pending") & (deliveries.c.due_at <= moment)


# Built once, since it is asked ten times a second.
_WITH_WORK = select(webhooks.c.id).where(
    webhooks.c.enabled, exists().where(_is_due(bindparam("now")), deliveries.c.webhook_id == webhooks.c.id)
)


@dataclass
class Dispatcher:
    database: Database
    stopping: threading.Event
    _lanes: dict[int, threading.Thread] = field(default_factory=dict)

    def dispatch(self) -> None:
        """Start a thread for each webhook that has messages due and no thread yet."""
        with self.database.read() as connection:
            webhook_ids = connection.scalars(_WITH_WORK, {"now": now()}).all()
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
        first = select(deliveries.c.id).where(due).order_by(deliveries.c.expires_at, deliveries.c.id).limit(1)
        claimed = update(deliveries).where(due, deliveries.c.id == first.scalar_subquery())
        claimed = claimed.values(due_at=now() + CLAIM, attempts=deliveries.c.attempts + 1).returning(deliveries)
        with self.database.write(durable=False) as connection:
            connection.execute(update(deliveries).where(due, deliveries.c.expires_at <= now()).values(status="expired"))
            return connection.execute(claimed).first()

    def _send(self, message: Any) -> int | str:
        """Send one message. Returns the HTTP status, or the reason why there is none."""
        with self.database.read() as connection:
            webhook = connection.execute(select(webhooks).where(webhooks.c.id == message.webhook_id)).first()
            row = connection.execute(ALL_EVENTS.where(events.c.id == message.event_id)).first()
        if webhook is None or row is None:
            return "withdrawn"
        event, sent_at = to_event(row).model_dump(mode="json"), now()
        body = json.dumps({"type": event["type"], "timestamp": event["time"], "data": event})
        signer = Signer(self.database.cipher.open(webhook.secret).decode())
        headers = {
            "content-type": "application/json",
            "webhook-id": message.message_id,
            "webhook-timestamp": str(int(sent_at.timestamp())),
            "webhook-signature": signer.sign(message.message_id, sent_at, body),
        }
        url = parse_url(self.database.cipher.open(webhook.address).decode())
        request = httpx.Request("POST", url, headers=headers, content=body)
        if url.userinfo:
            request = next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        try:
            with HttpClient(deadline=message.expires_at) as client:
                return client.send(request).status_code  # the reply's body is never read
        except TooLate:
            return NOT_SENT
        except UnknownHost:
            return "unknown host"
        except Invalid as refusal:
            return refusal.code
        except httpx.HTTPError as error:
            return type(error).__name__

    def _record(self, message: Any, outcome: int | str) -> None:
        values: dict[str, object] = {"outcome": f"HTTP {outcome}" if isinstance(outcome, int) else outcome}
        retry_at = now() + timedelta(seconds=min(3 ** (message.attempts - 1), MAX_BACK_OFF_SECONDS))
        if isinstance(outcome, int) and 200 <= outcome < 300:
            values["status"] = "delivered"
        elif outcome == NOT_SENT:  # the claim counted an attempt that was never made
            values = {"status": "expired", "attempts": message.attempts - 1}
        elif retry_at >= message.expires_at:
            values["status"] = "expired"
        with self.database.write(durable=False) as connection:
            if outcome == 410:
                change_webhook(connection, SERVICE, message.webhook_id, {"enabled": False})
            connection.execute(
                update(deliveries).where(deliveries.c.id == message.id).values(due_at=retry_at, **values)
            )
