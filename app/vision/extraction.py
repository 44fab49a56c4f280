"""The steps that all pipelines share: decode, detect, align, judge, embed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from app.errors import Invalid
from app.vision import quality, search
from app.vision.face import VECTOR_SIZE, Box, Face, Flaw, LiveTest, PipelineName, Timings, timed
from app.vision.features import grey_crop
from app.vision.imaging.geometry import Detection, Pixels
from app.vision.imaging.picture import Picture, Portrait, cut_portrait, framed_face

MAX_FACES = 20
FACES_COMPARED = 4  # at enrolment, to find whether one of them is clearly the main one

EnrolmentTest = Callable[[Picture, Detection], Flaw | None]


class Embedder(Protocol):
    def align(self, photo: Picture, face: Detection) -> Pixels:
        """The view of the face that `embed` expects."""

    def embed(self, aligned: Pixels) -> NDArray[np.float32]:
        """A unit vector."""


@dataclass
class Pipeline:
    """Turns pictures into faces with vectors. Safe to call from several threads.

    Bytes that are not an acceptable image raise `Invalid` or `TooLarge`. `rotate` turns the image clockwise by 0, 90,
    180 or 270 degrees. `cropped` says that the image is a tight crop of one face. Stages add their time to `timings`.
    """

    name: PipelineName
    detector: search.Detector
    embedder: Embedder
    enrolment_tests: Sequence[EnrolmentTest] = ()  # run after the quality standard
    vector_size: int = VECTOR_SIZE
    mirror_blind: bool = False  # whether a face and its mirror image have the same vector
    sha256: str | None = None  # of an added network's file

    def detect(
        self, picture: Picture, *, max_faces: int = 1, cropped: bool = False, timings: Timings | None = None
    ) -> list[Detection]:
        """Where the faces are. The main face is first, and does not depend on `max_faces`."""
        with timed("detect", timings):
            if cropped:
                return search.find_cropped_face(self.detector, picture)
            return search.find_faces(self.detector, picture, min(max_faces, MAX_FACES))

    def describe(self, picture: Picture, detection: Detection, *, timings: Timings | None = None) -> Face:
        """The face at `detection`. If it is too poor to identify, it has a `flaw` and must not be matched."""
        return self._describe(picture, detection, quality.AT_THE_DOOR, timings)

    def add_mirror(self, face: Face) -> Face:
        """The face with a steadier vector: the unit sum of its own and its mirror image's. It costs an embedding."""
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
        """Decode `image`, `detect` its faces and `describe` each."""
        with timed("decode", timings):
            picture = Picture(image, rotate)
        found = self.detect(picture, max_faces=max_faces, cropped=cropped, timings=timings)
        return [self.describe(picture, detection, timings=timings) for detection in found]

    def enrol(
        self,
        image: bytes,
        *,
        cropped: bool = False,
        force: bool = False,
        rotate: int = 0,
        is_live: LiveTest | None = None,
    ) -> tuple[Face, Portrait]:
        """The main face and its portrait. Raises `Invalid` with a reason; `force` skips all checks but `no_face`.

        With `is_live`, a main face that is not live is refused if another usable face is.
        """
        picture = Picture(image, rotate)
        found = search.find_faces_to_enrol(self.detector, picture, 1 if force else FACES_COMPARED, cropped=cropped)
        if not found:
            raise Invalid("no_face", "No face was found. Send a well-lit photo of one person facing the camera.")
        main = search.clear_main_face(found, picture)
        if main is None:
            raise Invalid("several_faces", "There are several faces and no clear main one. Crop to one person.")
        if not force and is_live and self._hides_a_live_face(picture, main, is_live):
            detail = "The main face looks like a poster or a print, and another face is live. Crop to the person."
            raise Invalid("face_not_live", detail)
        if not force and (flaw := self._enrolment_flaw(picture, main)):
            raise Invalid(flaw.code, flaw.detail)
        return self._to_store(picture, main), cut_portrait(picture, main)

    def to_keep(self, face: Face) -> tuple[Face, Portrait]:
        """A described face as `enrol` would give it."""
        assert face.picture, "a described face keeps its picture"
        assert face.detection, "and where it was found"
        return replace(self.add_mirror(face), detection=None, picture=None), cut_portrait(face.picture, face.detection)

    def reextract(self, portrait: Portrait) -> Face | None:
        """The face in a portrait that any pipeline stored; None if this pipeline cannot use it."""
        picture = Picture(portrait.jpeg)
        detection = self.detector.confirm(picture, framed_face(portrait))
        detection = detection or search.confirm_tight_crop(self.detector, picture)
        return self._to_store(picture, detection) if detection else None

    def _hides_a_live_face(self, picture: Picture, main: Detection, is_live: LiveTest) -> bool:
        return not is_live(picture, main) and any(
            not other.overlaps(main)
            and not quality.AT_THE_DOOR.flaw(quality.measure(other, grey_crop(picture, other.landmarks)))
            and is_live(picture, other)
            for other in search.find_faces(self.detector, picture, FACES_COMPARED)
        )

    def _enrolment_flaw(self, picture: Picture, face: Detection) -> Flaw | None:
        measured = quality.measure(face, grey_crop(picture, face.landmarks))
        failed = (flaw for test in self.enrolment_tests if (flaw := test(picture, face)))
        return quality.AT_ENROLMENT.flaw(measured) or next(failed, None)

    def _to_store(self, picture: Picture, detection: Detection) -> Face:
        """The face with its mirror image added. It drops its picture, since callers keep many of these at once."""
        return replace(self.add_mirror(self._describe(picture, detection, None)), detection=None, picture=None)

    def _describe(
        self, picture: Picture, detection: Detection, standard: quality.Standard | None, timings: Timings | None = None
    ) -> Face:
        with timed("align", timings):
            crop = grey_crop(picture, detection.landmarks)
            flaw = standard.flaw(quality.measure(detection, crop)) if standard else None
            aligned = None if flaw else self.embedder.align(picture, detection)
        if aligned is None:
            vector = np.zeros(self.vector_size, dtype=np.float32)
        else:
            with timed("embed", timings):
                vector = self.embedder.embed(aligned)
        return Face(_box(detection, picture), detection.confidence, vector, crop, flaw, detection, picture)


def _box(face: Detection, picture: Picture) -> Box:
    (x, y), (width, height) = face.centre.tolist(), face.extent.tolist()
    left = min(max(round(x - width / 2), 0), picture.width - 1)
    top = min(max(round(y - height / 2), 0), picture.height - 1)
    right, bottom = min(round(x + width / 2), picture.width), min(round(y + height / 2), picture.height)
    return Box(left, top, max(right - left, 1), max(bottom - top, 1))
