"""One OSDP line, in a thread of its own. libosdp speaks the protocol; this moves its bytes and keeps its deadlines."""

import logging
import os
import selectors
import socket
import struct
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

import httpx
import osdp
import serial
from osdp import commands, events

from app.addons.doors.panels.settings import OsdpDevice
from app.clock import back_off
from app.services.common import outgoing
from app.services.common.background import Loop
from app.services.common.outgoing import Failure

TICK_SECONDS = 0.02  # OSDP wants attention at least every 50 ms
SILENCE_SECONDS = 8.0  # after this long, OSDP takes the other end for offline
HANDSHAKE_SECONDS = 3.0
FRESH_SECONDS = 3.0  # a card is passed on only over a line that worked this recently
SETTLE_SECONDS = 0.25  # after an outage, a reader first reports what it read meanwhile
NEVER = float("-inf")

log = logging.getLogger(__name__)
osdp.set_log_handler(lambda _address, _level, message, *_: log.debug("OSDP: %s", message))


class End(NamedTuple):
    """One door's address on a line."""

    device: OsdpDevice
    installing: bool
    was_online: bool


class Buffer(osdp.Channel):
    """What the library reads and writes. It never touches the port."""

    def __init__(self) -> None:
        self.incoming, self.outgoing = bytearray(), bytearray()

    def read(self, max_bytes: int) -> bytes:
        data, self.incoming = self.incoming[:max_bytes], self.incoming[max_bytes:]
        return bytes(data)

    def write(self, buf: bytes) -> int:
        self.outgoing += buf
        return len(buf)

    def flush(self) -> None:
        self.incoming.clear()


@dataclass
class Link:
    """What is known of the device at the other end of one address."""

    end: End
    changed_at: float  # when the secure channel last came up or went down, or a silence ended
    is_secure: bool = False  # with the door's own key
    heard_at: float = NEVER

    def note(self, notice: commands.Notification | events.Notification) -> None:
        if notice.type is osdp.NotificationType.SecureChannelStatus:
            is_secure = notice.active and not notice.scbk_d
        else:
            is_gone = notice.type == osdp.NotificationType.PeripheralDeviceStatus and not notice.online
            is_secure = self.is_secure and not is_gone
        if is_secure != self.is_secure:
            self.is_secure, self.changed_at = is_secure, monotonic()

    def info(self, buffer: Buffer, flags: list[osdp.LibFlag]) -> osdp.PDInfo:
        device = self.end.device
        flags = [osdp.LibFlag.EnableNotification, *flags]
        return osdp.PDInfo(device.address, buffer, bytes.fromhex(device.key), flags=flags, baud_rate=device.baud)


class Line(Loop):
    """Keeps the port open while `may_act()`. Another thread keeps `ends`, by the id of each door, up to date."""

    def __init__(self, device: OsdpDevice, may_act: Callable[[], bool]) -> None:
        super().__init__("OSDP line", self._serve, TICK_SECONDS)
        self.ends: Mapping[int, End] = {}
        self._device, self._may_act = device, may_act
        self._links: Mapping[int, Link] = {}
        self._fault: str | None = None  # why the port is closed
        self._failures = 0

    def causes(self) -> dict[int, str | None]:
        """By door: why its device is offline, or None if it is online. One in mid-handshake is left out."""
        if self._fault:
            return dict.fromkeys(self.ends, self._fault)
        causes: dict[int, str | None] = {}
        for door_id, link in self._links.items():
            is_silent = monotonic() - link.heard_at > SILENCE_SECONDS
            if monotonic() - link.changed_at > (SETTLE_SECONDS if link.is_secure else HANDSHAKE_SECONDS):
                causes[door_id] = "silent" if is_silent else None if link.is_secure else "not_secure"
        return causes

    def _exchange(self, received: bytes) -> bytes:
        """Hand what has arrived to the library, and return what it wants to send."""
        raise NotImplementedError

    def _while_closed(self) -> None:
        """Called between attempts to open the port."""

    def _release(self) -> None:
        raise NotImplementedError

    def _serve(self) -> None:
        """The library's state outlives a lost connection, so that a short cut does not end the other end's session."""
        try:
            while not self.stopping.is_set():
                self.stopping.wait(self._serve_one_connection())
        finally:
            self._release()

    def _serve_one_connection(self) -> float:
        """Returns the seconds to wait before the next."""
        try:
            if self._may_act():
                with ExitStack() as stack:
                    self._pump(_open(self._device, stack), stack.enter_context(selectors.DefaultSelector()))
        except Failure as failure:
            self._fault, self._failures = failure.cause, self._failures + 1
            self._while_closed()
        return back_off(self._failures, 0.25, 2)

    def _pump(self, port: int, selector: selectors.BaseSelector) -> None:
        selector.register(port, selectors.EVENT_READ)
        self._fault = None
        try:
            while self._may_act() and not self.stopping.is_set():
                received = b""
                if selector.select(TICK_SECONDS):
                    if not (received := os.read(port, 4096)):
                        raise Failure("dropped")
                    self._failures = 0
                if (reply := self._exchange(received)) and os.write(port, reply) < len(reply):
                    raise Failure("dropped")
        except OSError:
            raise Failure("dropped") from None


def _open(device: OsdpDevice, stack: ExitStack) -> int:
    """A descriptor that never blocks. Closing it discards what has not left yet, so that nothing arrives late."""
    if device.is_serial:
        try:
            port = stack.enter_context(serial.Serial(device.url, device.baud, timeout=0, exclusive=True))
        except (OSError, ValueError):
            raise Failure("port_unavailable") from None
        stack.callback(_discard_unsent, port)
        return port.fileno()
    url = httpx.URL(device.url)
    connection = stack.enter_context(outgoing.connect(url, url.port or 0))
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # or a converter's restart would go unnoticed
    for option in ("TCP_KEEPIDLE", "TCP_KEEPINTVL", "TCP_KEEPCNT"):
        if hasattr(socket, option):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), 3)
    return connection.fileno()


def _discard_unsent(port: serial.Serial) -> None:
    with suppress(Exception):  # termios has an error of its own for a port that was unplugged
        port.reset_output_buffer()
