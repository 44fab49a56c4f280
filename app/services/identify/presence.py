"""Chooses, among several faces of one person, those that say who is standing there, and whether they are live."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.recognition.decision import centred
from app.services.common.fields import LivenessMode
from app.services.search.cache import View
from app.vision.face import Face, Flaw, Timings, timed
from app.vision.liveness import INCONCLUSIVE, Liveness, LivenessChecker
from app.vision.networks.pipelines import Pipelines

SURE_FACE = 0.88  # the detector's confidence; hands, animals and objects stay below it
NO_WEIGHTS = Flaw("weights_missing", "The liveness network is not installed. Run `facegate weights`.")

Refusal = Literal["low_quality", "spoof", "not_checkable", "unknown"]


@dataclass(frozen=True)
class Evidence:
    faces: list[Face]  # the usable ones of one person; the best first
    best: Face | None  # the one to show; it has a flaw if none is usable
    liveness: Liveness | None = None  # of the person; None if it is off, or there is no face
    refusal: Refusal | None = None  # set if the faces cannot be a match, whoever they show

    @property
    def is_doubtful(self) -> bool:
        """Whether the detector may have boxed something that is no face."""
        return self.best is not None and self.best.confidence < SURE_FACE


def weigh(
    pipelines: Pipelines,
    view: View,
    mode: LivenessMode,
    faces: Sequence[Face],
    timings: Timings,
    *,
    accept_unchecked: bool = False,
) -> Evidence:
    """The faces to identify from. More than half of the usable ones must show one person and, if enforced, be live.

    Identity and liveness come from the same frames, so a live face cannot lend its liveness to a photograph.
    With `accept_unchecked`, faces that cannot be checked serve too, if no frame of the person is a spoof.
    """
    checks = check_liveness(pipelines, mode, faces, timings)
    usable = [(face, check) for face, check in zip(faces, checks, strict=True) if not face.flaw]
    if not usable:
        best = max(faces, key=lambda face: face.confidence, default=None)
        return Evidence([], best, next(iter(checks), None), "low_quality")
    person = usable = sorted(usable, key=lambda each: -each[0].confidence)
    if len(usable) > 1:
        vectors = centred(np.array([face.vector for face, _ in usable]), view.index.prior)
        agreeing = vectors @ vectors.T >= min(view.verify_threshold, 0.99)
        person = [each for each, agrees in zip(usable, agreeing[agreeing.sum(axis=1).argmax()], strict=True) if agrees]

    liveness = _overall([check for _, check in person if check], len(usable), unanimous=view.looks > 1)
    is_excused = accept_unchecked and not any(check and check.result == "spoof" for _, check in person)
    is_enforced = mode == "enforce" and not is_excused
    if is_enforced and liveness and liveness.result != "live":
        return Evidence([face for face, _ in person], person[0][0], liveness, liveness.result)
    chosen = [face for face, check in person if not is_enforced or (check and check.result == "live")]
    return Evidence(chosen, chosen[0], liveness, None if 2 * len(chosen) > len(usable) else "unknown")


def _overall(checks: Sequence[Liveness], usable: int, *, unanimous: bool) -> Liveness | None:
    """One person's liveness. Where several looks each give a photograph a chance, a look must be `unanimous`."""
    if not checks:
        return None
    counts, first = Counter(check.result for check in checks), {check.result: check for check in reversed(checks)}
    if counts["live"] == len(checks) or (2 * counts["live"] > usable and not unanimous):
        return first["live"]
    if counts["spoof"] > counts["not_checkable"] and not (unanimous and counts["live"]):
        return first["spoof"]
    return first.get("not_checkable") or Liveness("not_checkable", reason=INCONCLUSIVE)


def check_liveness(
    pipelines: Pipelines, mode: LivenessMode, faces: Sequence[Face], timings: Timings
) -> list[Liveness | None]:
    """A result for each face, or None if `mode` is off. Without the weights, `enforce` raises `Unavailable`."""
    if mode == "off":
        return [None] * len(faces)
    if mode == "observe" and pipelines.liveness_problem:
        return [Liveness("not_checkable", reason=NO_WEIGHTS)] * len(faces)
    checker = pipelines.liveness()
    with timed("liveness", timings):
        return [_check(checker, face) for face in faces]


def _check(checker: LivenessChecker, face: Face) -> Liveness:
    if face.flaw or face.picture is None or face.detection is None:
        return Liveness("not_checkable", reason=face.flaw)
    return checker.check(face.picture, face.detection)
