"""Identify beside an import and beside open event streams, and the memory that each worker takes.

    python -m benchmarks.strain import|streams|memory [--workers N]

Idle and strained runs take turns, so that a busy moment on the machine falls on both.
"""

import argparse
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import count
from urllib.parse import urlsplit

import numpy as np
import psutil

from benchmarks.frames import PEOPLE, enrol_lfw, identify_all, lfw_people, visitors
from benchmarks.synthetic import Crowd, add_people, stored_templates
from tests.durability.consistency import database_of
from tests.servers import ADMIN_KEY, Server, Site
from tests.shared_data import ROOT

ROUNDS = 4
ALBUM = 30  # photos of one person
IMPORTERS = 4
STREAMS = 50

Strain = Callable[[], AbstractContextManager[object]]


def processes_of(server: Server) -> list[psutil.Process]:
    parent = psutil.Process(server.process.pid)
    return [parent, *parent.children()]


def processor_seconds(server: Server) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes_of(server))


def compare(server: Server, strains: dict[str, Strain]) -> None:
    door, frames = server.site().with_key("identify", rate_limit=0), visitors(60)
    identify_all(door, frames, at_once=2)
    strains = {"idle": nullcontext} | strains
    latencies, seconds = {name: [] for name in strains}, dict.fromkeys(strains, 0.0)
    for _ in range(ROUNDS):
        for name, strain in strains.items():
            with strain():
                before = processor_seconds(server)
                latencies[name] += identify_all(door, frames).latencies_ms
                seconds[name] += processor_seconds(server) - before
    for name, times in latencies.items():
        median, p95 = np.percentile(times, [50, 95])
        print(
            f"{name:<34}median {median:6.1f} ms, {median / np.median(latencies['idle']):4.2f}x idle; "
            f"p95 {p95:6.1f} ms; the server's processor time {1000 * seconds[name] / len(times):5.1f} ms a request"
        )


@contextmanager
def importing(server: Server, photos: list[bytes]) -> Iterator[None]:
    """Each album is one photo with 30 different endings, so that none is skipped as a copy."""
    gallery, done, numbers = server.new_site().gallery, threading.Event(), count()

    def enrol_until_done(site: Site) -> None:
        while not done.is_set() and (number := next(numbers)) < len(photos):
            site.enrol(f"p{number}", *(photos[number] + bytes(padding) for padding in range(ALBUM)), force=True)

    with ThreadPoolExecutor(IMPORTERS) as pool:
        importers = [pool.submit(enrol_until_done, server.site(gallery, cropped=False)) for _ in range(IMPORTERS)]
        try:
            yield
        finally:
            done.set()
        for importer in importers:
            importer.result()


@contextmanager
def streaming(server: Server, event_type: str) -> Iterator[None]:
    request = f"GET /v1/events/stream?type={event_type} HTTP/1.1\r\nHost: facegate\r\nX-API-Key: {ADMIN_KEY}\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(STREAMS):
            stream = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(server.url).port)))
            stream.sendall(request.encode())
            assert stream.recv(12) == b"HTTP/1.1 200"
        yield


def beside_an_import(server: Server) -> None:
    photos = [each[0].read_bytes() for each in lfw_people()[:200]]
    compare(server, {f"{IMPORTERS} enrolments of {ALBUM} photos at once": partial(importing, server, photos)})


def beside_streams(server: Server) -> None:
    strains = {"that hear nothing": "model", "that hear it all": "recognition"}
    compare(server, {f"{STREAMS} streams {name}": partial(streaming, server, kind) for name, kind in strains.items()})


def memory(server: Server) -> None:
    """`Own` is what a process shares with no other, so it is what one more worker costs."""
    frames = visitors(100)
    for people in (PEOPLE, 1_000_000):
        server.stop()
        with database_of(server) as database:
            add_people(database, "default", Crowd(stored_templates(database)[1]).draw(people - PEOPLE), photos_each=1)
        identify_all(server.start().site(), frames, at_once=server.settings["workers"])
        sizes = [process.memory_full_info() for process in processes_of(server)]
        print(f"{people:,} people: {sum(size.pss for size in sizes) >> 20} MB in all")
        for name, size in zip(["server", *(f"worker {at}" for at in range(len(sizes) - 1))], sizes, strict=True):
            print(f"  {name:<10}{size.rss >> 20:5} MB resident, {size.uss >> 20:5} MB its own")


def main() -> None:
    experiments = {"import": beside_an_import, "streams": beside_streams, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments, nargs="+")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, weights_dir=ROOT / "weights", workers=options.workers) as server,
    ):
        enrol_lfw(server.site(cropped=False))
        for name in options.experiment:
            experiments[name](server)


if __name__ == "__main__":
    main()
