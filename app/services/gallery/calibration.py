"""Measures the prior of an added network, so that galleries can use it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np
from sqlalchemy import select

from app.errors import Conflict, Invalid, TooLarge
from app.recognition.population import MeasuredPopulation, measure_population
from app.services.state.gallery import find_gallery
from app.services.state.networks import store_calibration
from app.services.work.jobs import UNFINISHED
from app.storage.database import Database
from app.storage.tables import galleries, jobs, photos, subjects
from app.vision.face import Face, Pipeline
from app.vision.imaging.picture import Portrait
from app.vision.networks.registry import Population, population

MAX_PEOPLE = 3000
PHOTOS_EACH = 3

Sample = tuple[int, Callable[[], Face | None]]  # a number for the person, and a function that describes one photo


@dataclass(frozen=True)
class Calibration:
    database: Database
    pipeline: Pipeline

    def from_folder(self, folder: Path) -> list[Sample]:
        """The photos in a folder with one sub-folder for each person."""
        people = (each for each in sorted(folder.iterdir()) if each.is_dir() and not each.name.startswith("."))
        return [
            (label, partial(self._face_in_file, file))
            for label, person in enumerate(islice(people, MAX_PEOPLE))
            for file in islice(filter(Path.is_file, sorted(person.glob("[!.]*"))), PHOTOS_EACH)
        ]

    def from_gallery(self, name: str) -> list[Sample]:
        """The stored photos of a gallery."""
        with self.database.read() as connection:
            everyone = select(subjects.c.id).filter_by(gallery_id=find_gallery(connection, name).id)
            theirs = photos.c.subject_id.in_(everyone.order_by(subjects.c.id).limit(MAX_PEOPLE))
            rows = connection.execute(select(photos.c.subject_id, photos.c.id).where(theirs)).all()
        return [
            (label, partial(self._face_in_portrait, photo_id))
            for label, group in groupby(sorted(map(tuple, rows)), key=lambda row: row[0])
            for _, photo_id in islice(group, PHOTOS_EACH)
        ]

    def run(self, samples: Iterable[Sample]) -> MeasuredPopulation:
        """Describe the photos, then measure and store the prior. Photos without a usable face are left out."""
        self.require_unused()
        described = [(label, face.vector) for label, describe in samples if (face := describe())]
        vectors = np.array([vector for _, vector in described], np.float32).reshape(-1, self.pipeline.vector_size)
        measured = measure_population(vectors, np.array([label for label, _ in described], np.int64))
        self.require_unused()
        people = Population(
            centre=measured.centre,
            stranger_mean=measured.stranger_mean,
            stranger_sd=measured.stranger_sd,
            floor=measured.floor,
            tail=measured.tail,
            default_target_fpir=population("neural").default_target_fpir,
            same_person_floor=measured.same_person_floor,
        )
        with self.database.write() as connection:
            store_calibration(connection, self.database.cipher, self.pipeline, people)
        return measured

    def require_unused(self) -> None:
        """Stored vectors and trained models depend on the file and its prior, so neither may change under them."""
        name = self.pipeline.name
        if self.pipeline.sha256 is None:
            raise Invalid("built_in", f"The {name} pipeline has its own prior. Only an added network is calibrated.")
        moving = select(jobs.c.gallery_id).where(
            jobs.c.status.in_(UNFINISHED), jobs.c.request["pipeline"].as_string() == name
        )
        users = select(galleries.c.name).where((galleries.c.pipeline == name) | galleries.c.id.in_(moving))
        with self.database.read() as connection:
            if gallery := connection.scalar(users):
                detail = f"The gallery {gallery} uses {name}. Copy the file to a new name, and calibrate that."
                raise Conflict("network_in_use", detail)

    def _face_in_file(self, file: Path) -> Face | None:
        try:
            return self.pipeline.enrol(file.read_bytes(), force=True)[0]
        except (Invalid, TooLarge):
            return None

    def _face_in_portrait(self, photo_id: int) -> Face | None:
        with self.database.read() as connection:
            row = connection.execute(select(photos.c.jpeg, photos.c.framing).filter_by(id=photo_id)).first()
        return self.pipeline.reextract(Portrait(self.database.cipher.open(row.jpeg), row.framing)) if row else None
