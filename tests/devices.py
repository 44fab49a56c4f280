"""Stand-ins for devices that speak HTTP, on the loopback interface."""

import base64
import hashlib
import secrets
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.request import parse_http_list, parse_keqv_list

USER, PASSWORD = "admin", "device-secret"


class Device(ThreadingHTTPServer):
    """Asks for a password by `auth`: None, "Basic", or Digest with "MD5" or "SHA-256". Subclasses give the answer."""

    def __init__(self, auth):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.auth, self.password, self.nonce = auth, PASSWORD, secrets.token_hex(8)
        self.requests = 0  # also those that were challenged
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        self.before_challenge = lambda: None
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def answer(self, handler, body):
        raise NotImplementedError


class Opening(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes
    time: float


class Relay(Device):
    """Records each request that would open the door. `manner` is "answer", "hang", "drip" or "hang up"."""

    def __init__(self, auth="SHA-256", status=200, body=b'{"success": true}', manner="answer"):
        super().__init__(auth)
        self.status, self.body, self.manner, self.openings = status, body, manner, []

    @property
    def settings(self):
        return {"kind": "http", "url": f"{self.url}/open", "username": USER, "password": PASSWORD}

    def answer(self, handler, body):
        headers = {name.lower(): value for name, value in handler.headers.items()}
        self.openings.append(Opening(handler.command, handler.path, headers, body, time.monotonic()))
        handler.close_connection = True
        if self.manner == "answer":
            handler.reply(self.status, self.body, location=f"{self.url}/elsewhere")
        elif self.manner == "hang":
            self.closing.wait()
        elif self.manner == "drip":
            handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not self.closing.wait(0.05):
                handler.wfile.write(b"x")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        device = self.server
        device.requests += 1
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self._is_authorised():
            return device.answer(self, body)
        device.before_challenge()
        digest = f'Digest qop="auth", realm="device", nonce="{device.nonce}", algorithm={device.auth}'
        return self.reply(401, b"", www_authenticate='Basic realm="device"' if device.auth == "Basic" else digest)

    do_POST = do_PUT = do_GET

    def reply(self, status, body, **headers):
        """With no `body`, the caller writes one that ends with the connection."""
        self.send_response(status)
        for name, value in (headers | ({} if body is None else {"content_length": len(body)})).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *_):
        pass

    def _is_authorised(self):
        device = self.server
        scheme, _, proof = self.headers.get("authorization", "").partition(" ")
        if device.auth is None:
            return True
        if device.auth == "Basic":
            return scheme == "Basic" and base64.b64decode(proof).decode() == f"{USER}:{device.password}"
        if scheme != "Digest":
            return False

        def digest(*parts):  # RFC 7616, section 3.4.1
            return hashlib.new(device.auth.replace("-", ""), ":".join(parts).encode()).hexdigest()

        given = parse_keqv_list(parse_http_list(proof))
        secret, request = digest(USER, "device", device.password), digest(self.command, self.path)
        return given["response"] == digest(secret, device.nonce, given["nc"], given["cnonce"], "auth", request)
