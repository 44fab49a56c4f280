"""The neural pipeline's parts: YuNet finds faces and SFace, or a network of its kind, describes them."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from app.vision.face import Flaw
from app.vision.imaging.geometry import Detection, Pixels, apply, invert, similarity
from app.vision.imaging.limits import release_freed_memory
from app.vision.imaging.picture import Picture
from app.vision.networks.runtimes import Network, Tensor
from app.vision.quality import UNCLEAR_FACE

STRIDES = (8, 16, 32)
MIN_CANDIDATE_CONFIDENCE = 0.5
MIN_CONFIDENCE = 0.75
MAX_CANDIDATES = 64
FINEST_SCALE = 0.75  # shows every face that is large enough to identify
WHOLE_PIXELS = 2_500_000  # half of a 4K frame is fewer
STRIP_ROWS, STRIP_MARGIN = 512, 64  # a face too large for the margin shows in a coarser search
CLOSE_UP_SIDE = 128
CLOSE_UP_FACE = 72  # the face's size in a close-up
CLOSE_UPS = 4
ROLL_GAIN = 3  # YuNet's landmarks show a third of a head's true tilt
SETTLED_DEGREES = 10
SFACE_SIDE = 112
DOUBTFUL_CONFIDENCE = 0.9
MIN_LENGTH = 8.5  # of SFace's raw vector; about 12 for a clear face
MIN_LENGTH_IN_TIGHT_CROP = 5.5  # with no hair or outline in view, real faces score lower

_POINTS = [2, 3, *range(6, 16)]  # in a cell: the box's centre, and the landmarks


class YuNet:
    """A detector, on the network that `graphs.yunet` prepares."""

    sides: tuple[int, ...] = (160, 480, 1280)
    tilts: tuple[int, ...] = (-45, 45)
    sure = 0.92
    needs_head = True

    def __init__(self, network: Network) -> None:
        self._network = network

    def propose(self, photo: Picture, side: int, degrees: float) -> list[Detection]:
        scale = min(side, max(FINEST_SCALE * photo.side, self.sides[0])) / photo.side
        pixels, to_photo = photo.overview(scale, degrees, multiple=STRIDES[-1])
        return [_with_true_roll(face).through(to_photo) for face in self._detect_in_strips(pixels)]

    def confirm(self, photo: Picture, candidate: Detection) -> Detection | None:
        """Look again with the face upright and at one fixed size, so landmarks do not depend on the framing."""
        face, middle = candidate, np.full(2, CLOSE_UP_SIDE / 2)
        for _ in range(CLOSE_UPS):
            affine = similarity(face.centre, middle, CLOSE_UP_FACE / face.size, face.degrees_to_upright)
            pixels = photo.view(affine, CLOSE_UP_SIDE, CLOSE_UP_SIDE, border=cv2.BORDER_CONSTANT)
            found = self._detect(pixels)
            seen = next((seen for seen in found if np.abs(seen.centre - middle).max() < CLOSE_UP_FACE / 3), None)
            if seen is None:
                return None
            settled = ROLL_GAIN * abs(seen.degrees_to_upright) < SETTLED_DEGREES
            face = (seen if settled else _with_true_roll(seen)).through(invert(affine))
            if settled:
                break
        return face if face.confidence >= MIN_CONFIDENCE else None

    def _detect_in_strips(self, pixels: Pixels) -> list[Detection]:
        """A very large canvas is searched in overlapping strips, since the network's memory grows with its input."""
        height, width = pixels.shape[:2]
        if height * width <= WHOLE_PIXELS:
            return self._detect(pixels)
        faces = []
        for own_top in range(0, height, STRIP_ROWS):
            top = max(own_top - STRIP_MARGIN, 0)
            down = similarity(np.zeros(2), np.array([0, top]), 1)
            found = (face.through(down) for face in self._detect(pixels[top : own_top + STRIP_ROWS + STRIP_MARGIN]))
            faces += [face for face in found if -2 <= face.centre[1] - own_top < STRIP_ROWS + 2]
        release_freed_memory()
        return faces

    def _detect(self, pixels: Pixels) -> list[Detection]:
        cells = self._network(_tensor(pixels[..., ::-1]))
        confidences = np.sqrt((0.5 + 0.5 * np.tanh(cells[:2] / 2)).prod(axis=0))  # of two sigmoids
        if not len(likely := np.flatnonzero(confidences >= MIN_CANDIDATE_CONFIDENCE)):
            return []
        answers, anchors = cells[:, likely].T, _anchors(*pixels.shape[:2])[likely]
        strides, corners = anchors[:, :1], anchors[:, [1, 2] * 6]
        extents, points = np.exp(answers[:, 4:6]) * strides, (answers[:, _POINTS] + corners) * strides
        return _merged(np.concatenate([confidences[likely, None], extents, points], axis=1))


class ArcFace:
    """An embedder, on any network that takes ArcFace's aligned (1, 3, 112, 112) RGB, scaled from -1 to 1."""

    _half_range = 127.5

    def __init__(self, network: Network) -> None:
        self._network = network

    def align(self, photo: Picture, face: Detection) -> Pixels:
        return photo.aligned(face.landmarks, SFACE_SIDE)

    def embed(self, aligned: Pixels) -> Tensor:
        vector = self._raw_vector(aligned)
        return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)

    def _raw_vector(self, aligned: Pixels) -> Tensor:
        return self._network((_tensor(aligned) - 127.5) / self._half_range).ravel()


class SFace(ArcFace):
    """The embedder on the network that `graphs.sface` prepares."""

    _half_range = 128

    def human_test(self, photo: Picture, face: Detection) -> Flaw | None:
        """Finds animals and objects that YuNet took for a face: it is unsure of them, and SFace's vector is short."""
        if face.confidence >= DOUBTFUL_CONFIDENCE:
            return None
        length = np.linalg.norm(self._raw_vector(self.align(photo, face)))
        return UNCLEAR_FACE if length < (MIN_LENGTH_IN_TIGHT_CROP if photo.is_filled_by(face) else MIN_LENGTH) else None


@lru_cache(maxsize=16)
def _anchors(height: int, width: int) -> NDArray[np.float64]:
    """Each cell's stride, column and row."""
    grids = [(stride, *np.indices((height // stride, width // stride)).reshape(2, -1)[::-1]) for stride in STRIDES]
    return np.vstack([np.column_stack(np.broadcast_arrays(*grid)) for grid in grids]).astype(np.float64)


def _with_true_roll(face: Detection) -> Detection:
    middle = face.landmarks.mean(axis=0)
    further = similarity(middle, middle, 1, (1 - ROLL_GAIN) * face.degrees_to_upright)
    return replace(face, landmarks=apply(further, face.landmarks))


def _merged(rows: NDArray[np.float64]) -> list[Detection]:
    """One detection a face, from rows of confidence, extent, centre and landmarks.

    Several cells answer for each face, and their mean is steadier than the best of them.
    """
    faces: list[Detection] = []
    while len(rows) and len(faces) < MAX_CANDIDATES:
        best = rows[rows[:, 0].argmax()]
        same = (np.abs(rows[:, 3:5] - best[3:5]) <= 0.3 * best[1:3]).all(axis=1)
        weights = rows[same, 0] ** 8
        mean = weights @ rows[same] / weights.sum()
        faces.append(Detection(mean[3:5], mean[1:3], mean[5:].reshape(5, 2), float(best[0])))
        rows = rows[~same]
    return faces


def _tensor(pixels: Pixels) -> Tensor:
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], dtype=np.float32)
