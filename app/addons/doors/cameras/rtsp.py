"""A camera over RTSP. FFmpeg reads it through a tunnel on the loopback interface, which makes the connection.

Left alone, FFmpeg follows redirects, cannot pin a certificate, and answers no Digest but MD5. The tunnel reads the
replies that set a session up, and passes the video on unread. FFmpeg is never given the password.
"""

import base64
import hashlib
import re
import secrets
import select
import socket
import ssl
import threading
from collections.abc import Generator
from contextlib import suppress
from itertools import count
from urllib.request import parse_http_list

import httpx

from app.addons.doors.cameras.frames import START_SECONDS, LazyFrame, Source, decoded_frames, refusal
from app.services.common import outgoing
from app.services.common.outgoing import Failure

_PORTS = {"rtsp": 554, "rtsps": 322}
_BUFFER_BYTES = 256 * 1024
_POLL_MILLISECONDS = 200
_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}
_PACKET = re.compile(rb"\$[\x00-\x0f](..)[\x80-\xbf]", re.DOTALL)  # its channel and length: RFC 2326, section 10.12
_REPLY = re.compile(rb"RTSP/1\.0 +(\d{3})[^\n]*\n((?:[^\n]*[^\r\n]\r?\n)*)\r?\n")

Headers = list[tuple[str, str]]  # the names are in lower case


class RtspSource(Source):
    def __init__(self, url: httpx.URL, fingerprint: str | None) -> None:
        self._url, self._fingerprint = url, fingerprint
        self._login = _Login(url.username, url.password)
        self._sequence = count(1)
        self._cause = "rubbish"  # unless the tunnel knows better, FFmpeg gave up on what it got
        self._closing = threading.Event()

    def frames(self) -> Generator[LazyFrame, None, None]:
        url = self._url
        port, tls = url.port or _PORTS[url.scheme], url.scheme == "rtsps"
        self._camera = outgoing.connect(url, port, tls=tls, fingerprint=self._fingerprint)
        with self._camera, socket.create_server(("127.0.0.1", 0)) as listener:
            # The tunnel signs requests, so it serves only whoever knows this address.
            self._inner_url = f"rtsp://127.0.0.1:{listener.getsockname()[1]}/{secrets.token_hex(16)}"
            tunnel = threading.Thread(target=self._serve, args=[listener], name="Camera tunnel", daemon=True)
            tunnel.start()
            try:
                options = {"rtsp_transport": "tcp", "allowed_media_types": "video"}
                yield from decoded_frames(self, self._inner_url, "rtsp", **options)
            finally:
                self.abort()
                tunnel.join()
        raise Failure(self._cause)

    def abort(self) -> None:
        self._closing.set()

    def _serve(self, listener: socket.socket) -> None:
        with suppress(OSError, Failure):  # FFmpeg has hung up, or never called
            with listener:
                self._readable(listener)
                player, _ = listener.accept()
            with player:
                player.settimeout(START_SECONDS)
                player.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._camera.setblocking(False)
                try:
                    self._carry(player, self._set_up(player))
                except Failure as failure:
                    self._cause = failure.cause

    def _set_up(self, player: socket.socket) -> bytes:
        """Pass requests and replies on until the stream plays, and give the bytes that came after that.

        Each reply is written anew, without any `Location`.
        """
        request, rest = self._request_of(player), b""
        if self._inner_url not in request[0]:
            raise ConnectionError
        while True:
            self._send(request)
            status, headers, body, rest = self._reply(rest)
            if status == 401 and self._login.accepts(headers):
                continue
            if not 200 <= status < 300:
                raise refusal(status)
            kept = [f"{name}: {value}" for name, value in headers if name not in ("location", "content-length")]
            player.sendall(_message(["RTSP/1.0 200 OK", *kept, f"content-length: {len(body)}"]) + body)
            self._login.has_worked()
            if request[0].startswith("PLAY "):
                return rest
            request = self._request_of(player)

    def _carry(self, player: socket.socket, data: bytes) -> None:
        """Pass the video on. A request that keeps the session alive is sent again if the camera wants a new login."""
        request = None
        while True:
            ready = self._readable(self._camera, player)
            if self._camera in ready:
                whole, messages, data = _split(data + self.count(self._receive()))
                player.sendall(whole)
                if request and (reply := _REPLY.search(messages)):
                    if reply[1] != b"401":
                        self._login.has_worked()
                        request = None
                    elif self._login.accepts(_headers(reply[2])):
                        self._send(request)
                    else:
                        raise refusal(401)
            if player in ready:
                self._send(request := self._request_of(player))

    def _request_of(self, player: socket.socket) -> list[str]:
        data = b""
        while not data.endswith(b"\r\n\r\n"):
            self._readable(player)
            if not (more := player.recv(_BUFFER_BYTES)) or len(data) > _BUFFER_BYTES:
                raise ConnectionError
            data += more
        return [line for line in data.decode("latin-1").split("\r\n") if line]

    def _send(self, request: list[str]) -> None:
        lines = request
        if not request[0].startswith("RTSP/"):  # or else it is FFmpeg's reply to a request of the camera
            first = request[0].replace(self._inner_url, str(self._url.copy_with(userinfo=b"")))
            method, uri = first.rpartition(" ")[0].split(" ", 1)
            headers = [line for line in request[1:] if not line.startswith("CSeq:")]
            lines = [first, f"CSeq: {next(self._sequence)}", *headers, *self._login.header(method, uri)]
        with suppress(OSError):  # `_receive` reports a broken connection
            self._camera.sendall(_message(lines))

    def _reply(self, data: bytes) -> tuple[int, Headers, bytes, bytes]:
        """The camera's next reply, and the bytes after it. `data` has been received already."""
        while not (head := _REPLY.search(data)):
            if data.startswith(b"HTTP/") or len(data) > _BUFFER_BYTES:
                raise Failure("rubbish")
            self._readable(self._camera)
            data += self._receive()
        headers = _headers(head[2])
        length = re.fullmatch(r"[0-9]{1,5}", dict(headers).get("content-length", ""))
        end = head.end() + (int(length[0]) if length else 0)
        while len(data) < end:
            self._readable(self._camera)
            data += self._receive()
        return int(head[1]), headers, data[head.end() : end], data[end:]

    def _readable(self, *sockets: socket.socket) -> list[socket.socket]:
        waiting = select.poll()
        for each in sockets:
            waiting.register(each, select.POLLIN)
        while not self._closing.is_set():
            if ready := dict(waiting.poll(_POLL_MILLISECONDS)):
                return [each for each in sockets if each.fileno() in ready]
        raise Failure("dropped")

    def _receive(self) -> bytes:
        with suppress(OSError):
            try:
                if data := self._camera.recv(_BUFFER_BYTES):
                    return data
            except (ssl.SSLWantReadError, BlockingIOError):
                return b""
        raise Failure("dropped")


