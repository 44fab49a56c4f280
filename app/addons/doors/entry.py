"""Decides one approach to a door, logs it, and unlocks the door."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal, get_args

import numpy as np
from prometheus_client import Counter
from pydantic import Field
from sqlalchemy import Connection, select

from app.addons.doors.access import is_enrolled
from app.addons.doors.doors import find_door
from app.addons.doors.events import ApproachDetails, TailgatingDetails, alert_if_due
from app.addons.doors.locks import Locks, RelayOutcome, relay_deadline
from app.addons.doors.rules import Factor
from app.addons.doors.settings import Door, Policy
from app.clock import now
from app.errors import Unavailable
from app.services.activity import audit
from app.services.activity.event_types import TriedDetails
from app.services.activity.pictures import keep_picture
from app.services.common.background import logging_failures
from app.services.common.callers import SERVICE, Caller
from app.services.common.fields import Line, Options, Reason, Rotation
from app.services.identify.deciding import Decider, Finding, GalleryRebuilt, Search
from app.services.identify.presence import Evidence
from app.services.state.networks import serving_pipeline
from app.services.state.standby import on_standby
from app.services.state.subject import EntryRow, entry_rows, status_of
from app.storage.database import Database
from app.storage.tables import events
from app.vision.face import Face, Flaw, Pipeline

MOST_FOLLOWERS = 4  # in one photo
PHOTOS_SEARCHED = 3  # for followers, which costs more than finding the main face
TIME_TO_WORK, TIME_TO_FIRE = timedelta(seconds=1), timedelta(seconds=0.5)  # the least that a pushed attempt needs
WORTH_ANOTHER_LOOK = ("unknown", "low_quality", "spoof", "not_checkable", "badge_mismatch", "badge_required")


class AttemptOptions(Options):
    badge: Line | None = None
    """The number that a reader saw. With no photo, the door's own camera supplies the face if one is needed."""
    rotate: Rotation = 0
    """Turn the photos clockwise by 90, 180 or 270 degrees first."""
    skip_empty: bool = False
    """For a kiosk that sends on any movement: with no face and no badge, answer `no_face` and log nothing."""
    dry_run: bool = False
    """Admins only: log it as `photo.tried`, and leave the door shut."""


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


OnAnswer = Callable[[DoorAnswer], object]


@dataclass(frozen=True)
class _Approach:
    caller: Caller
    door: Door
    badge: str | None = None
    final: bool = True
    may_grant: bool = True
    is_pushed: bool = False
    bad_card: str | None = None  # why a reader's card is nobody's badge


@dataclass(frozen=True)
class _Outcome:
    reason: Reason | None
    person: EntryRow | None = None
    by: Literal["face", "badge", "both"] = "badge"  # how `person` is known
    may_enrol: bool = False


