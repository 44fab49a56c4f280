"""What an import does to one person's record."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from app.addons.roster.shapes import Action, Details, FieldChange, Notice, PlanOptions, RosterPhoto
from app.errors import Forbidden
from app.services.common.callers import Caller
from app.services.people.subjects import Consent
from app.services.people.syncing import Memory, last_said, remembering, widened
from app.services.state.gallery import Gallery
from app.services.state.subject import SubjectRow

_COPIED = ("name", "badge", "valid_from", "valid_until", "groups", "erase_after")
_OF_NEW_RECORD: dict[str, Any] = {"active": True, "groups": []}
_STAYS_ERASED = "They were erased, and so are skipped. To add them again, pass --reinstate."
_STAYS_SUSPENDED = "They are suspended on the server, and were left so. To lift that, pass --reinstate."
_STAYS_NARROWED = "What was taken away from their {} on the server stays away. To follow the roster, pass --reinstate."


@dataclass(eq=False)
class Step:
    """It has every field of a `PersonPreview`."""

    id: str
    before: SubjectRow | None  # None for someone new
    values: dict[str, Any] = field(default_factory=dict)  # the fields that change
    said: dict[str, Any] = field(default_factory=dict)  # what the next import compares its cells with
    is_listed: bool = True
    is_skipped: bool = False
    takes_photos: bool = True
    warnings: list[Notice] = field(default_factory=list)
    refusal: Notice | None = None
    photos: list[RosterPhoto] = field(default_factory=list)
    missing_photos: list[str] = field(default_factory=list)

    @property
    def action(self) -> Action:
        if self.is_skipped:
            return "skip"
        if self.before is None:
            return "create"
        if not self.is_listed and "active" in self.values:
            return "suspend"
        return "update" if self.values else "unchanged"

    @property
    def memory(self) -> dict[str, Any]:
        """`subjects.synced` afterwards."""
        return remembering(last_said(self.before) if self.before else None, self.said)

    @property
    def is_to_be_remembered(self) -> bool:
        if self.is_skipped or not (self.is_listed or self.said):
            return False
        return not (self.before and self.before.from_roster and self.before.synced == self.memory)

    def old(self, name: str) -> Any:
        return getattr(self.before, name) if self.before else _OF_NEW_RECORD.get(name)

    def new(self, name: str) -> Any:
        return self.values[name] if name in self.values else self.old(name)

    def set(self, name: str, value: Any) -> None:
        self.values[name] = value.astimezone(UTC) if isinstance(value, datetime) else value
        if _folded(value) == _folded(self.old(name)) if name == "groups" else value == self.old(name):
            del self.values[name]

    def warn(self, code: str, detail: str) -> None:
        self.warnings.append(Notice(code=code, detail=detail))

    def skip(self) -> None:
        self.is_skipped, self.takes_photos, self.values = True, False, {}

    def refuse(self, code: str, detail: str, *fields: str) -> None:
        """Leave `fields` as they are, or with none given the whole record. The other changes are still made."""
        self.refusal, self.takes_photos = self.refusal or Notice(code=code, detail=detail), False
        if self.before is None or not fields:
            self.skip()
        for name in fields:
            self.values.pop(name, None)
            self.said.pop(name, None)
        if self.values.get("active"):  # a record that is partly out of date must not come back into use
            del self.values["active"]

    @property
    def name(self) -> Any:
        return self.new("name")

    @property
    def changes(self) -> list[FieldChange]:
        return [FieldChange(field=name, old=self.old(name), new=new) for name, new in self.values.items()]


@dataclass(frozen=True)
class Rules:
    """Decides each step by itself. Badges, which concern two people, are settled afterwards."""

    caller: Caller
    gallery: Gallery
    options: PlanOptions
    now: datetime

    def for_listed(self, details: Details, before: SubjectRow | None, memory: Memory | None) -> Step:
        """`memory` is needed only if the roster `would_widen` their access."""
        step = Step(details.id, before, said=_cells_of(details))
        instead = memory.withheld(step.said) if memory and not self.options.reinstate else {}
        for name, value in (step.said | instead).items():
            step.set(name, value)
        if instead:
            step.warn("narrowed_by_hand", _STAYS_NARROWED.format(" and ".join(instead)))
        if details.active is not None:
            step.set("active", details.active)
        elif before and self.options.sync and before.from_roster and not before.active:
            self._welcome_back(step)
        self._apply_consent(step, details.consent)
        cleared_at = memory.consent_cleared_at if memory and not step.old("consent") else None
        withdrew_at = step.old("consent_withdrawn_at") or cleared_at
        if withdrew_at and step.values.get("consent") and not self.options.reinstate:
            self._keep_withdrawal(step, details.consent, withdrew_at)
        self._check_dates(step)
        if step.values.get("active") and not self.options.reinstate:
            step.refuse("suspended", _STAYS_SUSPENDED, "active")
        self._check_rights(step)
        return step

    def for_erased(self, details: Details) -> Step:
        if not self.options.reinstate:
            return skipped(details.id, "erased_before", _STAYS_ERASED)
        step = self.for_listed(details, None, None)
        step.warn("erased_before", "Someone with this id was erased from the gallery. This adds them again.")
        return step

    def for_missing(self, before: SubjectRow) -> Step:
        step = Step(before.external_id, before, is_listed=False, takes_photos=False)
        step.set("active", False)
        return step

    def _check_rights(self, step: Step) -> None:
        if step.before and not self.caller.is_admin:
            step.said = {}  # or an admin's next import would take its own cells for changed ones
            if step.values:
                step.refusal = None
                step.refuse("role_required", "Changing a record needs a key with the admin role.")
        try:
            self.caller.require_groups(step.values.get("groups", ()))
        except Forbidden as error:
            step.refuse(error.code, error.detail)

    def _welcome_back(self, step: Step) -> None:
        """In a sync, to be listed is to be active."""
        if self.options.reinstate:
            step.set("active", True)
        else:
            step.warn("suspended", _STAYS_SUSPENDED)

    def _apply_consent(self, step: Step, said: str | datetime | None) -> None:
        on_record = step.old("consent") and Consent.model_validate(step.old("consent"))
        if isinstance(said, datetime) and said > self.now:
            step.refuse("invalid_request", "The date of their consent lies in the future.", "consent")
        elif isinstance(said, datetime) and not (on_record and on_record.given_at == said):
            step.set("consent", (on_record or Consent(basis="roster")).model_copy(update={"given_at": said}))
        elif said == "yes" and not on_record:
            step.set("consent", Consent(given_at=self.now, basis="roster"))
        elif said == "no":
            step.set("consent", None)

        if step.new("consent") or not (said or self.gallery.require_consent):
            return
        step.takes_photos = step.takes_photos and said is None  # without the column, enrolment refuses the photos
        if self.gallery.require_consent or (said != "no" and step.old("consent_withdrawn_at")):
            step.warn("no_consent", "They have given no consent, so they are neither enrolled nor matched.")
        elif said == "no":
            step.set("active", False)
            step.warn("no_consent", "They refuse consent. This gallery does not require it, so they are suspended.")
        else:
            detail = (
                "No consent is on record, so no photo is added. Earlier photos match, until require_consent is set."
            )
            step.warn("no_consent", detail)

    def _keep_withdrawal(self, step: Step, said: str | datetime | None, withdrew_at: datetime) -> None:
        """An old roster must not give back consent that was withdrawn."""
        if not isinstance(said, datetime) or said <= withdrew_at:
            detail = "Their consent was withdrawn on the server, and was left so. If it is new, pass --reinstate."
            step.refuse("consent_withdrawn", detail, "consent")

    def _check_dates(self, step: Step) -> None:
        start, end = step.new("valid_from"), step.new("valid_until")
        if start and end and start >= end:
            step.refuse("invalid_request", "valid_from must lie before valid_until.", "valid_from", "valid_until")
        if (due := step.values.get("erase_after")) and due <= self.now:
            step.takes_photos = False
            if step.before:
                step.warn("erased_now", "Their erase_after has passed: their record and photos are erased for good.")
            else:
                step.skip()
                step.warn("erasure_due", "Their erase_after has passed, so they are not added.")


def skipped(external_id: str, code: str, detail: str) -> Step:
    """The step for someone who is not to be added, with the reason."""
    return Step(external_id, None, is_skipped=True, takes_photos=False, warnings=[Notice(code=code, detail=detail)])


def would_widen(details: Details, before: SubjectRow) -> bool:
    gives_consent = details.consent not in (None, "no", "unstated") and not before.consent
    return gives_consent or bool(widened(before, _cells_of(details)))


def _cells_of(details: Details) -> dict[str, Any]:
    """The fields that are stored as the roster gives them. None removes a limit."""
    given = {name: value for name in _COPIED if (value := getattr(details, name)) is not None}
    return dict.fromkeys(details.clear or ()) | given


def _folded(groups: list[str]) -> set[str]:
    return {group.casefold() for group in groups}
