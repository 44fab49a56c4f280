"""Finding the faces in a photo: a coarse search first, then a close check of each candidate."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import cv2
import numpy as np

from app.vision.imaging.geometry import Detection, similarity
from app.vision.imaging.picture import Picture

TILTED_SIDE = 192  # every tilt is tried on every empty frame, so these searches are coarse
MIN_UNPROPOSED_CONFIDENCE = 0.85  # for a tight crop, in which the search itself found no face
TIGHT_CROP_SIDE = 128
QUARTER_TURNS = (180, 90, 270)
LARGEST_SIDE = 2048  # half of a 4K frame
CLEAR_LEAD = 1.3  # at enrolment, the main face must be this many times as prominent as any other
CLEAR_SIZE_LEAD = 1.2  # and this many times as large as any other whole face
WHOLE = 0.95  # the share of a face's box that must be inside the photo
EASY_SIZE = 32  # both detectors find a face of this many pixels
RIVAL_SHARE = 1 / 3  # a face smaller than this share of the main one cannot be mistaken for it
SPARE_CANDIDATES = 3  # candidates checked beyond the faces wanted; bounds the time spent on a crowd or a texture


class Detector(Protocol):
    sides: tuple[int, ...]  # the sizes to look at a photo in, coarse to fine
    tilts: tuple[int, ...]  # degrees to turn it by when no face shows upright
    sure: float  # a confidence that a sideways or upside-down face does not reach
    needs_head: bool  # whether it misses faces that have no head around them

    def propose(self, photo: Picture, side: int, degrees: float) -> list[Detection]:
        """Rough candidates in the photo turned by `degrees` and scaled to at most `side`."""

    def confirm(self, photo: Picture, candidate: Detection) -> Detection | None:
        """The face at a candidate, with exact landmarks; None if there is none."""


def find_faces(detector: Detector, photo: Picture, limit: int, *, least_share: float = 0) -> list[Detection]:
    """At most `limit` faces. The main one is first, and is the same for every `limit`.

    The search goes from coarse to fine and stops when it has enough faces. It may leave out faces that are smaller
    than `least_share` of the main one.
    """
    faces: list[Detection] = []
    for side in _sides(detector, photo):
        faces = _look(detector, photo, side, [0], limit, faces)
        if len(faces) == limit or (faces and least_share * faces[0].size * side / photo.side >= EASY_SIZE):
            break
    return faces or _look(detector, photo, TILTED_SIDE, detector.tilts, limit, [])


def find_faces_any_way_up(detector: Detector, photo: Picture, limit: int) -> list[Detection]:
    """The main face and those of a comparable size, in a photo that may be sideways or upside down."""
    best = find_faces(detector, photo, limit, least_share=RIVAL_SHARE)
    for degrees in QUARTER_TURNS:
        if best and best[0].confidence >= detector.sure:
            break
        faces: list[Detection] = []
        for side in detector.sides[:2]:
            faces = _look(detector, photo, side, [degrees], limit, faces)
        if faces and (not best or _is_better_view(faces, best)):
            best = faces
    return best


def find_cropped_face(detector: Detector, photo: Picture) -> list[Detection]:
    """The face in a photo said to be a face crop, which may be too tight for a search. It must still be a face."""
    if faces := find_faces(detector, photo, 1):
        return faces
    face = detector.confirm(photo, Detection.filling(0, 0, photo.width, photo.height))
    if not face or face.confidence < MIN_UNPROPOSED_CONFIDENCE:
        face = confirm_tight_crop(detector, photo)
    return [face] if face and face.confidence >= MIN_UNPROPOSED_CONFIDENCE else []


def confirm_tight_crop(detector: Detector, photo: Picture) -> Detection | None:
    """The face in a crop that shows only brows to mouth. A plain head is drawn around it for the detector."""
    if not detector.needs_head:
        return None
    pixels, to_photo = photo.overview(TIGHT_CROP_SIDE / photo.side)
    brightened = 255 * np.sqrt(pixels / max(int(pixels.max()), 1))  # brings out what is in shadow
    (height, width), margin = pixels.shape[:2], TIGHT_CROP_SIDE // 2
    canvas = np.zeros((height + 2 * margin, width + 2 * margin, 3), dtype=np.uint8)
    head = (margin + width / 2, margin + 0.42 * height), (1.25 * width, 1.55 * height), 0
    cv2.ellipse(canvas, head, brightened.mean(axis=(0, 1)).tolist(), cv2.FILLED)
    canvas[margin:-margin, margin:-margin] = brightened
    face = detector.confirm(Picture.from_pixels(canvas), Detection.filling(margin, margin, width, height))
    return face.through(to_photo @ similarity(np.full(2, margin), np.zeros(2), 1)) if face else None


def find_faces_to_enrol(detector: Detector, photo: Picture, limit: int, *, cropped: bool) -> list[Detection]:
    """As `find_faces_any_way_up`. A `cropped` photo is also tried as a whole, and the surer result is taken."""
    faces = find_faces_any_way_up(detector, photo, limit)
    if not cropped or (faces and abs(faces[0].degrees_to_upright) < 45):
        return faces
    upright = find_cropped_face(detector, photo)
    return faces if faces and (not upright or _is_better_view(faces, upright)) else upright


def prominence(face: Detection, photo: Picture) -> float:
    """The face's size, weighted toward the centre: halved at the middle of an edge."""
    offset = float(np.linalg.norm(face.centre / photo.centre - 1))
    return face.size / (1 + offset)