class Entry:
    def __init__(self, database: Database, decider: Decider, locks: Locks) -> None:
        self.database, self.decider, self.locks = database, decider, locks
        labels, home = ["outcome", "gallery"], decider.metrics.home
        self._approaches = Counter("facegate_approaches", "Approaches to doors.", labels, registry=home)
        for outcome in ("granted", *get_args(Reason)):
            self._approaches.labels(outcome, "")

    def pipeline_of(self, door: Door) -> Pipeline:
        """The pipeline that must describe the faces for `decide`."""
        with self.database.read() as connection:
            view = self.decider.cache.view(connection, door.gallery)
        return serving_pipeline(self.decider.pipelines, view.gallery, view.pipeline)

    def needs_face(self, caller: Caller, door: Door, options: AttemptOptions) -> bool:
        """False if the answer is the same whatever a camera sees."""
        return self._needs_face(door, self._begin(caller, door, options.badge, dry_run=options.dry_run))

    def attempt(self, caller: Caller, door: Door, images: Sequence[bytes], options: AttemptOptions) -> DoorAnswer:
        """One approach, from the main face of each of `images`. It waits for the relay."""
        return self.begin_attempt(caller, door, images, options).result()

    def begin_attempt(
        self, caller: Caller, door: Door, images: Sequence[bytes], options: AttemptOptions
    ) -> Future[DoorAnswer]:
        """As `attempt`, but it returns once the work is done. The relay may still be firing."""
        answered: Future[DoorAnswer] = Future()
        answered.set_running_or_notify_cancel()  # so that a client who leaves cannot cancel it
        approach = _Approach(caller, door, options.badge, is_pushed=True)
        _require_time(approach, TIME_TO_WORK)
        while True:
            search = self._begin(caller, door, options.badge, dry_run=options.dry_run)
            is_looked_at = search.claims_nobody or self._needs_face(door, search)
            evidence = search.weigh_photos(images if is_looked_at else [], rotate=options.rotate)
            if options.skip_empty and is_looked_at and not evidence.best and not options.badge:
                answered.set_result(DoorAnswer(granted=False, reason="no_face"))
                return answered
            with suppress(GalleryRebuilt):
                answer = self._settle(approach, search, evidence, answered.set_result)
                break
        if answer and answer.granted and answer.event_id and not options.dry_run:
            with logging_failures("Looking for followers"), suppress(GalleryRebuilt):
                for face in _others_in_view(search.pipeline, evidence.faces):
                    self.note_follower(door, search.pipeline, [face], answer.event_id)
        return answered

    def decide(
        self,
        caller: Caller,
        door: Door,
        pipeline: Pipeline,
        faces: Sequence[Face],
        *,
        badge: str | None = None,
        looks: int = 1,
        final: bool = True,
        may_grant: bool = True,
        dry_run: bool = False,
        on_answer: OnAnswer = lambda _: None,
    ) -> DoorAnswer | None:
        """Decide from the frames of one person, as one of `looks` that share the gallery's target.

        Unless the look is `final`, a refusal that better frames could change returns None and is not logged.
        Without `may_grant`, for frames that are too old, a grant becomes `low_quality`.
        It does not wait for the relay: `on_answer` gets the answer again, with what became of that.
        Raises `GalleryRebuilt` if the gallery no longer uses `pipeline`, which described the faces.
        """
        search = self._begin(caller, door, badge, looks=looks, dry_run=dry_run)
        if search.pipeline.name != pipeline.name:
            raise GalleryRebuilt
        return self._settle(_Approach(caller, door, badge, final, may_grant), search, search.weigh(faces), on_answer)

    def refuse_card(self, door: Door, cause: str) -> None:
        """Log a reader's card that cannot be taken for one person's badge."""
        search = self._begin(SERVICE, door, None)
        self._settle(_Approach(SERVICE, door, bad_card=cause), search, search.weigh([]), lambda _: None)

    def note_follower(self, door: Door, pipeline: Pipeline, faces: Sequence[Face], grant_id: int) -> None:
        """Log `door.tailgating` if `faces`, of one person in view during a grant, would not open the door."""
        search = self._begin(SERVICE, door, None, dry_run=True)
        if search.pipeline.name != pipeline.name:
            raise GalleryRebuilt
        evidence = search.weigh(faces)
        if evidence.refusal in ("low_quality", "spoof"):  # too far away, or a poster
            return
        with search.deciding(evidence) as (connection, [finding]):
            outcome = _outcome(connection, _Approach(SERVICE, door), search, finding)
            subject_id = outcome.person and outcome.person.id
            granted = connection.scalar(select(events.c.subject_id).filter_by(id=grant_id))
            if outcome.reason and (subject_id is None or subject_id != granted):
                details = TailgatingDetails(event_id=grant_id, reason=outcome.reason)
                event_id = _log(connection, SERVICE, "door.tailgating", door, search, finding, outcome, details)
                self._keep_picture(connection, door.policy, search, finding, outcome.reason, event_id)

    def _begin(self, caller: Caller, door: Door, badge: str | None, *, looks: int = 1, dry_run: bool = False) -> Search:
        return self.decider.begin(
            caller,
            door.gallery,
            badge=badge,
            liveness=door.policy.liveness,
            accept_unchecked=bool(badge) and door.policy.not_checkable == "badge",
            looks=looks,
            dry_run=dry_run,
        )

    def _needs_face(self, door: Door, search: Search) -> bool:
        with self.database.read() as connection:
            if search.claims_nobody or on_standby(connection):
                return False
            holders = entry_rows(connection, [search.claimed] if search.claimed else [])
        return all(door.policy.ruling(holder, now(), {"badge"}).reason for holder in holders)

    def _settle(
        self, approach: _Approach, search: Search, evidence: Evidence, on_answer: OnAnswer
    ) -> DoorAnswer | None:
        caller, dry_run = approach.caller, search.dry_run
        # A grant is on disk before the lock moves. The door is read again, so that a change just now still counts.
        with search.deciding(evidence, durable=True) as (connection, [finding]):
            door = find_door(connection, self.database.cipher, caller, approach.door.name)
            approach = replace(approach, door=door)
            outcome = _outcome(connection, approach, search, finding)
            if outcome.reason in WORTH_ANOTHER_LOOK and not approach.final:
                return None
            if outcome.reason is None and not approach.may_grant:
                outcome = replace(outcome, reason="low_quality")
            if outcome.reason is None:
                _require_time(approach, TIME_TO_FIRE)
            outcome = _in_lockdown(door.policy, outcome)
            event_id = self._record(connection, approach, search, finding, outcome)

        answer = _answer(outcome, evidence, event_id)
        if not dry_run:
            self._approaches.labels(outcome.reason or "granted", door.gallery).inc()
        if dry_run or outcome.reason or not outcome.person:
            on_answer(answer)
        else:
            since = caller.asked_at or now()
            self.locks.unlock(
                door, event_id, since, outcome.person, lambda relay: on_answer(answer.model_copy(update=dict(relay)))
            )
        search.conclude(finding, refused=bool(outcome.reason) or outcome.by == "badge")
        return answer

    def _record(
        self, connection: Connection, approach: _Approach, search: Search, finding: Finding, outcome: _Outcome
    ) -> int:
        caller, door, evidence, reason = approach.caller, approach.door, finding.evidence, outcome.reason
        if search.dry_run:
            tried = TriedDetails(outcome=reason or "match")
            return _log(connection, caller, "photo.tried", door, search, finding, outcome, tried)
        with_badge = bool(approach.badge or approach.bad_card)
        details = ApproachDetails(reason=reason, frames=len(evidence.faces), with_badge=with_badge)
        if evidence.liveness:
            details["liveness"] = evidence.liveness.result
        if reason and evidence.is_doubtful:
            details["doubtful"] = True
        if outcome.person:
            details["by"] = outcome.by
        if cause := approach.bad_card or ((advice := _advice(reason, evidence)) and advice.code):
            details["cause"] = cause
        event_type = "door.refused" if reason else "door.granted"
        event_id = _log(connection, caller, event_type, door, search, finding, outcome, details)
        if reason or outcome.by != "badge":  # someone who passes by badge alone may have declined to give a face
            self._keep_picture(connection, door.policy, search, finding, reason, event_id)
        if reason:
            alert_if_due(connection, door, search.view.gallery)
        return event_id

    def _keep_picture(
        self,
        connection: Connection,
        policy: Policy,
        search: Search,
        finding: Finding,
        reason: Reason | None,
        event: int,
    ) -> None:
        if policy.snapshots and policy.keeps_picture(reason) and (face := finding.evidence.best):
            owner, gallery = search.owner_of(connection, finding), search.view.gallery
            keep_picture(connection, self.database.cipher, policy.snapshots.days, gallery, event, face, owner)


