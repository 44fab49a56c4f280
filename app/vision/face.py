"""What a pipeline takes and gives."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from app.vision.imaging.geometry import Detection
from app.vision.imaging.picture import Picture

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
