"""From a photo at a door to an answer, and its entry in the audit log."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import cast

from sqlalchemy import Connection, bindparam, select

from app.errors import Invalid
from app.services import audit
from app.services.access import Caller
from app.services.answers import Answer, IdentifyOptions, ProbeOptions, VerifyOptions, to_answer
from app.services.cache import Cache, View
from app.services.loaded_model import LoadedModel, load_model
from app.services.matching import Person, Reading, Verdict, judge, read_among_all, read_as_one
from app.services.metrics import Metrics
from app.services.registry import find_model, model_erased
from app.services.subject_state import find_badge, find_subject, status_of
from app.storage.database import Database
from app.storage.tables import galleries, subjects
from app.vision.face import Face, Timings
from app.vision.pipelines import Pipelines

_PEOPLE = (
    select(galleries.c.epoch, *(column for column in subjects.c if column.name not in ("metadata", "consent")))
    .select_from(subjects.join(galleries))
    .where(subjects.c.id.in_(bindparam("ids", expanding=True)))
)


class _GalleryRebuilt(Exception):
    """It changed pipeline or was restored in mid-request, so the index's ids may no longer mean the same people."""


@dataclass(frozen=True)
class Attempt:
    """One visit to a door, before the photo is looked at."""

    caller: Caller
    view: View
    threshold: float
    read: Callable[[Face], Reading]
    model: LoadedModel | None = None
    claimed: int | None = None  # the subject being verified

    def record(self, connection: Connection, verdict: Verdict, *, dry_run: bool) -> None:
        mode = "verify" if self.claimed else "identify"
        audit.record(
            connection,
            self.caller,
            "photo.tried" if dry_run else cast(audit.Type, f"recognition.{verdict.decision}"),
            self.view.gallery,
            subject_id=verdict.subject_id or self.claimed,
            model_id=self.model.id if self.model else None,
            similarity=verdict.similarity,
            threshold=verdict.threshold,
            details={"outcome": verdict.decision} if dry_run else {"mode": mode},
        )


@dataclass(frozen=True)
class Identification:
    database: Database
    cache: Cache
    pipelines: Pipelines
    metrics: Metrics

    def identify(self, caller: Caller, image: bytes, options: IdentifyOptions) -> Answer:
        if options.top_k or options.model is not None:
            caller.require("admin", "`top_k` or `model`")

        def plan(connection: Connection, view: View) -> Attempt:
            model = view.model if options.model is None else self._chosen_model(connection, view, options.model)
            read = partial(read_among_all, view, model, top_k=options.top_k)
            return Attempt(caller, view, view.threshold, read, model)

        return self._answer(caller, plan, image, options)

    def verify(self, caller: Caller, image: bytes, options: VerifyOptions) -> Answer:
        def plan(connection: Connection, view: View) -> Attempt:
            if options.subject and not options.badge:
                claimed = find_subject(connection, view.gallery, options.subject).id
            elif options.badge and not options.subject:
                claimed = find_badge(connection, view.gallery, options.badge).id
            else:
                raise Invalid("invalid_request", "Say whom to verify, with either `subject` or `badge`.")
            return Attempt(caller, view, view.verify_threshold, partial(read_as_one, view, claimed), claimed=claimed)

        return self._answer(caller, plan, image, options)

    def _answer(
        self, caller: Caller, plan: Callable[[Connection, View], Attempt], image: bytes, options: ProbeOptions
    ) -> Answer:
        if options.dry_run:
            caller.require("admin", "`dry_run`")
        gallery_name = caller.gallery_for(options.gallery)
        while True:
            with self.database.read() as connection:
                attempt = plan(connection, self.cache.view(connection, gallery_name))
            with suppress(_GalleryRebuilt):
                return self._carry_out(attempt, image, options)

    def _carry_out(self, attempt: Attempt, image: bytes, options: ProbeOptions) -> Answer:
        timings: Timings = {}
        pipeline = self.pipelines.get(attempt.view.pipeline)
        faces = pipeline.probe(
            image, max_faces=options.max_faces, cropped=options.cropped, rotate=options.rotate, timings=timings
        )
        probed = perf_counter()
        readings = [Reading(face) if face.flaw else attempt.read(face) for face in faces]
        matched = perf_counter()

        # People are read last, so that a suspension or erasure during the work above still counts.
        with self.database.write(durable=False) as connection:
            people = _look_up(connection, attempt.view, readings)
            verdicts = _judge_main_face_first(readings, people, attempt.threshold)
            for verdict in verdicts:
                attempt.record(connection, verdict, dry_run=options.dry_run)

        self.metrics.observe_stages(timings | {"match": matched - probed, "record": perf_counter() - matched})
        self.metrics.count_decisions(verdict.decision for verdict in verdicts)
        return to_answer(readings, verdicts, people, attempt.model, show_scores=attempt.caller.is_admin)

    def _chosen_model(self, connection: Connection, view: View, model_id: int) -> LoadedModel:
        if view.model and view.model.id == model_id:
            return view.model
        find_model(connection, model_id, view.gallery.name)
        if model := load_model(connection, self.database.cipher, view.gallery, model_id):
            return model
        raise model_erased()


def _judge_main_face_first(readings: list[Reading], people: dict[int, Person], threshold: float) -> list[Verdict]:
    """The main face is judged alone, so that its verdict does not depend on how many faces were asked for."""
    [main] = judge(readings[:1], people, threshold)
    if len(readings) < 2:
        return [main]
    taken = main.subject_id if main.decision == "match" else None
    others = {subject_id: person for subject_id, person in people.items() if subject_id != taken}
    return [main, *judge(readings[1:], others, threshold)]


def _look_up(connection: Connection, view: View, readings: list[Reading]) -> dict[int, Person]:
    if not (ids := sorted({subject_id for reading in readings for subject_id in reading.subject_ids})):
        return {}
    rows = connection.execute(_PEOPLE, {"ids": ids}).all()
    if any(row.epoch != view.gallery.epoch for row in rows):
        raise _GalleryRebuilt
    return {row.id: Person(row.external_id, row.name, row.badge, status_of(row) != "active") for row in rows}
