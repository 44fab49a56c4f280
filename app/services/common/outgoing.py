"""Connections to webhooks, cameras and relays: only to addresses that passed the guard, with no proxy or redirect."""

import hashlib
import re
import socket
import ssl
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Annotated, Any, Self

import httpx
from pydantic import AfterValidator, Field

from app.clock import now
from app.errors import Invalid

TIMEOUT_SECONDS = 5.0
_MAX_CHALLENGE_BYTES = 64 * 1024
_DISCARD_UNSENT = struct.pack("ii", 1, 0)  # SO_LINGER, on, for no time

# Cloud metadata services that lie outside the link-local ranges.
_METADATA = {ip_address("fd00:ec2::254"), ip_address("fd20:ce::254"), ip_address("100.100.100.200")}
_NAT64 = ip_network("64:ff9b::/96")

MASK = "***"
# A password, a user name that stands alone and so is a token, or a query value whose name suggests a secret.
_PASSWORD = re.compile(r"^(\s*\w+://(?:[^/?#:]*:)?)[^/?#]+(?=@)")
_SECRET_NAME = r"[^&=]*(?:pass|pwd|token|secret|key|auth|sig)[^&=]*|code|pin"
_SECRET_IN_QUERY = re.compile(rf"([?&](?:{_SECRET_NAME})=)[^&#]+", re.IGNORECASE)
_MASKED_SECRET = re.compile(r"[:/=]\*\*\*(@|&|#|$)")


def masked(url: str) -> str:
    """`url` as it may be shown: each secret in it replaced by `MASK`."""
    return _SECRET_IN_QUERY.sub(rf"\1{MASK}", _PASSWORD.sub(rf"\1{MASK}", url))


def refuse_masked(url: str) -> None:
    if _MASKED_SECRET.search(url):
        raise Invalid("invalid_url", f"url: {MASK} hides a secret. To change an address, send its secret again.")


def parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
        usable = url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 2**16
    except (httpx.InvalidURL, UnicodeError):
        usable = False
    if not usable:
        raise Invalid("invalid_url", "A webhook's url must look like https://host/path.")
    return url


