"""Measures the prior of an added network, so that galleries can use it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from app.errors import Conflict, Invalid, TooLarge
from app.recognition.population import MeasuredPopulation, measure_population
from app.services.models.folder_evaluation import face_in, files_by_person
from app.services.state.gallery import find_gallery
from app.services.state.networks import store_calibration
from app.services.work.jobs import UNFINISHED
from app.storage.database import Database
from app.storage.tables import galleries, jobs, photos, subjects
from app.vision.extraction import Pipeline
from app.vision.face import Face
from app.vision.imaging.picture import Portrait
from app.vision.networks.registry import Population, population

MAX_PEOPLE = 3000
PHOTOS_EACH = 3

Track = Callable[[list[Any]], Iterable[Any]]  # shows progress through a list
Faces = Iterator[tuple[int, Face]]  # each with a number for its person


def faces_in_folder(folder: Path, pipeline: Pipeline, track: Track) -> Faces:
    """From a folder with one sub-folder for each person. Copies, and files without a usable face, are left out."""
    seen: set[bytes] = set()

    def usable(files: list[Path]) -> Iterator[Face]:
        for file in files:
            with suppress(Invalid, TooLarge):
                yield face_in(file, pipeline, seen)

    for label, files in enumerate(track(list(files_by_person(folder).values())[:MAX_PEOPLE])):
        yield from ((label, face) for face in islice(usable(files), PHOTOS_EACH))


def faces_in_gallery(database: Database, name: str, pipeline: Pipeline, track: Track) -> Faces:
    """From a gallery's stored photos."""
    with database.read() as connection:
        everyone = select(subjects.c.id).filter_by(gallery_id=find_gallery(connection, name).id)
        subject_ids = list(connection.scalars(everyone.order_by(subjects.c.id).limit(MAX_PEOPLE)))
    for subject_id in track(subject_ids):
        theirs = select(photos.c.jpeg, photos.c.framing).filter_by(subject_id=subject_id)
        with database.read() as connection:
            rows = connection.execute(theirs.order_by(photos.c.id).limit(PHOTOS_EACH)).all()
        for row in rows:
            if face := pipeline.reextract(Portrait(database.cipher.open(row.jpeg), row.framing)):
                yield subject_id, face


def calibrate_network(database: Database, pipeline: Pipeline, faces: Faces) -> MeasuredPopulation:
    """Measure the prior from `faces`, and store it."""
    if pipeline.sha256 is None:
        detail = f"The {pipeline.name} pipeline has its own prior. Only an added network is calibrated."
        raise Invalid("built_in", detail)
    with database.read() as connection:
        _require_unused(connection, pipeline.name)
    described = [(label, face.vector) for label, face in faces]
    vectors = np.array([vector for _, vector in described], np.float32).reshape(-1, pipeline.vector_size)
    measured = measure_population(vectors, np.array([label for label, _ in described], np.int64))
    prior, target = measured.prior, population("neural").default_target_fpir
    people = Population(prior.centre, prior.mean, prior.sd, prior.floor, prior.tail, target, measured.same_person_floor)
    with database.write() as connection:
        _require_unused(connection, pipeline.name)
        store_calibration(connection, database.cipher, pipeline, people)
    return measured


def _require_unused(connection: Connection, name: str) -> None:
    """Stored vectors and trained models depend on the file and its prior, so neither may change under them."""
    moving = select(jobs.c.gallery_id).where(
        jobs.c.status.in_(UNFINISHED), jobs.c.request["pipeline"].as_string() == name
    )
    users = select(galleries.c.name).where((galleries.c.pipeline == name) | galleries.c.id.in_(moving))
    if gallery := connection.scalar(users):
        detail = f"The gallery {gallery} uses {name}. Copy the file to a new name, and calibrate that."
        raise Conflict("network_in_use", detail)
