"""Publishes door events to the broker, and the retained messages from which Home Assistant finds each door.

No retained message names a person, since erasure cannot reach the broker. No command is taken from there.
"""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import monotonic

import httpx
from sqlalchemy import select

from app.addons.doors.broker import Broker, site_of
from app.addons.doors.tables import camera_states, doors
from app.clock import back_off
from app.services.activity.audit import expires_at
from app.services.activity.events import Events
from app.services.activity.following import Position
from app.services.common.background import Loop
from app.services.common.callers import Caller
from app.services.common.outgoing import Failure
from app.storage.database import Database
from app.storage.patience import PROMPT, waiting

EVENT_TYPES: tuple[str, ...] = (
    "door.granted",
    "door.refused",
    "door.opened",
    "door.relay_failed",
    "door.alert",
    "door.tailgating",
    "door.locked_down",
    "door.lockdown_lifted",
    "line.offline",
    "line.online",
    "camera.offline",
    "camera.online",
)
HOME_ASSISTANT_STATUS = "homeassistant/status"
EVENT_POLL_SECONDS = 0.1
DOOR_POLL_SECONDS = 1.0

_VIEWER = Caller(key_id=None, key_name=None, role="viewer")  # so that no score is published
_CAMERAS = select(doors.c.name, doors.c.camera.is_not(None), camera_states.c.status).outerjoin(camera_states)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topics:
    site: str  # the first level of every topic, and the node's id in Home Assistant

    @property
    def status(self) -> str:
        return f"{self.site}/status"

    def event(self, door: str) -> str:
        return f"{self.site}/doors/{door}/event"

    def camera(self, door: str) -> str:
        return f"{self.site}/doors/{door}/camera"

    def config(self, component: str, door: str) -> str:
        return f"homeassistant/{component}/{self.site}/{_object_id(door)}/config"

    @property
    def retained_filters(self) -> list[str]:
        """These match every topic that `retained` can give."""
        return [self.status, self.camera("+"), self.config("+", "+")]

    def retained(self, cameras: Mapping[str, str | None]) -> dict[str, str]:
        """What the broker should retain, by topic. `cameras` has each door's name, and its camera's status or None."""
        messages = {self.status: "online"}
        for door, status in cameras.items():
            # No availability topic: an entity that becomes available again repeats its last event.
            approaches = {"name": "Approach", "state_topic": self.event(door), "event_types": EVENT_TYPES}
            messages[self.config("event", door)] = self._entity(door, "event", approaches)
            if status:
                camera = {"name": "Camera", "state_topic": self.camera(door), "device_class": "connectivity"}
                camera |= {"payload_on": "online", "payload_off": "offline", "entity_category": "diagnostic"}
                camera |= {"availability_topic": self.status}
                messages[self.config("binary_sensor", door)] = self._entity(door, "camera", camera)
                messages[self.camera(door)] = status
        return messages

    def _entity(self, door: str, kind: str, fields: Mapping[str, object]) -> str:
        device_id = f"{self.site}_{_object_id(door)}"
        common = {
            "unique_id": f"{device_id}_{kind}",
            "device": {"identifiers": [device_id], "name": door, "manufacturer": "Facegate", "model": "Door"},
            "origin": {"name": "Facegate"},
        }
        return json.dumps({**fields, **common})


def _object_id(door: str) -> str:
    return door.replace(".", "_dot_")  # Home Assistant allows no dot


class Publisher(Loop):
    """It is connected only while `may_act()`."""

    def __init__(self, database: Database, url: httpx.URL, may_act: Callable[[], bool]) -> None:
        super().__init__("Publishing to MQTT", self._serve, DOOR_POLL_SECONDS)
        self._database, self._url, self._may_act = database, url, may_act
        self._topics, self._events = Topics(site_of(url)), Events(database)
        self._position = Position(self._events.start_after(None))
        self._failures = 0

    def _serve(self) -> float | None:
        try:
            with waiting(PROMPT):
                if self._may_act():
                    self._serve_one_connection()
        except Failure as failure:
            if not self._failures:
                log.warning("The MQTT broker cannot be used", extra={"fields": {"cause": failure.cause}})
            self._failures += 1
            return back_off(self._failures, 0.5, 4)
        return None

    def _serve_one_connection(self) -> None:
        with Broker(self._url, will=(self._topics.status, "offline")) as broker:
            self._failures = 0
            # What the broker retains comes back here, so a door that was deleted meanwhile is found and removed.
            for topic in [HOME_ASSISTANT_STATUS, *self._topics.retained_filters]:
                broker.subscribe(topic)
            retained: dict[str, bytes] = {}
            synced_at = float("-inf")
            try:
                while self._may_act() and not self.stopping.is_set():
                    if monotonic() - synced_at >= DOOR_POLL_SECONDS:
                        self._sync(broker, retained)
                        synced_at = monotonic()
                    self._publish_events(broker)
                    for topic, payload in broker.receive(EVENT_POLL_SECONDS):
                        if topic != HOME_ASSISTANT_STATUS:
                            retained[topic] = payload
                        elif payload == b"online":
                            retained = dict.fromkeys(retained, b"to be sent again")
            finally:
                broker.publish(self._topics.status, "offline", retain=True)  # a clean end sends no last will

    def _sync(self, broker: Broker, retained: dict[str, bytes]) -> None:
        """Publish each message that differs from the one in `retained`. An empty payload removes one."""
        with self._database.read() as connection:
            rows = connection.execute(_CAMERAS).all()
        cameras = {name: (status or "offline") if has_camera else None for name, has_camera, status in rows}
        for topic, payload in (dict.fromkeys(retained, "") | self._topics.retained(cameras)).items():
            if retained.get(topic) != payload.encode():
                broker.publish(topic, payload, retain=True)
                retained[topic] = payload.encode()

    def _publish_events(self, broker: Broker) -> None:
        for event in self._events.follow(_VIEWER, self._position, None, EVENT_TYPES):
            if event.door:
                payload = json.dumps({"event_type": event.type} | event.model_dump(mode="json"))
                broker.publish_once(self._topics.event(event.door), payload, expires_at(event.type, event.time))
