"""The training job. It fits on a snapshot of the gallery, and starts again if a face in it is erased meanwhile."""

from dataclasses import asdict
from functools import partial

import numpy as np
from sqlalchemy import Connection, exists, insert, select

from app.errors import Conflict
from app.evaluation.configuration import Dataset, Rows
from app.evaluation.report import Rates, Report, clearly_worse
from app.evaluation.training import Recipe, train
from app.recognition.arrays import Samples
from app.services.activity import audit
from app.services.activity.event_types import TrainedDetails
from app.services.common.callers import SERVICE
from app.services.models.registry import activate, check_trainable, find_model
from app.services.search.cache import features_of
from app.services.state.gallery import Gallery, find_gallery, set_gallery
from app.services.state.networks import as_prior, population_of
from app.services.work.jobs import Job
from app.services.work.leases import Lease
from app.storage.bulk import among
from app.storage.codec import ARTEFACT_FORMAT, pack_artefact, unpack_crop, unpack_vectors
from app.storage.database import Database
from app.storage.tables import artefacts, erasures, extractions, models, photos, subjects

MAX_RESTARTS = 5


class FacesErased(Exception):
    """Some of the dataset's photos are no longer in the database."""


def train_and_register(lease: Lease) -> None:
    """Train and store the leased job's model. If faces are erased meanwhile, the job is queued again or fails."""
    job = lease.job()
    try:
        _attempt(lease, job)
    except FacesErased:
        if job.restarts >= MAX_RESTARTS:
            detail = f"Faces were erased during each of {job.restarts + 1} tries. Train again when the erasures end."
            raise Conflict("gallery_changing", detail) from None
        lease.restart(f"Faces were erased during training. Waiting for try {job.restarts + 2} of {MAX_RESTARTS + 1}.")


def _attempt(lease: Lease, job: Job) -> None:
    lease.report(0, "Reading the gallery")
    recipe = Recipe(**job.request["recipe"])
    with lease.database.snapshot() as snapshot:
        seen = find_gallery(snapshot, job.gallery)
        check_trainable(snapshot, seen, recipe)
        assert seen.pipeline, "a gallery with photos has a pipeline"
        dataset = _read_dataset(lease.database, snapshot, seen.id, seen.pipeline)
    trained = train(recipe, dataset, seen.target_on(seen.pipeline), lease.report)
    chosen = trained.configuration
    artefact = pack_artefact(lease.database.cipher, trained.recogniser.to_arrays() if trained.recogniser else {})

    with lease.write() as (connection, gallery):
        if gallery.epoch != seen.epoch or _lost_faces_since(connection, seen):
            raise FacesErased
        policy = job.request["activate"]
        held_back = _why_not_activate(connection, gallery, trained.report) if policy == "unless_worse" else None
        outcome = {"not_activated": held_back} if held_back else {}
        model = {
            "gallery_id": gallery.id,
            "version": gallery.last_model_version + 1,
            "recipe": job.request["recipe"],
            "method": chosen.method.name,
            "features": chosen.features,
            "params": asdict(chosen.params),
            "decision": chosen.decision,
            "details": trained.details,
            "report": {**trained.report, **outcome},
            "comparison": trained.comparison,
            "pipeline": seen.pipeline,
            "revision": seen.revision,
            "subject_count": len(dataset.photo_counts),
            "photo_count": len(dataset.labels),
        }
        model_id = connection.execute(insert(models).returning(models.c.id), model).scalar_one()
        connection.execute(insert(artefacts), {"model_id": model_id, "format": ARTEFACT_FORMAT, "data": artefact})
        set_gallery(connection, gallery, last_model_version=model["version"])
        lease.succeed(connection, {"model_id": model_id, **outcome})
        audit.record(
            connection, SERVICE, "model.trained", gallery, model_id=model_id, details=TrainedDetails(job_id=job.id)
        )
        if policy != "never" and not held_back and not (policy == "if_none_is" and gallery.model_id):
            activate(connection, SERVICE, gallery, model_id)


def _why_not_activate(connection: Connection, gallery: Gallery, report: Report) -> str | None:
    """Compare with the active model's card or, where that cannot be compared, with plain templates."""
    serving: Rates = report["templates"]
    if gallery.model_id:
        active = find_model(connection, gallery.model_id, gallery.name)
        is_templates = (active.method, active.features) == ("template", "embedding")
        is_comparable = active.report["target_fpir"] == report["target_fpir"] and not active.report["too_small"]
        if is_comparable and not is_templates:
            serving = active.report
    worse = clearly_worse(report, serving, report["target_fpir"])
    return worse and f'This model was not activated: {worse}. To use it anyway, activate it, or send "activate": true.'


def _lost_faces_since(connection: Connection, seen: Gallery) -> bool:
    later = (erasures.c.gallery_id == seen.id) & (erasures.c.revision > seen.revision)
    return bool(connection.scalar(select(exists().where(later, erasures.c.oldest_revision <= seen.revision))))


def _read_dataset(database: Database, snapshot: Connection, gallery_id: int, pipeline: str) -> Dataset:
    """Read the vectors from `snapshot`. Crops are large, so they are read later and only if a method asks."""
    faces = select(photos.c.id, photos.c.subject_id, extractions.c.vector).join(extractions).join(subjects)
    faces = faces.where(subjects.c.gallery_id == gallery_id, extractions.c.pipeline == pipeline)
    photo_ids, labels, vectors = zip(*sorted(map(tuple, snapshot.execute(faces))), strict=True)
    prior = as_prior(population_of(snapshot, database.cipher, pipeline))
    load = partial(_load, database, pipeline, np.array(photo_ids))
    return Dataset(np.array(labels), unpack_vectors(database.cipher, vectors), prior, load)


def _load(database: Database, pipeline: str, photo_ids: Rows, features: str, rows: Rows) -> Samples:
    wanted = photo_ids[rows].tolist()
    query = select(extractions.c.photo_id, extractions.c.crop).where(among(extractions.c.photo_id, wanted))
    with database.read() as connection:
        crops = {row.photo_id: row.crop for row in connection.execute(query.filter_by(pipeline=pipeline))}
    if len(crops) < len(wanted):
        raise FacesErased
    return features_of(np.array([unpack_crop(database.cipher, crops[photo_id]) for photo_id in wanted]), features)
