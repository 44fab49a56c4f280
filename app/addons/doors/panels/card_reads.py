"""Cards on their way to a panel. Any replica may grant, and the one that owns the door's line reports the card."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from time import sleep

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from app.addons.doors.panels.cards import BadCard, Card, card_of, spellings
from app.addons.doors.panels.settings import OsdpDevice
from app.addons.doors.settings import Door
from app.addons.doors.tables import card_reads
from app.clock import now
from app.services.common.background import logging_failures
from app.services.common.outgoing import Failure
from app.services.state.subject import EntryRow
from app.storage.database import Database
from app.storage.tables import galleries, subjects

POLL_SECONDS = 0.02
ON_THE_WAY = timedelta(seconds=0.3)  # a card leaves at least this long before its grant ends
TAKEN, REPORTED = "taken", "reported"  # any other outcome is the cause of a failure
QUEUED = threading.Event()  # spares a card the wait for `take_cards`, if this process owns its line

# Built once, since they are asked many times a second.
_WAITING = select(card_reads.c.id, card_reads.c.door_id).where(
    card_reads.c.outcome.is_(None), card_reads.c.deadline > bindparam("now")
)
_OUTCOME = select(card_reads.c.outcome).where(card_reads.c.id == bindparam("read"))


@dataclass
class CardRead:
    id: int
    door_id: int
    bits: str
    deadline: datetime
    is_sent: bool = False


def badges_of(connection: Connection, door: Door, device: OsdpDevice, card: Card) -> Sequence[str]:
    """The stored badges that stand for `card`."""
    in_gallery = select(subjects.c.badge).join(galleries).where(galleries.c.name == door.gallery)
    return connection.scalars(in_gallery.where(subjects.c.badge.in_(spellings(card, device.facility)))).all()


def report_card(database: Database, door: Door, relay: OsdpDevice, person: EntryRow | None, deadline: datetime) -> None:
    """Wait until the panel has the person's badge. Raises Failure, by `deadline`, if it does not get it."""
    read_id = _queue(database, door, relay, person, deadline - ON_THE_WAY)
    QUEUED.set()
    outcome = None
    while outcome in (None, TAKEN) and now() < deadline:
        sleep(POLL_SECONDS)
        with database.read() as connection:
            outcome = connection.scalar(_OUTCOME, {"read": read_id})
    with logging_failures("Forgetting a card"), database.write(durable=False) as connection:
        left_behind = card_reads.c.deadline < now() - timedelta(minutes=1)  # by a process that was killed
        connection.execute(delete(card_reads).where((card_reads.c.id == read_id) | left_behind))
    if outcome != REPORTED:
        raise Failure("no_answer" if outcome == TAKEN else outcome or "line_offline")


def take_cards(database: Database, door_ids: Collection[int]) -> list[CardRead]:
    """The cards that wait for these doors. Each is given out once, also across a crash."""
    with database.read() as connection:
        ids = [row.id for row in connection.execute(_WAITING, {"now": now()}) if row.door_id in door_ids]
    if not ids:
        return []
    waiting = update(card_reads).where(card_reads.c.id.in_(ids), card_reads.c.outcome.is_(None))
    with database.write(urgent=True) as connection:
        rows = connection.execute(waiting.values(outcome=TAKEN).returning(card_reads)).all()
    return [CardRead(row.id, row.door_id, row.bits, row.deadline) for row in sorted(rows)]


def settle_card(database: Database, read_id: int, cause: str | None) -> None:
    with database.write(durable=False) as connection:
        connection.execute(update(card_reads).filter_by(id=read_id).values(outcome=cause or REPORTED))


def _queue(database: Database, door: Door, relay: OsdpDevice, person: EntryRow | None, deadline: datetime) -> int:
    if person is None or not person.badge:
        raise Failure("no_badge")
    try:
        card = card_of(person.badge, relay.facility)
        bits = relay.layout.encode(card)
    except BadCard as error:
        raise Failure(error.cause) from None
    if now() >= deadline:
        raise Failure("too_late")
    with database.write(durable=False) as connection:
        if len(badges_of(connection, door, relay, card)) > 1:  # the panel could take them for someone else
            raise Failure("ambiguous_badge")
        new = insert(card_reads).values(door_id=door.id, subject_id=person.id, bits=bits, deadline=deadline)
        read_id: int = connection.execute(new.returning(card_reads.c.id)).scalar_one()
    return read_id
