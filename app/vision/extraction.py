"""The steps that both pipelines share: decode, detect, align, judge, embed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from app.errors import Invalid
from app.vision import quality, search
from app.vision.classic import grey_crop
from app.vision.face import Box, Face, PipelineName, Portrait, Timings
from app.vision.geometry import Detection, Pixels
from app.vision.photo import Photo
from app.vision.portrait import cut_portrait, framed_face

MAX_FACES = 20
CLEAR_LEAD = 1.3  # how much more prominent than the next face the main one must be at enrolment


class Embedder(Protocol):
    def align(self, photo: Photo, face: Detection) -> Pixels:
        """The view of the face that `embed` expects."""

    def embed(self, aligned: Pixels) -> NDArray[np.float32]:
        """A unit vector."""


@dataclass
class Extractor:
    """A `Pipeline` made of a detector and an embedder."""

    name: PipelineName
    detector: search.Detector
    embedder: Embedder

    def probe(
        self,
        image: bytes,
        *,
        max_faces: int = 1,
        cropped: bool = False,
        rotate: int = 0,
        timings: Timings | None = None,
    ) -> list[Face]:
        with _stage("decode", timings):
            photo = Photo(image, rotate)
        with _stage("detect", timings):
            if cropped:
                found = search.find_cropped_face(self.detector, photo)
            else:
                found = search.find_faces(self.detector, photo, min(max_faces, MAX_FACES))
        return [self._describe(photo, detection, quality.AT_THE_DOOR, timings) for detection in found]

    def enrol(
        self, image: bytes, *, cropped: bool = False, force: bool = False, rotate: int = 0
    ) -> tuple[Face, Portrait]:
        photo = Photo(image, rotate)
        found = search.find_cropped_face(self.detector, photo) if cropped else []
        found = found or search.find_faces_any_way_up(self.detector, photo, 1 if force else 2)
        if not found:
            raise Invalid("no_face", "No face was found. Send a well-lit photo of one person facing the camera.")
        main, *others = found
        if others and search.prominence(main, photo) < CLEAR_LEAD * search.prominence(others[0], photo):
            raise Invalid("several_faces", "There are several faces and no clear main one. Crop to one person.")
        face = self._describe(photo, main, None if force else quality.AT_ENROLMENT)
        if face.flaw:
            raise Invalid(face.flaw.code, face.flaw.detail)
        return face, cut_portrait(photo, main)

    def reextract(self, portrait: Portrait) -> Face | None:
        photo = Photo(portrait.jpeg)
        detection = self.detector.confirm(photo, framed_face(portrait))
        return self._describe(photo, detection, None) if detection else None

    def _describe(
        self, photo: Photo, detection: Detection, standard: quality.Standard | None, timings: Timings | None = None
    ) -> Face:
        with _stage("align", timings):
            aligned = self.embedder.align(photo, detection)
            crop = grey_crop(photo, detection.landmarks)
            flaw = standard.flaw(quality.measure(detection, crop)) if standard else None
        with _stage("embed", timings):
            vector = self.embedder.embed(aligned)
        return Face(_box(detection, photo), detection.confidence, vector, crop, flaw)


def _box(face: Detection, photo: Photo) -> Box:
    (x, y), (width, height) = face.centre.tolist(), face.extent.tolist()
    left = min(max(round(x - width / 2), 0), photo.width - 1)
    top = min(max(round(y - height / 2), 0), photo.height - 1)
    right, bottom = min(round(x + width / 2), photo.width), min(round(y + height / 2), photo.height)
    return Box(left, top, max(right - left, 1), max(bottom - top, 1))


@contextmanager
def _stage(name: str, timings: Timings | None) -> Iterator[None]:
    start = time.perf_counter()
    yield
    if timings is not None:
        timings[name] = timings.get(name, 0.0) + time.perf_counter() - start