def _outcome(connection: Connection, approach: _Approach, search: Search, finding: Finding) -> _Outcome:
    """Every check in turn: the site, the badge, the frames, the face, and then the person's rights."""
    policy, badge, moment = approach.door.policy, approach.badge, now()
    if on_standby(connection):
        return _Outcome("standby")
    if approach.bad_card:
        return _Outcome("ambiguous_badge" if approach.bad_card == "several_holders" else "unknown_badge")
    seen = finding.people.get(finding.verdict.subject_id or 0)
    holder = finding.people.get(search.claimed or 0)
    if badge and (holder is None or holder.badge != badge):
        return _Outcome("unknown_badge", seen, "face")
    if holder:
        alone = policy.ruling(holder, moment, {"badge"}).reason
        if alone and not is_enrolled(connection, search.view.gallery, holder.id):
            is_welcome = not policy.locked_down and status_of(holder) in ("active", "no_consent")
            reason = "not_enrolled" if alone == "no_face" else alone
            return _Outcome(reason, holder, may_enrol=policy.enrol_by_badge and is_welcome)
        if alone is None or finding.evidence.best is None:
            return _Outcome(alone, holder)

    known = _Outcome(None, seen, "both" if seen == holder else "face") if seen else _Outcome(None, holder)
    if refusal := finding.evidence.refusal:
        return replace(known, reason=refusal)
    if seen is None or finding.verdict.decision not in ("match", "denied"):
        return replace(known, reason="badge_mismatch" if badge else "unknown")
    shown: set[Factor] = {"face", "badge"} if seen == holder else {"face"}
    refused = policy.ruling(seen, moment, shown).reason
    return replace(known, reason=refused or ("out_of_date" if finding.verdict.decision == "denied" else None))


