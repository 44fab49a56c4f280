"""The two long-running commands."""

import gc
import logging
import signal
import socket
from typing import Annotated

import typer

from app import logs
from app.settings import Settings

log = logging.getLogger(__name__)


def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 opens it to the network: put TLS in front.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
) -> None:
    """Migrate the database, then serve the API and the console."""
    import uvicorn

    from app.main import create_app

    settings = Settings()
    logs.configure(settings.log_level, settings.log_format)
    app = create_app(settings)
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            app.state.services.stopping.set()  # ends the event streams, which uvicorn would wait for
            await super().shutdown(sockets)

    gc.freeze()  # spares every later collection a walk through all that start-up built
    log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # it would write out `?subject=`
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=75,  # longer than a proxy's, so that the proxy closes first
        timeout_graceful_shutdown=10,
    )
    Server(config).run([listener])


def worker() -> None:
    """Run training and re-extraction jobs without serving. Set FACEGATE_RUN_JOBS=false on the servers."""
    import threading

    from app.services.work.runner import JobRunner
    from app.storage.opening import open_database

    settings = Settings()
    logs.configure(settings.log_level, settings.log_format)
    stopping = threading.Event()
    runner = JobRunner(open_database(settings), settings, stopping).start()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: stopping.set())
    log.info("Waiting for jobs")
    runner.join()
