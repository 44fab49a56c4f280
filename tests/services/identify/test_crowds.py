"""Matching in a gallery where a few people score high with each other."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evaluation.configuration import Configuration
from app.recognition.crowding import CrowdDetector
from app.recognition.decision import MIN_TARGET_FPIR, unit
from app.services.identify.matching import is_near_threshold, judge, read_among_all, read_as_one
from app.services.search.cache import LoadedModel, View
from app.services.search.index import Index
from app.vision.face import Box, Face
from tests.recognition.galleries import PRIOR, crowd, seen_again

MEMBERS, OTHERS = crowd(12), crowd(800, likeness=0, seed=1)
EVERYONE = np.vstack([MEMBERS, OTHERS])  # subjects 1, 2, ...
STRANGERS = crowd(400, seed=2)  # they look like the members


def view_of(templates, target=0.001):
    index = Index(PRIOR)
    index.put(range(1, len(templates) + 1), templates, [1] * len(templates))
    return View(SimpleNamespace(target_on=lambda _pipeline: target), "neural", index, None)


def face(vector):
    return Face(Box(0, 0, 1, 1), 1.0, vector, None)


def nominees(view, vectors, model=None):
    return [read_among_all(view, model, face(vector), top_k=0).nominee for vector in vectors]


def share(each):
    return np.mean([nominee.accepted for nominee in each])


@pytest.mark.parametrize("request_", [None, {"method": "plsr"}, {"method": "plsr", "decision": "response"}])
def test_strangers_from_a_crowd_are_refused_and_its_members_are_not(request_):
    view, model = view_of(EVERYONE), None
    if request_:
        recogniser = Configuration.parse(**request_).train(EVERYONE, np.arange(1, len(EVERYONE) + 1))
        model = LoadedModel(1, "plsr", 1, recogniser)
    strangers = nominees(view, crowd(400, likeness=0.45, seed=2), model)
    assert np.mean([each.crowded_out for each in strangers]) > 0.02
    assert share(strangers) == 0
    assert share(nominees(view, seen_again(MEMBERS, 0.8), model)) == 1


def test_verification_refuses_impostors_from_a_crowd():
    view = view_of(EVERYONE)
    claims = [read_as_one(view, 1 + at % 12, face(vector)).nominee for at, vector in enumerate(STRANGERS)]
    assert np.mean([each.similarity >= view.verify_threshold for each in claims]) > 0.3
    assert share(claims) <= 0.005
    assert read_as_one(view, 1, face(seen_again(MEMBERS, 0.8)[0])).nominee.accepted


def test_people_outside_the_crowd_mostly_keep_the_gallerys_threshold():
    view = view_of(EVERYONE)
    outside = nominees(view, seen_again(OTHERS, 0.6))
    assert np.mean([each.threshold == view.threshold for each in outside]) > 0.9
    assert share(outside) > 0.97


@pytest.mark.parametrize("ids", [2, 6])
def test_more_ids_of_one_person_are_no_crowd(ids):
    people = OTHERS[:20]
    view = view_of(np.vstack([OTHERS, *(seen_again(people, 0.85, seed) for seed in range(1, ids))]))
    assert share(nominees(view, seen_again(people, 0.55))) == 1


def test_a_verdict_has_the_threshold_that_was_used_and_a_suspended_member_is_denied():
    view = view_of(EVERYONE)
    for reading, usual in [
        (read_among_all(view, None, face(seen_again(MEMBERS, 0.52)[0]), top_k=0), view.threshold),
        (read_as_one(view, 1, face(seen_again(MEMBERS, 0.4)[0])), view.verify_threshold),
    ]:
        [active], [suspended] = (judge([reading], {1: barred}, usual) for barred in (0, 1))
        assert active.decision == "unknown"
        assert usual < active.similarity < active.threshold
        assert (suspended.decision, suspended.subject_id, suspended.threshold) == ("denied", 1, usual)


@settings(deadline=None, derandomize=True, database=None, max_examples=50)
@given(st.integers(0, 40), st.integers(1, 200), st.floats(0, 1), st.floats(1e-6, 0.1))
def test_a_crowd_only_ever_raises_the_threshold(members, others, likeness, target):
    view = view_of(np.vstack([crowd(members, likeness), OTHERS[:others]]), target)
    for vector in [*crowd(3, likeness, seed=2), -OTHERS[0]]:
        assert view.threshold <= read_among_all(view, None, face(vector), top_k=0).nominee.threshold < np.inf
        assert view.verify_threshold <= read_as_one(view, 1, face(vector)).nominee.threshold < np.inf


def test_only_a_face_near_its_threshold_is_worth_a_second_reading():
    axes = np.eye(128, dtype=np.float32)
    view = view_of(axes[:1])

    def near(margin):
        similarity = view.threshold + margin
        vector = similarity * axes[0] + (1 - similarity**2) ** 0.5 * axes[1]
        return is_near_threshold(read_among_all(view, None, face(vector), top_k=0))

    assert [near(margin) for margin in (-0.2, -0.02, 0.02, 0.2)] == [False, True, True, False]
    assert not is_near_threshold(read_among_all(view_of(axes[:0]), None, face(axes[0]), top_k=0))


def test_several_looks_share_the_target():
    view = view_of(OTHERS)
    assert view.for_looks(1) == view
    assert view.for_looks(10).threshold == pytest.approx(view_of(OTHERS, 0.0001).threshold)
    assert view.for_looks(10**6).target_fpir == MIN_TARGET_FPIR


def test_whitening_keeps_the_population_s_main_direction_from_looking_like_a_crowd():
    stretch = np.where(np.arange(128) < 3, 3, 1).astype(np.float32)
    people = unit(crowd(800, likeness=0, seed=7) * stretch)

    def mean_crowding(prior):
        detector = CrowdDetector.of(prior, people[:256], len(people))
        probes = zip(seen_again(people[:100], 0.6), people, strict=False)
        return np.mean([detector.crowding(probe, template, people) for probe, template in probes])

    assert mean_crowding(replace(PRIOR, whitening=np.diag(1 / stretch))) < mean_crowding(PRIOR) / 4
