"""Examining a gallery: asking for it, the job, and its findings."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from statistics import median
from typing import Any, get_args

import numpy as np
from sqlalchemy import Connection, delete, exists, func, insert, select

from app.clock import now
from app.errors import NotFound
from app.recognition.decision import each_against_the_rest
from app.services.common.callers import Caller
from app.services.common.fields import Record
from app.services.gallery.risks import EXHAUSTIVE_LIMIT, Kind, Risk, close_pairs, crowds, neighbours_of
from app.services.search.cache import Cache, View
from app.services.state.gallery import Gallery, find_gallery, lock_gallery
from app.services.state.templates import has_face
from app.services.work.jobs import Job, submit
from app.services.work.leases import Lease
from app.storage.cipher import Cipher
from app.storage.codec import unpack_vectors
from app.storage.database import Database
from app.storage.tables import events, extractions, findings, jobs, photos, subjects

MAX_OF_A_KIND = 200
MAX_OF_A_CROWD = 50
VISITS_WITHIN = timedelta(days=30)
LEAST_VISITS = 3  # refused or narrow ones, before a person is listed
REFUSED_SHARE = 0.2
NARROW_SDS = 0.45  # a match this near its threshold, in standard deviations of strangers' scores: 0.05 on SFace

ADVICE: dict[Kind, str] = {
    "duplicate": "Probably one person under two ids. Compare the photos, and erase the id that is not needed.",
    "look_alike": "These two could pass for each other. Enrol more photos of both, or ask them for a badge as well.",
    "unlike_photo": "This photo is unlike the person's others. If it shows someone else, or is poor, delete it.",
    "crowd": (
        "These people look alike to the network, often because of one camera or light. The threshold is higher for "
        "them, so they are turned away more often. Enrol better photos of them, or give them a gallery of their own."
    ),
    "often_refused": (
        "This person's badge or id often comes with a face that is refused. Invite them to enrol a new photo, and "
        "check that nobody else has their badge."
    ),
    "barely_matched": "This person mostly matches only just, and may be turned away. Invite them to enrol again.",
    "no_face": "This person has no usable photo and cannot be recognised. Enrol one, or erase the record.",
}
_OF_SEVERAL = ("duplicate", "look_alike", "crowd")
_CHANGES = ("subject.created", "subject.updated", "gallery.updated", "backup.restored")


class NamedSubject(Record):
    id: str
    name: str | None


class Finding(Record):
    kind: Kind
    subjects: list[NamedSubject]
    """At most 50 of a crowd."""
    similarity: float | None
    """Between the two people, between the photo and the others, within the crowd, or the median of those visits."""
    image_id: int | None
    advice: str


class Examination(Record):
    examined_at: datetime
    stale: bool
    """People, their photos or the gallery's settings have changed since."""
    threshold: float
    exhaustive: bool
    """False beyond 50,000 people, where only those nearby are compared and some pairs are missed."""
    counts: dict[Kind, int]
    findings: list[Finding]
    """The worst first, at most 200 of a kind. People who have been erased since are left out."""


@dataclass(frozen=True)
class Examinations:
    database: Database

    def request(self, caller: Caller, name: str) -> Job:
        with self.database.write() as connection:
            return submit(connection, caller, lock_gallery(connection, caller.gallery_for(name)), "examine", {})

    def latest(self, caller: Caller, name: str) -> Examination:
        with self.database.snapshot() as connection:
            gallery = find_gallery(connection, caller.gallery_for(name))
            done = select(jobs).filter_by(gallery_id=gallery.id, kind="examine", status="succeeded")
            if (job := connection.execute(done.order_by(jobs.c.id.desc()).limit(1)).first()) is None:
                raise NotFound("not_examined", f"Examine it first, with POST /v1/galleries/{name}/examination.")
            return Examination(
                examined_at=job.finished_at,
                stale=_has_changed(connection, gallery, job.result),
                threshold=job.result["threshold"],
                exhaustive=job.result["exhaustive"],
                counts=dict.fromkeys(ADVICE, 0) | job.result["counts"],
                findings=_findings(connection, gallery),
            )


def _has_changed(connection: Connection, gallery: Gallery, result: dict[str, Any]) -> bool:
    ours = (events.c.gallery == gallery.name) | events.c.gallery.is_(None)
    later = exists().where(events.c.id > (result.get("last_event") or 0), events.c.type.in_(_CHANGES), ours)
    return result["revision"] < gallery.photos_revision or bool(connection.scalar(select(later)))


def _findings(connection: Connection, gallery: Gallery) -> list[Finding]:
    rows = select(findings, subjects.c.external_id, subjects.c.name).join(subjects)
    rows = rows.where(findings.c.gallery_id == gallery.id).order_by(findings.c.id)
    found = []
    for _, group in groupby(connection.execute(rows), key=lambda row: row.number):
        first, *others = people = list(group)
        if others or first.kind not in _OF_SEVERAL:
            named = [NamedSubject(id=row.external_id, name=row.name) for row in people]
            details = {"similarity": first.similarity, "image_id": first.photo_id, "advice": ADVICE[first.kind]}
            found.append(Finding(kind=first.kind, subjects=named, **details))
    return sorted(found, key=lambda finding: get_args(Kind).index(finding.kind))


