"""Reads a camera in a thread of its own, keeps the newest frame, notices movement, and reconnects for ever."""

import threading
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from time import monotonic
from typing import Self

import cv2
import httpx
import numpy as np

from app.addons.doors.cameras.frames import START_SECONDS, Frame, Source
from app.addons.doors.cameras.http import HttpSource
from app.addons.doors.cameras.rtsp import RtspSource
from app.addons.doors.settings import Camera
from app.clock import back_off, now
from app.services.common.background import Loop, logging_failures, stop_loops
from app.services.common.outgoing import Failure
from app.vision.imaging.geometry import Pixels

IDLE_INTERVAL = 0.09  # seconds between the frames that are checked for movement
MAX_AGE_SECONDS = 2.0  # an older frame is not handed on: the person may have left
PATIENCE_SECONDS = 5.0  # without a fresh frame, once there has been one
LAG_SECONDS = 0.3  # frames that stay this old for this long show that the cores are too few
SPARING_SECONDS = 10.0
SILENCE_SECONDS = 1.0
STOP_SECONDS = 1.5
FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 8.0
# Cameras lock an account after five refused tries. These pauses allow three in any half hour.
FIRST_LOGIN_RETRY_SECONDS = 15.0
LOGIN_RETRY_SECONDS = 16 * 60.0

STRIDE = 4  # the motion gate reads only every fourth row and column
CELL = 3  # of those samples, a square of this side is averaged, which removes sensor noise
LEAST_CHANGE = 8  # grey levels
LEAST_CELLS = 3


@dataclass(frozen=True)
class Health:
    """A camera is online with a `size`, or offline with a `cause`."""

    cause: str | None = None
    size: tuple[int, int] | None = None  # width and height, before rotation
    fingerprint: str | None = None  # of an untrusted certificate
    retry_at: datetime | None = None  # after a wrong password
    warnings: tuple[str, ...] = ()


