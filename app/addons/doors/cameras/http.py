"""A camera over HTTP: an MJPEG stream, a video stream, or a snapshot that is polled. The reply shows which."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from time import monotonic, sleep

import httpx

from app.addons.doors.cameras.frames import START_SECONDS, Frame, LazyFrame, Source, decoded_frames, refusal
from app.errors import FacegateError
from app.services.common import outgoing
from app.services.common.outgoing import Failure
from app.vision.imaging.decode import decode
from app.vision.imaging.picture import FINEST_SIDE

MAX_JPEG_BYTES = 16 * 1024 * 1024
BUSY_POLL_SECONDS = 0.1
IDLE_POLL_SECONDS = 0.2
PAUSE_SECONDS = 2.0
CATCH_UP_SECONDS = 1.0  # after a pause, old JPEGs come in a rush, and have no timestamp to show it

_VIDEO_FORMATS = {"video/x-flv": "flv", "video/mp2t": "mpegts", "video/mp4": "mp4", "video/x-matroska": "matroska"}
_CAUSES = {"no_answer": "frozen", "bad_answer": "dropped", "too_late": "dropped"}
_START, _END, _START_OF_SCAN = b"\xff\xd8", b"\xff\xd9", 0xDA
_START_OR_END = re.compile(b"\xff[\xd8\xd9]")


class HttpSource(Source):
    """Snapshots are asked for more often while `is_busy()`."""

    def __init__(self, url: httpx.URL, fingerprint: str | None, is_busy: Callable[[], bool]) -> None:
        self._url, self._is_busy = url.copy_with(userinfo=b""), is_busy
        credentials = (url.username, url.password) if url.userinfo else None
        self._client = outgoing.HttpClient(credentials, fingerprint=fingerprint, read_seconds=START_SECONDS)

    def frames(self) -> Generator[LazyFrame, None, None]:
        try:
            with self._client, outgoing.failures():
                while True:
                    yield from self._frames_of_one_reply()
        except Failure as failure:
            raise Failure(_CAUSES.get(failure.cause, failure.cause), failure.fingerprint) from None

    def abort(self) -> None:
        self._client.abort()

    def _frames_of_one_reply(self) -> Iterator[LazyFrame]:
        asked_at = monotonic()
        reply = self._client.send(httpx.Request("GET", self._url, headers={"cache-control": "no-cache"}))
        if not reply.is_success:
            raise refusal(reply.status_code)
        kind = reply.headers.get("content-type", "").lower().partition(";")[0].strip()
        chunks = map(self.count, reply.iter_raw())
        if kind.startswith("multipart/"):
            yield from self._mjpeg(chunks)
        elif kind in _VIDEO_FORMATS:
            yield from decoded_frames(self, _Body(chunks), _VIDEO_FORMATS[kind], probesize="65536")
        else:
            yield self._snapshot(reply)
            return sleep(max(0, asked_at + (BUSY_POLL_SECONDS if self._is_busy() else IDLE_POLL_SECONDS) - monotonic()))
        raise Failure("dropped")

    def _snapshot(self, reply: httpx.Response) -> LazyFrame:
        answered_at, image = monotonic(), outgoing.read_at_most(reply, MAX_JPEG_BYTES)
        if not self.format and _decoded(image, answered_at) is None:  # such as a login page or a playlist
            raise Failure("rubbish")
        self.format = "snapshots"
        return partial(_decoded, self.count(image), answered_at)

    def _mjpeg(self, chunks: Iterable[bytes]) -> Iterator[LazyFrame]:
        self.format, last_at, caught_up_at = "mjpeg", None, 0.0
        for jpeg in split_jpegs(chunks):
            if last_at and monotonic() - last_at > PAUSE_SECONDS:
                caught_up_at = monotonic() + CATCH_UP_SECONDS
            if (last_at := monotonic()) >= caught_up_at:
                yield partial(_decoded, jpeg, last_at)


class _Body:
    """A reply as a file for FFmpeg. A broken connection is its end."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, b""

    def read(self, size: int) -> bytes:
        try:
            data = self._rest or next(self._chunks, b"")
        except httpx.HTTPError:
            return b""
        self._rest = data[size:]
        return data[:size]


def _decoded(image: bytes, time: float) -> Frame | None:
    try:
        pixels = decode(image, FINEST_SIDE).pixels
    except FacegateError:
        return None
    return Frame(time, (pixels.shape[1], pixels.shape[0]), pixels[..., 1], lambda: pixels)


def split_jpegs(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The newest JPEG that each chunk completes. Raises Failure if one is too large.

    It reads JPEG's own markers and ignores the multipart headers, whose boundaries and lengths cameras get wrong.
    """
    buffer, searched = bytearray(), 0
    for chunk in chunks:
        buffer += chunk
        newest = None
        while (start := buffer.find(_START)) >= 0:
            del buffer[:start]
            scan = _scan_offset(buffer)
            marker = _START_OR_END.search(buffer, max(scan, searched))
            if marker is None:
                searched = len(buffer) - 1
                break
            end = marker.end() if marker[0] == _END else marker.start()  # some cameras leave out the end marker
            newest, searched = bytes(buffer[:end]), 0
            del buffer[:end]
        else:
            del buffer[:-1]
        if len(buffer) > MAX_JPEG_BYTES:
            raise Failure("rubbish")
        if newest:
            yield newest


def _scan_offset(jpeg: bytearray) -> int:
    """Where the header's segments end. They are skipped by length, since one may hold a whole thumbnail."""
    offset = len(_START)
    while offset + 4 <= len(jpeg):
        if jpeg[offset] != 0xFF or jpeg[offset + 1] in (_START_OF_SCAN, _START[1], _END[1]):
            return offset
        offset += 1 if jpeg[offset + 1] == 0xFF else 2 + int.from_bytes(jpeg[offset + 2 : offset + 4])
    return len(jpeg)
