"""The decision rule, on vectors whose similarities are chosen."""

from types import SimpleNamespace

import numpy as np

from app.recognition.decision import Prior
from app.recognition.methods import method_named
from app.recognition.recogniser import Recogniser
from app.services.identify.matching import judge, read_among_all
from app.services.search.cache import LoadedModel
from app.services.search.index import Index
from app.vision.face import Box, Face, Flaw

TRAINED_AT = 5
SEEN, FRESH = TRAINED_AT, TRAINED_AT + 1


def model_that_gives(scores, decision):
    """It knows subjects 1 and 2, and its response threshold is 0.7."""
    method, people = method_named("plsr"), np.array([1, 2])
    params = method.params(threshold=0.7)
    recogniser = Recogniser(method, "embedding", params, people, None, lambda _: np.array([scores]), decision)
    return LoadedModel(1, "plsr", TRAINED_AT, recogniser)


def decide(*faces, scores=None, decision="threshold", revisions=(SEEN, SEEN, FRESH), barred=(), erased=(), flaw=None):
    """Each face is its similarity to subjects 1, 2 and 3. The threshold is 0.5, and verify's is 0.4."""
    index = Index(Prior(np.zeros(128, np.float32), 0, 0.1, 0))
    index.put([1, 2, 3], np.eye(3, 128, dtype=np.float32), revisions)
    view = SimpleNamespace(index=index, threshold=0.5, verify_threshold=0.4, target_fpir=0.01)
    model = scores and model_that_gives(scores, decision)
    readings = []
    for similarities in faces:
        vector = np.zeros(128, np.float32)
        vector[:4] = [*similarities, (1 - np.square(similarities).sum()) ** 0.5]
        readings.append(read_among_all(view, model, Face(Box(0, 0, 1, 1), 1.0, vector, None, flaw), top_k=0))
    people = {each: each in barred for each in {1, 2, 3} - set(erased)}
    verdicts = [(verdict.decision, verdict.subject_id) for verdict in judge(readings, people, 0.5)]
    return verdicts if len(verdicts) > 1 else verdicts[0]


def test_the_model_nominates_and_the_template_decides():
    assert decide([0.6, 0.55, 0], scores=[0.1, 0.9]) == ("match", 2)
    assert decide([0.6, 0.45, 0], scores=[0.1, 0.9]) == ("unknown", None)
    assert decide([0.6, 0.55, 0]) == ("match", 1)


def test_someone_the_model_never_saw_wins_by_similarity():
    assert decide([0.55, 0, 0.6], scores=[0.9, 0.1]) == ("match", 3)
    assert decide([0.6, 0, 0.55], scores=[0.9, 0.1]) == ("match", 1)


def test_the_response_rule_needs_both_its_score_and_verify():
    assert decide([0.45, 0, 0], scores=[0.8, 0], decision="response") == ("match", 1)
    assert decide([0.35, 0, 0], scores=[0.99, 0], decision="response") == ("unknown", None)
    assert decide([0.9, 0, 0], scores=[0.6, 0], decision="response") == ("unknown", None)
    assert decide([0, 0, 0.45], scores=[0.6, 0], decision="response") == ("unknown", None)


def test_a_new_photo_counts_at_once_under_the_response_rule():
    assert decide([0.9, 0, 0], scores=[0.6, 0], decision="response", revisions=[FRESH] * 3) == ("match", 1)


def test_a_barred_person_who_is_at_least_as_close_denies():
    assert decide([0.6, 0.55, 0], scores=[0.1, 0.9], barred=[1]) == ("denied", 1)
    assert decide([0.6, 0.6, 0], barred=[2]) == ("denied", 2)
    assert decide([0.6, 0.55, 0], barred=[2]) == ("match", 1)
    assert decide([0.45, 0, 0], barred=[1]) == ("unknown", None)


def test_nobody_is_matched_twice_in_a_frame():
    assert decide([0, 0.7, 0], [0.6, 0, 0], [0.8, 0, 0]) == [("match", 2), ("unknown", None), ("match", 1)]
    assert decide([0.6, 0, 0], [0.8, 0, 0]) == [("match", 1), ("unknown", None)], "the main face keeps its verdict"


def test_it_fails_closed():
    assert decide([0.9, 0, 0], erased=[1]) == ("unknown", None)
    assert decide([0.9, 0, 0], flaw=Flaw("blurred", "")) == ("low_quality", None)
    assert decide([0.9, 0, 0], scores=[np.nan, np.nan]) == ("unknown", None)
    assert decide([np.nan, 0, 0]) == ("unknown", None)
