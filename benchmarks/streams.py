"""Cameras that replay H.264 which was encoded beforehand, so that they take little of the machine."""

import threading
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import count, cycle
from time import monotonic
from typing import Self

import av
import numpy as np

from tests.cameras import empty_scene

RATE = 30
Video = list[bytes]  # one packet a frame; the first is a key frame


def encoded(frames: Sequence[np.ndarray]) -> Video:
    """As a camera would: main profile, no B-frames, a key frame each second, and at most 2 Mbit/s."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = frames[0].shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.gop_size = "yuv420p", Fraction(1, RATE), RATE
    encoder.framerate, encoder.thread_count = RATE, 1
    encoder.options = {"preset": "veryfast", "tune": "zerolatency", "profile": "main", "crf": "20"}
    encoder.options |= {"maxrate": "2M", "bufsize": "2M"}
    video = []
    for number, pixels in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        frame.pts = number
        video += map(bytes, encoder.encode(frame))
    return video


def empty_video(width: int, height: int, noise: float = 3) -> Video:
    """Two seconds of an empty scene. `noise` is the sensor's, in grey levels."""
    scene, random = empty_scene(width, height), np.random.default_rng(0)
    grain = (noise * random.standard_normal((height, width, 1), np.float32) for _ in range(2 * RATE))
    return encoded([(scene + each).clip(0, 255).astype(np.uint8) for each in grain])


class Replay:
    """Publishes `idle` to `url` again and again, from entry to exit."""

    def __init__(self, url: str, idle: Video, size: tuple[int, int] = (640, 480)) -> None:
        self.url, self._idle, self._size = url, idle, size
        self._packets: Iterator[bytes] = cycle(idle)

    def __enter__(self) -> Self:
        self._stopping, self._packets = threading.Event(), cycle(self._idle)
        self._thread = threading.Thread(target=self._publish, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def play(self, video: Video) -> float:
        """Send `video` once. Returns when it has been sent, with the time at which its first frame was."""
        started, ended = [], threading.Event()

        def packets() -> Iterator[bytes]:
            started.append(monotonic())
            yield from video
            ended.set()
            yield from cycle(self._idle)

        self._packets = packets()
        ended.wait()
        return started[0]

    def _publish(self) -> None:
        with av.open(self.url, "w", format="rtsp", options={"rtsp_transport": "tcp"}) as output:
            stream = output.add_stream("h264", rate=RATE, width=self._size[0], height=self._size[1])
            output.start_encoding()
            started = monotonic()
            for number in count():
                if self._stopping.wait(started + number / RATE - monotonic()):
                    return
                packet = av.Packet(next(self._packets))
                packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, RATE), number, number
                output.mux(packet)
