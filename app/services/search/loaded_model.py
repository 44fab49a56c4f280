"""A trained model in memory, and ranking people with it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from app.recognition.arrays import Samples
from app.recognition.decision import Vectors
from app.recognition.recogniser import Recogniser
from app.services.state.gallery import Gallery
from app.storage.cipher import Cipher
from app.storage.codec import unpack_artefact
from app.storage.tables import artefacts, models
from app.vision.features import gabor


@dataclass(frozen=True)
class LoadedModel:
    id: int
    method: str
    revision: int  # of the gallery it saw
    recogniser: Recogniser | None  # None when the gallery's own templates are the model


def load_model(connection: Connection, cipher: Cipher, gallery: Gallery, model_id: int) -> LoadedModel | None:
    """None if the gallery has no such model, or its artefact was erased."""
    row = connection.execute(
        select(models.c.method, models.c.revision, artefacts.c.format, artefacts.c.data)
        .join(artefacts)
        .where(models.c.id == model_id, models.c.gallery_id == gallery.id)
    ).first()
    if row is None:
        return None
    arrays = unpack_artefact(cipher, row.format, row.data)
    return LoadedModel(model_id, row.method, row.revision, Recogniser.from_arrays(arrays) if arrays else None)


def features_of(crops: NDArray[np.uint8], features: str) -> Samples:
    """The "gabor" or "pixels" features of (photos, height, width) crops."""
    return gabor(crops) if features == "gabor" else crops


def rank(recogniser: Recogniser, probe: Vectors, crop: NDArray[np.uint8], count: int) -> list[tuple[int, float]]:
    """The best (subject id, the method's own score) pairs. A score that is not finite is left out."""
    samples = probe[None] if recogniser.features == "embedding" else features_of(crop[None], recogniser.features)
    scores = recogniser.scores(samples)[0]
    best = np.argsort(-scores, kind="stable")[:count]
    return [(int(recogniser.people[column]), float(scores[column])) for column in best if np.isfinite(scores[column])]
