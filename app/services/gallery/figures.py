"""A gallery's own scores and liveness checks, which show an operator the effect of a setting before it is made."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import get_args

import numpy as np
from sqlalchemy import func, select

from app.clock import now
from app.recognition.decision import MAX_TARGET_FPIR, MIN_TARGET_FPIR, each_against_the_rest
from app.services.common.callers import Caller
from app.services.common.fields import LivenessMode, Record
from app.services.search.cache import Cache, View
from app.services.state.gallery import find_gallery
from app.services.state.templates import vectors_of
from app.storage.database import Database
from app.storage.tables import events
from app.vision.liveness import LivenessResult

EDGES = np.linspace(-1, 1, 101)
TARGETS = [float(f"{target:.2g}") for target in np.geomspace(MIN_TARGET_FPIR, MAX_TARGET_FPIR, 51)]
DEFAULT_PERIOD = timedelta(days=7)


class ThresholdAt(Record):
    target_fpir: float
    threshold: float
    verify_threshold: float | None = None
    response_threshold: float | None = None
    """Set if the active model decides by the response rule."""


class Spread(Record):
    people_sampled: int
    edges: list[float]
    """Of the bins that the next two count in."""
    strangers: list[int]
    """Scores between different people's templates."""
    same_person: list[int]
    """Each photo against the template of that person's other photos."""
    thresholds: list[ThresholdAt]


class LivenessCounts(Record):
    mode: LivenessMode
    since: datetime
    live: int
    spoof: int
    not_checkable: int
    """These three count every face that was checked."""
    matches: int
    """The checked faces that were let in."""
    would_refuse: int
    """The matches that `enforce` would have refused."""


@dataclass(frozen=True)
class ScoreSpread:
    database: Database
    cache: Cache

    def of(self, caller: Caller, gallery_name: str) -> Spread:
        same_person: list[float] = []
        with self.database.read() as connection:
            view = self.cache.view(connection, caller.gallery_for(gallery_name))
            subject_ids, templates = view.index.sample()
            for subject_id in subject_ids:
                vectors = vectors_of(connection, self.database.cipher, subject_id).get(view.pipeline)
                if vectors is not None and len(vectors) > 1:
                    same_person.extend(each_against_the_rest(vectors, view.index.prior))
        strangers, people = view.index.strangers(), len(view.index)
        pairs = (templates @ templates.T)[np.triu_indices(len(templates), 1)]
        return Spread(
            people_sampled=len(subject_ids),
            edges=EDGES.round(2).tolist(),
            strangers=np.histogram(pairs.clip(-1, 1), EDGES)[0].tolist(),
            same_person=np.histogram(np.clip(same_person, -1, 1), EDGES)[0].tolist(),
            thresholds=[
                ThresholdAt(
                    target_fpir=target,
                    threshold=strangers.threshold(target, people),
                    verify_threshold=strangers.threshold(target, 1),
                    response_threshold=response_threshold(view, target),
                )
                for target in TARGETS
            ],
        )


def response_threshold(view: View, target_fpir: float) -> float | None:
    """The score that the active model needs at this target, if it decides by the response rule."""
    return view.model.recogniser.response_threshold(target_fpir) if view.model and view.model.recogniser else None


@dataclass(frozen=True)
class LivenessLog:
    database: Database

    def counts(self, caller: Caller, name: str, since: datetime | None) -> LivenessCounts:
        """Counted from the audit log. Dry runs are left out."""
        since = since or now() - DEFAULT_PERIOD
        with self.database.read() as connection:
            gallery = find_gallery(connection, caller.gallery_for(name))
            let_in = events.c.type.in_(["recognition.match", "door.granted"]).label("let_in")
            recent = (events.c.gallery == gallery.name) & (events.c.time >= max(since, gallery.created_at))
            checks = select(let_in, events.c.details["liveness"].as_string().label("result"))
            faces = checks.where(recent, ~events.c.type.startswith("gallery.")).subquery()
            rows = connection.execute(select(*faces.c, func.count().label("faces")).group_by(*faces.c)).all()
        by_result = {
            result: sum(row.faces for row in rows if row.result == result) for result in get_args(LivenessResult)
        }
        matches = [row for row in rows if row.let_in and row.result]
        return LivenessCounts(
            mode=gallery.liveness,
            since=since,
            **by_result,
            matches=sum(row.faces for row in matches),
            would_refuse=sum(row.faces for row in matches if row.result != "live"),
        )
