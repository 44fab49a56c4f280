"""Runs Facegate's modules in forks of a process that has already imported them, since imports are most of a start.

`python processes.py SOCKET ARGUMENTS...` stands in for `facegate ARGUMENTS...`.
"""

import os
import pickle
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_AT_START = set(os.environ)  # importing Facegate may add others
_NUMBER = struct.Struct("i")
# Facegate imports these only when it first needs them.
_LIBRARIES = (
    *("anyio._backends._asyncio", "av", "facegate_client", "faiss", "onnxruntime", "psycopg", "rich.progress"),
    *("scipy.linalg", "scipy.optimize", "scipy.sparse", "scipy.special", "uvloop"),
)


@cache
def fork_server():
    """The socket of the process to fork from, which ends with this one."""
    command = [sys.executable, "-c", "from tests.processes import serve; serve()"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("FACEGATE_")}
    folder = Path(__file__).parents[1]
    fork_server.process = subprocess.Popen(
        command, cwd=folder, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    address = fork_server.process.stdout.readline().strip()
    assert address, "Facegate cannot be imported"
    return address


class Fork:
    """As much of `subprocess.Popen` as the tests and the job runner use. It calls `module`'s `main`."""

    def __init__(self, address, module, arguments, env, streams, constants=None, forks_jobs=True, empty=False):
        self.args, self.returncode, self._polling = arguments, None, threading.Lock()
        self._channel = socket.socket(socket.AF_UNIX)
        self._channel.connect(address)
        order = [module, list(arguments), dict(env), str(Path.cwd()), constants or {}, forks_jobs and address, empty]
        socket.send_fds(self._channel, [b"f"], streams)
        self._channel.sendall(pickle.dumps(order))
        self.pid = self._receive()

    def poll(self):
        with self._polling:
            if self.returncode is None and select.select([self._channel], [], [], 0)[0]:
                self.returncode = self._receive()
                self._channel.close()
        return self.returncode

    def wait(self, timeout=float("inf")):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _receive(self):
        return _NUMBER.unpack(self._channel.recv(_NUMBER.size, socket.MSG_WAITALL))[0]


def serve():
    import gc
    import importlib
    import pkgutil
    import tempfile

    import app

    gc.disable()
    from app.storage.migrate import stored_tables
    from tests import shortcuts

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # as Facegate does before it imports onnxruntime
    ours = (module.name for module in pkgutil.walk_packages(app.__path__, "app."))
    for name in (*ours, *_LIBRARIES):
        with suppress(ImportError):  # an extra, or a runtime that this machine lacks
            importlib.import_module(name)
    stored_tables()
    shortcuts.migrated_file()
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with (
        tempfile.TemporaryDirectory() as folder,
        shortcuts.remembering_results(folder),
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(f"{folder}/socket")
        listener.listen()
        print(listener.getsockname(), flush=True)
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            with listener.accept()[0] as channel:
                if not os.fork():
                    try:
                        listener.close()
                        _watch(channel)
                    finally:
                        os._exit(0)


def _watch(channel):
    """Fork once more, and report that process's id and its exit code. It is killed if whoever asked has gone."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams = socket.recv_fds(channel, 1, 3)[1]
    order = pickle.load(channel.makefile("rb"))
    if not (pid := os.fork()):
        os.close(channel.detach())
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        os._exit(_run(*order))
    for stream in streams:
        os.close(stream)
    channel.sendall(_NUMBER.pack(pid))
    threading.Thread(target=lambda: channel.recv(1) or os.kill(pid, signal.SIGKILL), daemon=True).start()
    channel.sendall(_NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))


def _run(module, arguments, env, folder, constants, address_for_jobs, empty):
    import traceback
    from unittest import mock

    from tests.shortcuts import copying_the_schema

    try:
        os.chdir(folder)
        for name in _AT_START - env.keys():
            os.environ.pop(name, None)
        os.environ.update(env)
        time.tzset()
        if not empty:
            copying_the_schema().start()
        if address_for_jobs:
            mock.patch("app.services.work.leases.subprocess", _JobForks(address_for_jobs)).start()
        for path, value in constants.items():
            mock.patch(path, value).start()
        sys.argv = ["facegate", *arguments]
        sys.modules[module].main(*([] if module == "app.cli" else arguments))
        return 0
    except SystemExit as end:
        if isinstance(end.code, str):
            print(end.code, file=sys.stderr)
            return 1
        return end.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()


class _JobForks:
    """Stands in for the job runner's `subprocess`."""

    PIPE = subprocess.PIPE

    def __init__(self, address):
        self._address = address

    @contextmanager
    def Popen(self, command, env, **_):
        module, *arguments = command[command.index("-m") + 1 :]
        theirs, ours = os.pipe()
        with os.fdopen(theirs), os.fdopen(ours, "w"):
            yield (process := Fork(self._address, module, arguments, env, [theirs, 1, 2]))
        process.wait()


if __name__ == "__main__":
    sys.exit(Fork(sys.argv[1], "app.cli", sys.argv[2:], os.environ, [0, 1, 2]).wait())
