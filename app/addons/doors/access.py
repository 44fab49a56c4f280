"""What a door would answer, and what it asks for. Nothing here needs a photo or logs an event."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from pydantic import Field
from sqlalchemy import Connection, select

from app.addons.doors.doors import all_doors
from app.addons.doors.rules import Factor
from app.addons.doors.settings import Door, Policy
from app.clock import now
from app.csv_text import BOM, csv_text
from app.services.common.callers import Caller
from app.services.common.fields import Reason, Record
from app.services.common.paging import Page, Paging
from app.services.state.gallery import Gallery, find_gallery
from app.services.state.standby import on_standby
from app.services.state.subject import ALL_SUBJECTS, SubjectRow, find_subject, status_of
from app.services.state.templates import has_face
from app.storage.database import Database
from app.storage.tables import subjects

BATCH = 1000


class Access(Record):
    door: str
    allowed: bool
    reason: Reason | None
    """What the door would answer if it recognised them. A door that needs a badge refuses someone who has none."""
    rule: int | None
    """The rule that admits them, counted from 1."""
    require: list[Factor] | None
    """What that rule asks them to show."""
    local_time: datetime
    """The time that was checked, on the door's clock."""
    timezone: str | None


class Passer(Record):
    """Someone whom a door admits at some time."""

    subject: str
    name: str | None
    badge: str | None
    """Only admins see it, since a badge may be enough to open the door."""
    rules: list[int] = Field(examples=[[1]])
    """Those that admit them, counted from 1."""
    groups: list[str]
    """The groups of those rules."""
    allowed: bool
    """Whether they may pass now."""
    reason: Reason | None


class DoorStatus(Record):
    """What a kiosk needs to know about its door."""

    locked_down: bool
    standby: bool
    needs_badge: bool
    """A face alone admits nobody now."""
    takes_badge: bool
    """A badge can make a difference here."""
    badge_alone: bool
    """Some rule admits by badge, with no face."""
    enrol_by_badge: bool


@dataclass(frozen=True)
class AccessChecks:
    database: Database

    def check(self, gallery_name: str, subject: str, moment: datetime | None, door: Door | None = None) -> list[Access]:
        """The answer of `door`, or else of each door of the gallery."""
        with self.database.read() as connection:
            gallery = find_gallery(connection, gallery_name)
            person = find_subject(connection, gallery, subject)
            enrolled = is_enrolled(connection, gallery, person.id)
            doors = [door] if door else all_doors(connection, self.database.cipher, gallery.name)
        return [_access(each, person, enrolled, moment or now()) for each in doors]

    def people(self, caller: Caller, door: Door, paging: Paging) -> Page[Passer]:
        found = list(islice(self._passers(caller, door, paging.cursor or 0), paging.limit + 1))
        shown = found[: paging.limit]
        return Page(items=[passer for _, passer in shown], next_cursor=shown[-1][0] if found != shown else None)

    def people_as_csv(self, caller: Caller, door: Door) -> Iterator[str]:
        passers = (passer for _, passer in self._passers(caller, door, 0))
        yield BOM + csv_text([list(Passer.model_fields)])
        while batch := list(islice(passers, BATCH)):
            yield csv_text([[_cell(value) for _, value in passer] for passer in batch])

    def status(self, door: Door) -> DoorStatus:
        policy = door.policy
        with self.database.read() as connection:
            standby = on_standby(connection)
        asks_for_badge = "badge" in policy.require or any("badge" in policy.factors(rule) for rule in policy.rules)
        return DoorStatus(
            locked_down=policy.locked_down,
            standby=standby,
            needs_badge=policy.needs_badge(now()),
            takes_badge=asks_for_badge or policy.not_checkable == "badge" or policy.enrol_by_badge,
            badge_alone=policy.admits_badge_alone,
            enrol_by_badge=policy.enrol_by_badge,
        )

    def _passers(self, caller: Caller, door: Door, after: int) -> Iterator[tuple[int, Passer]]:
        """Each with their row's id. No connection is held between batches."""
        moment = now()
        while True:
            with self.database.read() as connection:
                gallery = find_gallery(connection, door.gallery)
                batch = ALL_SUBJECTS.add_columns(has_face(gallery)).order_by(subjects.c.id).limit(BATCH)
                rows = connection.execute(batch.where(subjects.c.gallery_id == gallery.id, subjects.c.id > after)).all()
            for *fields, enrolled in rows:
                person = SubjectRow._make(fields)
                if numbers := _rules_for(door.policy, person, enrolled, moment):
                    access = _access(door, person, enrolled, moment)
                    groups = list(dict.fromkeys(door.policy.rules[number - 1].group for number in numbers))
                    badge = person.badge if caller.is_admin else None
                    who = {"subject": person.external_id, "name": person.name, "badge": badge}
                    yield person.id, Passer(**who, rules=numbers, groups=groups, **dict(access))
            if len(rows) < BATCH:
                return
            after = rows[-1].id


def is_enrolled(connection: Connection, gallery: Gallery, subject_id: int) -> bool:
    return bool(connection.scalar(select(subjects.c.id).where(subjects.c.id == subject_id, has_face(gallery))))


def _can_show(person: SubjectRow, enrolled: bool) -> set[Factor]:
    has: dict[Factor, object] = {"face": enrolled, "badge": person.badge}
    return {factor for factor in has if has[factor]}


def _access(door: Door, person: SubjectRow, enrolled: bool, moment: datetime) -> Access:
    policy = door.policy
    reason, rule = policy.ruling(person, moment, _can_show(person, enrolled))
    if reason and not enrolled:
        reason = policy.ruling(person, moment, _can_show(person, enrolled=True)).reason or "unknown"
    return Access(
        door=door.name,
        allowed=reason is None,
        reason=reason,
        rule=policy.rules.index(rule) + 1 if rule else None,
        require=policy.factors(rule) if rule else None,
        local_time=policy.local(moment),
        timezone=policy.timezone,
    )


def _rules_for(policy: Policy, person: SubjectRow, enrolled: bool, moment: datetime) -> list[int]:
    """The numbers of the rules that admit `person` in their hours."""
    if (status := status_of(person, moment)) not in ("active", "no_consent"):
        return []
    shown = _can_show(person, enrolled and status == "active")
    numbered = enumerate(policy.rules, 1)
    return [number for number, rule in numbered if rule.names(person.groups) and shown >= set(policy.factors(rule))]


def _cell(value: object) -> object:
    if not isinstance(value, list):
        return value
    return value[0] if len(value) == 1 else ", ".join(map(str, value))