def examine(lease: Lease, cache: Cache) -> None:
    """Replace the stored findings of the leased job's gallery. The job's result counts them, and names nobody."""
    lease.report(0, "Reading the gallery")
    with lease.database.read() as connection:
        view = cache.view(connection, lease.job().gallery)
        last_event = connection.scalar(select(func.max(events.c.id)))
        risks = [*_unlike_photos(connection, lease.database.cipher, view), *_without_face(connection, view.gallery)]
        risks += _struggling(connection, view)
    subject_ids, vectors = view.index.everyone()
    if len(subject_ids):
        neighbours = neighbours_of(vectors, lambda done: lease.report(done, "Comparing people"))
        risks += close_pairs(subject_ids, neighbours, view.index.strangers(), view.threshold)
        risks += crowds(subject_ids, vectors, neighbours, view.index.crowd_detector())
    with lease.write() as (connection, gallery):
        _store(connection, gallery, risks)
        result = {
            "revision": view.gallery.revision,
            "last_event": last_event,
            "threshold": view.threshold,
            "exhaustive": len(subject_ids) <= EXHAUSTIVE_LIMIT,
            "counts": Counter(risk.kind for risk in risks),
        }
        lease.succeed(connection, result)


def _unlike_photos(connection: Connection, cipher: Cipher, view: View) -> list[Risk]:
    """Each person's photo that is furthest from their others, if it would not be verified against them."""
    faces = select(photos.c.id, extractions.c.vector).join(extractions).where(extractions.c.pipeline == view.pipeline)
    with_several = select(photos.c.subject_id).join(subjects).where(subjects.c.gallery_id == view.gallery.id)
    risks, prior, least = [], view.index.prior, view.verify_threshold
    for subject_id in connection.scalars(with_several.group_by(photos.c.subject_id).having(func.count() > 1)).all():
        rows = connection.execute(faces.where(photos.c.subject_id == subject_id).order_by(photos.c.id.desc())).all()
        if len(rows) > 1:
            scores = each_against_the_rest(unpack_vectors(cipher, (row.vector for row in rows)), prior)
            worst = int(np.argmin(scores.round(5)))  # of two photos, the newer
            if scores[worst] < least:
                risks.append(Risk("unlike_photo", [subject_id], float(scores[worst]), rows[worst].id))
    return sorted(risks, key=lambda risk: risk.similarity or 0)


def _without_face(connection: Connection, gallery: Gallery) -> list[Risk]:
    faceless = select(subjects.c.id).where(subjects.c.gallery_id == gallery.id, ~has_face(gallery))
    return [Risk("no_face", [subject_id]) for subject_id in connection.scalars(faceless.order_by(subjects.c.id))]


def _struggling(connection: Connection, view: View) -> list[Risk]:
    """Who, since their newest photo, is often refused with their own badge or id, or mostly matches only just."""
    enrolled_at = select(func.max(photos.c.created_at)).where(photos.c.subject_id == events.c.subject_id)
    visits = select(events.c.subject_id, events.c.similarity, events.c.threshold).where(
        events.c.gallery == view.gallery.name,
        events.c.time > now() - VISITS_WITHIN,
        events.c.time > enrolled_at.scalar_subquery(),
        events.c.similarity.is_not(None),
        events.c.type != "photo.tried",
    )
    by_person = defaultdict(list)
    for subject_id, similarity, threshold in connection.execute(visits):
        by_person[subject_id].append((similarity, similarity - threshold))
    risks = []
    for subject_id, theirs in by_person.items():
        refused = [similarity for similarity, lead in theirs if lead < 0]
        narrow = [similarity for similarity, lead in theirs if 0 <= lead < NARROW_SDS * view.index.prior.sd]
        if len(refused) >= max(LEAST_VISITS, REFUSED_SHARE * len(theirs)):
            risks.append(Risk("often_refused", [subject_id], median(refused)))
        elif len(narrow) >= max(LEAST_VISITS, (len(theirs) - len(refused)) / 2):
            risks.append(Risk("barely_matched", [subject_id], median(narrow)))
    return sorted(risks, key=lambda risk: risk.similarity or 0)


def _store(connection: Connection, gallery: Gallery, risks: list[Risk]) -> None:
    """Store the first risks of each kind, leaving out people and photos that were erased meanwhile."""
    rows, seen = [], Counter[str]()
    for number, risk in enumerate(risks):
        seen[risk.kind] += 1
        if seen[risk.kind] <= MAX_OF_A_KIND:
            row = {"number": number, "kind": risk.kind, "photo_id": risk.photo_id, "similarity": risk.similarity}
            rows += [row | {"gallery_id": gallery.id, "subject_id": each} for each in risk.subject_ids[:MAX_OF_A_CROWD]]
    present = select(subjects.c.id).where(subjects.c.id.in_({row["subject_id"] for row in rows}))
    people = set(connection.scalars(present))
    kept = {None, *connection.scalars(select(photos.c.id).where(photos.c.id.in_({row["photo_id"] for row in rows})))}
    connection.execute(delete(findings).where(findings.c.gallery_id == gallery.id))
    if rows := [row for row in rows if row["subject_id"] in people and row["photo_id"] in kept]:
        connection.execute(insert(findings), rows)
