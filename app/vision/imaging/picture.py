"""A decoded image, views of it, and the portrait that is stored from it."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import cv2
import numpy as np
from PIL import Image

from app.vision.imaging.decode import Decoded, decode
from app.vision.imaging.geometry import (
    Affine,
    Detection,
    Pixels,
    Points,
    alignment,
    apply,
    invert,
    scale_of,
    similarity,
)

FIRST_SIDE = 1000  # enough for nearly every photo, and a sixteenth of a phone's pixels
FINEST_SIDE = 2100  # keeps every pixel of a 4K frame
MAX_ENLARGEMENT = 1.6  # beyond this, a reduced photo is decoded again for its detail

PORTRAIT_SIDE = 448  # at most
PORTRAIT_MARGIN = 2.0  # its side, in face sizes
PORTRAIT_QUALITY = 95

cv2.setNumThreads(1)  # requests run side by side, one core each


class Picture:
    """One photo or video frame, for use by one thread at a time.

    Coordinates are pixels of the upright original, even if it was reduced on decoding.
    """

    _fine_levels: Callable[[], list[Pixels]] | None = None  # like `_levels`, from a second, larger decoding

    def __init__(self, data: bytes, rotate: int = 0) -> None:
        """Decode `data`, apply its EXIF orientation, then turn it clockwise by `rotate` degrees."""
        self._begin(decode(data, FIRST_SIDE).rotated(rotate))
        if self.side >= 2 * FIRST_SIDE:
            self._fine_levels = cache(lambda: [decode(data, FINEST_SIDE).rotated(rotate).pixels])

    @classmethod
    def from_pixels(cls, pixels: Pixels, rotate: int = 0) -> Self:
        """A picture of (height, width, 3) RGB bytes, such as a video frame. Do not change the array afterwards."""
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise ValueError(f"Expected (height, width, 3) uint8 pixels, not {pixels.shape} {pixels.dtype}.")
        picture = cls.__new__(cls)
        picture._begin(Decoded(np.ascontiguousarray(pixels), pixels.shape[1], pixels.shape[0]).rotated(rotate))
        return picture

    def _begin(self, decoded: Decoded) -> None:
        self.width, self.height = decoded.width, decoded.height
        self.side = max(self.width, self.height)
        self._levels = [decoded.pixels]  # each half the size of the one before

    @property
    def centre(self) -> Points:
        return np.array([self.width / 2, self.height / 2])

    def is_filled_by(self, face: Detection) -> bool:
        """Whether this is a tight crop of the face."""
        return face.size**2 >= self.width * self.height

    def overview(self, scale: float, degrees: float = 0, margin: int = 0, multiple: int = 1) -> tuple[Pixels, Affine]:
        """The whole photo on a canvas whose sides are multiples of `multiple`, and the map back from there."""
        cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
        spans = (self.width * cos + self.height * sin, self.width * sin + self.height * cos)
        width, height = (multiple * math.ceil(max(round(span * scale) + 2 * margin, 1) / multiple) for span in spans)
        affine = similarity(self.centre, np.array([width / 2, height / 2]), scale, degrees)
        return self.view(affine, width, height, border=cv2.BORDER_CONSTANT), invert(affine)

    def aligned(self, landmarks: Points, side: int) -> Pixels:
        """The face at `landmarks`, in the standard position."""
        return self.view(alignment(landmarks, side), side, side)

    def view(self, affine: Affine, width: int, height: int, border: int = cv2.BORDER_REPLICATE) -> Pixels:
        """The RGB pixels that the similarity `affine` maps into a `width` by `height` canvas."""
        source = self._level_for(scale_of(affine))
        from_source = affine * (self.width / source.shape[1], self.height / source.shape[0], 1)
        from_source[:2, 2] = apply(from_source, np.array([0.5, 0.5])) - 0.5  # OpenCV counts from pixel centres
        view = cv2.warpAffine(source, from_source[:2], (width, height), borderMode=border, borderValue=(127, 127, 127))
        return np.asarray(view, dtype=np.uint8)

    def sampled(self, corner: Points, extent: Points, side: int) -> Pixels:
        """A rectangle inside the picture, resized to a square bilinearly. Unlike `view`, it does not smooth first."""
        source = self._levels[0]
        if self._fine_levels and extent.min() * source.shape[1] / self.width < side:
            source = self._fine_levels()[0]
        corners = np.array([corner, corner + extent]) * source.shape[1] / self.width
        (left, top), (right, bottom) = corners.clip(0).astype(int).tolist()
        return np.asarray(cv2.resize(source[top : bottom + 1, left : right + 1], (side, side)), dtype=np.uint8)

    def _level_for(self, scale: float) -> Pixels:
        """The smallest copy with enough detail: interpolating from a much larger one would alias.

        The choice depends on `scale` alone, so a view is the same whichever views were taken before it.
        """
        wanted_width, levels = self.width * scale, self._levels
        if self._fine_levels and wanted_width > MAX_ENLARGEMENT * levels[0].shape[1]:
            levels = self._fine_levels()
        depth = 0
        while levels[depth].shape[1] >= 2 * wanted_width and min(levels[depth].shape[:2]) >= 2:
            depth += 1
            if depth == len(levels):
                levels.append(_halved(levels[-1]))
        return levels[depth]


def grey(pixels: Pixels) -> Pixels:
    """(height, width, 3) RGB as (height, width) grey."""
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), dtype=np.uint8)


def _halved(pixels: Pixels) -> Pixels:
    return np.asarray(cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2)), dtype=np.uint8)


@dataclass(frozen=True)
class Portrait:
    """What is kept of an enrolment photo: the face with a wide margin, and no metadata."""

    jpeg: bytes
    framing: dict[str, Any]  # JSON; tells any pipeline where the face lies in `jpeg`


def cut_portrait(photo: Picture, face: Detection) -> Portrait:
    """The portrait of `face`. It is turned upright in steps of 90 degrees, and never enlarged."""
    scale = min(1.0, PORTRAIT_SIDE / (PORTRAIT_MARGIN * face.size))
    degrees = 90 * round(face.degrees_to_upright / 90)
    affine = similarity(np.zeros(2), np.zeros(2), scale, degrees)
    corners = apply(affine, np.array([[0, 0], [photo.width, photo.height]]))
    centre, reach = apply(affine, face.centre), PORTRAIT_MARGIN * face.size * scale / 2
    first = np.maximum(centre - reach, corners.min(axis=0)).round()
    last = np.minimum(centre + reach, corners.max(axis=0)).round()
    affine[:2, 2] = -first
    width, height = np.clip(last - first, 1, PORTRAIT_SIDE).astype(int)

    jpeg = io.BytesIO()
    Image.fromarray(photo.view(affine, width, height)).save(jpeg, "JPEG", quality=PORTRAIT_QUALITY)
    placed = face.through(affine)
    framing = {"centre": placed.centre, "extent": placed.extent, "landmarks": placed.landmarks}
    return Portrait(jpeg.getvalue(), {name: points.round(2).tolist() for name, points in framing.items()})


def framed_face(portrait: Portrait) -> Detection:
    """Where the face lies in the portrait's JPEG."""
    centre, extent, landmarks = (np.array(portrait.framing[name]) for name in ("centre", "extent", "landmarks"))
    return Detection(centre, extent, landmarks, confidence=0.0)
