"""Who may pass a door, when, and with what."""

from collections.abc import Collection
from datetime import date, datetime, timedelta
from typing import Annotated, Literal, NamedTuple, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from app.services.common.fields import Input, Line, Reason, TimeZone, written_as
from app.services.state.subject import EntryRow, Status, SubjectRow, status_of

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
Factor = Literal["face", "badge"]
Factors = Annotated[
    list[Factor], Field(min_length=1, max_length=2), AfterValidator(lambda factors: sorted(set(factors), reverse=True))
]
Start = Annotated[str, written_as("([01][0-9]|2[0-3]):[0-5][0-9]", "send a time such as 08:00")]
Until = Annotated[str, written_as("(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)", "send a time such as 18:00, or 24:00")]
EVERYONE = "everyone"

_REASON_FOR: dict[Status, Reason] = {
    "suspended": "suspended",
    "not_yet_valid": "out_of_date",
    "expired": "out_of_date",
    "no_consent": "no_consent",
}


class Rule(Input):
    """Admits one group. Without `days`, `from` or `until`, it has no such limit."""

    model_config = ConfigDict(serialize_by_alias=True)

    group: Line = Field(examples=["staff"])
    days: Annotated[list[Day], Field(min_length=1, max_length=7)] | None = Field(None, examples=[["mon", "tue"]])
    """The days on which the window begins. A holiday closes a rule that has days."""
    start: Start | None = Field(None, alias="from", examples=["08:00"])
    until: Until | None = Field(None, examples=["18:00"])
    """The first minute that is outside. Earlier than `from`, it means the next day."""
    require: Factors | None = Field(None, examples=[None])
    """In place of the door's. With `["badge"]`, the face is not looked at."""
    in_lockdown: bool = False
    """It also admits while the door is locked down."""

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if (self.start or "00:00") == self.until:
            raise ValueError("from and until are equal. For a whole day, leave both out")
        return self

    def names(self, groups: Collection[str]) -> bool:
        return self.group.casefold() in (EVERYONE, *(group.casefold() for group in groups))

    def is_open(self, local: datetime, holidays: Collection[date]) -> bool:
        """Whether `local`, a time on the door's own clock, lies in this rule's window."""
        start, until, clock, today = self.start or "00:00", self.until or "24:00", f"{local:%H:%M}", local.date()
        if start <= clock and (clock < until or until < start):
            began = today
        elif clock < until < start:
            began = today - timedelta(days=1)
        else:
            return False
        if self.days is None:
            return True
        return get_args(Day)[began.weekday()] in self.days and began not in holidays and today not in holidays


def _with_face(factors: list[Factor]) -> list[Factor]:
    if "face" not in factors:
        raise ValueError('must be ["face"] or ["face", "badge"]. To admit by badge alone, give a rule its own require')
    return factors


Rules = Annotated[list[Rule], Field(max_length=100, examples=[[{"group": "staff"}]])]


class Ruling(NamedTuple):
    reason: Reason | None  # None if the person may pass
    rule: Rule | None = None  # the one that admits them


class Admission(Input):
    """The settings of a door that say whether a known person may pass."""

    rules: Rules = []
    """Someone may pass if one rule admits them. With no rule, nobody may."""
    timezone: TimeZone | None = Field(None, examples=["Europe/Berlin"])
    """Required with hours, days or holidays."""
    holidays: list[date] = Field([], max_length=1000)
    require: Annotated[Factors, AfterValidator(_with_face)] = ["face"]
    """For the rules that have no `require` of their own."""
    locked_down: bool = False
    """Only the rules with `in_lockdown` admit anyone."""

    @property
    def needs_clock(self) -> bool:
        return bool(self.holidays) or any(rule.days or rule.start or rule.until for rule in self.rules)

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(ZoneInfo(self.timezone or "UTC"))

    def factors(self, rule: Rule) -> list[Factor]:
        return rule.require or self.require

    def in_force(self, moment: datetime) -> list[Rule]:
        """The rules that admit anyone at `moment`."""
        local = self.local(moment)
        return [
            rule for rule in self.rules if rule.is_open(local, self.holidays) and rule.in_lockdown >= self.locked_down
        ]

    def needs_badge(self, moment: datetime) -> bool:
        """Whether a face alone admits nobody at `moment`, and a badge could."""
        return all("badge" in each for each in [*map(self.factors, self.in_force(moment))] or [self.require])

    def ruling(self, person: EntryRow | SubjectRow, moment: datetime, shown: Collection[Factor]) -> Ruling:
        """Whether `person`, who has proved who they are with `shown`, may pass at `moment`."""
        theirs = [rule for rule in self.in_force(moment) if rule.names(person.groups)]
        if self.locked_down and not theirs:
            return Ruling("locked_down")
        met = [rule for rule in theirs if all(factor in shown for factor in self.factors(rule))]
        status = status_of(person, moment)
        if status == "no_consent":  # the consent is to the use of their face
            met = [rule for rule in met if self.factors(rule) == ["badge"]]
        if met and status in ("active", "no_consent"):
            return Ruling(None, min(met, key=lambda rule: (len(self.factors(rule)), "badge" in self.factors(rule))))
        if status != "active":
            return Ruling(_REASON_FOR[status])
        if theirs:
            return Ruling("no_face" if "badge" in shown else "badge_required")
        return Ruling("outside_hours" if any(rule.names(person.groups) for rule in self.rules) else "not_in_group")
