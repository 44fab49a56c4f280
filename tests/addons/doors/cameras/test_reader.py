"""Reading cameras that work, and cameras that fail. Cases run side by side, since most of their time is waiting."""

import hashlib
import json
import socket
import ssl
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta

import av
import numpy as np
import pytest

from app.addons.doors.cameras import http, reader
from app.addons.doors.cameras.reader import Health, Reader
from app.addons.doors.settings import Camera
from app.clock import now
from tests.addons.doors.cameras.quirks import QuirkyCamera, as_srtp, interleaved, with_srtp_key
from tests.cameras import HttpCamera, MediaMtx, Replay, RtspCamera, empty_scene, encoded
from tests.devices import PASSWORD
from tests.servers import Server, eventually

SIZE = (160, 120)
ONLINE = Health(size=SIZE)
KINDS = ("rtsp", "stream", "snapshot")
PLAYLIST = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{other}/a.ts\n" + " " * 20


@pytest.fixture(scope="module")
def stream(mediamtx):
    """The path of a stream that needs no password. Its noise gives it the bit rate of a real camera."""
    frames = list(np.random.default_rng(0).integers(0, 255, (4, *SIZE[::-1], 3), np.uint8))
    with Replay(mediamtx.url("open"), encoded(frames, rate=20, crf="10")):
        yield "open"


def reading(url, **settings):
    return Reader(Camera(url=url, **settings))


def next_health(source):
    eventually(lambda: source.changes or source.wait(0.05), pause=0)
    return source.changes.popleft()


def await_health(source, wanted):
    eventually(lambda: next_health(source) == wanted, pause=0)


def await_fresh_frame_after(source, frames):
    """Or a change of health."""
    eventually(lambda: source.wait(0.1) or source.changes or source.frame_count >= frames, pause=0)
    before = source.latest
    eventually(lambda: source.wait(0.1) or source.changes or source.latest is not before, pause=0)


def first_cause(url, **settings):
    with reading(url, **settings) as source:
        return next_health(source).cause


def camera_of(kind, mediamtx, name):
    camera = RtspCamera(mediamtx, name) if kind == "rtsp" else HttpCamera(kind)
    camera.still = empty_scene(*SIZE)
    return camera


def side_by_side(case, arguments):
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(lambda each: case(*each), arguments))


@contextmanager
def answering(reply):
    """The address of a server that sends `reply` to whatever it gets."""

    def serve():
        with suppress(OSError), ExitStack() as held:
            while True:
                connection = held.enter_context(listener.accept()[0])
                connection.recv(4096)
                connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("kind", KINDS)
def test_frames_have_the_cameras_colours_and_are_turned_clockwise(kind, mediamtx):
    camera = camera_of(kind, mediamtx, "colours")
    camera.still = np.zeros((120, 160, 3), np.uint8)
    camera.still[:60, :80, 0] = 255
    with camera, reading(camera.url) as source:
        picture = source.first_frame().picture(90)
    pixels = picture.view(np.eye(3), 120, 160)
    assert (picture.width, picture.height) == (120, 160)
    assert pixels[25, 100] == pytest.approx([255, 0, 0], abs=12)
    assert pixels[25, 25] == pytest.approx([0, 0, 0], abs=12)


def test_basic_passwords_work_too(tmp_path):
    with MediaMtx(tmp_path, "basic") as server, RtspCamera(server, "a") as rtsp, HttpCamera(auth="Basic") as mjpeg:
        assert [first_cause(rtsp.url), first_cause(mjpeg.url)] == [None, None]


@pytest.mark.parametrize(("container", "kind"), [("flv", "video/x-flv"), ("mpegts", "video/mp2t")])
def test_video_over_http_is_read(container, kind):
    class VideoCamera(HttpCamera):
        def answer(self, handler, _body):
            handler.reply(200, None, content_type=kind)
            with suppress(av.FFmpegError), av.open(handler.wfile, "w", container, {"flush_packets": "1"}) as output:
                video = output.add_stream("h264", 30, {"tune": "zerolatency"}, width=SIZE[0], height=SIZE[1])
                while not self.closing.wait(1 / 30):
                    output.mux(video.encode(av.VideoFrame.from_ndarray(empty_scene(*SIZE))))

    with VideoCamera() as camera, reading(camera.url) as source:
        assert next_health(source) == ONLINE


