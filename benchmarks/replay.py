"""Describes a folder's photos once, and replays the faces, so that accuracy can be measured many times in seconds."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from app.errors import Invalid
from app.vision.extraction import Pipeline
from app.vision.face import CROP_SIZE, VECTOR_SIZE, Box, Face
from app.vision.imaging.picture import Portrait
from app.vision.networks.pipelines import Pipelines
from benchmarks.open_set import People
from tests.shared_data import ROOT

CACHE = Path(tempfile.gettempdir()) / "facegate-vectors"  # delete it after a change to the pipeline


def neural() -> Pipeline:
    pipelines = Pipelines(ROOT / "weights", CACHE)
    pipelines.prepare()
    return pipelines.get("neural")


@dataclass
class Replay:
    """A pipeline whose "images" are the paths of photos that the neural pipeline has described."""

    vectors: dict[bytes, np.ndarray] = field(default_factory=dict)  # (2, d): alone, and with the mirror image
    name, vector_size, sha256 = "neural", VECTOR_SIZE, None

    def add(
        self, name: str, people: People, *, cropped: bool = False, read: Callable[[Path], bytes] = Path.read_bytes
    ) -> None:
        """Describe the photos of `people`, or load what was cached under `name`."""
        paths = [path for theirs in people.values() for path in theirs]
        if not (cached := CACHE / f"{name}.npy").exists():
            pipeline, vectors = neural(), np.zeros((len(paths), 2, VECTOR_SIZE), np.float32)
            for row, path in zip(vectors, paths, strict=True):
                for face in pipeline.probe(read(path), cropped=cropped):
                    row[:] = face.vector, pipeline.add_mirror(face).vector
            CACHE.mkdir(mode=0o700, exist_ok=True)
            np.save(cached, vectors)
        self.vectors |= {bytes(path): each for path, each in zip(paths, np.load(cached), strict=True)}

    def probe(self, image: bytes, **_: object) -> list[Face]:
        """No face for a photo that was unusable."""
        alone, _both = self.vectors[image]
        crop = np.zeros((CROP_SIZE, CROP_SIZE), np.uint8)
        return [Face(Box(0, 0, 1, 1), 1.0, alone, crop, picture=image)] if alone.any() else []

    def add_mirror(self, face: Face) -> Face:
        return replace(face, vector=self.vectors[face.picture][1], mirrored=True)

    def to_keep(self, face: Face) -> tuple[Face, Portrait]:
        return self.add_mirror(face), Portrait(b"", {})

    def enrol(self, image: bytes, **_: object) -> tuple[Face, Portrait]:
        if not (faces := self.probe(image)):
            raise Invalid("no_face", "No usable face.")
        return self.to_keep(faces[0])
