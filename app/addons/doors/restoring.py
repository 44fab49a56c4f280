"""What a restore keeps of a door: it admits nobody whom it refused just before."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any, get_args

from app.addons.doors.rules import EVERYONE, Rule
from app.addons.doors.tables import doors
from app.services.common.fields import LivenessMode
from app.services.state.restrictions import Kept, Stricter, Values, both, either, later, narrowed, strictest
from app.storage.bulk import sealed_columns

_WHO_AND_WHEN = {"group", "days", "start", "until"}
_MONDAY = date(2024, 1, 1)


def _stricter_policy(restored: Values, latest: Values) -> Values:
    """A setting that is not in `_STRICTER` keeps its latest value."""
    shared = {name: stricter for name, stricter in _STRICTER.items() if name in latest}
    return {**latest, **narrowed(shared, latest, restored)}


def _stricter_rules(latest: Sequence[Values], restored: Sequence[Values]) -> list[Values]:
    """Each latest rule gives way to the restored ones that lie within it, and goes if the backup lacked its group."""
    kept: list[Values] = []
    for stored in latest:
        rule = Rule.model_validate(stored)
        earlier = [(each, Rule.model_validate(each)) for each in restored]
        if any(_is_within(rule, old) for _, old in earlier):
            replacements = [stored]
        elif not (replacements := [each for each, old in earlier if _is_within(old, rule)]):
            replacements = [stored] if any(_covers_group(old, rule) for _, old in earlier) else []
        kept += [each for each in replacements if each not in kept]
    return kept


def _is_within(rule: Rule, other: Rule) -> bool:
    """Whether `other` admits everyone whom `rule` does, whenever and however it does."""
    if rule == other:
        return True
    if not _covers_group(other, rule) or (other.days and not rule.days):  # holidays close only a rule with days
        return False
    if rule.model_dump(exclude=_WHO_AND_WHEN) != other.model_dump(exclude=_WHO_AND_WHEN):
        return False
    edges = {"00:00", rule.start, rule.until, other.start, other.until} - {None, "24:00"}
    moments = (datetime.fromisoformat(f"{_MONDAY + timedelta(day)}T{edge}") for day in range(7) for edge in edges)
    cases = ((moment, holidays) for moment in moments for holidays in ([], [moment.date() - timedelta(1)]))
    return all(other.is_open(*case) for case in cases if rule.is_open(*case))


def _covers_group(rule: Rule, other: Rule) -> bool:
    return rule.group.casefold() in (EVERYONE, other.group.casefold())


def _still_there(restored: Any, latest: Any) -> Any:
    """A device keeps its latest address, password and zone."""
    return restored and latest


_STRICTER: dict[str, Stricter] = {
    "rules": _stricter_rules,
    "holidays": lambda days, more: [*days, *(day for day in more if day not in days)],
    "timezone": lambda latest, restored: latest or restored,  # restored hours need their zone
    "liveness": strictest(*get_args(LivenessMode)),
    "require": lambda factors, others: others if set(others) > set(factors) else factors,
    "not_checkable": strictest("badge", "refuse"),
    "locked_down": either,
    "enrol_by_badge": both,
}

_COLUMNS = {"policy": _stricter_policy, "devices_set_at": later} | dict.fromkeys(sealed_columns(doors), _still_there)

KEPT = [Kept(doors, "doors", _COLUMNS, label="name", unreported=["devices_set_at"])]