def _in_lockdown(policy: Policy, outcome: _Outcome) -> _Outcome:
    """A refusal at a locked-down door is `locked_down`, unless the person has a rule that holds in a lockdown."""
    if not policy.locked_down or outcome.reason in (None, "standby"):
        return outcome
    is_exempt = outcome.person and policy.ruling(outcome.person, now(), ()).reason != "locked_down"
    return outcome if is_exempt else replace(outcome, reason="locked_down")


def _require_time(approach: _Approach, needed: timedelta) -> None:
    since = approach.caller.asked_at
    if approach.is_pushed and approach.door.relay and since and now() + needed > relay_deadline(since):
        raise Unavailable("too_late", "This attempt took too long for the door to open in time. Send a new one.")


def _others_in_view(pipeline: Pipeline, granted: Sequence[Face]) -> list[Face]:
    """The faces beside the granted one, in the photo that has most."""
    crowds = [
        (face.picture, face.detection, pipeline.detect(face.picture, max_faces=1 + MOST_FOLLOWERS))
        for face in granted[:PHOTOS_SEARCHED]
        if face.picture and face.detection
    ]
    if not crowds:
        return []
    picture, own, found = max(crowds, key=lambda crowd: len(crowd[2]))
    others = sorted(found, key=lambda each: float(np.linalg.norm(each.centre - own.centre)))[1:]
    return [pipeline.describe(picture, each) for each in others]


def _advice(reason: Reason | None, evidence: Evidence) -> Flaw | None:
    if reason == "not_checkable" and evidence.liveness:
        return evidence.liveness.reason
    return evidence.best.flaw if reason == "low_quality" and evidence.best else None


def _answer(outcome: _Outcome, evidence: Evidence, event_id: int) -> DoorAnswer:
    reason, person = outcome.reason, outcome.person
    if reason or person is None:
        advice = _advice(reason, evidence)
        return DoorAnswer(granted=False, reason=reason, event_id=event_id, advice=advice, may_enrol=outcome.may_enrol)
    return DoorAnswer(
        granted=True, reason=None, event_id=event_id, subject=person.external_id, name=person.name, badge=person.badge
    )


def _log(
    connection: Connection,
    caller: Caller,
    event_type: str,
    door: Door,
    search: Search,
    finding: Finding,
    outcome: _Outcome,
    details: ApproachDetails | TailgatingDetails | TriedDetails,
) -> int:
    return audit.record(
        connection,
        caller,
        event_type,
        search.view.gallery,
        door=door.name,
        subject_id=outcome.person.id if outcome.person else None,
        model_id=search.model.id if search.model else None,
        similarity=finding.verdict.similarity,
        threshold=finding.verdict.threshold,
        details=details,
    )
