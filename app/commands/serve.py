"""The two long-running commands, and what they check before they start."""

import gc
import logging
import platform
import signal
import socket
import threading
from pathlib import Path
from typing import Annotated, Any

import typer

from app import logs
from app.errors import FacegateError
from app.settings import Settings

# x86-64-v2, in Linux's names and the usual ones.
_NEEDED = {"pni": "SSE3", "ssse3": "SSSE3", "sse4_1": "SSE4.1", "sse4_2": "SSE4.2", "popcnt": "POPCNT"}
_NEEDED |= {"cx16": "CMPXCHG16B", "lahf_lm": "LAHF"}

log = logging.getLogger(__name__)


def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 opens it to the network: use TLS then.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[
        int | None, typer.Option(min=1, max=64, help="Processes; one for each core. By default FACEGATE_WORKERS, or 1.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="Serve HTTPS with this PEM certificate and its chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's private key.")] = None,
) -> None:
    """Migrate the database, then serve the API and the console."""
    require_modern_processor()
    flags: dict[str, Any] = {"workers": workers, "tls_cert": tls_cert, "tls_key": tls_key}
    settings = Settings(**{name: value for name, value in flags.items() if value})
    scheme = "https" if settings.tls_context() else "http"
    logs.configure(settings.log_level, settings.log_format)
    if settings.workers > 1:
        from app.commands.supervisor import Supervisor

        listener = _listen(host, port)
        Supervisor(settings, listener, on_ready=lambda: _announce(scheme, host, listener)).run()
    else:
        gc.disable()  # importing makes little garbage, and looking for it would take a third of the time
        from app.commands.http_server import HttpServer
        from app.main import create_app

        gc.freeze()
        gc.enable()
        server = HttpServer(create_app(settings))
        _announce(scheme, host, listener := _listen(host, port))
        server.run([listener])


def worker() -> None:
    """Run training and re-extraction jobs without serving. Set FACEGATE_RUN_JOBS=false on the servers."""
    require_modern_processor()
    from app.services.work.leases import JobRunner
    from app.storage.opening import open_database

    settings = Settings()
    logs.configure(settings.log_level, settings.log_format)
    stopping = threading.Event()
    runner = JobRunner(open_database(settings), settings, stopping).loop().start()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: stopping.set())
    log.info("Waiting for jobs")
    runner.thread.join()


def require_modern_processor(cpuinfo: Path = Path("/proc/cpuinfo")) -> None:
    """Raise `FacegateError` on an x86 processor below x86-64-v2."""
    if platform.machine() != "x86_64" or not cpuinfo.exists():
        return
    with cpuinfo.open() as lines:
        flags = next((line.split() for line in lines if line.startswith("flags")), _NEEDED)
    if lacking := [name for flag, name in _NEEDED.items() if flag not in flags]:
        raise FacegateError(
            "processor_too_old",
            f"This processor lacks {', '.join(lacking)}, and Facegate needs x86-64-v2. "
            "In a virtual machine, set the CPU type to `host` or `x86-64-v2`.",
        )


def _listen(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def _announce(scheme: str, host: str, listener: socket.socket) -> None:
    log.info("Serving on %s://%s:%d", scheme, f"[{host}]" if ":" in host else host, listener.getsockname()[1])
