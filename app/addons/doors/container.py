"""Builds the use cases of doors, and runs their background work."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import update

from app.addons.doors.access import AccessChecks
from app.addons.doors.broker import broker_url
from app.addons.doors.cameras.health import CameraMetrics
from app.addons.doors.cameras.watches import BADGE_POLL_SECONDS, Watches
from app.addons.doors.doors import Doors, all_doors
from app.addons.doors.entry import Entry
from app.addons.doors.events import GapDetails, log_event
from app.addons.doors.locks import Locks
from app.addons.doors.publisher import Publisher
from app.addons.doors.settings import Door
from app.clock import now
from app.services.common.background import Loop, stop_loops
from app.services.common.callers import SERVICE
from app.services.container import Services
from app.services.state.standby import on_standby
from app.services.work.duties import STOP_SECONDS, Duty, Shifts
from app.storage import facts, tables
from app.storage.patience import PROMPT, waiting

if TYPE_CHECKING:
    from app.addons.doors.panels.lines import Lines

FOLLOW_SECONDS = 1.0
HEARTBEAT, LEAST_GAP = timedelta(seconds=2), timedelta(seconds=10)
_SERVED_AT = "doors_served_at"


class DoorServices:
    def __init__(self, services: Services) -> None:
        self.database = database = services.database
        settings = services.settings
        self._broker_url = broker_url(settings.mqtt_url.get_secret_value()) if settings.mqtt_url else None
        services.metrics.registry.register(CameraMetrics(database))
        self.doors = Doors(database, services.pipelines, settings)
        self.access = AccessChecks(database)
        self.locks = Locks(database, self._broker_url, services.metrics)
        self.entry = Entry(database, services.identification, self.locks)
        self.watches = Watches(self.entry, settings.concurrency)
        self._publishers: Shifts[Publisher] = Shifts(database)
        self._lines: Lines | None = None

    def follow(self) -> None:
        """Keep the cameras, the broker and the OSDP lines served by exactly one process each, and none on standby."""
        with waiting(PROMPT):
            with self.database.read() as connection:
                is_serving = not on_standby(connection)
                doors = all_doors(connection, self.database.cipher) if is_serving else []
            self.watches.follow(doors)
            url = self._broker_url if is_serving else None
            self._publishers.follow({"broker": Duty(url, partial(Publisher, self.database, url))} if url else {})
            if self._lines is None and any(door.osdp_devices for door in doors):
                from app.addons.doors.panels.lines import Lines  # libosdp is loaded only where it is used

                self._lines = Lines(self.doors, self.entry)
            if self._lines:
                self._lines.follow(doors)
            self._note_service(doors)

    def hand_back(self) -> None:
        self._publishers.hand_back()
        if self._lines:
            self._lines.hand_back()

    def _note_service(self, doors: Sequence[Door]) -> None:
        """Note that a server is deciding, and log `door.gap` at each door if none was for a while."""
        with self.database.read() as connection:
            noted = facts.get(connection, _SERVED_AT)
        since, moment = datetime.fromisoformat(noted) if noted else None, now()
        if (since is None and not doors) or (since and moment - since < HEARTBEAT):
            return
        with self.database.write(durable=False) as connection:
            if since is None or not doors:
                facts.put(connection, _SERVED_AT, moment.isoformat() if doors else None)
                return
            renew = update(tables.facts).filter_by(name=_SERVED_AT, value=noted).values(value=moment.isoformat())
            if connection.execute(renew).rowcount and moment - since >= LEAST_GAP:  # only one replica gets here
                details = GapDetails(seconds=round((moment - since).total_seconds()))
                for door in doors:
                    log_event(connection, SERVICE, "door.gap", door, details=details)


@contextmanager
def running(services: Services) -> Iterator[None]:
    parts = services.part(DoorServices)
    follower = Loop("Serving doors", parts.follow, FOLLOW_SECONDS, services.stopping).start()
    courier = Loop("Passing on badges", parts.watches.pass_badges, BADGE_POLL_SECONDS, services.stopping).start()
    yield
    if stop_loops([follower, courier], STOP_SECONDS):
        parts.hand_back()
    parts.watches.hand_back()  # in any case: Python must not exit while a thread is inside FFmpeg
