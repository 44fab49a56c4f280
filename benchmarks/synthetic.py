"""Large galleries of synthetic people, written straight into a stopped server's database."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sqlalchemy import func, insert, select

from app.recognition.decision import Vectors, template_of, unit
from app.services.state.gallery import advance, lock_gallery
from app.storage.codec import pack_vector, unpack_vectors
from app.storage.database import Database
from app.storage.tables import extractions, photos, subjects, templates

BATCH = 10_000


@dataclass(frozen=True)
class Crowd:
    """Gaussian, with the mean and covariance of real people's templates, so that it is as hard to search."""

    real: Vectors

    def draw(self, people: int) -> Iterator[Vectors]:
        rng = np.random.default_rng(0)
        root = np.linalg.cholesky(np.cov(self.real.T)).astype(np.float32)
        for start in range(0, people, BATCH):
            normal = rng.standard_normal((min(BATCH, people - start), len(root)), np.float32)
            yield unit(self.real.mean(axis=0) + normal @ root.T)


def stored_templates(database: Database) -> tuple[list[int], Vectors]:
    with database.read() as connection:
        usable = select(templates.c.subject_id, templates.c.vector).where(templates.c.vector.is_not(None))
        subject_ids, blobs = zip(*connection.execute(usable), strict=True)
    return list(subject_ids), unpack_vectors(database.cipher, blobs)


def add_people(database: Database, gallery_name: str, people: Iterator[Vectors], photos_each: int) -> None:
    """Each photo has a vector near its person's, and no pixels."""
    rng = np.random.default_rng(1)
    for batch in people:
        faces = unit(batch[:, None] + 0.7 * unit(rng.standard_normal((len(batch), photos_each, batch.shape[1]))))
        faces = faces if photos_each > 1 else batch[:, None]
        with database.write(durable=False) as connection:
            gallery = lock_gallery(connection, gallery_name)
            gallery = advance(connection, gallery, subjects=len(batch), photos=len(batch) * photos_each)
            first = max(connection.scalar(select(func.max(table.c.id))) or 0 for table in (subjects, photos)) + 1
            rows: dict[object, list[dict[str, object]]] = {subjects: [], photos: [], extractions: [], templates: []}
            for subject_id, vectors in zip(range(first, first + faces[..., 0].size, photos_each), faces, strict=True):
                owner = {"subject_id": subject_id, "gallery_id": gallery.id, "revision": gallery.revision}
                template = pack_vector(database.cipher, template_of(vectors))
                rows[subjects].append({"id": subject_id, "gallery_id": gallery.id, "external_id": f"s{subject_id}"})
                rows[templates].append(owner | {"pipeline": "neural", "vector": template})
                for photo_id, vector in enumerate(vectors, subject_id):
                    photo = {"id": photo_id, "subject_id": subject_id, "revision": gallery.revision}
                    rows[photos].append(photo | {"digest": str(photo_id), "framing": {}, "jpeg": b""})
                    packed = pack_vector(database.cipher, vector)
                    rows[extractions].append(
                        {"photo_id": photo_id, "pipeline": "neural", "vector": packed, "crop": b""}
                    )
            for table, values in rows.items():
                connection.execute(insert(table), values)
