"""Decides one approach to a door, logs it, and unlocks the door."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import get_args

import numpy as np
from prometheus_client import Counter
from sqlalchemy import Connection, select

from app.addons.doors.doors import find_door
from app.addons.doors.events import TailgatingDetails, alert_if_due
from app.addons.doors.locks import Locks, relay_deadline
from app.addons.doors.outcome import Attempt, DoorAnswer, Outcome, outcome_of
from app.addons.doors.settings import Door
from app.clock import now
from app.errors import Unavailable
from app.services.activity import audit
from app.services.activity.event_types import TriedDetails
from app.services.activity.pictures import keep_picture
from app.services.common.background import logging_failures
from app.services.common.callers import SERVICE
from app.services.common.fields import Reason
from app.services.identify.deciding import Decider, Finding, GalleryRebuilt, Search
from app.services.identify.presence import Evidence
from app.services.state.credentials import door_not_found
from app.services.state.networks import serving_pipeline
from app.services.state.standby import on_standby
from app.services.state.subject import entry_rows
from app.storage.database import Database
from app.storage.tables import events
from app.vision.extraction import Pipeline
from app.vision.face import Face

MOST_FOLLOWERS = 4  # in one photo
PHOTOS_SEARCHED = 3  # for followers, which costs more than finding the main face
TIME_TO_WORK, TIME_TO_FIRE = timedelta(seconds=1), timedelta(seconds=0.5)  # the least that a pushed attempt needs
WORTH_ANOTHER_LOOK = ("unknown", "low_quality", "spoof", "not_checkable", "badge_mismatch", "badge_required")

OnAnswer = Callable[[DoorAnswer], object]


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

    def needs_face(self, attempt: Attempt) -> bool:
        """False if the answer is the same whatever a camera sees."""
        return self._needs_face(attempt.door, self._begin(attempt))

    def push(
        self, attempt: Attempt, images: Sequence[bytes] = (), rotate: int = 0, skip_empty: bool = False
    ) -> Future[DoorAnswer]:
        """Decide from the main face of each of `images`. The answer is ready once the relay has fired."""
        answered: Future[DoorAnswer] = Future()
        answered.set_running_or_notify_cancel()  # so that a client who leaves cannot cancel it
        attempt = replace(attempt, is_pushed=True)
        _require_time(attempt, TIME_TO_WORK)
        while True:
            search = self._begin(attempt)
            is_looked_at = search.claims_nobody or self._needs_face(attempt.door, search)
            evidence = search.weigh_photos(images if is_looked_at else [], rotate=rotate)
            if skip_empty and is_looked_at and not evidence.best and not attempt.badge:
                answered.set_result(DoorAnswer(granted=False, reason="no_face"))
                return answered
            with suppress(GalleryRebuilt):
                answer = self._settle(attempt, search, evidence, answered.set_result)
                break
        if answer and answer.granted and answer.event_id and not attempt.dry_run:
            with logging_failures("Looking for followers"), suppress(GalleryRebuilt):
                for face in _others_in_view(search.pipeline, evidence.faces):
                    self.note_follower(attempt.door, search.pipeline, [face], answer.event_id)
        return answered

    def decide(
        self, attempt: Attempt, pipeline: Pipeline, faces: Sequence[Face], on_answer: OnAnswer
    ) -> DoorAnswer | None:
        """Decide from the `faces` of one person, as `pipeline` described them. None if it needs another look.

        It does not wait for the relay: `on_answer` gets the answer again, with what became of that.
        """
        search = self._begin(attempt, pipeline)
        return self._settle(attempt, search, search.weigh(faces), on_answer)

    def decide_unseen(self, attempt: Attempt) -> None:
        """Log a badge for which the camera gave no frames, or a bad card."""
        search = self._begin(attempt)
        self._settle(attempt, search, search.weigh([]), lambda _: None)

    def note_follower(self, door: Door, pipeline: Pipeline, faces: Sequence[Face], grant_id: int) -> None:
        """Log `door.tailgating` if `faces`, of one person in view during a grant, would not open the door."""
        attempt = Attempt(SERVICE, door)
        search = self._begin(attempt, pipeline)
        evidence = search.weigh(faces)
        if evidence.refusal in ("low_quality", "spoof"):  # too far away, or a poster
            return
        with search.deciding(evidence) as (connection, [finding]):
            outcome = outcome_of(connection, attempt, search, finding)
            subject_id = outcome.person and outcome.person.id
            granted = connection.scalar(select(events.c.subject_id).filter_by(id=grant_id))
            if outcome.reason and (subject_id is None or subject_id != granted):
                self._record(connection, attempt, search, finding, outcome, behind=grant_id)

    def _begin(self, attempt: Attempt, pipeline: Pipeline | None = None) -> Search:
        """Raises `GalleryRebuilt` if the gallery no longer uses `pipeline`."""
        with self.database.read() as connection:
            door = self._door_now(connection, attempt)
        search = self.decider.begin(
            attempt.caller,
            door.gallery,
            badge=attempt.badge,
            liveness=door.policy.liveness,
            accept_unchecked=bool(attempt.badge) and door.policy.not_checkable == "badge",
            looks=attempt.looks,
            dry_run=attempt.dry_run,
        )
        if pipeline and pipeline.name != search.pipeline.name:
            raise GalleryRebuilt
        return search

    def _door_now(self, connection: Connection, attempt: Attempt) -> Door:
        """The door read again, so that a change just now still counts. A new door of the same name is another."""
        door = find_door(connection, self.database.cipher, attempt.caller, attempt.door.name)
        if door.id != attempt.door.id:
            raise door_not_found(door.name)
        return door

    def _needs_face(self, door: Door, search: Search) -> bool:
        with self.database.read() as connection:
            if search.claims_nobody or on_standby(connection):
                return False
            holders = entry_rows(connection, [search.claimed] if search.claimed else [])
        return all(door.policy.ruling(holder, now(), {"badge"}).reason for holder in holders)

    def _settle(self, attempt: Attempt, search: Search, evidence: Evidence, on_answer: OnAnswer) -> DoorAnswer | None:
        # A grant is on disk before the lock moves.
        with search.deciding(evidence, durable=True) as (connection, [finding]):
            door = self._door_now(connection, attempt)
            attempt = replace(attempt, door=door)
            outcome = outcome_of(connection, attempt, search, finding)
            if outcome.reason in WORTH_ANOTHER_LOOK and not attempt.final:
                return None
            if outcome.reason is None and not attempt.may_grant:
                outcome = replace(outcome, reason="low_quality")
            if outcome.reason is None:
                _require_time(attempt, TIME_TO_FIRE)
            outcome = outcome.under_lockdown(door.policy)
            event_id = self._record(connection, attempt, search, finding, outcome)
            if outcome.reason and not attempt.dry_run:
                alert_if_due(connection, door)

        answer = outcome.answer(evidence, event_id)
        if not attempt.dry_run:
            self._approaches.labels(outcome.reason or "granted", door.gallery).inc()
        if attempt.dry_run or outcome.reason or not outcome.person:
            on_answer(answer)
        else:
            since = attempt.caller.asked_at or now()
            self.locks.unlock(
                door, event_id, since, outcome.person, lambda relay: on_answer(answer.model_copy(update=dict(relay)))
            )
        search.conclude(finding, refused=bool(outcome.reason) or outcome.by == "badge")
        return answer

    def _record(
        self,
        connection: Connection,
        attempt: Attempt,
        search: Search,
        finding: Finding,
        outcome: Outcome,
        behind: int | None = None,
    ) -> int:
        """Log an outcome, and keep its picture if the door asks for that. `behind` is a grant that was followed."""
        reason, gallery, snapshots = outcome.reason, search.view.gallery, attempt.door.policy.snapshots
        details: Mapping[str, object]
        if attempt.dry_run:
            event_type, details = "photo.tried", TriedDetails(outcome=reason or "match")
        elif behind and reason:
            event_type, details = "door.tailgating", TailgatingDetails(event_id=behind, reason=reason)
        else:
            event_type = "door.refused" if reason else "door.granted"
            details = outcome.details(attempt, finding.evidence)
        event_id = audit.record(
            connection,
            attempt.caller,
            event_type,
            gallery,
            door=attempt.door.name,
            subject_id=outcome.person.id if outcome.person else None,
            model_id=search.model.id if search.model else None,
            similarity=finding.verdict.similarity,
            threshold=finding.verdict.threshold,
            details=details,
        )
        # Someone who passes by badge alone may have declined to give a face.
        may_keep = not attempt.dry_run and (reason or outcome.by != "badge")
        if may_keep and snapshots and snapshots.keeps(reason) and (face := finding.evidence.best):
            owner = search.owner_of(connection, finding)
            keep_picture(connection, self.database.cipher, snapshots.days, gallery, event_id, face, owner)
        return event_id


def _require_time(attempt: Attempt, needed: timedelta) -> None:
    since = attempt.caller.asked_at
    if attempt.is_pushed and attempt.door.relay and since and now() + needed > relay_deadline(since):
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
