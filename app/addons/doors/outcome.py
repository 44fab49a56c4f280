"""From what a door has seen to its answer. Nothing here writes or unlocks."""

from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field
from sqlalchemy import Connection

from app.addons.doors.access import is_enrolled
from app.addons.doors.events import ApproachDetails
from app.addons.doors.locks import RelayOutcome
from app.addons.doors.rules import Factor
from app.addons.doors.settings import Door, Policy
from app.clock import now
from app.services.common.callers import Caller
from app.services.common.fields import Reason
from app.services.identify.deciding import Finding, Search
from app.services.identify.presence import Evidence
from app.services.state.standby import on_standby
from app.services.state.subject import EntryRow, status_of
from app.vision.face import Flaw


@dataclass(frozen=True)
class Attempt:
    """What is asked of a door, apart from the faces."""

    caller: Caller
    door: Door
    badge: str | None = None
    dry_run: bool = False
    looks: int = 1  # it is one of so many that share the gallery's target
    final: bool = True  # if not, a refusal that better frames could change is neither answered nor logged
    may_grant: bool = True  # if not, as for frames that are too old, a grant becomes `low_quality`
    is_pushed: bool = False  # its sender can try again, so it is not decided once the relay would be late
    bad_card: str | None = None  # why a reader's card is nobody's badge


class DoorAnswer(RelayOutcome):
    granted: bool
    reason: Reason | None = Field(examples=[None])
    subject: str | None = Field(None, examples=["e-1042"])
    """Null unless it is granted, as are `name` and `badge`."""
    name: str | None = None
    badge: str | None = None
    event_id: int | None = None
    advice: Flaw | None = Field(None, examples=[None])
    """What was wrong with the picture, for `low_quality` and `not_checkable`."""
    may_enrol: bool = False
    """The badge's holder has no face, and this door lets them enrol one."""


@dataclass(frozen=True)
class Outcome:
    reason: Reason | None  # None for a grant
    person: EntryRow | None = None
    by: Literal["face", "badge", "both"] = "badge"  # how `person` is known
    may_enrol: bool = False

    def under_lockdown(self, policy: Policy) -> "Outcome":
        """A refusal at a locked-down door is `locked_down`, unless the person has a rule that holds in a lockdown."""
        if not policy.locked_down or self.reason in (None, "standby"):
            return self
        is_exempt = self.person and policy.ruling(self.person, now(), ()).reason != "locked_down"
        return self if is_exempt else replace(self, reason="locked_down")

    def answer(self, evidence: Evidence, event_id: int) -> DoorAnswer:
        reason, person, advice = self.reason, self.person, self._advice(evidence)
        if reason or person is None:
            return DoorAnswer(granted=False, reason=reason, event_id=event_id, advice=advice, may_enrol=self.may_enrol)
        who = {"subject": person.external_id, "name": person.name, "badge": person.badge}
        return DoorAnswer(granted=True, reason=None, event_id=event_id, **who)

    def details(self, attempt: Attempt, evidence: Evidence) -> ApproachDetails:
        with_badge = bool(attempt.badge or attempt.bad_card)
        details = ApproachDetails(reason=self.reason, frames=len(evidence.faces), with_badge=with_badge)
        if evidence.liveness:
            details["liveness"] = evidence.liveness.result
        if self.reason and evidence.is_doubtful:
            details["doubtful"] = True
        if self.person:
            details["by"] = self.by
        if cause := attempt.bad_card or ((advice := self._advice(evidence)) and advice.code):
            details["cause"] = cause
        return details

    def _advice(self, evidence: Evidence) -> Flaw | None:
        if self.reason == "not_checkable" and evidence.liveness:
            return evidence.liveness.reason
        return evidence.best.flaw if self.reason == "low_quality" and evidence.best else None


def outcome_of(connection: Connection, attempt: Attempt, search: Search, finding: Finding) -> Outcome:
    """Every check in turn: the site, the badge, the frames, the face, and then the person's rights."""
    policy, badge, moment = attempt.door.policy, attempt.badge, now()
    if on_standby(connection):
        return Outcome("standby")
    if attempt.bad_card:
        return Outcome("ambiguous_badge" if attempt.bad_card == "several_holders" else "unknown_badge")
    seen = finding.people.get(finding.verdict.subject_id or 0)
    holder = finding.people.get(search.claimed or 0)
    if badge and (holder is None or holder.badge != badge):
        return Outcome("unknown_badge", seen, "face")
    if holder:
        alone = policy.ruling(holder, moment, {"badge"}).reason
        if alone and not is_enrolled(connection, search.view.gallery, holder.id):
            is_welcome = not policy.locked_down and status_of(holder) in ("active", "no_consent")
            reason = "not_enrolled" if alone == "no_face" else alone
            return Outcome(reason, holder, may_enrol=policy.enrol_by_badge and is_welcome)
        if alone is None or finding.evidence.best is None:
            return Outcome(alone, holder)

    known = Outcome(None, seen, "both" if seen == holder else "face") if seen else Outcome(None, holder)
    if refusal := finding.evidence.refusal:
        return replace(known, reason=refusal)
    if seen is None or finding.verdict.decision not in ("match", "denied"):
        return replace(known, reason="badge_mismatch" if badge else "unknown")
    shown: set[Factor] = {"face", "badge"} if seen == holder else {"face"}
    refused = policy.ruling(seen, moment, shown).reason
    return replace(known, reason=refused or ("out_of_date" if finding.verdict.decision == "denied" else None))
