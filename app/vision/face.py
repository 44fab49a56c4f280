"""What a pipeline takes and gives."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from app.vision.imaging.geometry import Detection
from app.vision.imaging.picture import Picture, Portrait

PipelineName = str  # "neural", "classic", or the name of a network that the operator added
Timings = dict[str, float]  # seconds spent, by stage
LiveTest = Callable[[Picture, Detection], bool]

VECTOR_SIZE = 128  # of the two built-in pipelines; use `Pipeline.vector_size` for any other
CROP_SIZE = 64


@contextmanager
def timed(stage: str, timings: Timings | None) -> Iterator[None]:
    """Add the block's duration, in seconds, to `timings[stage]`."""
    start = time.perf_counter()
    yield
    if timings is not None:
        timings[stage] = timings.get(stage, 0.0) + time.perf_counter() - start


@dataclass(frozen=True)
class Box:
    """A face's rectangle, in pixels of the upright picture. It never reaches outside the picture."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Flaw:
    """Why a face cannot be used, and what to do about it."""

    code: str
    detail: str


@dataclass(frozen=True)
class Face:
    """A detected face and its vector. A face from `enrol` or `reextract` has no `detection` or `picture`."""

    box: Box
    confidence: float  # the detector's, from 0 to 1
    vector: NDArray[np.float32]  # (vector_size,), unit length; all zeros if there is a `flaw`
    crop: NDArray[np.uint8]  # (CROP_SIZE, CROP_SIZE), grey and aligned: the source of pixel and Gabor features
    flaw: Flaw | None = None
    detection: Detection | None = field(default=None, repr=False, compare=False)  # has the landmarks
    picture: Picture | None = field(default=None, repr=False, compare=False)
    mirrored: bool = False  # whether `vector` includes the mirror image


class Pipeline(Protocol):
    """Turns pictures into faces with vectors. Safe to call from several threads.

    Bytes that are not an acceptable image raise `Invalid` or `TooLarge`. `rotate` turns the image clockwise by 0, 90,
    180 or 270 degrees. `cropped` says that the image is a tight crop of one face. Stages add their time to `timings`.
    """

    name: PipelineName
    vector_size: int
    sha256: str | None  # of an added network's file; None for a built-in pipeline

    def detect(
        self, picture: Picture, *, max_faces: int = 1, cropped: bool = False, timings: Timings | None = None
    ) -> list[Detection]:
        """Where the faces are. The main face is first, and does not depend on `max_faces`."""

    def describe(self, picture: Picture, detection: Detection, *, timings: Timings | None = None) -> Face:
        """The face at `detection`. If it is too poor to identify, it has a `flaw` and must not be matched."""

    def add_mirror(self, face: Face) -> Face:
        """The face with a steadier vector: the unit sum of its own and its mirror image's. Costs one more embedding.

        `enrol` and `reextract` do this themselves. A face that has a flaw, or nothing to gain, comes back unchanged.
        """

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

    def to_keep(self, face: Face) -> tuple[Face, Portrait]:
        """A described face as `enrol` would give it."""

    def reextract(self, portrait: Portrait) -> Face | None:
        """The face in a portrait that any pipeline stored; None if this pipeline cannot use it."""
