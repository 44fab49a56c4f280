"""A frame of video, and where frames come from. FFmpeg decodes a stream, through PyAV."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, cast

import cv2
import numpy as np

from app.services.common.outgoing import Failure
from app.vision.imaging.geometry import Pixels
from app.vision.imaging.picture import Picture

if TYPE_CHECKING:
    from av import VideoFrame

START_SECONDS = 25.0  # a camera may take ten seconds to wake, and ten more to send a key frame
MAX_PIXELS = 40_000_000
ONE_THREAD_PIXELS = 2_200_000  # a second thread delays the video by a frame, so only larger pictures get one
MAX_SPARING_SECONDS = 2.5  # if no key frame comes in this time, the frames that were held back are decoded
MAX_STRETCH = 4  # a pixel shape beyond this is a fault in the stream
CODEC_NOISE = 1.0
WAIT_SECONDS = 0.004  # a packet that takes longer to read was not queued
DRIFT = 0.01  # how much slower than ours a camera's clock may run
MAX_LEAD_SECONDS = 0.5  # a timestamp further in the future than this is wrong

# A short probe keeps old frames from piling up at the start. FFmpeg may open nothing but its own connection.
_OPTIONS = {"analyzeduration": "100000", "fpsprobesize": "0", "protocol_whitelist": "tcp"}


@dataclass(frozen=True)
class Frame:
    time: float  # when the camera sent it, by `time.monotonic`
    size: tuple[int, int]  # width and height at the true shape, before rotation
    brightness: Pixels  # (rows, columns), as it was coded
    rgb: Callable[[], Pixels]  # most frames are never searched, so they are converted late
    codec_noise: float = 0.1  # how far repeats of one picture may differ, in grey levels

    def picture(self, rotate: int = 0) -> Picture:
        """The frame turned clockwise by `rotate` degrees, ready for a search."""
        return Picture.from_pixels(self.rgb(), rotate)


# Gives the frame, or None if it is damaged. Call it before the next one is read, or not at all.
LazyFrame = Callable[[], Frame | None]


class Source(ABC):
    """One connection to a camera."""

    received, received_at = 0, 0.0  # the bytes so far, and when the last came
    format = ""  # in words, once a frame has come
    is_sparing = False  # while set, only key frames are wanted

    @abstractmethod
    def frames(self) -> Generator[LazyFrame, None, None]:
        """Connect, and give each frame as it arrives. Ends only by raising `Failure`."""

    @abstractmethod
    def abort(self) -> None:
        """Make `frames` end soon. Called from another thread."""

    def count(self, data: bytes) -> bytes:
        self.received, self.received_at = self.received + len(data), monotonic()
        return data


def refusal(status: int) -> Failure:
    """For an HTTP or RTSP status that is not a success."""
    causes = {401: "wrong_password", 403: "wrong_password", 404: "not_found"}
    return Failure("redirected" if 300 <= status < 400 else causes.get(status, "refused"))


class FrameClock:
    """Tells when each frame was sent. Frames grow old when they come more slowly than their timestamps advance.

    Only steps between timestamps count, so a wrong timestamp spoils no later frame.
    """

    def __init__(self) -> None:
        self._age = 0.0
        self._last: tuple[float, float | None] | None = None
        self._has_caught_up = False  # a stream may begin with a rush of stored frames

    @property
    def read_at(self) -> float:
        """When the last frame was read."""
        return self._last[0] if self._last else -math.inf

    def sent_at(self, now: float, stamp: float | None, *, was_awaited: bool) -> float:
        """`was_awaited` says that the frame was not queued. Until one is, the time is minus infinity."""
        if self._last:
            elapsed, last_stamp = now - self._last[0], self._last[1]
            step = 0 if stamp is None or last_stamp is None else stamp - last_stamp
            if 0 < step <= self._age + elapsed + MAX_LEAD_SECONDS:
                self._age = max(self._age + elapsed * (1 - DRIFT) - step, 0)
            else:
                self._age = elapsed if was_awaited else self._age + elapsed
            self._has_caught_up |= was_awaited
        self._last = now, stamp
        return now - self._age if self._has_caught_up else -math.inf


def decoded_frames(source: Source, stream: Any, container_format: str, **options: str) -> Iterator[LazyFrame]:
    """The frames of `stream`, an address or a file, until it ends. The format is named, so no playlist is read."""
    try:
        import av
    except ImportError:
        raise Failure("not_installed") from None

    with suppress(av.FFmpegError), av.open(stream, "r", container_format, _OPTIONS | options) as container:
        video = next(iter(container.streams.video), None)
        if video is None or (decoder := video.codec_context) is None:
            raise Failure("no_video")
        decoder.options = {"max_pixels": str(MAX_PIXELS)}
        decoder.thread_type = "FRAME"
        decoder.thread_count = 2 if decoder.width * decoder.height > ONE_THREAD_PIXELS else 1
        clock, converter, asked_at = FrameClock(), _Converter(), monotonic()
        held: list[Any] = []  # the packets since the last key frame that have not been decoded
        for packet in container.demux(video):
            was_awaited = monotonic() - asked_at > WAIT_SECONDS
            if not packet.size:  # the end, where the decoder would give up frames that it held back, however old
                return
            held = [packet] if packet.is_keyframe else [*held, packet]
            can_spare = not (packet.is_keyframe or decoder.has_b_frames or decoder.thread_count > 1)  # these two delay
            if not (source.is_sparing and can_spare and monotonic() - clock.read_at < MAX_SPARING_SECONDS):
                frame, held = _last_frame(decoder, held), []
                if frame:
                    time = clock.sent_at(monotonic(), frame.time, was_awaited=was_awaited)
                    source.format = source.format or _in_words(decoder, frame)
                    yield partial(converter.frame, frame, time, decoder)
            asked_at = monotonic()


def _last_frame(decoder: Any, packets: list[Any]) -> "VideoFrame | None":
    import av

    frames = []
    for packet in packets:
        with suppress(av.FFmpegError):  # one damaged frame does not end the stream
            frames = decoder.decode(packet)
    return frames[-1] if frames else None


class _Converter:
    """Turns one stream's frames into RGB at their true shape. Safe to call from several threads."""

    def __init__(self) -> None:
        from av.video.reformatter import VideoReformatter

        self._reformatter, self._lock = VideoReformatter(), threading.Lock()

    def frame(self, frame: "VideoFrame", time: float, decoder: Any) -> Frame | None:
        if frame.is_corrupt:
            return None
        stretch = float(decoder.sample_aspect_ratio or 1)
        stretch = stretch if 1 / MAX_STRETCH <= stretch <= MAX_STRETCH else 1
        size = round(frame.width * max(stretch, 1)), round(frame.height / min(stretch, 1))
        rgb = partial(self._rgb, frame, size)
        if not frame.format.name.startswith("yuv") or frame.format.components[0].bits != 8:
            return Frame(time, size, rgb()[..., 1], rgb, CODEC_NOISE)
        luma = frame.planes[0]
        brightness = np.frombuffer(cast(bytes, luma), np.uint8).reshape(-1, luma.line_size)[:, : frame.width]
        return Frame(time, size, brightness, rgb, CODEC_NOISE)

    def _rgb(self, frame: "VideoFrame", size: tuple[int, int]) -> Pixels:
        with self._lock:
            converted = self._reformatter.reformat(frame, format="rgb24", threads=1)
        pixels = np.asarray(converted.to_ndarray(), dtype=np.uint8)
        if frame.interlaced_frame:
            # Each row of one field is held between its neighbours in the other, which removes the comb of movement.
            above, rows, below = pixels[:-2:2], pixels[1:-1:2], pixels[2::2]
            np.clip(rows, np.minimum(above, below), np.maximum(above, below), out=rows)
        if size == (frame.width, frame.height):
            return pixels
        return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC), dtype=np.uint8)


def _in_words(decoder: Any, frame: "VideoFrame") -> str:
    notes = {
        "interlaced": frame.interlaced_frame,
        "B-frames": decoder.has_b_frames,
        f"pixels of shape {decoder.sample_aspect_ratio}": decoder.sample_aspect_ratio not in (None, 0, 1),
    }
    return ", ".join([f"{decoder.name} {decoder.profile or ''}".strip(), *(note for note in notes if notes[note])])