class MotionGate:
    """Compares the zone with the frame that last passed, so that slow movement adds up."""

    def __init__(self, rotate: int = 0, zone: Sequence[float] | None = None) -> None:
        self._rotate, self._zone = rotate, zone or (0, 0, 1, 1)
        self._reference: Pixels | None = None

    def passes(self, frame: Frame) -> bool:
        cells, reference = self._cells(frame.brightness), self._reference
        if reference is not None and reference.shape == cells.shape:
            changed = np.count_nonzero(cv2.absdiff(cells, reference) >= LEAST_CHANGE)
            if changed < min(LEAST_CELLS, cells.size):
                return False
        self._reference = cells
        return True

    def _cells(self, brightness: Pixels) -> Pixels:
        upright = np.rot90(brightness, -self._rotate // 90) if self._rotate else brightness
        rows, columns = upright.shape
        x, y, width, height = (int(share * side) for share, side in zip(self._zone, (columns, rows) * 2, strict=True))
        x, y = min(x, columns - 1), min(y, rows - 1)
        samples = upright[y : y + height + 1 : STRIDE, x : x + width + 1 : STRIDE]
        rows, columns = (max(side // CELL, 1) for side in samples.shape)
        whole_cells = np.ascontiguousarray(samples[: rows * CELL, : columns * CELL])
        return np.asarray(cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_AREA), dtype=np.uint8)


class Reader(Loop):
    """One thread must keep calling `wait`, which also ends a connection that has stalled.

    A frame is handed on if it passes `gate`, or while `is_following`. The camera is left alone until `retry_at`.
    After an overload only key frames are decoded, except while `interval` is 0, which asks for every frame.
    """

    def __init__(self, camera: Camera, retry_at: datetime | None = None) -> None:
        super().__init__("Camera reader", self._connect, FIRST_RETRY_SECONDS)
        self.gate = MotionGate(camera.rotate, camera.zone)
        self.interval, self.is_following = IDLE_INTERVAL, False
        self.latest: Frame | None = None  # None while the camera is offline
        self.moved_at = 0.0  # when a frame last passed the gate
        self.overloaded_at = float("-inf")
        self.health: Health | None = None  # None until the first frame or fault
        self.changes: deque[Health] = deque(maxlen=10)  # for the user to take
        self.source: Source | None = None
        self.frame_count = 0
        self.has_frame = False  # one that `take` has not given yet
        self._url, self._fingerprint = httpx.URL(camera.url), camera.fingerprint
        self._retry_at, self._failures = retry_at, 0
        self._woken = threading.Event()
        self._give_up_at = 0.0
        self._stall: str | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        stop_loops([self], STOP_SECONDS)  # Python must not exit while a thread is inside FFmpeg

    @property
    def news(self) -> Frame | Health | None:
        """The latest frame, or else why there is none. None before the first of either."""
        health = self.health
        return self.latest or (health if health and health.cause else None)

    def stop(self) -> None:
        super().stop()
        if source := self.source:
            source.abort()
        self.wake()

    def wait(self, seconds: float) -> None:
        """Until there is a frame to take, a change of health or a call of `wake`, but no longer than `seconds`."""
        if (source := self.source) and monotonic() > self._give_up_at and not self._stall:
            self._stall = "frozen" if monotonic() - source.received_at > SILENCE_SECONDS else "rubbish"
            source.abort()
        self._woken.wait(seconds)
        self._woken.clear()

    def wake(self) -> None:
        self._woken.set()

    def pace(self, interval: float) -> None:
        """Set the seconds between the frames that are looked at."""
        self.interval = interval
        if source := self.source:
            source.is_sparing = bool(interval) and monotonic() - self.overloaded_at < SPARING_SECONDS

    def take(self) -> Frame | None:
        """The newest frame, if it is fresh and has not been taken before."""
        has_frame, self.has_frame, frame = self.has_frame, False, self.latest
        return frame if has_frame and frame and monotonic() - frame.time < MAX_AGE_SECONDS else None

    def first_frame(self) -> Frame | Health:
        """Wait for a new reader's first frame, or else its failure."""
        while not (news := self.news):
            self.wait(0.2)
        return news

    def _connect(self) -> float:
        """Read until the connection fails. Gives the seconds to wait before the next one."""
        if not self._retry_at or now() >= self._retry_at:
            started, failure = monotonic(), self._read_until_failure()
            was_steady = self.latest and self.latest.time - started > LONGEST_RETRY_SECONDS
            self._failures = 1 if was_steady else self._failures + 1
            if failure.cause != "wrong_password":
                self._report(Health(failure.cause, fingerprint=failure.fingerprint))
                return back_off(self._failures, FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
            # A password that is refused in mid-stream has been sent twice: with the old challenge, and with the new.
            is_first = not self._retry_at and not self.latest
            self._retry_at = now() + timedelta(seconds=FIRST_LOGIN_RETRY_SECONDS if is_first else LOGIN_RETRY_SECONDS)
        self._report(Health("wrong_password", retry_at=self._retry_at))
        return max((self._retry_at - now()).total_seconds(), 0)

    def _read_until_failure(self) -> Failure:
        self._give_up_at, self._stall = monotonic() + START_SECONDS, None
        with logging_failures("Reading a camera"):
            if self._url.scheme.startswith("rtsp"):
                self.source = RtspSource(self._url, self._fingerprint)
            else:
                self.source = HttpSource(self._url, self._fingerprint, is_busy=lambda: not self.interval)
            try:
                if not self.stopping.is_set():
                    self._read(self.source)
            except Failure as failure:
                cause = self._stall if self._stall and failure.cause == "dropped" else failure.cause
                return Failure(cause, failure.fingerprint)  # a new one, since a traceback holds on to the decoder
            finally:
                self.source = None
        return Failure("dropped")

    def _read(self, source: Source) -> None:
        wanted_at, stale_since, lagging_since = 0.0, None, None
        with closing(source.frames()) as frames:
            for decode in frames:
                self.frame_count += 1
                if (self.interval and monotonic() < wanted_at) or (frame := decode()) is None:
                    continue
                if self.latest and self.latest.size != frame.size:
                    raise Failure("size_changed")
                self._give_up_at = monotonic() + PATIENCE_SECONDS
                lagging_since = (lagging_since or monotonic()) if monotonic() - frame.time > LAG_SECONDS else None
                if lagging_since and monotonic() - lagging_since > LAG_SECONDS:
                    self.overloaded_at = monotonic()
                    self.pace(self.interval)
                if monotonic() - frame.time > MAX_AGE_SECONDS:
                    stale_since = stale_since or monotonic()
                    if monotonic() - stale_since > PATIENCE_SECONDS:
                        raise Failure("too_slow")
                    continue
                wanted_at, stale_since, self._retry_at = monotonic() + self.interval, None, None
                self._hand_on(frame)

    def _hand_on(self, frame: Frame) -> None:
        if self.latest is None:
            self._report(Health(size=frame.size), frame)
        self.latest = frame
        if has_moved := self.gate.passes(frame):
            self.moved_at = frame.time
        if has_moved or self.is_following:
            self.has_frame = True
            self.wake()

    def _report(self, health: Health, frame: Frame | None = None) -> None:
        self.latest = frame
        if health != self.health and not self.stopping.is_set():
            self.health = health
            self.changes.append(health)
            self.wake()
