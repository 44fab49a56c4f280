"""A gallery's stored faces as a dataset."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sqlalchemy import Connection, func, select

from app.evaluation.dataset import Dataset, Rows
from app.recognition.arrays import Samples
from app.services.search.loaded_model import features_of
from app.services.state.gallery import Gallery
from app.services.state.networks import as_prior, population_of
from app.storage.codec import unpack_crop, unpack_vectors
from app.storage.database import Database
from app.storage.tables import extractions, photos, subjects
from app.vision.face import CROP_SIZE

BATCH = 1000
_FACES = extractions.join(photos).join(subjects)


class FacesErased(Exception):
    """Some of the dataset's photos are no longer in the database."""


def photo_counts(connection: Connection, gallery: Gallery) -> Sequence[int]:
    """How many usable photos there are of each person who has any."""
    counts = select(func.count()).select_from(_FACES).group_by(subjects.c.id)
    theirs = (subjects.c.gallery_id == gallery.id) & (extractions.c.pipeline == gallery.pipeline)
    return connection.scalars(counts.where(theirs)).all()


def read_dataset(database: Database, snapshot: Connection, gallery: Gallery) -> Dataset:
    """Read the vectors from `snapshot`. Crops are large, so they are read later and only if a method asks."""
    pipeline = gallery.pipeline or "classic"  # a gallery without a pipeline has no photos either
    faces = select(photos.c.id, photos.c.subject_id, extractions.c.vector).select_from(_FACES)
    faces = faces.where(subjects.c.gallery_id == gallery.id, extractions.c.pipeline == pipeline)
    rows = sorted(map(tuple, snapshot.execute(faces)))
    photo_ids, labels = (np.array([row[column] for row in rows], np.int64) for column in (0, 1))
    prior = as_prior(population_of(snapshot, database.cipher, pipeline))
    vectors = unpack_vectors(database.cipher, (row[2] for row in rows)) if rows else prior.centre[None][:0]
    return Dataset(labels, vectors, prior, partial(_load, database, pipeline, photo_ids))


def _load(database: Database, pipeline: str, photo_ids: Rows, features: str, rows: Rows) -> Samples:
    wanted = photo_ids[rows].tolist()
    crops = np.empty((len(wanted), CROP_SIZE, CROP_SIZE), np.uint8)
    query = select(extractions.c.photo_id, extractions.c.crop).where(extractions.c.pipeline == pipeline)
    with database.read() as connection:
        for start in range(0, len(wanted), BATCH):
            batch = wanted[start : start + BATCH]
            found = {
                row.photo_id: row.crop for row in connection.execute(query.where(extractions.c.photo_id.in_(batch)))
            }
            if not found.keys() >= set(batch):
                raise FacesErased
            crops[start : start + BATCH] = [unpack_crop(database.cipher, found[photo_id]) for photo_id in batch]
    return features_of(crops, features)
