"""Cutting the stored portrait from an enrolment photo, and finding the face in it again."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from app.vision.imaging.geometry import Detection, apply, similarity
from app.vision.imaging.picture import Picture

MAX_SIDE = 448
MARGIN = 2.0  # the portrait's side, in face sizes
JPEG_QUALITY = 95


@dataclass(frozen=True)
class Portrait:
    """What is kept of an enrolment photo: the face with a wide margin, and no metadata."""

    jpeg: bytes
    framing: dict[str, Any]  # JSON; tells any pipeline where the face lies in `jpeg`


def cut_portrait(photo: Picture, face: Detection) -> Portrait:
    """The portrait of `face`. It is turned upright in steps of 90 degrees, and never enlarged."""
    scale = min(1.0, MAX_SIDE / (MARGIN * face.size))
    degrees = 90 * round(face.degrees_to_upright / 90)
    affine = similarity(np.zeros(2), np.zeros(2), scale, degrees)
    corners = apply(affine, np.array([[0, 0], [photo.width, photo.height]]))
    centre, reach = apply(affine, face.centre), MARGIN * face.size * scale / 2
    first = np.maximum(centre - reach, corners.min(axis=0)).round()
    last = np.minimum(centre + reach, corners.max(axis=0)).round()
    affine[:2, 2] = -first
    width, height = np.clip(last - first, 1, MAX_SIDE).astype(int)

    jpeg = io.BytesIO()
    Image.fromarray(photo.view(affine, width, height)).save(jpeg, "JPEG", quality=JPEG_QUALITY)
    placed = face.through(affine)
    framing = {"centre": placed.centre, "extent": placed.extent, "landmarks": placed.landmarks}
    return Portrait(jpeg.getvalue(), {name: points.round(2).tolist() for name, points in framing.items()})


def framed_face(portrait: Portrait) -> Detection:
    """Where the face lies in the portrait's JPEG."""
    centre, extent, landmarks = (np.array(portrait.framing[name]) for name in ("centre", "extent", "landmarks"))
    return Detection(centre, extent, landmarks, confidence=0.0)
