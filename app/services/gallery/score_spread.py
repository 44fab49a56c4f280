"""Histograms of a gallery's scores, which show an operator the effect of each target."""

from dataclasses import dataclass

import numpy as np

from app.recognition.decision import MAX_TARGET_FPIR, MIN_TARGET_FPIR, centred, unit
from app.services.common.callers import Caller
from app.services.common.fields import Record
from app.services.search.cache import Cache, View
from app.services.state.templates import vectors_of
from app.storage.database import Database

EDGES = np.linspace(-1, 1, 101)
TARGETS = [float(f"{target:.2g}") for target in np.geomspace(MIN_TARGET_FPIR, MAX_TARGET_FPIR, 51)]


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
                    others = centred(unit(vectors.sum(axis=0) - vectors), view.index.prior)
                    same_person.extend((others * centred(vectors, view.index.prior)).sum(axis=1))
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
    recogniser = view.model.recogniser if view.model else None
    return recogniser.response_threshold(target_fpir) if recogniser and recogniser.decision == "response" else None
