"""Shares the doors' cameras among the replicas: exactly one process reads each, and none on standby."""

import threading
from functools import partial
from time import monotonic, sleep

from app.addons.doors.cameras.badges import BadgeRequests
from app.addons.doors.cameras.frames import START_SECONDS, Frame
from app.addons.doors.cameras.health import ADVICE, HEARTBEAT_SECONDS, CameraHealth, camera_health, note_reading
from app.addons.doors.cameras.inspection import first_frame, marked_jpeg
from app.addons.doors.cameras.reader import Health, Reader
from app.addons.doors.cameras.watch import DoorWatch, Turns
from app.addons.doors.doors import Doors
from app.addons.doors.entry import AttemptOptions, DoorAnswer, Entry
from app.addons.doors.settings import Camera, Door
from app.errors import Conflict, Unavailable
from app.services.common.background import Loop, stop_loops
from app.services.common.callers import Caller
from app.services.state.standby import on_standby
from app.services.work.duties import STOP_SECONDS, Duty, Shifts
from app.settings import Settings
from app.storage.database import Database
from app.storage.patience import PROMPT, waiting

BADGE_POLL_SECONDS = 0.2
DOOR_POLL_SECONDS = 1.0


class Watching:
    def __init__(
        self, database: Database, settings: Settings, doors: Doors, entry: Entry, stopping: threading.Event
    ) -> None:
        self._database, self._doors, self._entry = database, doors, entry
        self._shifts = Shifts[DoorWatch](database)
        self._turns = Turns(settings.concurrency)
        self._badges = BadgeRequests(database)
        self._supervisor = Loop("Sharing the cameras", self._supervise, BADGE_POLL_SECONDS, stopping)
        self._followed_at = self._noted_at = float("-inf")

    def start(self) -> None:
        if self._supervisor.thread.ident is None:
            self._supervisor.start()

    def join(self) -> None:
        """Stop reading, and hand the cameras to another process."""
        stop_loops([self._supervisor], STOP_SECONDS)
        self._shifts.hand_back()

    def preview(self, door: Door) -> bytes:
        """A JPEG of what the door's camera sees."""
        if door.camera is None:
            raise Conflict("no_camera", f"The door {door.name} has no camera.")
        news = self._latest(door, door.camera)
        if not isinstance(news, Frame):
            cause = news.cause or "frozen"
            detail = f"The camera gives no picture. {ADVICE[cause]}"
            raise Unavailable("camera_offline", detail, cause=cause, fingerprint=news.fingerprint)
        return marked_jpeg(news, door.camera, self._entry.pipeline_of(door))

    def attempt_with_badge(self, caller: Caller, door: Door, badge: str, dry_run: bool) -> DoorAnswer:
        """Decide on a badge with the face that the door's camera sees now, or within a few seconds."""
        answer = self._badges.ask(caller, door, badge, dry_run)
        return answer or self._entry.attempt(caller, door, [], AttemptOptions(badge=badge, dry_run=dry_run))

    def _latest(self, door: Door, camera: Camera) -> Frame | Health | CameraHealth:
        """A second connection is made only to a camera that another process reads well, so no password is retried."""
        give_up_at = monotonic() + START_SECONDS
        while monotonic() < give_up_at:
            with self._database.read() as connection:
                stored = camera_health(connection, door) or CameraHealth()
            watch = self._shifts.running.get(_duty_of(door))
            if watch and stored.cause != "standby":
                if _address(watch.camera) == _address(camera):
                    health = watch.reader.health
                    if news := watch.reader.latest or (health if health and health.cause else None):
                        return news
            elif stored.status == "offline":
                return stored
            elif stored.status == "online":
                with Reader(camera) as reader:
                    return first_frame(reader)
            sleep(0.1)
        return CameraHealth()

    def _supervise(self) -> float:
        with waiting(PROMPT):
            if monotonic() - self._followed_at >= DOOR_POLL_SECONDS:
                self._follow_doors()
                self._followed_at = monotonic()
            if not (watches := self._shifts.running.values()):
                return DOOR_POLL_SECONDS
            if monotonic() - self._noted_at >= HEARTBEAT_SECONDS:
                stored = note_reading(self._database, [watch.door.id for watch in watches if watch.recorded])
                for watch in watches:
                    if watch.door.id not in stored:
                        watch.recorded = None
                self._noted_at = monotonic()
            requests = self._badges.waiting()
        for watch in watches:
            watch.badges = requests.get(watch.door.id, ())
            if watch.badges:
                watch.reader.wake()
        return BADGE_POLL_SECONDS

    def _follow_doors(self) -> None:
        doors, wanted = self._doors.all(), {}
        with self._database.read() as connection:
            for door in [] if on_standby(connection) else doors:
                if door.camera is None:
                    continue
                # A refused password keeps its pause when a process takes over, but not when the address changes.
                watch = self._shifts.running.get(_duty_of(door))
                health = None if watch else camera_health(connection, door)
                retry_at = health.retry_at if health else None
                make = partial(DoorWatch, self._database, self._entry, self._turns, door, retry_at)
                wanted[_duty_of(door)] = Duty(_address(door.camera), make)
                if watch and _address(watch.camera) == _address(door.camera):
                    watch.door, watch.camera = door, door.camera
        self._shifts.follow(wanted)


def _duty_of(door: Door) -> str:
    return f"camera {door.id}"


def _address(camera: Camera) -> tuple[str, str | None]:
    return camera.url, camera.fingerprint
