"""Applies a liveness mode: which faces are checked, and what the result does to a verdict."""

from collections.abc import Sequence
from dataclasses import replace

from app.services.common.decisions import LivenessMode
from app.services.common.stopwatch import timed
from app.services.identify.matching import Verdict
from app.vision.face import Face, Flaw, Timings
from app.vision.liveness import Liveness, LivenessChecker
from app.vision.networks.pipelines import Pipelines

NO_WEIGHTS = Flaw("weights_missing", "The liveness network is not installed. Run `facegate weights`.")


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


def enforced(verdict: Verdict, liveness: Liveness | None) -> Verdict:
    """The verdict under `enforce`: only a live face keeps it. The log still shows whose face was presented."""
    if liveness is None or liveness.result == "live":
        return verdict
    return replace(verdict, decision="spoof" if liveness.result == "spoof" else "low_quality")


def _check(checker: LivenessChecker, face: Face) -> Liveness:
    if face.flaw or face.picture is None or face.detection is None:
        return Liveness("not_checkable", reason=face.flaw)
    return checker.check(face.picture, face.detection)
