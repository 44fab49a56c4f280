"""One process's HTTP server, alone or as a worker that the supervisor hands connections to."""

import asyncio
import gc
import resource
import shutil
import socket
import sys
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app import logs
from app.commands.supervisor import HEARTBEAT
from app.errors import FacegateError
from app.main import create_app
from app.services.common.workers import Worker
from app.settings import Settings

DRAIN_SECONDS = 10
GOODBYE_SECONDS = 1
HEADER_SECONDS = 10
WANTED_FILES = 8192
TICKS_A_HEARTBEAT = 5  # uvicorn ticks ten times a second


@cache
def most_connections() -> int:
    """Raise the limit on open files as far as is needed and allowed. A quarter is kept for the database and so on."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = WANTED_FILES if hard == resource.RLIM_INFINITY else min(WANTED_FILES, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed * 3 // 4


class ImpatientProtocol(HttpToolsProtocol):
    """Closes a connection whose header is slow. If there are too many connections, the longest idle one is closed."""

    _idle: ClassVar[dict["ImpatientProtocol", asyncio.TimerHandle]] = {}  # oldest first
    _is_new = True

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_after(HEADER_SECONDS)
        if len(self.connections) > most_connections():
            oldest = next(iter(self._idle))
            oldest._keep_open()
            oldest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._keep_open()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        if self in self._idle and not self._is_new:
            self._close_after(HEADER_SECONDS)

    def on_headers_complete(self) -> None:
        self._is_new = False
        self._keep_open()
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        # Uvicorn's own timer ends with the next byte, which may be part of a body that was refused.
        if self.cycle.response_complete and not self.transport.is_closing():
            self._close_after(self.timeout_keep_alive)

    def shutdown(self) -> None:
        super().shutdown()
        if self.transport.is_closing():  # TLS waits for an answer to its goodbye, which an idle client never reads
            self.loop.call_later(GOODBYE_SECONDS, self.transport.abort)

    def _close_after(self, seconds: float) -> None:
        self._keep_open()
        self._idle[self] = self.loop.call_later(seconds, self.transport.close)

    def _keep_open(self) -> None:
        if timer := self._idle.pop(self, None):
            timer.cancel()


class HttpServer(uvicorn.Server):
    def __init__(self, app: FastAPI) -> None:
        tls = app.state.services.settings.tls_context()
        self.tls_options: dict[str, Any] = {"ssl": tls, "ssl_handshake_timeout": HEADER_SECONDS} if tls else {}
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,  # it would write out `?subject=`
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_keep_alive=75,  # longer than a proxy's, so that the proxy closes first
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
        super().__init__(config)
        self._stopping = app.state.services.stopping
        most_connections()
        gc.freeze()  # spares every later collection a walk through all that start-up built

    def new_protocol(self) -> ImpatientProtocol:
        return ImpatientProtocol(self.config, self.server_state, self.lifespan.state)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])  # uvicorn would wait a minute for a handshake
        serve = partial(asyncio.get_running_loop().create_server, self.new_protocol, backlog=self.config.backlog)
        self.servers = [await serve(sock=listener, **self.tls_options) for listener in sockets or ()]

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set()  # ends the event streams, which uvicorn would wait for
        await super().shutdown(sockets)


class WorkerServer(HttpServer):
    def __init__(self, app: FastAPI, channel: socket.socket) -> None:
        super().__init__(app)
        self.is_orphan = False
        self._channel = channel
        self._opening: set[asyncio.Task[None]] = set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self._channel.setblocking(False)
        asyncio.get_running_loop().add_reader(self._channel, self._take_connection)

    async def on_tick(self, counter: int) -> bool:
        if counter % TICKS_A_HEARTBEAT == 0:
            with suppress(OSError):
                self._channel.send(HEARTBEAT)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().remove_reader(self._channel)
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)  # the supervisor then sends no more
        await super().shutdown(sockets)

    def _take_connection(self) -> None:
        try:
            message, descriptors, _, _ = socket.recv_fds(self._channel, 1, 1)
        except BlockingIOError:
            return
        except ConnectionError:
            message, descriptors = b"", []
        if not message:
            self.should_exit = self.is_orphan = True
            asyncio.get_running_loop().remove_reader(self._channel)
        for descriptor in descriptors:
            self._opening.add(task := asyncio.create_task(self._open(socket.socket(fileno=descriptor))))
            task.add_done_callback(self._opening.discard)

    async def _open(self, connection: socket.socket) -> None:
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            await asyncio.get_running_loop().connect_accepted_socket(self.new_protocol, connection, **self.tls_options)
        except OSError:  # the client has gone already, or its handshake failed
            connection.close()


def main(descriptor: str, folder: str, number: str, count: str, earlier: str) -> None:
    """`earlier` is how many processes had this worker's number before."""
    channel, settings = socket.socket(fileno=int(descriptor)), Settings()
    logs.configure(settings.log_level, settings.log_format)
    try:
        app = create_app(settings, Worker(int(number), int(count), Path(folder), is_replacement=int(earlier) > 0))
        server = WorkerServer(app, channel)
    except (FacegateError, OSError) as error:
        channel.sendall(str(error).encode())  # the supervisor reports it, once for all workers
        sys.exit(1)
    server.run()
    if server.is_orphan:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
