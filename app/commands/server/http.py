"""One process's HTTP server."""

import gc
import socket

import uvicorn
from fastapi import FastAPI

from app.commands.server.protocol import ImpatientProtocol, most_connections

DRAIN_SECONDS = 10


class HttpServer(uvicorn.Server):
    def __init__(self, app: FastAPI) -> None:
        config = uvicorn.Config(
            app,
            http=ImpatientProtocol,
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

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set()  # ends the event streams, which uvicorn would wait for
        await super().shutdown(sockets)
