"""Pipelines as the database knows them. An added network is usable once it is calibrated, and only with that file."""

from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from app.errors import Conflict, Unavailable
from app.recognition.decision import Prior
from app.services.state.gallery import Gallery
from app.settings import Settings
from app.storage.cipher import Cipher
from app.storage.codec import pack_vector, unpack_vectors
from app.storage.tables import networks
from app.vision.extraction import Pipeline
from app.vision.face import PipelineName
from app.vision.networks.pipelines import Pipelines
from app.vision.networks.registry import BUILT_IN, Population, population


def pipelines_for(settings: Settings) -> Pipelines:
    return Pipelines(settings.weights_dir, settings.download_dir, settings.runtime, settings.added_networks_dir)


def serving_pipeline(pipelines: Pipelines, gallery: Gallery, name: PipelineName | None = None) -> Pipeline:
    """The gallery's pipeline. Raises `Unavailable` if its file is missing or has changed.

    Until the gallery is pinned, that is the best one now. Beside a cache's view, give the view's `name` to match it.
    """
    return _unchanged(pipelines.get(name or gallery.pipeline or pipelines.preferred), gallery.network_sha256)


def usable_pipeline(connection: Connection, pipelines: Pipelines, name: PipelineName) -> Pipeline:
    """A pipeline that a gallery may move to. Raises if it is missing, not calibrated, or changed since it was."""
    pipeline = pipelines.get(name)
    return pipeline if name in BUILT_IN else _unchanged(pipeline, _calibration(connection, name).sha256)


def population_of(connection: Connection, cipher: Cipher, name: PipelineName) -> Population:
    """What is assumed of people in general on a pipeline: built in, or as `facegate calibrate` measured it."""
    if name in BUILT_IN:
        return population(name)
    row = _calibration(connection, name)
    return Population(centre=unpack_vectors(cipher, [row.centre])[0], **row.prior)


def as_prior(people: Population) -> Prior:
    return Prior(people.centre, people.stranger_mean, people.stranger_sd, people.floor, people.tail, people.whitening)


def store_calibration(connection: Connection, cipher: Cipher, pipeline: Pipeline, people: Population) -> None:
    prior = {name: value for name, value in asdict(people).items() if value is not None}
    row = {"name": pipeline.name, "sha256": pipeline.sha256, "centre": pack_vector(cipher, prior.pop("centre"))}
    connection.execute(delete(networks).where(networks.c.name == pipeline.name))
    connection.execute(insert(networks), row | {"prior": prior})


def _calibration(connection: Connection, name: PipelineName) -> Any:
    if row := connection.execute(select(networks).where(networks.c.name == name)).first():
        return row
    raise Conflict("not_calibrated", f"The network {name} has no measured prior yet. Run `facegate calibrate {name}`.")


def _unchanged(pipeline: Pipeline, sha256: str | None) -> Pipeline:
    if pipeline.sha256 != sha256:
        detail = f"{pipeline.name}.onnx is not the file that was calibrated. Put that one back, and rename the new one."
        raise Unavailable("network_changed", detail)
    return pipeline
