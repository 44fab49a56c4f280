"""Facegate as a reader on a panel: it reports each card once, and never late."""

from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic

import osdp
from osdp import commands, events

from app.addons.doors.panels.card_reads import CardRead
from app.addons.doors.panels.line import FRESH_SECONDS, Buffer, End, Line, Link
from app.addons.doors.panels.settings import OsdpDevice
from app.clock import now
from app.errors import FacegateError
from app.services.common.outgoing import Failure

_CAPABILITIES = [
    (osdp.Capability.CardDataFormat, 1, 0),
    (osdp.Capability.LEDControl, 1, 1),
    (osdp.Capability.AudibleControl, 1, 1),
]


class _Peripheral(osdp.PeripheralDevice):
    def stop(self) -> None:
        """The line refreshes it, so it has no thread to stop."""


class _Emulation(Link):
    """One reader, as a panel sees it. It is started anew only when it must be: a panel may then wait for minutes."""

    _library: _Peripheral
    _is_offered: bool  # the first of `cards` is in the library's queue
    _is_lax: bool  # the library was started in install mode
    _last_reply: bytes

    def __init__(self, end: End, settled: deque[tuple[int, str | None]], store: Callable[..., None]) -> None:
        super().__init__(end, monotonic())
        self.cards: deque[CardRead] = deque()
        self._settled, self._store = settled, store
        self._asked = end  # it lags behind `end` just after the panel has set a key
        self._buffer = Buffer()
        self._start()

    def follow(self, asked: End) -> None:
        if asked != self._asked:
            is_new = asked.device.end != self.end.device.end or asked.installing > self.end.installing
            self.end = self._asked = asked
            if is_new:
                self._restart()
        if self._is_lax and not (self.end.installing or self.is_secure) and monotonic() - self.changed_at > 1:
            self._restart()

    def exchange(self, received: bytes) -> bytes:
        self._buffer.incoming += received
        for _ in range(4 if received else 1):  # a refresh reads one packet, and some are for other addresses
            self._offer_card()
            was_sent, written = bool(self.cards and self.cards[0].is_sent), len(self._buffer.outgoing)
            self._library.ctx.refresh()
            if reply := bytes(self._buffer.outgoing[written:]):
                # A panel that missed a reply asks for the same one again. Any other shows that it has the card.
                if was_sent and reply != self._last_reply:
                    self._finish(None if self.is_secure else "no_answer")
                self.heard_at, self._last_reply = monotonic(), reply
        while self._library.get_command(timeout=-1):
            pass
        reply, self._buffer.outgoing = bytes(self._buffer.outgoing), bytearray()
        return reply

    def drop_unsent(self, cause: str) -> None:
        while self.cards and not self.cards[0].is_sent:
            self._finish(cause)

    def release(self) -> None:
        self._library.teardown()

    def _offer_card(self) -> None:
        while self.cards and now() >= self.cards[0].deadline:
            if self.cards[0].is_sent:  # it may be stuck on the way, and the library would repeat it when asked
                self._restart()
                raise Failure("dropped")
            is_polled_plainly = not self.is_secure and monotonic() - self.heard_at <= FRESH_SECONDS
            self._finish("not_secure" if is_polled_plainly else "not_polled")
        is_ready = self.is_secure and monotonic() - self.heard_at < FRESH_SECONDS
        if self._is_offered and not is_ready:
            self._withdraw()
        elif self.cards and is_ready and not self._is_offered and not self.cards[0].is_sent:
            bits = self.cards[0].bits
            size = -(-len(bits) // 8)
            data = int(bits.ljust(8 * size, "0"), 2).to_bytes(size)
            kind = osdp.CardFormat.Unspecified if self.end.device.format == "raw" else osdp.CardFormat.Wiegand
            self._is_offered = self._library.submit_event(events.CardRead(format=kind, data=data, bits=len(bits)))

    def _finish(self, cause: str | None) -> None:
        self._withdraw()
        self._settled.append((self.cards.popleft().id, cause))

    def _withdraw(self) -> None:
        self._library.flush_events()
        self._is_offered = False

    def _start(self) -> None:
        self.is_secure, self.changed_at, self._is_offered, self._last_reply = False, monotonic(), False, b""
        self._is_lax = self.end.installing
        info = self.info(self._buffer, [osdp.LibFlag.InstallMode if self._is_lax else osdp.LibFlag.EnforceSecure])
        capabilities = osdp.PDCapabilities([*_CAPABILITIES])
        self._library = _Peripheral(info, capabilities, osdp.LogLevel.Info, self._on_command, self._on_completion)

    def _restart(self) -> None:
        if self.cards and self.cards[0].is_sent:
            self._finish("no_answer")
        self.release()
        self._buffer = Buffer()
        self._start()

    def _on_completion(self, _event: osdp.Event, status: osdp.CompletionStatus) -> None:
        self._is_offered = False
        if self.cards and status is osdp.CompletionStatus.Ok:
            self.cards[0].is_sent = True

    def _on_command(self, command: osdp.Command) -> osdp.Command | None:
        match command:
            case commands.Notification():
                self.note(command)
            case commands.Status(type=osdp.StatusReportType.Local):
                return commands.Status(type=command.type, report=bytes(2))  # no tamper, and no power fault
            case commands.Keyset(data=key) if self.is_secure or self.end.installing:
                try:
                    self._store(self.end.device, key.hex())
                except FacegateError:
                    raise osdp.NakError(osdp.NakCode.Record) from None
                device = self.end.device.model_copy(update={"key": key.hex()})
                self.end, self.changed_at = self.end._replace(device=device, installing=False), monotonic()
            case commands.LED() | commands.Buzzer():
                pass
            case _:
                raise osdp.NakError(osdp.NakCode.Record)
        return None


class PanelLine(Line):
    """Facegate is a reader on it. Cards go into `waiting`, and come out of `settled`."""

    def __init__(
        self, device: OsdpDevice, may_act: Callable[[], bool], store_key: Callable[[int, OsdpDevice, str], None]
    ) -> None:
        super().__init__(device, may_act)
        self.waiting: deque[CardRead] = deque()
        self.settled: deque[tuple[int, str | None]] = deque()  # a card's id, and why the panel did not get it
        self._store_key = store_key
        self._readers: dict[int, _Emulation] = {}

    def _exchange(self, received: bytes) -> bytes:
        self._follow()
        return b"".join(reader.exchange(received) for reader in self._readers.values())

    def _while_closed(self) -> None:
        self._follow()
        for reader in self._readers.values():
            reader.drop_unsent("line_offline")

    def _release(self) -> None:
        self.ends = {}
        self._follow()

    def _follow(self) -> None:
        ends = self.ends
        for door_id in self._readers.keys() - ends.keys():
            self._readers[door_id].drop_unsent("line_offline")
            self._readers.pop(door_id).release()
        for door_id, end in ends.items():
            if door_id not in self._readers:
                self._readers[door_id] = _Emulation(end, self.settled, partial(self._store_key, door_id))
            self._readers[door_id].follow(end)
        self._links = dict(self._readers)
        while self.waiting:
            card = self.waiting.popleft()
            if reader := self._readers.get(card.door_id):
                reader.cards.append(card)
            else:
                self.settled.append((card.id, "line_offline"))
