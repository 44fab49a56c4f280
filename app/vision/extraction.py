"""The steps that all pipelines share: decode, detect, align, judge, embed."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from app.errors import Invalid
from app.vision import quality, search
from app.vision.face import VECTOR_SIZE, Box, Face, Flaw, PipelineName, Portrait, Timings
from app.vision.features import grey_crop
from app.vision.geometry import Detection, Pixels
from app.vision.photo import Photo
from app.vision.portrait import cut_portrait, framed_face

MAX_FACES = 20
FACES_COMPARED = 4  # at enrolment, to find whether one of them is clearly the main one

EnrolmentTest = Callable[[Photo, Detection], Flaw | None]


class Embedder(Protocol):
    def align(self, photo: Photo, face: Detection) -> Pixels:
        """The view of the face that `embed` expects."""

    def embed(self, aligned: Pixels) -> NDArray[np.float32]:
        """A unit vector."""


@dataclass
class Extractor:
    """A `Pipeline` made of a detector and an embedder. `Pipeline` documents the methods."""

    name: PipelineName
    detector: search.Detector
    embedder: Embedder
    enrolment_tests: Sequence[EnrolmentTest] = ()  # run after the quality standard
    vector_size: int = VECTOR_SIZE
    mirror_blind: bool = False  # whether a face and its mirror image have the same vector

    def detect(
        self, photo: Photo, *, max_faces: int = 1, cropped: bool = False, timings: Timings | None = None
    ) -> list[Detection]:
        with _stage("detect", timings):
            if cropped:
                return search.find_cropped_face(self.detector, photo)
            return search.find_faces(self.detector, photo, min(max_faces, MAX_FACES))

    def describe(self, photo: Photo, detection: Detection, *, timings: Timings | None = None) -> Face:
        return self._describe(photo, detection, quality.AT_THE_DOOR, timings)

    def add_mirror(self, face: Face) -> Face:
        if self.mirror_blind or face.mirrored or face.flaw or face.picture is None or face.detection is None:
            return face
        total = face.vector + self.embedder.embed(self.embedder.align(face.picture, face.detection)[:, ::-1])
        return replace(face, vector=total / np.linalg.norm(total), mirrored=True)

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
        found = self.detect(photo, max_faces=max_faces, cropped=cropped, timings=timings)
        return [self.describe(photo, detection, timings=timings) for detection in found]

    def enrol(
        self, image: bytes, *, cropped: bool = False, force: bool = False, rotate: int = 0
    ) -> tuple[Face, Portrait]:
        photo = Photo(image, rotate)
        found = search.find_faces_to_enrol(self.detector, photo, 1 if force else FACES_COMPARED, cropped=cropped)
        if not found:
            raise Invalid("no_face", "No face was found. Send a well-lit photo of one person facing the camera.")
        main = search.clear_main_face(found, photo)
        if main is None:
            raise Invalid("several_faces", "There are several faces and no clear main one. Crop to one person.")
        if not force and (flaw := self._enrolment_flaw(photo, main)):
            raise Invalid(flaw.code, flaw.detail)
        return self._to_store(photo, main), cut_portrait(photo, main)

    def reextract(self, portrait: Portrait) -> Face | None:
        photo = Photo(portrait.jpeg)
        detection = self.detector.confirm(photo, framed_face(portrait))
        return self._to_store(photo, detection) if detection else None

    def _enrolment_flaw(self, photo: Photo, face: Detection) -> Flaw | None:
        measured = quality.measure(face, grey_crop(photo, face.landmarks))
        failed = (flaw for test in self.enrolment_tests if (flaw := test(photo, face)))
        return quality.AT_ENROLMENT.flaw(measured) or next(failed, None)

    def _to_store(self, photo: Photo, detection: Detection) -> Face:
        """The face with its mirror image added. It drops its photo, since callers keep many of these at once."""
        return replace(self.add_mirror(self._describe(photo, detection, None)), detection=None, picture=None)

    def _describe(
        self, photo: Photo, detection: Detection, standard: quality.Standard | None, timings: Timings | None = None
    ) -> Face:
        with _stage("align", timings):
            crop = grey_crop(photo, detection.landmarks)
            flaw = standard.flaw(quality.measure(detection, crop)) if standard else None
            aligned = None if flaw else self.embedder.align(photo, detection)
        if aligned is None:
            vector = np.zeros(self.vector_size, dtype=np.float32)
        else:
            with _stage("embed", timings):
                vector = self.embedder.embed(aligned)
        return Face(_box(detection, photo), detection.confidence, vector, crop, flaw, detection, photo)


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
