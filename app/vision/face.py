"""What a pipeline takes and gives."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

PipelineName = Literal["neural", "classic"]
Timings = dict[str, float]  # seconds spent, by stage

VECTOR_SIZE = 128
CROP_SIZE = 64


@dataclass(frozen=True)
class Box:
    """In the pixels of the upright original, and inside it."""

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
    box: Box
    confidence: float  # the detector's, from 0 to 1
    vector: NDArray[np.float32]  # (VECTOR_SIZE,), unit length
    crop: NDArray[np.uint8]  # (CROP_SIZE, CROP_SIZE), grey and aligned: the source of pixel and Gabor features
    flaw: Flaw | None = None


@dataclass(frozen=True)
class Portrait:
    """All that is kept of an enrolment photo: the face with a generous margin, and no metadata."""

    jpeg: bytes
    framing: dict[str, Any]  # JSON; tells any pipeline where the face lies in `jpeg`


class Pipeline(Protocol):
    """Safe to call from several threads. Bytes that are no acceptable image raise `Invalid` or `TooLarge`."""

    name: PipelineName

    def probe(
        self,
        image: bytes,
        *,
        max_faces: int = 1,
        cropped: bool = False,
        rotate: int = 0,
        timings: Timings | None = None,
    ) -> list[Face]:
        """The faces at a door, the main one first. One with a `flaw` must not be matched."""

    def enrol(
        self, image: bytes, *, cropped: bool = False, force: bool = False, rotate: int = 0
    ) -> tuple[Face, Portrait]:
        """The main face, or `Invalid` with a reason code. `force` skips every check but `no_face`."""

    def reextract(self, portrait: Portrait) -> Face | None:
        """The face in a portrait that any pipeline stored; None if this pipeline cannot use it."""
