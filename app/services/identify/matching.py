"""The decision rule: whom a face is put forward as, whether that is close enough, and whether they may enter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from app.recognition.decision import centred
from app.services.common.decisions import Decision
from app.services.search.cache import View
from app.services.search.index import Neighbour
from app.services.search.loaded_model import LoadedModel, rank
from app.vision.face import Face

NEIGHBOURS = 32  # whoever is not among this many closest is no serious claim
SAME_SCORE = 1e-5  # two routes to one dot product differ by rounding


@dataclass(frozen=True)
class Nominee:
    subject_id: int
    similarity: float
    score: float  # on the scale of the method that put them forward
    threshold: float
    accepted: bool


@dataclass(frozen=True)
class Reading:
    """All that the faces alone can say. Whether a person may enter today is for the database to say."""

    face: Face
    nominee: Nominee | None = None
    rivals: Sequence[Neighbour] = ()  # if one of these is barred, the answer is "denied"
    candidates: Sequence[Nominee] = ()

    @property
    def subject_ids(self) -> list[int]:
        accepted = [self.nominee.subject_id] if self.nominee and self.nominee.accepted else []
        return accepted + [each.subject_id for each in self.rivals] + [each.subject_id for each in self.candidates]


@dataclass(frozen=True)
class Standing:
    external_id: str
    name: str | None
    badge: str | None
    barred: bool


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    threshold: float
    similarity: float | None = None
    subject_id: int | None = None  # who was matched or denied


def read_among_all(view: View, model: LoadedModel | None, face: Face, top_k: int) -> Reading:
    probe, threshold = centred(face.vector, view.index.prior), view.threshold
    neighbours = view.index.nearest(probe, max(NEIGHBOURS, top_k))
    candidates = []
    unseen = neighbours

    if model and (recogniser := model.recogniser):
        unseen = [neighbour for neighbour in neighbours if neighbour.revision > model.revision]
        by_response = recogniser.decision == "response"
        needed = view.verify_threshold if by_response else threshold
        for subject_id, score in rank(recogniser, probe, face.crop, max(top_k, 1)):
            if (similarity := view.index.similarity(probe, subject_id)) is not None:
                responds = not by_response or score >= recogniser.response_threshold(view.target_fpir)
                candidates.append(Nominee(subject_id, similarity, score, needed, responds and similarity >= needed))

    # People the model has not seen as they now are speak through their templates, so an enrolment works at once.
    by_template = [_by_template(each.subject_id, each.similarity, threshold) for each in unseen[: max(top_k, 1)]]
    nominee = _stronger(candidates[0], by_template[0]) if candidates and by_template else None
    nominee = nominee or next(iter(candidates + by_template), None)

    shown: dict[int, Nominee] = {}
    for each in [nominee, *candidates, *by_template] if nominee else []:
        shown.setdefault(each.subject_id, each)
    return Reading(face, nominee, _rivals(nominee, neighbours, threshold), list(shown.values())[:top_k])


def read_as_one(view: View, subject_id: int, face: Face) -> Reading:
    probe = centred(face.vector, view.index.prior)
    similarity = view.index.similarity(probe, subject_id)
    nominee = None if similarity is None else _by_template(subject_id, similarity, view.verify_threshold)
    return Reading(face, nominee, _rivals(nominee, view.index.nearest(probe, NEIGHBOURS), view.threshold))


def judge(readings: Sequence[Reading], people: Mapping[int, Standing], threshold: float) -> list[Verdict]:
    """A verdict for each face of a frame, or the one verdict that it has none. Anyone not in `people` was erased."""
    verdicts = [_verdict(reading, people, threshold) for reading in readings]
    matched = set()
    for at, verdict in sorted(enumerate(verdicts), key=lambda each: -(each[1].similarity or 0)):
        if verdict.decision == "match":
            if verdict.subject_id in matched:  # nobody stands in one frame twice
                verdicts[at] = replace(verdict, decision="unknown", subject_id=None)
            matched.add(verdict.subject_id)
    return verdicts or [Verdict("no_face", threshold)]


def _verdict(reading: Reading, people: Mapping[int, Standing], threshold: float) -> Verdict:
    if reading.face.flaw:
        return Verdict("low_quality", threshold)
    for rival in reading.rivals:
        if rival.subject_id in people and people[rival.subject_id].barred:
            return Verdict("denied", threshold, rival.similarity, rival.subject_id)
    nominee = reading.nominee
    if nominee is None:
        return Verdict("unknown", threshold)
    if not nominee.accepted or nominee.subject_id not in people:
        return Verdict("unknown", nominee.threshold, nominee.similarity)
    decision: Decision = "denied" if people[nominee.subject_id].barred else "match"
    return Verdict(decision, nominee.threshold, nominee.similarity, nominee.subject_id)


def _by_template(subject_id: int, similarity: float, threshold: float) -> Nominee:
    return Nominee(subject_id, similarity, similarity, threshold, similarity >= threshold)


def _stronger(by_model: Nominee, by_template: Nominee) -> Nominee:
    if by_model.subject_id == by_template.subject_id:
        return by_template if by_template.accepted and not by_model.accepted else by_model
    return by_template if by_template.similarity > by_model.similarity else by_model


def _rivals(nominee: Nominee | None, neighbours: list[Neighbour], threshold: float) -> list[Neighbour]:
    """Everyone at least as close as the nominee, and close enough: a second id must not undo a suspension."""
    if nominee:
        threshold = nominee.similarity if nominee.accepted else max(nominee.similarity, threshold)
    return [neighbour for neighbour in neighbours if neighbour.similarity >= threshold - SAME_SCORE]
