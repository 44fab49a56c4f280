"""Compares a face with a gallery, chooses a nominee, and gives the verdict."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from app.recognition.crowding import crowd_threshold
from app.recognition.decision import centred
from app.recognition.recogniser import OUT_OF_REACH, AcceptanceRule, Ruling, in_crowd
from app.services.common.fields import Decision
from app.services.search.cache import LoadedModel, View, rank
from app.services.search.index import Neighbour
from app.vision.face import Face

NEIGHBOURS = 32  # only this many of the closest people can be a rival, or be nominated by their template
SAME_SCORE = 1e-5  # two ways to compute one dot product differ by rounding
NEAR_BELOW, NEAR_ABOVE = OUT_OF_REACH, 0.05  # further from the threshold, a mirror image rarely changes a decision


@dataclass(frozen=True)
class Nominee:
    """A person whom a face may belong to, and whether the scores are high enough."""

    subject_id: int
    similarity: float
    score: float  # on the scale of the method that chose them
    threshold: float  # for `similarity`, after any raise for a crowd
    accepted: bool
    crowded_out: bool = False  # not accepted, only because a crowd raised the threshold


@dataclass(frozen=True)
class Reading:
    """The match scores for one face, before access is checked."""

    face: Face
    nominee: Nominee | None = None
    rivals: Sequence[Neighbour] = ()  # if one of these is barred, the answer is "denied"
    candidates: Sequence[Nominee] = ()
    passed_over: bool = False  # a model's nominee is not the closest person, who is above the threshold

    @property
    def subject_ids(self) -> list[int]:
        """Everyone whose standing is needed for the answer."""
        accepted = [self.nominee.subject_id] if self.nominee and self.nominee.accepted else []
        return accepted + [each.subject_id for each in self.rivals] + [each.subject_id for each in self.candidates]


@dataclass(frozen=True)
class Verdict:
    """The decision on one face, and the threshold that it was made with."""

    decision: Decision
    threshold: float
    similarity: float | None = None
    subject_id: int | None = None  # who was matched or denied


class _Probe:
    """One face, and the part of a gallery that is closest to it."""

    def __init__(self, view: View, face: Face, neighbours: int) -> None:
        index, target = view.index, view.target_fpir
        self.vector = centred(face.vector, index.prior)
        self.rule = AcceptanceRule(target, view.threshold, view.verify_threshold, crowd_threshold(index.prior, target))
        self.neighbours, self._neighbourhood = index.around(self.vector, neighbours)
        self._crowds = index.crowd_detector()
        self._index = index

    def nominate(self, subject_id: int, decide: Callable[[float, float], Ruling]) -> Nominee | None:
        """Call `decide` with the similarity and the crowding for one subject. None if they have no usable template."""
        template = self._index.template(subject_id)
        if template is None or not math.isfinite(similarity := float(template @ self.vector)):
            return None
        crowding = partial(self._crowds.crowding, self.vector, template, self._neighbourhood)
        ruling = in_crowd(decide, similarity, crowding)
        crowded_out = not ruling.accepted and decide(similarity, 0).accepted
        return Nominee(subject_id, similarity, ruling.score, ruling.threshold, ruling.accepted, crowded_out)

    def rivals(self, nominee: Nominee | None) -> list[Neighbour]:
        """Everyone at least as close as the nominee, and close enough. So a second id cannot undo a suspension.

        A crowd does not raise this limit: a suspended person in a crowd is still denied.
        """
        limit = self.rule.threshold
        if nominee:
            limit = nominee.similarity if nominee.accepted or nominee.crowded_out else max(nominee.similarity, limit)
        return [neighbour for neighbour in self.neighbours if neighbour.similarity >= limit - SAME_SCORE]


def read_among_all(view: View, model: LoadedModel | None, face: Face, top_k: int) -> Reading:
    """Identify: choose a nominee among everyone, and list the best `top_k` candidates."""
    probe, count = _Probe(view, face, max(NEIGHBOURS, top_k)), max(top_k, 1)
    by_model, unseen = [], probe.neighbours
    if model and (recogniser := model.recogniser):
        ranked = rank(recogniser, probe.vector, face.crop, count)
        by_model = [probe.nominate(each, partial(probe.rule.for_model, recogniser, score)) for each, score in ranked]
        # Anyone enrolled or changed after training competes by template, so that an enrolment works at once.
        unseen = [neighbour for neighbour in probe.neighbours if neighbour.revision > model.revision]
    by_template = [probe.nominate(each.subject_id, probe.rule.for_closest) for each in unseen[:count]]

    nominee = _stronger(next(filter(None, by_model), None), next(filter(None, by_template), None))
    shown: dict[int, Nominee] = {}
    for candidate in filter(None, [nominee, *by_model, *by_template]):
        shown.setdefault(candidate.subject_id, candidate)
    closest = next((each for each in probe.neighbours[:1] if each.similarity >= probe.rule.threshold), None)
    passed_over = closest is not None and closest.subject_id != (nominee and nominee.subject_id)
    return Reading(face, nominee, probe.rivals(nominee), list(shown.values())[:top_k], passed_over)


def read_as_one(view: View, subject_id: int, face: Face) -> Reading:
    """Verify: the nominee is the subject whom the face claims to be."""
    probe = _Probe(view, face, NEIGHBOURS)
    nominee = probe.nominate(subject_id, probe.rule.for_claimed)
    return Reading(face, nominee, probe.rivals(nominee))


def is_near_threshold(reading: Reading) -> bool:
    """Whether reading the face again, with its mirror image added, could well change the decision."""
    nominee = reading.nominee
    return nominee is not None and -NEAR_BELOW <= nominee.similarity - nominee.threshold < NEAR_ABOVE


def judge(readings: Sequence[Reading | None], barred: Mapping[int, bool], threshold: float) -> list[Verdict]:
    """A verdict for each face of a frame. `barred` says who may not enter now; anyone not in it was erased.

    `threshold` is the gallery's. A verdict has it when no nominee's own threshold was used.
    """
    verdicts = [_verdict(each, barred, threshold) if each else Verdict("low_quality", threshold) for each in readings]
    # One person cannot be in a frame twice. The main face goes first, so that other faces cannot change its verdict.
    matched = set()
    for at, verdict in sorted(enumerate(verdicts), key=lambda each: (each[0] > 0, -(each[1].similarity or 0))):
        if verdict.decision == "match":
            if verdict.subject_id in matched:
                verdicts[at] = replace(verdict, decision="unknown", subject_id=None)
            matched.add(verdict.subject_id)
    return verdicts


def _verdict(reading: Reading, barred: Mapping[int, bool], threshold: float) -> Verdict:
    if reading.face.flaw:
        return Verdict("low_quality", threshold)
    for rival in reading.rivals:
        if barred.get(rival.subject_id):
            return Verdict("denied", threshold, rival.similarity, rival.subject_id)
    nominee = reading.nominee
    if nominee is None:
        return Verdict("unknown", threshold)
    if not nominee.accepted or nominee.subject_id not in barred:
        return Verdict("unknown", nominee.threshold, nominee.similarity)
    decision: Decision = "denied" if barred[nominee.subject_id] else "match"
    return Verdict(decision, nominee.threshold, nominee.similarity, nominee.subject_id)


def _stronger(by_model: Nominee | None, by_template: Nominee | None) -> Nominee | None:
    if by_model is None or by_template is None:
        return by_model or by_template
    if by_model.subject_id == by_template.subject_id:
        return by_template if by_template.accepted and not by_model.accepted else by_model
    return by_template if by_template.similarity > by_model.similarity else by_model
