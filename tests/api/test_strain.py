"""Slow clients, imports and broken galleries must not keep a door shut."""

import asyncio
import http.client
import resource
import select
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient

from app.api import upload_queue
from app.errors import Unavailable
from app.main import create_app
from app.settings import Settings
from tests.generated_faces import face
from tests.servers import ADMIN_KEY, PATIENCE_SECONDS, Server, eventually, expect

MB = 2**20
OPEN_FILES = 256


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    sooner = {"app.commands.http_server.HEADER_SECONDS": 2}
    running = Server(tmp_path_factory.mktemp("strain"), constants=sooner, concurrency=1).launch()
    resource.prlimit(running.process.pid, resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    try:
        yield running.await_ready()
    finally:
        running.stop()


def connect(server):
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port), PATIENCE_SECONDS)


def test_connections_without_a_whole_header_keep_nobody_out_and_are_closed(site):
    site.enrol("ann", face(0))
    with ExitStack() as stack:
        silent = []
        for number in range(OPEN_FILES + 50):
            silent.append(stack.enter_context(connect(site.server)))
            silent[-1].sendall(b"POST /v1/identify HTTP/1.1\r\nHost:" if number % 2 else b"")
        assert site.server.site(site.gallery).who(face(0, 1)) == "ann"
        assert select.select(silent[:1], [], [], 0)[0], "the oldest has made room"

        second_request = stack.enter_context(connect(site.server))
        second_request.sendall(b"GET /healthz HTTP/1.1\r\nHost: facegate\r\n\r\n")
        (reply := http.client.HTTPResponse(second_request)).begin()
        assert b"ok" in reply.read()
        second_request.sendall(b"GET /hea")
        assert [each.recv(1) for each in (*silent[-2:], second_request)] == [b""] * 3


@pytest.mark.parametrize("path", ["/v1/identify", "/v1/enroll"])
def test_stalled_uploads_make_room_for_a_door(site, path):
    site.enrol("ann", face(0))
    header = f"POST {path} HTTP/1.1\r\nHost: facegate\r\nX-API-Key: {site.key}\r\nContent-Length: {32 * MB}\r\n\r\n"
    with ExitStack() as stack:
        stalled, unfinished = [], header.encode() + bytes(32 * MB - 1)
        for _ in range(4):
            stalled.append(stack.enter_context(connect(site.server)))
            stalled[-1].sendall(unfinished)
        door = site.with_key("identify")

        def a_stalled_upload_is_refused():
            assert door.who(face(0, 1)) == site.who(face(0, 1)) == "ann"
            return select.select(stalled, [], [], 0)[0]

        assert eventually(a_stalled_upload_is_refused)[0].recv(12) == b"HTTP/1.1 503"


def test_doors_and_a_short_enrolment_overtake_a_long_enrolment(tmp_path):
    app = create_app(Settings(data_dir=tmp_path, weights_dir=tmp_path, admin_key=ADMIN_KEY, concurrency=1))
    extractors, go_on = app.state.services.extractors, threading.Event()
    with TestClient(app, headers={"X-API-Key": ADMIN_KEY}) as client, ThreadPoolExecutor() as pool:

        def enrol(subject, *photos):
            options = {"subject": subject, "cropped": True, "force": True}
            expect(client.post("/v1/enroll", params=options, files=[("photo", each) for each in photos]), 201)

        expect(client.post("/v1/doors", json={"name": "lobby", "liveness": "off", "rules": []}), 201)
        extractors.submit(go_on.wait, PATIENCE_SECONDS)  # stands for a photo that takes very long
        pool.submit(enrol, "long", *(face(1, photo) for photo in range(30)))
        eventually(lambda: extractors._work_queue.qsize() == 1)
        pool.submit(enrol, "short", face(2))
        eventually(lambda: extractors._work_queue.qsize() == 2)
        for path in ("/v1/identify", "/v1/doors/lobby/attempts"):
            expect(client.post(path, content=face(0)), 200)
        go_on.set()
        pool.shutdown()
        events = client.get("/v1/events").json()["items"][:4]
    order = [event["subject"] or event["type"].partition(".")[0] for event in reversed(events)]
    assert order == ["recognition", "door", "short", "long"]


def in_own_loop(coroutine):
    """In a thread, since a browser test may have left a loop running in this one."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, coroutine).result()


def test_attempts_go_first_and_nothing_starves():
    async def served():
        queue, order = upload_queue.UploadQueue(1, 20), []

        async def take(name, place):
            async with place:
                await asyncio.sleep(0.001)
                order.append(name)

        async def request(method):
            await queue.give_way(SimpleNamespace(method=method, url=SimpleNamespace(path="/v1/subjects")))
            order.append(method)

        identifies = [take("identify", queue.turn()) for _ in range(3)]
        attempts = [take("attempt", queue.turn(is_attempt=True)) for _ in range(9)]
        await asyncio.gather(
            *identifies, *attempts, take("enrol", queue.enrolment_place()), *map(request, ["GET", "POST"])
        )
        return order

    order = in_own_loop(served())
    assert order[:11] == ["POST", "identify", *["attempt"] * 7, "identify", "attempt"]
    assert sorted(order[11:]) == ["GET", "attempt", "enrol", "identify"]


def test_an_attempt_that_waits_too_long_is_refused_and_keeps_no_turn(monkeypatch):
    async def run():
        queue = upload_queue.UploadQueue(1, 1)
        async with queue.turn():
            with pytest.raises(Unavailable, match="Too many photos"):
                await queue.turn(is_attempt=True).__aenter__()
        async with queue.turn(is_attempt=True):
            return queue.waiting

    monkeypatch.setattr(upload_queue, "ATTEMPT_SECONDS", 0.01)
    assert in_own_loop(run()) == 0


def test_one_gallery_that_cannot_be_loaded_stops_no_other(own_server):
    server = own_server().start()
    broken, sound = server.new_site(), server.new_site()
    for site in (broken, sound):
        site.enrol("ann", face(0))
    server.stop()
    with closing(sqlite3.connect(server.data_dir / "facegate.db")) as database, database:
        database.execute("UPDATE templates SET vector = x'010203' WHERE subject_id = 1")

    server.start()
    broken, sound = server.site(broken.gallery), server.site(sound.gallery)
    assert f'"A gallery cannot be loaded", "gallery": "{broken.gallery}"' in server.log
    expect(broken.post("/v1/identify", content=face(0, 1)), 503, "gallery_unavailable")
    assert sound.who(face(0, 1)) == "ann"
    expect(broken.delete("/v1/subjects/ann"), 204)
    assert broken.identify(face(0, 1))["decision"] == "unknown"
