"""Shares the OSDP lines among the replicas, and joins each to its doors: cards in, cards out, and health."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy import select

from app.addons.doors.cameras.badges import show_badge
from app.addons.doors.doors import Doors
from app.addons.doors.entry import Entry
from app.addons.doors.outcome import Attempt
from app.addons.doors.panels.card_reads import POLL_SECONDS, QUEUED, badges_of, settle_card, take_cards
from app.addons.doors.panels.cards import BadCard
from app.addons.doors.panels.health import is_installing, record_health
from app.addons.doors.panels.line import End, Line
from app.addons.doors.panels.settings import OsdpDevice, SerialSettings, Side
from app.addons.doors.panels.to_panel import PanelLine
from app.addons.doors.panels.to_readers import ReaderLine
from app.addons.doors.settings import Door
from app.addons.doors.tables import line_states
from app.clock import now
from app.services.common.background import Loop, logging_failures
from app.services.common.callers import SERVICE, Caller
from app.services.work.duties import Duty, Shifts
from app.storage.patience import DOOR, PROMPT, waiting

IDLE_SECONDS = 0.25


class Lines:
    def __init__(self, doors: Doors, entry: Entry) -> None:
        self._doors, self._entry, self._database, self._serial = doors, entry, doors.database, SerialSettings()
        self._shifts: Shifts[Line] = Shifts(doors.database)
        self._served: Mapping[int, Door] = {}
        self._courier = Loop("Passing cards to panels", self._pass_cards, 0).start()

    def follow(self, doors: Sequence[Door]) -> None:
        """Serve those lines of `doors` that no other process does. Call it every second, from one thread."""
        self._served = {door.id: door for door in doors}
        on_line: dict[str, list[tuple[Door, Side, OsdpDevice]]] = defaultdict(list)
        for door in doors:
            for side, device in door.osdp_devices.items():
                on_line[f"line {device.url}"].append((door, side, device))
        self._shifts.follow(
            {
                name: Duty((side, device.baud), partial(self._new_line, side, device))
                for name, [(_, side, device), *_] in on_line.items()
                if self._serial.allows(device)
            }
        )
        with self._database.read() as connection:
            states = {(row.door_id, row.side): row for row in connection.execute(select(line_states))}
        for name, line in self._shifts.running.items():
            ends, causes = {}, line.causes()
            for door, side, device in on_line[name]:
                state = states.get((door.id, side))
                end = ends[door.id] = End(device, is_installing(state), bool(state and state.was_online))
                if door.id in causes and line.ends.get(door.id) == end:
                    record_health(self._database, door, side, state, causes[door.id])
            line.ends = ends

    def hand_back(self) -> None:
        self._shifts.hand_back()
        self._courier.stop()

    def _new_line(self, side: Side, device: OsdpDevice, may_act: Callable[[], bool]) -> Line:
        if side == "relay":
            return PanelLine(device, may_act, self._doors.set_key)
        return ReaderLine(device, may_act, self._on_card)

    def _pass_cards(self) -> float | None:
        lines = [line for line in self._shifts.running.values() if isinstance(line, PanelLine)]
        if not lines:
            return IDLE_SECONDS
        QUEUED.wait(POLL_SECONDS)
        QUEUED.clear()
        line_of = {door_id: line for line in lines for door_id in line.ends}
        with waiting(PROMPT):
            for card in take_cards(self._database, line_of):
                line_of[card.door_id].waiting.append(card)
            for line in lines:
                while line.settled:
                    settle_card(self._database, *line.settled.popleft())
        return None

    def _on_card(self, line: ReaderLine, door_id: int, bits: str) -> None:
        caller = replace(SERVICE, asked_at=now())

        def run() -> None:
            opened = False
            with logging_failures("Deciding on a card"), waiting(DOOR):
                opened = self._opens(caller, self._served[door_id], bits)
            line.show(door_id, opened)

        threading.Thread(target=run, name="Card", daemon=True).start()

    def _opens(self, caller: Caller, door: Door, bits: str) -> bool:
        try:
            answer = show_badge(self._entry, Attempt(caller, door, self._badge(door, bits)))
        except BadCard as error:
            self._entry.decide_unseen(Attempt(SERVICE, door, bad_card=error.cause))
            return False
        return answer.granted and answer.relay != "failed"

    def _badge(self, door: Door, bits: str) -> str:
        """The one stored badge that a card stands for. Raises BadCard."""
        reader = door.osdp_devices["reader"]
        card = reader.layout.decode(bits)
        with self._database.read() as connection:
            badges = badges_of(connection, door, reader, card)
        if len(badges) == 1:
            return badges[0]
        if badges:
            raise BadCard("several_holders")
        if card.facility == reader.facility:
            raise BadCard("no_holder")
        raise BadCard("no_facility" if reader.facility is None else "other_facility")
