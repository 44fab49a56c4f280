"""The one way from faces to a decision, for identify, verify and doors.

    search = decider.begin(caller, gallery)
    evidence = search.weigh_photos(images)
    with search.deciding(evidence) as (connection, [finding]):
        ...  # log it
    search.conclude(finding)

Start again from `begin` if `GalleryRebuilt` is raised.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
from sqlalchemy import Connection

from app.errors import TooLarge
from app.recognition.decision import template_of
from app.services.common.callers import Caller
from app.services.common.fields import Decision, LivenessMode
from app.services.identify.matching import Reading, Verdict, is_near_threshold, judge, read_among_all, read_as_one
from app.services.identify.presence import Evidence, Refusal, weigh
from app.services.models.registry import find_model, model_erased
from app.services.search.cache import Cache, LoadedModel, View, load_model
from app.services.state.metrics import Metrics
from app.services.state.networks import serving_pipeline
from app.services.state.subject import EntryRow, badge_holder, entry_rows, status_of, subject_or_none
from app.storage.database import Database
from app.vision.extraction import Pipeline
from app.vision.face import Face, Timings, timed
from app.vision.networks.pipelines import Pipelines

MAX_PHOTOS = 10
FACES_TRIED = 4  # in one photo, to find a live one beside a poster
_DECISION_FOR: dict[Refusal, Decision] = {"spoof": "spoof", "not_checkable": "low_quality", "unknown": "unknown"}


class GalleryRebuilt(Exception):
    """The gallery changed pipeline or was restored during a search, so its ids may now mean other people."""


@dataclass(frozen=True)
class Finding:
    """The decision on one person. Only `verdict.decision == "match"` may let them in."""

    evidence: Evidence
    reading: Reading | None  # None without a usable face
    verdict: Verdict
    person: EntryRow | None  # whose face it is, also when it is refused; or else who was claimed
    people: Mapping[int, EntryRow]  # everyone whom the search named, as the database has them now


@dataclass(frozen=True)
class Decider:
    database: Database
    cache: Cache
    pipelines: Pipelines
    metrics: Metrics
    after_match: Callable[["Search", Finding], None] = lambda search, finding: None  # must return at once

    def begin(
        self,
        caller: Caller,
        gallery: str,
        *,
        subject: str | None = None,
        badge: str | None = None,
        liveness: LivenessMode = "off",
        accept_unchecked: bool = False,
        looks: int = 1,
        dry_run: bool = False,
        model_id: int | None = None,
        top_k: int = 0,
    ) -> "Search":
        """A search among everyone or, with `subject` or `badge`, against that one person.

        The strictest of `liveness`, the key's and the gallery's counts. With `accept_unchecked`, it refuses only a
        spoof. `looks` searches share the gallery's target.
        """
        if dry_run and caller.door:
            caller.require("admin", "`dry_run`")
        with self.database.read() as connection:
            view = self.cache.view(connection, gallery).for_looks(looks)
            model = view.model if model_id is None else self._chosen_model(connection, view, model_id)
            holder = subject_or_none(connection, view.gallery, subject) if subject else None
            holder = badge_holder(connection, view.gallery, badge) if badge else holder
        return Search(
            self,
            view,
            serving_pipeline(self.pipelines, view.gallery, view.pipeline),
            max(liveness, caller.liveness, view.gallery.liveness, key=get_args(LivenessMode).index),
            accept_unchecked=accept_unchecked,
            model=None if holder else model,
            claimed=holder.id if holder else None,
            claims_nobody=bool(subject or badge) and not holder,
            dry_run=dry_run,
            top_k=top_k,
        )

    def _chosen_model(self, connection: Connection, view: View, model_id: int) -> LoadedModel:
        if view.model and view.model.id == model_id:
            return view.model
        find_model(connection, model_id, view.gallery.name)
        if model := load_model(connection, self.database.cipher, view.gallery, model_id):
            return model
        raise model_erased()


@dataclass(frozen=True)
class Search:
    decider: Decider
    view: View
    pipeline: Pipeline  # must be the one that described the faces
    liveness: LivenessMode
    accept_unchecked: bool
    model: LoadedModel | None
    claimed: int | None  # the subject to verify
    claims_nobody: bool  # nobody has the id or badge; the face is looked for among everyone, and is never a match
    dry_run: bool
    top_k: int  # how many candidates to list
    timings: Timings = field(default_factory=dict)

    def weigh(self, faces: Sequence[Face]) -> Evidence:
        """What the `faces` of one person show."""
        pipelines, unchecked = self.decider.pipelines, self.accept_unchecked
        return weigh(pipelines, self.view, self.liveness, faces, self.timings, accept_unchecked=unchecked)

    def weigh_photos(self, images: Sequence[bytes], *, rotate: int = 0, cropped: bool = False) -> Evidence:
        """`weigh` the main face of each photo. Where liveness is enforced, a live face counts before a poster's."""
        if len(images) > MAX_PHOTOS:
            raise TooLarge("too_many_photos", f"Send at most {MAX_PHOTOS} photos of one person.")
        faces = [
            face
            for image in images
            for face in self.pipeline.probe(image, rotate=rotate, cropped=cropped, timings=self.timings)
        ]
        evidence = self.weigh(faces)
        if evidence.refusal not in (None, "low_quality") and self.liveness == "enforce" and not cropped:
            live = [self._live_one_beside(face) for face in faces]
            if any(new is not old for new, old in zip(live, faces, strict=True)):
                return self.weigh(live)
        return evidence

    @contextmanager
    def deciding(self, *evidence: Evidence, durable: bool = False) -> Iterator[tuple[Connection, list[Finding]]]:
        """A finding for each person, the main one first, inside the transaction in which to log them.

        A `durable` one is on disk when the block ends.
        """
        with timed("match", self.timings):
            readings = [self._compare(each.faces) if each.faces else None for each in evidence]
        # People are read last, so that a suspension or an erasure during the steps above still counts.
        with timed("record", self.timings), self.decider.database.write(durable=durable, urgent=True) as connection:
            yield connection, self._find(connection, evidence, readings)

    def conclude(self, *findings: Finding, refused: bool = False) -> None:
        """Count final findings once they are logged, and learn from a match unless a later rule `refused` it."""
        if self.dry_run:
            return
        self.decider.metrics.observe_stages(self.timings)
        self.decider.metrics.count_liveness([each.evidence.liveness for each in findings], self.view.gallery.name)
        for finding in findings:
            if finding.verdict.decision == "match" and not refused:
                self.decider.after_match(self, finding)

    def owner_of(self, connection: Connection, finding: Finding) -> int | None:
        """Whose picture a finding's face is: the enrolled person whom it shows, or else the one who was claimed."""
        if finding.verdict.subject_id or not self.claimed or not finding.evidence.faces:
            return finding.verdict.subject_id or self.claimed
        among_all = replace(self, claimed=None, model=self.view.model)
        [found] = among_all._find(connection, [finding.evidence], [among_all._compare(finding.evidence.faces)])
        return found.verdict.subject_id or self.claimed

    def _live_one_beside(self, main: Face) -> Face:
        """If `main` is a spoof, the most prominent live face in its picture. Otherwise `main`."""
        if (picture := main.picture) is None or self.weigh([main]).refusal != "spoof":
            return main
        _, *others = self.pipeline.detect(picture, max_faces=FACES_TRIED, timings=self.timings)
        faces = (self.pipeline.describe(picture, each, timings=self.timings) for each in others)
        return next((face for face in faces if not self.weigh([face]).refusal), main)

    def _compare(self, faces: Sequence[Face]) -> Reading:
        """Score one person by the mean vector of their `faces`. Near the threshold, add their mirror images."""
        reading = self._read(faces)
        return self._read([self.pipeline.add_mirror(face) for face in faces]) if is_near_threshold(reading) else reading

    def _read(self, faces: Sequence[Face]) -> Reading:
        face, *others = faces
        if others:
            face = replace(face, vector=template_of(np.array([each.vector for each in faces])))
        if self.claimed:
            return read_as_one(self.view, self.claimed, face)
        return read_among_all(self.view, self.model, face, self.top_k)

    def _find(
        self, connection: Connection, evidence: Sequence[Evidence], readings: Sequence[Reading | None]
    ) -> list[Finding]:
        named = {each for reading in readings if reading for each in reading.subject_ids}
        people = {row.id: row for row in entry_rows(connection, named | {self.claimed} if self.claimed else named)}
        if any(row.epoch != self.view.gallery.epoch for row in people.values()):
            raise GalleryRebuilt
        barred = {row.id: status_of(row) != "active" for row in people.values()}
        threshold = self.view.verify_threshold if self.claimed else self.view.threshold
        findings = []
        for each, reading, verdict in zip(evidence, readings, judge(readings, barred, threshold), strict=True):
            if each.refusal or self.claims_nobody:
                # The verdict keeps its subject, so that the log shows whose face was presented.
                refused = _DECISION_FOR.get(each.refusal or "unknown", "low_quality" if each.best else "no_face")
                verdict = replace(verdict, decision=refused)
            person = people.get(verdict.subject_id or self.claimed or 0)
            findings.append(Finding(each, reading, verdict, person, people))
        return findings