def clear_main_face(faces: list[Detection], photo: Picture) -> Detection | None:
    """The one of `faces` that the photo is clearly of. None if another is nearly as prominent or nearly as large.

    Being in the middle is not enough. But a face that the photo's edge cuts off is not compared by size.
    """
    main, *others = sorted(faces, key=lambda face: -prominence(face, photo))
    for other in others:
        is_whole = _share_inside(other, photo) >= WHOLE * _share_inside(main, photo)
        if prominence(main, photo) < CLEAR_LEAD * prominence(other, photo):
            return None
        if is_whole and main.size < CLEAR_SIZE_LEAD * other.size:
            return None
    return main


def _sides(detector: Detector, photo: Picture) -> Iterator[int]:
    """The sizes to search at. A large frame gets one more, or its small faces would shrink out of sight."""
    for side in detector.sides:
        yield side
        if side >= photo.side:
            return
    if (half := min(photo.side // 2, LARGEST_SIDE)) > detector.sides[-1]:
        yield half


def _look(
    detector: Detector, photo: Picture, side: int, turns: Sequence[int], limit: int, known: list[Detection]
) -> list[Detection]:
    """The `known` faces, and those confirmed at this size. The first face ever confirmed stays first."""

    def by_prominence(faces: list[Detection]) -> list[Detection]:
        return sorted(faces, key=lambda face: -prominence(face, photo))

    faces = list(known)
    candidates = [candidate for degrees in turns for candidate in detector.propose(photo, side, degrees)]
    for tried, candidate in enumerate(by_prominence(candidates)):
        wanted = limit if faces else 1  # the search for the main face must not depend on `limit`
        if len(faces) == limit or tried >= wanted + SPARE_CANDIDATES:
            break
        if any(candidate.overlaps(other) for other in faces):
            continue
        face = detector.confirm(photo, candidate)
        if face and _is_inside(face, photo) and not any(face.overlaps(other) for other in faces):
            faces.append(face)
    return faces[:1] + by_prominence(faces[1:])


def _is_inside(face: Detection, photo: Picture) -> bool:
    return bool((np.abs(face.centre - photo.centre) < photo.centre).all())


def _share_inside(face: Detection, photo: Picture) -> float:
    first, last = np.clip([face.centre - face.extent / 2, face.centre + face.extent / 2], 0, 2 * photo.centre)
    return float(np.prod(last - first)) / face.size**2


def _is_better_view(turned: list[Detection], best: list[Detection]) -> bool:
    """The detector is surest of upright faces. A much smaller face does not decide which way is up."""
    new, old = (max(faces, key=lambda face: face.confidence) for faces in (turned, best))
    return new.confidence > old.confidence and new.size > old.size / 2
