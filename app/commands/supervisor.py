"""Starts a server's workers, deals new connections to them in turn, and replaces any that dies or hangs.

Why not uvicorn's or Granian's own workers: they let the kernel choose a worker for each connection, and a door keeps
its connection open, so an uneven choice lasts and leaves a core idle. Measured with two workers and eight connections
opened together, 200 times:

    uvicorn 0.58   20 even splits; 100 times one worker had all eight
    Granian 2.8    61 even splits; 63 times one worker had six or more

Dealing in turn always splits them evenly.
"""

import fcntl
import logging
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress

from prometheus_client.multiprocess import mark_process_dead

from app.errors import FacegateError
from app.settings import ONE_THREAD_EACH, Settings

HEARTBEAT = b"\0"  # from a worker that is serving; anything else that it sends says why it could not start

TICK_SECONDS = 0.25
SLOW_TICKS = 12  # a worker that is silent for this long gets no new connections...
HUNG_TICKS = 120  # ...and is then killed
STOP_SECONDS = 25

log = logging.getLogger(__name__)


class _Child:
    """One worker's process. Time is counted in ticks, so that a pause of the whole server is not taken for a hang."""

    def __init__(self, settings: Settings, folder: str, number: int, earlier: int = 0) -> None:
        self.number, self.earlier = number, earlier
        self.has_started, self.silent_ticks, self.complaint = False, 0, b""
        self.channel, theirs = socket.socketpair()
        self.channel.setblocking(False)
        arguments = map(str, (theirs.fileno(), folder, number, settings.workers, earlier))
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "app.commands.http_server", *arguments],
                env=os.environ | settings.as_environment() | ONE_THREAD_EACH | {"PROMETHEUS_MULTIPROC_DIR": folder},
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the supervisor alone
            )

    def listen(self) -> None:
        """Read what the worker has sent since the last tick."""
        self.silent_ticks += self.has_started
        with suppress(OSError):
            message = self.channel.recv(2**16)
            if message.startswith(HEARTBEAT):
                self.has_started, self.silent_ticks = True, 0
            else:
                self.complaint += message


class Supervisor:
    def __init__(self, settings: Settings, listener: socket.socket, on_ready: Callable[[], object]) -> None:
        self._settings, self._listener, self._on_ready = settings, listener, on_ready
        self._children: deque[_Child] = deque()  # the next to get a connection is first
        self._held: socket.socket | None = None  # a connection that no worker could take yet
        self._is_ready = self._stopping = False

    def run(self) -> None:
        """Serve until SIGTERM or SIGINT. Raises `FacegateError` if a worker fails before all have started."""
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, self._ask_to_stop)
        self._listener.setblocking(False)
        self._listener.listen(2048)
        with tempfile.TemporaryDirectory(prefix="facegate-") as self._folder, ExitStack() as stack:
            stack.callback(os.close, in_use := os.open(self._folder, os.O_RDONLY))
            fcntl.flock(in_use, fcntl.LOCK_SH)  # systemd-tmpfiles spares a locked folder
            stack.callback(self._stop_children)
            self._children.extend(_Child(self._settings, self._folder, at) for at in range(self._settings.workers))
            while not self._stopping:
                self._deal_connections(until=time.monotonic() + TICK_SECONDS)
                self._check_children()

    def _ask_to_stop(self, *_: object) -> None:
        self._stopping = True

    def _deal_connections(self, until: float) -> None:
        while (seconds := until - time.monotonic()) > 0 and not self._stopping:
            if not self._held and select.select([self._listener], [], [], seconds)[0]:
                with suppress(OSError):
                    self._held = self._listener.accept()[0]
            if self._held and self._hand_over(self._held):
                self._held.close()
                self._held = None
            elif self._held:
                time.sleep(0.01)

    def _hand_over(self, connection: socket.socket) -> bool:
        for _ in range(len(self._children)):
            child = self._children[0]
            self._children.rotate(-1)
            if child.has_started and child.silent_ticks < SLOW_TICKS:
                with suppress(OSError):  # it is dead, stopping or far behind
                    socket.send_fds(child.channel, [b"c"], [connection.fileno()])
                    return True
        return False

    def _check_children(self) -> None:
        for at, child in enumerate(list(self._children)):
            has_ended = child.process.poll() is not None
            child.listen()
            if has_ended and not self._stopping:
                self._children[at] = self._replacement_for(child)
            elif child.silent_ticks > HUNG_TICKS:
                child.process.kill()
        if not self._is_ready and all(child.has_started for child in self._children):
            self._is_ready = True
            self._on_ready()

    def _replacement_for(self, dead: _Child) -> _Child:
        cause = dead.complaint.decode(errors="replace") or f"A worker ended with code {dead.process.returncode}."
        if not self._is_ready:
            raise FacegateError("start_failed", cause)
        log.error("A worker has died, and is being replaced", extra={"fields": {"worker": dead.number, "cause": cause}})
        dead.channel.close()
        mark_process_dead(dead.process.pid, self._folder)  # type: ignore[no-untyped-call]
        return _Child(self._settings, self._folder, dead.number, dead.earlier + 1)

    def _stop_children(self) -> None:
        """Each worker first answers the requests that it has begun."""
        self._listener.close()
        for child in self._children:
            child.process.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(deadline - time.monotonic())
            child.process.kill()
            child.process.wait()
