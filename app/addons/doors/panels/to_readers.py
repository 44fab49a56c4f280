"""Facegate as the controller of card readers: it takes their cards, and shows the result."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

import osdp
from osdp import commands, events

from app.addons.doors.panels.line import FRESH_SECONDS, HANDSHAKE_SECONDS, NEVER, SETTLE_SECONDS, Buffer, Line, Link
from app.addons.doors.panels.settings import OsdpDevice


class _Controller(osdp.ControlPanel):
    def stop(self) -> None:
        """The line refreshes it, so it has no thread to stop."""


@dataclass
class _Reader(Link):
    steady_at: float = NEVER  # when it last had nothing to report: any card was shown after that
    restarted_at: float = NEVER


class ReaderLine(Line):
    """Facegate is the controller of its card readers. `on_card(line, door_id, bits)` must return at once."""

    def __init__(
        self, device: OsdpDevice, may_act: Callable[[], bool], on_card: Callable[["ReaderLine", int, str], None]
    ) -> None:
        super().__init__(device, may_act)
        self._on_card = on_card
        self._results: deque[tuple[int, bool]] = deque()
        self._readers: dict[int, _Reader] = {}
        self._buffer = Buffer()
        self._library: _Controller | None = None
        self._started_with: object = None

    def show(self, door_id: int, opened: bool) -> None:
        """Tell the person at the reader, with its light and beeper."""
        self._results.append((door_id, opened))

    def _exchange(self, received: bytes) -> bytes:
        if not (library := self._follow()):
            return b""
        while self._results:
            door_id, opened = self._results.popleft()
            if (reader := self._readers.get(door_id)) and reader.is_secure:
                for command in _signals(opened):
                    library.submit_command(reader.end.device.address, command)
        self._buffer.incoming += received
        library.ctx.refresh()
        for door_id, reader in self._readers.items():
            self._hear(library, door_id, reader)
        reply, self._buffer.outgoing = bytes(self._buffer.outgoing), bytearray()
        return reply

    def _hear(self, library: _Controller, door_id: int, reader: _Reader) -> None:
        address, moment, has_news = reader.end.device.address, monotonic(), False
        while event := library.get_event(address, timeout=-1):
            has_news = True
            if isinstance(event, events.Notification):
                reader.note(event)
                if reader.is_secure and reader.steady_at == NEVER and not reader.end.was_online:
                    reader.steady_at = moment
            elif isinstance(event, events.CardRead) and reader.is_secure:
                if moment - reader.steady_at < FRESH_SECONDS:
                    self._on_card(self, door_id, "".join(f"{byte:08b}" for byte in event.data)[: event.bits])
                else:
                    self.show(door_id, opened=False)  # it was shown during an outage, and its holder may have left
        if (counted := library.get_metrics(address)) and counted.packets_received:
            if moment - reader.heard_at > FRESH_SECONDS:
                reader.changed_at = moment
            reader.heard_at = moment
            if reader.is_secure and not has_news and moment - reader.changed_at > SETTLE_SECONDS:
                reader.steady_at = moment
        # By itself, the library would wait five minutes before it tried again.
        if not library.is_pd_enabled(address):
            library.enable_pd(address)
        elif not reader.is_secure and moment - max(reader.changed_at, reader.restarted_at) > HANDSHAKE_SECONDS:
            reader.restarted_at = moment
            library.disable_pd(address)

    def _follow(self) -> _Controller | None:
        ends = self.ends
        wanted = {door_id: (end.device.end, end.installing) for door_id, end in ends.items()}
        if wanted != self._started_with:
            self._release()
            steady_at = {door_id: reader.steady_at for door_id, reader in self._readers.items()}
            self._links = self._readers = {
                door_id: _Reader(end, monotonic(), steady_at=steady_at.get(door_id, NEVER))
                for door_id, end in ends.items()
            }
            # Without EnforceSecure, the library tries the default key, and then gives the reader its own.
            infos = [
                reader.info(self._buffer, [] if reader.end.installing else [osdp.LibFlag.EnforceSecure])
                for reader in self._readers.values()
            ]
            self._library, self._started_with = _Controller(infos) if infos else None, wanted
        return self._library

    def _release(self) -> None:
        if self._library:
            self._library.teardown()
        self._library = self._started_with = None


def _signals(opened: bool) -> list[osdp.Command]:
    """Green for three seconds with one beep, or red for two with three. Times are in tenths of a second."""
    colour = osdp.LEDColor.Green if opened else osdp.LEDColor.Red
    light = commands.TemporaryLEDParams(on_color=colour, on_count=10, timer_count=30 if opened else 20)
    return [commands.LED(temporary=light), commands.Buzzer(on_count=1, off_count=1, rep_count=1 if opened else 3)]
