"""Watches one door's camera, in a thread of its own: from frames to decisions."""

import heapq
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import count
from time import monotonic

from sqlalchemy import select

from app.addons.doors.cameras.approaches import MAX_LOOKS, Approaches, Look
from app.addons.doors.cameras.badges import BadgeRequest, answer_request
from app.addons.doors.cameras.health import camera_health, record_health
from app.addons.doors.cameras.reader import IDLE_INTERVAL, Health, MotionGate, Reader
from app.addons.doors.cameras.tracking import faces_in_zone
from app.addons.doors.entry import Entry
from app.addons.doors.outcome import Attempt, DoorAnswer
from app.addons.doors.settings import Camera, Door
from app.clock import now
from app.services.common.background import Loop, logging_failures
from app.services.common.callers import SERVICE
from app.services.identify.deciding import GalleryRebuilt
from app.storage.patience import DOOR, waiting
from app.storage.tables import events
from app.vision.extraction import Pipeline
from app.vision.face import Face
from app.vision.liveness import is_grey

IDLE_WAIT_SECONDS = 1.0
WAIT_SECONDS = 0.3  # for a frame; looks that fall due are taken after this at the latest
FOLLOW_INTERVAL = 0.19  # seconds between searches while no look waits for frames
STILL_SECONDS = 3.0
OVERLOAD_SECONDS = 0.5  # a frame that waits this long for a core shows that there are too few
OVERLOAD_SHOWN_SECONDS = 30.0
COLOUR_CHECK_SECONDS = 5.0
GRANT_POLL_SECONDS = 1.0


class Turns:
    """Lets only as many cameras search at once as there are cores.

    If all searched together, each would be too slow to gather the frames for a look. So a camera that has begun to
    gather goes first, and the others wait in order.
    """

    def __init__(self, cores: int) -> None:
        self._free, self._order, self._lock = cores, count(), threading.Lock()
        self._waiting: list[tuple[bool, int, threading.Event]] = []

    @contextmanager
    def turn(self, *, urgent: bool) -> Iterator[None]:
        mine = threading.Event()
        with self._lock:
            heapq.heappush(self._waiting, (not urgent, next(self._order), mine))
            self._admit()
        mine.wait()
        try:
            yield
        finally:
            with self._lock:
                self._free += 1
                self._admit()

    def _admit(self) -> None:
        if self._free and self._waiting:
            self._free -= 1
            heapq.heappop(self._waiting)[-1].set()


class _Deposed(Exception):
    """Another process may be reading the camera by now."""