def permitted_addresses(url: httpx.URL) -> list[str]:
    """The host's IP addresses, or none if it is unknown. Connect to these, so that DNS cannot change."""
    host = url.raw_host.decode().partition("%")[0]
    try:
        found = [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []
    if any(_is_forbidden(ip_address(address)) for address in found):
        raise Invalid("forbidden_address", "Link-local, multicast and cloud metadata addresses cannot be webhooks.")
    return list(dict.fromkeys(found))


def _is_forbidden(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_link_local or address.is_multicast or address.is_unspecified or address in _METADATA


def _plain_fingerprint(text: str) -> str:
    digits = re.sub(r"^sha-?256( fingerprint)?[=:]|[\s:]", "", text.strip().lower())
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise ValueError("must be the SHA-256 of the device's certificate: 64 hex digits, with or without colons")
    return digits


Fingerprint = Annotated[str, Field(max_length=200), AfterValidator(_plain_fingerprint)]


class Failure(Exception):
    """Why a device could not be used. It holds no address or secret. `fingerprint` is of an untrusted certificate."""

    def __init__(self, cause: str, fingerprint: str | None = None) -> None:
        super().__init__(cause)
        self.cause, self.fingerprint = cause, fingerprint


@contextmanager
def failures() -> Iterator[None]:
    """Turn any error of a connection into a `Failure`. The error is dropped, since its text may hold the address."""
    try:
        yield
    except Invalid:
        raise Failure("forbidden_address") from None
    except ssl.SSLCertVerificationError:
        raise Failure("untrusted_certificate") from None
    except (OSError, httpx.ConnectError, httpx.ConnectTimeout):
        raise Failure("unreachable") from None
    except httpx.TimeoutException:
        raise Failure("no_answer") from None
    except httpx.HTTPError:
        raise Failure("bad_answer") from None


@cache
def tls_context() -> ssl.SSLContext:
    """Trusts the system's certificate authorities, which is where a site adds its own."""
    return ssl.create_default_context()


class _DeviceTrust(ssl.SSLContext):
    """Accepts only the certificate with `fingerprint` or, without one, only what `tls_context` accepts."""

    fingerprint: str | None

    @classmethod
    def pinning(cls, fingerprint: str | None) -> Self:
        trust = cls(ssl.PROTOCOL_TLS_CLIENT)
        trust.check_hostname, trust.verify_mode, trust.fingerprint = False, ssl.CERT_NONE, fingerprint
        return trust

    def wrap_socket(self, sock: socket.socket, *_: Any, **options: Any) -> ssl.SSLSocket:
        if self.fingerprint is None:
            peer = sock.getpeername()[:2]
            with suppress(ssl.SSLCertVerificationError):
                return tls_context().wrap_socket(sock, **options)
            sock = socket.create_connection(peer, TIMEOUT_SECONDS)  # a failed handshake does not show the certificate
        secured = super().wrap_socket(sock, **options)
        seen = hashlib.sha256(secured.getpeercert(binary_form=True) or b"").hexdigest()
        if seen == self.fingerprint:
            return secured
        secured.close()
        raise Failure("untrusted_certificate", seen)


def connect(url: httpx.URL, port: int, *, tls: bool = False, fingerprint: str | None = None) -> socket.socket:
    """A socket to the first address of `url` that accepts. Raises Failure."""
    with failures():
        for address in resolve(url):
            try:
                plain = socket.create_connection((address, port), TIMEOUT_SECONDS)
            except OSError:
                continue
            if not tls:
                return plain
            with plain:  # TLS takes over its descriptor
                return _DeviceTrust.pinning(fingerprint).wrap_socket(plain, server_hostname=url.raw_host.decode())
    raise Failure("unreachable")


def resolve(url: httpx.URL) -> list[str]:
    """The addresses to connect to. Call it inside `failures()`."""
    if addresses := permitted_addresses(url):
        return addresses
    raise Failure("unreachable")


def read_at_most(reply: httpx.Response, limit: int) -> bytes:
    """The body of `reply`, cut after `limit` bytes. The reply is then closed."""
    body = bytearray()
    for chunk in reply.iter_raw():
        body += chunk
        if len(body) >= limit:
            break
    reply.close()
    return bytes(body[:limit])


class HttpClient:
    """Sends requests to one host. `credentials` are sent only if it asks, as Basic or Digest.

    Nothing is sent after `deadline`, or to a certificate other than `fingerprint`. Use it in one thread, inside
    `failures()`; only `abort` may be called from another.
    """

    def __init__(
        self,
        credentials: tuple[str, str] | None = None,
        deadline: datetime | None = None,
        fingerprint: str | None = None,
        read_seconds: float = TIMEOUT_SECONDS,
    ) -> None:
        self._credentials, self._deadline, self._read_seconds = credentials, deadline, read_seconds
        self._auth = httpx.Auth()
        self._transport = httpx.HTTPTransport(verify=_DeviceTrust.pinning(fingerprint), trust_env=False)
        self._addresses: list[str] = []
        self._socket: socket.socket | None = None  # a duplicate, which stays usable once TLS wraps the original
        self._aborted = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._transport.close()
        self._hold(None)

    def send(self, request: httpx.Request) -> httpx.Response:
        """The reply, with its body unread."""
        request.headers.setdefault("user-agent", "Facegate")
        reply = self._send_once(next(self._auth.auth_flow(request)))
        if reply.status_code != 401 or self._credentials is None:
            return reply
        read_at_most(reply, _MAX_CHALLENGE_BYTES)
        return self._send_once(self._answer(reply, request, self._credentials))

    def abort(self) -> None:
        """End the current request at once, and refuse further ones. Bytes not yet delivered are discarded."""
        with self._lock, suppress(OSError):
            self._aborted = True
            if self._socket:
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _DISCARD_UNSENT)
                self._socket.shutdown(socket.SHUT_RDWR)

    def _answer(self, challenge: httpx.Response, request: httpx.Request, credentials: tuple[str, str]) -> httpx.Request:
        offers = challenge.headers.get_list("www-authenticate")
        if not any(offer.lower().startswith("digest ") for offer in offers):
            self._auth = httpx.BasicAuth(*credentials)
            return next(self._auth.auth_flow(request))
        self._auth = httpx.DigestAuth(*credentials)
        flow = self._auth.auth_flow(request)
        challenge.request = next(flow)
        try:
            return flow.send(challenge)
        except (KeyError, ValueError, NotImplementedError):
            raise httpx.RemoteProtocolError("The Digest challenge is malformed or not supported.") from None

    def _send_once(self, request: httpx.Request) -> httpx.Response:
        """Tries the next address only if no connection was made, so a request never arrives twice."""
        self._addresses = self._addresses or resolve(request.url)
        for address in self._addresses[:-1]:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return self._send_to(address, request)
        return self._send_to(self._addresses[-1], request)

    def _send_to(self, address: str, request: httpx.Request) -> httpx.Response:
        last_step = "send_request_body.started" if request.content else "send_request_headers.started"

        def trace(step: str, info: dict[str, Any]) -> None:
            if step.endswith("connect_tcp.complete"):
                self._hold(info["return_value"].get_extra_info("socket").dup())
            elif step.endswith(("connect_tcp.started", "send_request_headers.started", last_step)):
                self._refuse_if_late()

        extensions = {
            "sni_hostname": request.url.raw_host.decode(),
            "timeout": httpx.Timeout(TIMEOUT_SECONDS, read=self._read_seconds).as_dict(),
            "trace": trace,
        }
        url = request.url.copy_with(host=address)
        pinned = httpx.Request(
            request.method, url, headers=request.headers, stream=request.stream, extensions=extensions
        )
        return self._transport.handle_request(pinned)

    def _refuse_if_late(self) -> None:
        if self._aborted or (self._deadline and now() >= self._deadline):
            raise Failure("too_late")

    def _hold(self, duplicate: socket.socket | None) -> None:
        with self._lock:
            if self._socket:
                self._socket.close()
            self._socket = duplicate