class _Login:
    """Answers a camera's challenge, as Basic or Digest (RFC 7616). httpx's Digest signs only paths, not addresses."""

    def __init__(self, user: str, password: str) -> None:
        self._user, self._password = user, password
        self._challenge: dict[str, str] | None = None  # empty for Basic
        self._is_on_trial = False
        self._uses = count(1)

    def accepts(self, headers: Headers) -> bool:
        """Take the challenge of a 401. False if there is no password, or it has just been refused."""
        if not self._user or self._is_on_trial:
            return False
        offers = [value.partition(" ") for name, value in headers if name == "www-authenticate"]
        digests = [_fields(rest) for scheme, _, rest in offers if scheme.lower() == "digest"]
        usable = [each for each in digests if each.get("algorithm", "MD5").upper() in _HASHES and "nonce" in each]
        if not usable and not any(scheme.lower() == "basic" for scheme, _, _ in offers):
            raise Failure("unknown_login")
        self._challenge, self._is_on_trial, self._uses = usable[0] if usable else {}, True, count(1)
        return True

    def has_worked(self) -> None:
        self._is_on_trial = False

    def header(self, method: str, uri: str) -> list[str]:
        if (challenge := self._challenge) is None:
            return []
        if not challenge:
            return [f"Authorization: Basic {base64.b64encode(f'{self._user}:{self._password}'.encode()).decode()}"]

        def digest(*parts: str) -> str:
            name = _HASHES[challenge.get("algorithm", "MD5").upper()]
            return hashlib.new(name, ":".join(parts).encode()).hexdigest()

        counter = {"nc": f"{next(self._uses):08x}", "cnonce": secrets.token_hex(8), "qop": "auth"}
        counter = counter if "qop" in challenge else {}
        secret = digest(self._user, challenge.get("realm", ""), self._password)
        proof = digest(secret, challenge["nonce"], *counter.values(), digest(method, uri))
        echoed = {name: challenge[name] for name in ("realm", "nonce", "opaque", "algorithm") if name in challenge}
        fields = {"username": self._user, **echoed, "uri": uri, "response": proof, **counter}
        bare = ("algorithm", "nc", "qop")
        pairs = (f"{name}={value}" if name in bare else f'{name}="{value}"' for name, value in fields.items())
        return [f"Authorization: Digest {', '.join(pairs)}"]


def _split(data: bytes) -> tuple[bytes, bytes, bytes]:
    """The whole packets and messages in `data`, the messages alone, and what is not whole yet.

    Stray bytes are left out, since FFmpeg loses some frames before it finds the next packet.
    """
    whole, messages, position = [], b"", 0
    while packet := _PACKET.search(data, position):
        if (end := packet.end(1) + int.from_bytes(packet[1])) > len(data):
            break
        if b"RTSP/1.0" in (between := data[position : packet.start()]):
            whole.append(between)
            messages += between
        whole.append(data[packet.start() : end])
        position = end
    return b"".join(whole), messages, data[position:][-_BUFFER_BYTES:]


def _headers(lines: bytes) -> Headers:
    pairs = (line.decode("latin-1").partition(":") for line in lines.splitlines())
    return [(name.lower(), value.strip()) for name, _, value in pairs if re.fullmatch(r"[A-Za-z0-9-]+", name)]


def _fields(text: str) -> dict[str, str]:
    pairs = (each.partition("=") for each in parse_http_list(text))
    return {name.strip().lower(): value.strip('" ') for name, _, value in pairs}


def _message(lines: list[str]) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode("latin-1", "replace")