def test_each_fault_of_each_kind_of_camera_is_named_and_outlived(mediamtx, capfd, monkeypatch):
    def suffer(kind, fault, cause):
        with camera_of(kind, mediamtx, fault) as camera, reading(camera.url) as source:
            await_health(source, ONLINE)
            if fault == "resize":
                camera.still = empty_scene(320, 240)
            elif (kind, fault) == ("rtsp", "drop"):
                camera.__exit__()
            else:
                camera.fault = fault
            assert (kind, next_health(source).cause) == (kind, cause)
            camera.fault = None
            if (kind, fault) == ("rtsp", "drop"):
                camera.__enter__()
            await_health(source, Health(size=(320, 240)) if fault == "resize" else ONLINE)

    monkeypatch.setattr(reader, "PATIENCE_SECONDS", 2)
    causes = {"drop": "dropped", "freeze": "frozen", "rubbish": "rubbish", "resize": "size_changed"}
    side_by_side(suffer, [(kind, *fault) for kind in KINDS for fault in causes.items()])
    assert PASSWORD not in "".join(capfd.readouterr())
    eventually(lambda: not any(thread.name.startswith("Camera") for thread in threading.enumerate()))


def restamped(packet, ticks):
    return packet[:4] + ((int.from_bytes(packet[4:8]) + ticks) % 2**32).to_bytes(4) + packet[8:]


LATE_SECONDS = 5.5  # longer than a connection, or any frame but the first, may take
QUIRKS = {
    "lost packets": {"alter": lambda number, packet: b"" if number % 99 == 98 else interleaved(packet)},
    "foreign packets": {
        "alter": lambda number, packet: (
            interleaved(packet) + interleaved(restamped(packet, 10**8)) * (number % 77 == 76)
        )
    },
    "parameter sets with their own timestamp": {
        "alter": lambda _, packet: interleaved(restamped(packet, -45_000 * (packet[12] & 31 in (7, 8, 24))))
    },
    "stray bytes": {"alter": lambda _, packet: interleaved(packet) + b"\0$\xff\r\n"},
    "Digest with SHA-256": {"algorithm": "SHA-256"},
    "SRTP": {"alter": as_srtp, "describe": with_srtp_key},
    "a late description": {"before_reply": lambda method: time.sleep(LATE_SECONDS * (method == "DESCRIBE"))},
    "late video": {"alter": lambda number, packet: time.sleep(LATE_SECONDS * (number == 0)) or interleaved(packet)},
}


def test_the_quirks_of_real_cameras_do_not_interrupt_the_video(mediamtx, stream):
    def read(name, quirk):
        with QuirkyCamera(mediamtx, f"{stream}?enableSrtp", **quirk) as camera, reading(camera.url) as source:
            assert (name, next_health(source)) == (name, ONLINE)
            if "late" not in name:
                await_fresh_frame_after(source, frames=40)
            assert (name, list(source.changes)) == (name, [])
            assert camera.requests[0] == ("OPTIONS", camera.url.replace(f"admin:{PASSWORD}@", ""))
            if name == "Digest with SHA-256":
                eventually(lambda: camera.requests[-1][0] != "PLAY")  # kept alive, although the nonce has expired

    side_by_side(read, QUIRKS.items())


def test_video_that_comes_ever_later_is_given_up(mediamtx, stream, monkeypatch):
    monkeypatch.setattr(reader, "MAX_AGE_SECONDS", 0.5)
    monkeypatch.setattr(reader, "SPARING_SECONDS", 0)
    monkeypatch.setattr(reader, "PATIENCE_SECONDS", 1)
    slowly = {"alter": lambda _, packet: time.sleep(0.02) or interleaved(packet)}
    with QuirkyCamera(mediamtx, stream, **slowly) as camera, reading(camera.url) as source:
        await_health(source, Health("too_slow"))


def test_an_overloaded_reader_decodes_only_key_frames_until_every_frame_is_wanted(mediamtx):
    def shades(count):
        """Those of the next frames that are handed on. Each frame's shade is its place after the key frame."""
        frames = [eventually(lambda: source.wait(0.1) or source.take(), pause=0) for _ in range(count)]
        return {round(frame.rgb().mean() / 40) for frame in frames}

    video = encoded([np.full((120, 160, 3), 40 * place, np.uint8) for place in range(5)], rate=20, sc_threshold="0")
    with Replay(mediamtx.url("shades"), video) as camera, reading(camera.url) as source:
        source.first_frame()
        source.is_following, source.overloaded_at = True, time.monotonic()
        source.pace(0.01)
        shades(2)
        assert shades(3) == {0}
        source.pace(0)
        eventually(lambda: shades(5) == {0, 1, 2, 3, 4})


def test_a_wrong_password_is_tried_three_times_in_half_an_hour_and_never_logged(mediamtx, stream, capfd, monkeypatch):
    moment = started = now()
    monkeypatch.setattr(reader, "now", lambda: moment)
    with QuirkyCamera(mediamtx, stream) as camera, HttpCamera("snapshot") as snapshots:
        source = reading(camera.url.replace(PASSWORD, "not-the-one"))
        while moment - started <= timedelta(minutes=30):
            moment += timedelta(seconds=source._connect())
        assert (camera.refused, source.health.cause) == (3, "wrong_password")
        assert first_cause(snapshots.url.replace(PASSWORD, "not-the-one")) == "wrong_password"
    assert capfd.readouterr() == ("", "")


