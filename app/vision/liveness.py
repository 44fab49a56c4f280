"""Whether a face is a live person's, or a photo or a screen held up to the camera."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from app.vision.face import Flaw
from app.vision.imaging.geometry import Detection, Pixels, Points
from app.vision.imaging.picture import Picture

CROP_SIDE = 80
CONTEXT = 2.7  # the network sees the face's box grown this many times
MIN_CONTEXT = 1.4  # with less, the edges of a printed photo are out of view
MIN_COLOUR = 2.0  # grey levels; see `_colour`
MIN_LIVE_SCORE = 0.5
LIVE_CLASS = 1

NO_COLOUR = Flaw("no_colour", "Liveness cannot be checked on a grey or infrared picture. Use a colour camera.")
NO_MARGIN = Flaw("no_margin", "Liveness needs room around the face. Step back, or send the whole frame.")

LivenessResult = Literal["live", "spoof", "not_checkable"]


@dataclass(frozen=True)
class Liveness:
    """The result for one face: a `score` from 0 to 1 (live) if it was checked, and a `reason` if it could not be."""

    result: LivenessResult
    score: float | None = None
    reason: Flaw | None = None


@dataclass(frozen=True)
class LivenessChecker:
    """Checks faces from any pipeline with MiniFASNet V2. Safe to call from several threads."""

    network: Callable[[NDArray[np.float32]], NDArray[np.float32]]  # (1, 3, 80, 80) BGR, 0 to 255 -> (1, 3) logits

    def check(self, picture: Picture, detection: Detection) -> Liveness:
        """The liveness of the face at `detection`, from this one picture."""
        if _room(picture, detection.extent) < MIN_CONTEXT:
            return Liveness("not_checkable", reason=NO_MARGIN)
        # The box and a square of the same area each refuse some live faces. Their mean refuses fewer.
        crops = [_crop(picture, detection.centre, extent) for extent in (detection.extent, np.full(2, detection.size))]
        if _colour(crops[0]) < MIN_COLOUR:
            return Liveness("not_checkable", reason=NO_COLOUR)
        score = sum(map(self._live_probability, crops)) / len(crops)
        return Liveness("live" if score >= MIN_LIVE_SCORE else "spoof", score)

    def _live_probability(self, crop: Pixels) -> float:
        logits = self.network(np.ascontiguousarray(crop.transpose(2, 0, 1)[None, ::-1], dtype=np.float32))[0]
        odds = np.exp(logits - logits.max())
        return float(odds[LIVE_CLASS] / odds.sum())


def _room(picture: Picture, extent: Points) -> float:
    """How many times a box of this size can grow and still fit in the picture."""
    return float(min((picture.width - 1) / extent[0], (picture.height - 1) / extent[1]))


def _crop(picture: Picture, centre: Points, extent: Points) -> Pixels:
    """The box grown by `CONTEXT`, then shrunk and shifted to stay inside the picture. It is never padded."""
    grown = extent * min(CONTEXT, _room(picture, extent))
    corner = np.clip(centre - grown / 2, 0, 2 * picture.centre - 1 - grown)
    return picture.sampled(corner, grown, CROP_SIDE)


def _colour(crop: Pixels) -> float:
    """How far the pixels spread from one line in RGB space. Grey and tinted grey pictures lie on such a line."""
    variances = np.linalg.eigvalsh(np.cov(crop[::3, ::3].reshape(-1, 3), rowvar=False))
    return float(np.sqrt(max(variances[1], 0)))
