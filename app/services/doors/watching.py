"""Reads the doors' cameras."""

import threading
from dataclasses import dataclass

from app.errors import Unavailable
from app.services.common.background import repeat
from app.services.common.callers import Caller
from app.services.doors.doors import Doors
from app.services.doors.entry import DoorAnswer, Entry
from app.services.doors.settings import Door
from app.settings import Settings
from app.storage.database import Database


@dataclass(frozen=True)
class Watching:
    database: Database
    settings: Settings
    doors: Doors
    entry: Entry
    stopping: threading.Event

    def start(self) -> threading.Thread:
        return repeat("Cameras", self.doors.all, 2.0, self.stopping)

    def preview(self, door: Door) -> bytes:
        raise Unavailable("camera_offline", "The camera gives no frames.")

    def attempt_with_badge(self, caller: Caller, door: Door, badge: str, dry_run: bool) -> DoorAnswer:
        raise Unavailable("camera_offline", "The camera gives no frames.")