class DoorWatch(Loop):
    """`Watches` keeps `door`, `camera` and `badges` up to date. Nothing is decided unless `may_act()`."""

    def __init__(self, entry: Entry, turns: Turns, door: Door, may_act: Callable[[], bool], takes_over: bool) -> None:
        super().__init__("Watching a camera", self._step, 0)
        assert door.camera
        self.door, self.camera = door, door.camera
        self.badges: Sequence[BadgeRequest] = ()
        stored = None
        if takes_over:  # a refused password keeps its pause
            with entry.database.read() as connection:
                stored = camera_health(connection, door)
        self.reader = Reader(door.camera, stored.retry_at if stored else None)
        self.recorded: Health | None = None
        self._database, self._entry, self._turns, self._may_act = entry.database, entry, turns, may_act
        self._approaches = Approaches(self._decide, self._report_follower)
        self._pipeline: Pipeline | None = None  # the one that described the faces in `_approaches`
        self._aimed: Camera | None = door.camera  # what the reader's gate was made for
        self._connection: Health | None = None  # the reader's latest that has been recorded
        self._is_urgent = self._is_grey = False
        self._colour_checked_at = self._grants_read_at = float("-inf")

    def stop(self) -> None:
        super().stop()
        self.reader.stop()

    def _repeat(self, name: str, chore: Callable[[], float | None], seconds: float) -> None:
        with self.reader, waiting(DOOR):
            super()._repeat(name, chore, seconds)

    def _step(self) -> None:
        reader, needs_badge = self.reader, False
        if self._aimed != (camera := self.camera):
            reader.gate, self._aimed = MotionGate(camera.rotate, camera.zone), camera
        reader.wait(IDLE_WAIT_SECONDS if self._approaches.is_empty and not self.badges else WAIT_SECONDS)
        aimed, self._aimed = self._aimed, None  # the frame of a step that fails may be the only one with movement
        try:
            self._require_duty()
            self._record_health()
            if reader.has_frame:
                self._search()
            if self.badges or reader.is_following or not self._approaches.is_empty:
                needs_badge = self.door.policy.needs_badge(now())
                self._note_other_grants()
                self._approaches.decide_due(self.badges, monotonic(), needs_badge=needs_badge)
            self._aimed = aimed
        except _Deposed:
            pass
        except GalleryRebuilt:
            self._use(self._entry.pipeline_of(self.door))
        self._is_urgent = self._approaches.wants_frames(monotonic(), needs_badge=needs_badge)
        reader.is_following = not self._approaches.is_empty or self._is_urgent
        reader.pace(0 if self._is_urgent else FOLLOW_INTERVAL if reader.is_following else IDLE_INTERVAL)

    def _search(self) -> None:
        pipeline, camera, asked_at = self._use(self._entry.pipeline_of(self.door)), self.camera, monotonic()
        with self._turns.turn(urgent=self._is_urgent and not self._approaches.is_empty):
            if monotonic() - asked_at > OVERLOAD_SECONDS:
                self.reader.overloaded_at = monotonic()
            if frame := self.reader.take():
                faces = faces_in_zone(pipeline, frame.picture(camera.rotate), camera)
                self._approaches.see(faces, frame.time, frame.codec_noise)

    def _use(self, pipeline: Pipeline) -> Pipeline:
        """The vectors of two pipelines cannot be compared, so a change ends every track."""
        if self._pipeline and self._pipeline.name != pipeline.name:
            self._approaches = Approaches(self._decide, self._report_follower)
        self._pipeline = pipeline
        return pipeline

    def _decide(self, look: Look) -> DoorAnswer | None:
        request, pipeline = look.badge, self._pipeline or self._entry.pipeline_of(self.door)
        self._require_duty()
        seen_at = now() - timedelta(seconds=monotonic() - look.seen_at)
        caller = replace(request.caller if request else SERVICE, asked_at=seen_at)
        attempt = Attempt(caller, self.door, looks=MAX_LOOKS, final=look.final, may_grant=look.is_fresh)
        if request:
            attempt = replace(attempt, badge=request.badge, dry_run=request.dry_run)
        return self._entry.decide(attempt, pipeline, look.faces, partial(self._answer_badge, request))

    def _answer_badge(self, request: BadgeRequest | None, answer: DoorAnswer) -> None:
        if request:
            with logging_failures("Answering a badge"):  # it has been logged, so this look must not be repeated
                answer_request(self._database, request, answer)

    def _report_follower(self, faces: list[Face], grant: int) -> None:
        assert self._pipeline
        self._entry.note_follower(self.door, self._pipeline, faces, grant)

    def _note_other_grants(self) -> None:
        """Someone can also follow a person who was let in by a badge alone, or at a kiosk."""
        if monotonic() - self._grants_read_at < GRANT_POLL_SECONDS:
            return
        self._grants_read_at = monotonic()
        newest = select(events).filter_by(door=self.door.name).order_by(events.c.id.desc()).limit(5)
        with self._database.read() as connection:
            rows = connection.execute(newest).all()
        for row in rows:
            if row.type == "door.granted" and now() - row.time < timedelta(seconds=2 * GRANT_POLL_SECONDS):
                self._approaches.note_grant(row.id, monotonic(), by_badge=row.details.get("by") == "badge")

    def _record_health(self) -> None:
        changes = self.reader.changes
        while changes:
            self._record(changes[0])
            self._connection = changes.popleft()
        if self._connection:
            self._record(self._connection)

    def _record(self, health: Health) -> None:
        """Store the connection's `health`, with what the frames and the load add to it."""
        if (frame := self.reader.latest) and monotonic() - self._colour_checked_at > COLOUR_CHECK_SECONDS:
            self._is_grey, self._colour_checked_at = is_grey(frame.rgb()[::4, ::4]), monotonic()
        is_still = frame and frame.time - self.reader.moved_at > STILL_SECONDS
        if is_still and self._approaches.is_frozen and not health.cause:
            health = Health("frozen")
        warnings = {
            "overloaded": monotonic() - self.reader.overloaded_at < OVERLOAD_SHOWN_SECONDS,
            "no_colour": self._is_grey and not health.cause,
        }
        health = replace(health, warnings=tuple(code for code in warnings if warnings[code]))
        if health != self.recorded:
            record_health(self._database, self.door, health)
            self.recorded = health

    def _require_duty(self) -> None:
        if self.stopping.is_set() or not self._may_act():
            raise _Deposed
