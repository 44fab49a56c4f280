"""Shares the doors' cameras among the replicas: exactly one process reads each, and none on standby."""

import io
from collections.abc import Sequence
from functools import partial
from time import monotonic, sleep

import numpy as np
from PIL import Image, ImageDraw

from app.addons.doors.cameras.badges import waiting_requests
from app.addons.doors.cameras.frames import START_SECONDS, Frame
from app.addons.doors.cameras.health import ADVICE, CameraHealth, camera_health, note_reading
from app.addons.doors.cameras.reader import Health, Reader
from app.addons.doors.cameras.tracking import MAX_FACES, counts
from app.addons.doors.cameras.watch import DoorWatch, Turns
from app.addons.doors.entry import Entry
from app.addons.doors.settings import Camera, Door
from app.errors import Conflict, Unavailable
from app.services.work.duties import Duty, Shifts
from app.storage.patience import PROMPT, waiting
from app.vision.extraction import Pipeline

BADGE_POLL_SECONDS = 0.2
HEARTBEAT_SECONDS = 3.0
COUNTED, IGNORED = "#00e060", "#ff9000"


class Watches:
    def __init__(self, entry: Entry, cores: int) -> None:
        self._database, self._entry, self._turns = entry.database, entry, Turns(cores)
        self._shifts = Shifts[DoorWatch](entry.database)
        self._noted_at = float("-inf")

    def follow(self, doors: Sequence[Door]) -> None:
        """Read those cameras of `doors` that no other process does. Call it every second, from one thread."""
        wanted = {}
        for door in doors:
            if door.camera:
                watch = self._shifts.running.get(_duty_of(door))
                new_watch = partial(DoorWatch, self._entry, self._turns, door, takes_over=watch is None)
                wanted[_duty_of(door)] = Duty(door.camera.reach, new_watch)
                if watch and watch.camera.reach == door.camera.reach:
                    watch.door, watch.camera = door, door.camera
        self._shifts.follow(wanted)
        if (watches := self._shifts.running.values()) and monotonic() - self._noted_at >= HEARTBEAT_SECONDS:
            stored = note_reading(self._database, [watch.door.id for watch in watches if watch.recorded])
            for watch in watches:
                if watch.door.id not in stored:
                    watch.recorded = None
            self._noted_at = monotonic()

    def hand_back(self) -> None:
        self._shifts.hand_back()

    def pass_badges(self) -> None:
        """Give each camera the badges that wait for a face at its door."""
        if watches := self._shifts.running.values():
            with waiting(PROMPT):
                requests = waiting_requests(self._database)
            for watch in watches:
                watch.badges = requests.get(watch.door.id, ())
                if watch.badges:
                    watch.reader.wake()

    def preview(self, door: Door) -> bytes:
        """A JPEG of what the door's camera sees."""
        if door.camera is None:
            raise Conflict("no_camera", f"The door {door.name} has no camera.")
        news = self._latest(door, door.camera)
        if not isinstance(news, Frame):
            cause = news.cause or "frozen"
            detail = f"The camera gives no picture. {ADVICE[cause]}"
            raise Unavailable("camera_offline", detail, cause=cause, fingerprint=news.fingerprint)
        return _marked_jpeg(news, door.camera, self._entry.pipeline_of(door))

    def _latest(self, door: Door, camera: Camera) -> Frame | Health | CameraHealth:
        """A second connection is made only to a camera that another process reads well, so no password is retried."""
        give_up_at = monotonic() + START_SECONDS
        while monotonic() < give_up_at:
            with self._database.read() as connection:
                stored = camera_health(connection, door) or CameraHealth()
            watch = self._shifts.running.get(_duty_of(door))
            if watch and stored.cause != "standby":
                if watch.camera.reach == camera.reach and (news := watch.reader.news):
                    return news
            elif stored.status == "offline":
                return stored
            elif stored.status == "online":
                with Reader(camera) as reader:
                    return reader.first_frame()
            sleep(0.1)
        return CameraHealth()


def _duty_of(door: Door) -> str:
    return f"camera {door.id}"


def _marked_jpeg(frame: Frame, camera: Camera, pipeline: Pipeline) -> bytes:
    """The upright frame. A face's box is green if it counts, and orange if it is outside the zone or too small."""
    picture = frame.picture(camera.rotate)
    image = Image.fromarray(picture.view(np.eye(3), picture.width, picture.height))
    for face in pipeline.detect(picture, max_faces=MAX_FACES):
        corners = [*(face.centre - face.extent / 2).tolist(), *(face.centre + face.extent / 2).tolist()]
        colour = COUNTED if counts(face, picture, camera) else IGNORED
        ImageDraw.Draw(image).rectangle(corners, outline=colour, width=max(2, picture.side // 200))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85)
    return file.getvalue()
