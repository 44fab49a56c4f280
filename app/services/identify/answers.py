"""The options of identify and verify, and their answer."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from app.services.common.fields import Decision, GalleryName, Line, Options, Record, Rotation, RowId, SubjectId, is_none
from app.services.identify.deciding import Finding
from app.services.search.cache import LoadedModel
from app.vision.extraction import MAX_FACES
from app.vision.face import Box, Face, Flaw
from app.vision.liveness import LivenessResult


class ProbeOptions(Options):
    gallery: GalleryName | None = None
    """By default the key's own gallery, or else `default`."""
    max_faces: int = Field(1, ge=1, le=MAX_FACES)
    """How many faces of one photo to answer for, the main one first."""
    cropped: bool = False
    """The image is a face crop already."""
    rotate: Rotation = 0
    """For a camera mounted sideways: turn the image clockwise by 90, 180 or 270 degrees. Boxes are in the result."""
    dry_run: bool = False
    """Log it as `photo.tried`, which no door listens for, instead of as a recognition. Not for a door's key."""


class IdentifyOptions(ProbeOptions):
    top_k: int = Field(0, ge=0, le=100)
    """Admins only: list this many candidates for each face."""
    model: RowId | None = None
    """Admins only: use this model instead of the active one."""


class VerifyOptions(ProbeOptions):
    subject: SubjectId | None = Field(None, examples=["e-1042"])
    """Who the person claims to be."""
    badge: Line | None = None
    """Their badge number, instead of `subject`."""


class Candidate(Record):
    subject: str
    name: str | None = None
    similarity: float
    score: float
    """On the scale of the model's own method."""


class LivenessAnswer(Record):
    result: LivenessResult
    reason: Flaw | None = Field(None, exclude_if=is_none)
    """Why it is `not_checkable`."""
    score: float | None = Field(None, exclude_if=is_none)
    """From 0 to 1 (live). Only admins see it."""


class Outcome(Record):
    decision: Decision = Field(examples=["match"])
    """Open a door on `match` alone. `denied` is someone known, but suspended or out of date."""
    subject: str | None = Field(examples=["e-1042"])
    """Null unless the decision is `match`, as are `name` and `badge`."""
    name: str | None = Field(examples=[None])
    badge: str | None = Field(examples=["004217"])
    similarity: float | None = Field(examples=[0.71])
    """The cosine to the nominee's template. Unless the decision is `match`, only admins see it."""
    liveness: LivenessAnswer | None = Field(None, exclude_if=is_none)
    """Left out if liveness is off for both the key and the gallery, or there is no face."""


class FaceAnswer(Outcome):
    box: Box
    confidence: float
    """The detector's, that this is a face."""
    reason: Flaw | None = Field(examples=[None])
    """Why the decision is `low_quality` or, for admins, `unknown`."""
    candidates: list[Candidate]
    threshold: float | None = Field(None, examples=[0.43])
    """The one that this face was held to."""


class ModelUsed(Record):
    id: int | None = Field(examples=[3])
    """Null when the stored templates answered."""
    method: str = Field(examples=["plsr"])


class Answer(Outcome):
    """The top level repeats the main face."""

    threshold: float = Field(examples=[0.43])
    model: ModelUsed
    faces: list[FaceAnswer]
    event_id: int | None = Field(None, examples=[5120])
    """The main face's entry in the audit log."""


def to_answer(findings: Sequence[Finding], model: LoadedModel | None, event_id: int, *, show_scores: bool) -> Answer:
    """Without `show_scores`, only a match shows its similarity."""
    return Answer(
        **_outcome(findings[0], show_scores),
        model=ModelUsed(id=model.id, method=model.method) if model else ModelUsed(id=None, method="template"),
        faces=[_face(each, face, show_scores) for each in findings if (face := each.evidence.best)],
        event_id=event_id,
    )


def _outcome(finding: Finding, show_scores: bool) -> dict[str, Any]:
    verdict, checked = finding.verdict, finding.evidence.liveness
    person = finding.person if verdict.decision == "match" else None
    return {
        "decision": verdict.decision,
        "subject": person and person.external_id,
        "name": person and person.name,
        "badge": person and person.badge,
        # The score of a miss would help an attacker to improve a fake.
        "similarity": verdict.similarity if person or show_scores else None,
        "threshold": verdict.threshold,
        "liveness": checked
        and LivenessAnswer(result=checked.result, reason=checked.reason, score=checked.score if show_scores else None),
    }


def _face(finding: Finding, face: Face, show_scores: bool) -> FaceAnswer:
    checked, people, reason = finding.evidence.liveness, finding.people, face.flaw
    if finding.verdict.decision == "low_quality" and checked:
        reason = reason or checked.reason
    elif finding.verdict.decision == "unknown" and show_scores:
        reason = _why_unknown(finding)
    return FaceAnswer(
        **_outcome(finding, show_scores),
        box=face.box,
        confidence=face.confidence,
        reason=reason,
        candidates=[
            Candidate(subject=person.external_id, name=person.name, similarity=each.similarity, score=each.score)
            for each in (finding.reading.candidates if finding.reading else ())
            if (person := people.get(each.subject_id))
        ],
    )


def _why_unknown(finding: Finding) -> Flaw:
    reading = finding.reading
    if finding.evidence.refusal:
        return Flaw("photos_disagree", "No one person is in most of these photos.")
    if reading and reading.passed_over:
        return Flaw(
            "model_disagrees",
            "An enrolled person is close enough, but the model chose somebody else. Train a better one, or `template`.",
        )
    if reading is None or (nominee := reading.nominee) is None:
        return Flaw("no_template", "There is no enrolled face to compare with.")
    if nominee.accepted:
        return Flaw("matched_already", "Another face in this photo is that person, or they were erased just now.")
    if nominee.crowded_out:
        return Flaw("in_a_crowd", "Many enrolled people look like this face, so it needs a higher similarity.")
    if nominee.similarity >= nominee.threshold:
        return Flaw("model_unsure", "The face is similar enough, but the model's own score is under its threshold.")
    return Flaw("below_threshold", "The similarity is under the threshold.")
