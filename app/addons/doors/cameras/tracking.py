"""Follows each face from frame to frame. A face is known by its vector, so a vector that jumps starts a new track."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from app.addons.doors.settings import Camera
from app.vision.extraction import Pipeline
from app.vision.face import Box, Face
from app.vision.imaging.geometry import Detection
from app.vision.imaging.picture import Picture, grey

MAX_FACES = 8
SAME_FACE = 0.5  # the least cosine similarity between a track and its next face
TURNED_FACE = 0.3  # enough for a face that has stayed in its place, since a head can turn between two frames
TURN_SECONDS = 1.0  # after this, such a face gets a track of its own: it may be the next person's
SAME_PLACE = 0.6
END_SECONDS = 2.5  # a track ends when its face has been missing from the frames for this long
MAX_STEP_SECONDS = 1.0  # a longer gap between frames counts as this much, so that a reconnection ends no track
OUTAGE_SECONDS = 30.0
PATCH_SIDE = 32
LEAST_SHIFT = 0.15  # pixels of a patch. People sway further within a few frames; a codec's noise gives under 0.12
NEW_PICTURE = 10.0  # grey levels; a patch that differs by this much has moved too far for its shift to be measured
NOISY_FRAMES = 6  # so many frames in a row that all differ come from a working sensor


@dataclass
class Stirring:
    """Tells a face in a live picture from one in a frame that a hung camera repeats.

    Repeats are not equal once they have been coded, but they do not shift, and they soon stop changing.
    """

    moved_at: float = float("-inf")
    still_for: float = 0.0  # seconds
    _since: float = 0.0
    _place: Detection | None = None  # where the face was when it last moved
    _patches: tuple[NDArray[np.float32], ...] = ()  # of that place: then, and in the last frame
    _noisy_frames: int = 0

    def note(self, face: Face, time: float, codec_noise: float) -> None:
        assert face.picture, "a probe keeps its picture"
        if self._place:
            (first, last), patch = self._patches, _patch(face.picture, self._place)
            self._noisy_frames = self._noisy_frames + 1 if np.abs(patch - last).mean() > codec_noise else 0
            if self._noisy_frames < NOISY_FRAMES and not _has_shifted(first, patch):
                self._patches, self.still_for = (first, patch), time - self._since
                return
            self.moved_at = time
        assert face.detection
        self._place, self._patches = face.detection, (_patch(face.picture, face.detection),) * 2
        self._since, self.still_for = time, 0.0


@dataclass(eq=False)
class Track:
    box: Box  # where the face last was
    missing_for: float = 0.0  # seconds
    turned_for: float = 0.0  # seconds since its vector last matched
    stirring: Stirring = field(default_factory=Stirring)
    _latest: NDArray[np.float32] | None = None  # the vector of its last clear face
    _total: NDArray[np.float32] | None = None  # the sum of all such vectors

    @property
    def has_vector(self) -> bool:
        return self._latest is not None

    def similarity(self, face: Face) -> float:
        """To the track's last clear face or to its mean, whichever is higher."""
        if self._latest is None or self._total is None or face.flaw:
            return 0.0
        return float(max(face.vector @ self._latest, face.vector @ self._total / np.linalg.norm(self._total)))

    def nearness(self, face: Face) -> float:
        """1 in the same place, and 0 at a distance of one and a half faces."""
        return 1 - float(np.linalg.norm(_centre(self.box) - _centre(face.box))) / (1.5 * self.box.width)

    def add(self, face: Face, step: float) -> None:
        self.box, self.missing_for = face.box, 0.0
        if face.flaw:
            return
        if self.has_vector and self.similarity(face) < SAME_FACE:
            self.turned_for += step
        else:
            self._latest, self.turned_for = face.vector, 0.0
            self._total = face.vector if self._total is None else self._total + face.vector


@dataclass
class Tracker:
    tracks: list[Track] = field(default_factory=list)  # those that have not ended, oldest first
    _time: float = 0.0

    def update(self, faces: Sequence[Face], time: float) -> list[tuple[Track, Face]]:
        """Each of one frame's `faces` with its track, which may be new. `time` is the frame's, in seconds."""
        step, self._time = min(time - self._time, MAX_STEP_SECONDS), time
        left = dict(enumerate(faces))
        found: dict[Track, Face] = {}

        def give(track: Track, scores: dict[int, float], least: float) -> None:
            best = max(scores, key=lambda number: scores[number], default=None)
            if best is not None and scores[best] >= least and track not in found:
                found[track] = left.pop(best)

        for track in self.tracks:
            give(track, {number: track.similarity(face) for number, face in left.items()}, SAME_FACE)
        for track in (each for each in self.tracks if each.turned_for < TURN_SECONDS):
            stayed = {number: face for number, face in left.items() if track.nearness(face) >= SAME_PLACE}
            give(track, {number: track.similarity(face) for number, face in stayed.items()}, TURNED_FACE)
        # Position decides only where there are no two vectors to compare.
        for track in sorted(self.tracks, key=lambda track: track.missing_for):
            unknown = {number: face for number, face in left.items() if face.flaw or not track.has_vector}
            give(track, {number: track.nearness(face) for number, face in unknown.items()}, 0)
            track.missing_for += step
        for face in left.values():
            self.tracks.append(Track(face.box))
            found[self.tracks[-1]] = face
        for track, face in found.items():
            track.add(face, step)
        self.tracks = [track for track in self.tracks if track.missing_for < END_SECONDS]
        return list(found.items())

    def forget_unseen(self, time: float) -> None:
        """End every track if the camera has given no frame for long."""
        if time - self._time > OUTAGE_SECONDS:
            self.tracks = []


def faces_in_zone(pipeline: Pipeline, picture: Picture, camera: Camera) -> list[Face]:
    """The faces in `picture` that are inside the camera's zone, and large enough."""
    found = pipeline.detect(picture, max_faces=MAX_FACES)
    return [pipeline.describe(picture, each) for each in found if counts(each, picture, camera)]


def counts(face: Detection, picture: Picture, camera: Camera) -> bool:
    """Whether a face is inside the camera's zone, and large enough."""
    left, top, width, height = camera.zone or (0, 0, 1, 1)
    x, y = face.centre / (picture.width, picture.height)
    return bool(face.extent[0] >= camera.min_face and left <= x <= left + width and top <= y <= top + height)


def _patch(picture: Picture, place: Detection) -> NDArray[np.float32]:
    corner = np.clip(place.centre - place.extent / 2, 0, 2 * picture.centre - 2)
    pixels = grey(picture.sampled(corner, place.extent, 2 * PATCH_SIDE)).astype(np.float32)
    return np.asarray(cv2.resize(pixels, (PATCH_SIDE, PATCH_SIDE)), dtype=np.float32)


def _has_shifted(first: NDArray[np.float32], second: NDArray[np.float32]) -> bool:
    """By one step of Lucas and Kanade's method."""
    slopes, change = np.array(np.gradient((first + second) / 2)).reshape(2, -1).T, (second - first).ravel()
    shift = np.linalg.lstsq(slopes, change - change.mean(), rcond=None)[0]
    return bool(np.linalg.norm(shift) >= LEAST_SHIFT or change.std() >= NEW_PICTURE)


def _centre(box: Box) -> NDArray[np.float64]:
    return np.array([box.x + box.width / 2, box.y + box.height / 2])