def test_a_missing_stream_camera_or_library_is_named(mediamtx, stream, monkeypatch):
    assert first_cause(mediamtx.url("nothing")) == "not_found"
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        for scheme in ("rtsp", "http"):
            assert first_cause(f"{scheme}://127.0.0.1:{silent.getsockname()[1]}") == "unreachable"
    monkeypatch.setitem(sys.modules, "av", None)
    assert first_cause(mediamtx.url(stream)) == "not_installed"


@pytest.mark.parametrize(
    ("scheme", "reply", "cause"),
    [
        ("rtsp", "RTSP/1.0 302 Moved\r\nCSeq: 1\r\nLocation: rtsp://{other}/\r\n\r\n", "redirected"),
        ("rtsp", "RTSP/1.0 401 No\r\nWWW-Authenticate: Negotiate\r\n\r\n", "unknown_login"),
        ("rtsp", "HTTP/1.1 200 OK\r\n\r\n<html>", "rubbish"),
        ("http", "HTTP/1.1 302 Moved\r\nLocation: http://{other}/\r\nContent-Length: 0\r\n\r\n", "redirected"),
        ("http", "HTTP/1.1 200 OK\r\nContent-Length: 30\r\n\r\n" + PLAYLIST, "rubbish"),
        ("http", "HTTP/1.1 200 OK\r\nContent-Type: video/mp2t\r\nContent-Length: 70\r\n\r\n" + PLAYLIST, None),
    ],
)
def test_nothing_leads_the_reader_to_another_address(scheme, reply, cause):
    with socket.create_server(("127.0.0.1", 0)) as other:
        with answering(reply.format(other=f"127.0.0.1:{other.getsockname()[1]}").encode()) as address:
            found = first_cause(f"{scheme}://user:secret@{address}/live.m3u8")
        assert found == cause if cause else found
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_the_address_is_checked_at_each_connection(monkeypatch):
    with camera_of("stream", None, "") as camera, reading(camera.url) as source:
        await_health(source, ONLINE)
        monkeypatch.setattr("app.services.common.outgoing._is_forbidden", lambda _address: True)
        camera.fault = "drop"
        await_health(source, Health("forbidden_address"))
        assert first_cause(camera.url.replace("http", "rtsp")) == "forbidden_address"


def test_a_slow_user_gets_the_newest_frame_once():
    with camera_of("stream", None, "") as camera, reading(camera.url) as source:
        camera.play([np.full((120, 160, 3), 100, np.uint8)] * 3)
        camera.still = np.zeros((120, 160, 3), np.uint8)
        eventually(lambda: source.latest and not source.latest.rgb().any())
        assert not source.take().rgb().any()


def test_jpegs_that_come_in_a_rush_after_a_pause_are_not_handed_on(monkeypatch):
    clock = [0]

    def jpegs(_chunks):
        for clock[0] in (100.0, 100.3, 104.0, 104.3, 104.6, 105.1):
            yield b""

    monkeypatch.setattr(http, "monotonic", lambda: clock[0])
    monkeypatch.setattr(http, "split_jpegs", jpegs)
    source = http.HttpSource(reading("http://127.0.0.1")._url, None, bool)
    assert [clock[0] for _ in source._mjpeg(None)] == [100.0, 100.3, 105.1]


def test_the_command_describes_a_camera_once_its_certificate_is_trusted(mediamtx, stream, tmp_path):
    url = mediamtx.url(stream).replace("rtsp", "rtsps").replace(f":{mediamtx.port}", f":{mediamtx.tls_port}")
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(mediamtx.certificate.read_text())).hexdigest()
    server = Server(tmp_path)

    refused = server.command("camera", url, "--json", "--fingerprint", "ab" * 32)
    report = json.loads(refused.stdout)
    assert (refused.returncode, list(report["problems"])) == (1, ["untrusted_certificate"])
    assert report["facts"] == {"Fingerprint": fingerprint}

    trusted = server.command("camera", url, "--seconds", "1", "--fingerprint", fingerprint)
    assert trusted.returncode == 0, trusted.stdout + trusted.stderr
    assert all(words in trusted.stdout for words in ("h264", "160x120", "of a core", "A door can use this camera"))

    mistyped = server.command("camera", url.replace("rtsps", "ftp"))
    assert "must look like" in mistyped.stderr
    assert PASSWORD not in "".join(each.stdout + each.stderr for each in (refused, trusted, mistyped))
    assert not list(tmp_path.rglob("*.db"))
