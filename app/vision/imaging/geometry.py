"""Where a face lies, and the affine maps between a photo and views of it.

Coordinates are continuous: the first pixel covers [0, 1) x [0, 1).
"""

import cmath
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]  # (n, 2), x then y
Affine = NDArray[np.float64]  # (3, 3)
Pixels = NDArray[np.uint8]  # (height, width, 3) RGB, or (height, width) grey

# Eyes, nose tip and mouth corners, left to right as seen, in the unit square of ArcFace's standard alignment.
STANDARD_LANDMARKS = (
    np.array([[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]) + 0.5
) / 112
_STANDARD = [complex(x, y) for x, y in STANDARD_LANDMARKS]


@dataclass(frozen=True)
class Detection:
    """A face's box and five landmarks: the eyes, the nose tip and the mouth corners."""

    centre: Points  # (2,)
    extent: Points  # (2,), the width and height of the box
    landmarks: Points  # (5, 2)
    confidence: float

    @classmethod
    def filling(cls, x: float, y: float, width: float, height: float) -> "Detection":
        """A first guess: a typical face that fills this box."""
        extent = np.array([width, height], dtype=np.float64)
        centre = np.array([x, y]) + extent / 2
        landmarks = centre + (STANDARD_LANDMARKS - (0.5, 0.55)) * 1.2 * math.sqrt(width * height)
        return cls(centre, extent, landmarks, confidence=0.0)

    @property
    def size(self) -> float:
        """The side of a square as large as the box."""
        return math.sqrt(self.extent[0] * self.extent[1])

    @property
    def degrees_to_upright(self) -> float:
        affine = alignment(self.landmarks, 1)
        return math.degrees(math.atan2(affine[1, 0], affine[0, 0]))

    def through(self, affine: Affine) -> "Detection":
        """The same face after a similarity transform. Its box stays parallel to the axes."""
        sideways = abs(affine[1, 0]) > abs(affine[0, 0])
        extent = (self.extent[::-1] if sideways else self.extent) * scale_of(affine)
        return Detection(apply(affine, self.centre), extent, apply(affine, self.landmarks), self.confidence)

    def overlaps(self, other: "Detection") -> bool:
        """Whether the two cover so much of each other that they must be one face."""
        reach = (self.extent + other.extent) / 2 - np.abs(self.centre - other.centre)
        shared = np.clip(reach, 0, np.minimum(self.extent, other.extent))
        return bool(shared[0] * shared[1] > 0.5 * min(self.size, other.size) ** 2)


def apply(affine: Affine, points: Points) -> Points:
    """The `points` after the transform."""
    return points @ affine[:2, :2].T + affine[:2, 2]


def invert(affine: Affine) -> Affine:
    """The inverse of a similarity transform."""
    (cos, _, x), (sin, _, y), _ = affine.tolist()
    return _as_affine(1 / complex(cos, sin), -complex(x, y) / complex(cos, sin))


def scale_of(affine: Affine) -> float:
    """The factor by which a similarity transform enlarges."""
    return math.hypot(affine[0, 0], affine[1, 0])


def similarity(source: Points, target: Points, scale: float, degrees: float = 0.0) -> Affine:
    """Scale and turn about the point `source`, then move it to `target`."""
    factor = cmath.rect(scale, math.radians(degrees))
    return _as_affine(factor, complex(*target.tolist()) - factor * complex(*source.tolist()))


def alignment(landmarks: Points, side: float) -> Affine:
    """The least-squares similarity that puts a face in the standard position in a square."""
    points = [complex(x, y) for x, y in landmarks.tolist()]  # faster than numpy for five points
    middle = sum(points) / len(points)
    along = sum((point - middle).conjugate() * target for point, target in zip(points, _STANDARD, strict=True))
    factor = side * along / max(sum(abs(point - middle) ** 2 for point in points), 1e-9)
    return _as_affine(factor, side * sum(_STANDARD) / len(_STANDARD) - factor * middle)


def _as_affine(factor: complex, shift: complex) -> Affine:
    """On points taken as complex numbers, a similarity is z -> factor * z + shift."""
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]])
