import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.recognition.decision import SAMPLE_SIZE, Prior, unit
from app.services.search.index import Index

PRIOR = Prior(np.zeros(128, np.float32), mean=0.08, sd=0.11, floor=0.3)


def vectors(count, seed=0):
    return unit(np.random.default_rng(seed).standard_normal((count, 128)))


def put(index, subject_ids, templates):
    index.put(list(subject_ids), templates, [1] * len(templates))


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 12)), max_size=60))
def test_it_agrees_with_a_dictionary(steps):
    index, truth, probe = Index(PRIOR), {}, vectors(1, 999)[0]
    for step, (adding, subject_id) in enumerate(steps):
        if adding:
            truth[subject_id] = vectors(1, step)[0]
            put(index, [subject_id], truth[subject_id][None])
        else:
            truth.pop(subject_id, None)
            index.remove([subject_id, subject_id])
    assert len(index) == len(truth)
    assert [each.subject_id for each in index.nearest(probe, 5)] == sorted(truth, key=lambda i: -truth[i] @ probe)[:5]
    for subject_id in range(1, 13):
        expected = pytest.approx(truth[subject_id] @ probe, abs=1e-6) if subject_id in truth else None
        assert index.similarity(probe, subject_id) == expected


def test_the_shortlist_follows_every_change():
    index, templates = Index(PRIOR, exact_limit=1000), vectors(3000)
    for start in range(0, 3000, 700):
        put(index, range(start + 1, min(start + 701, 3001)), templates[start : start + 700])
    truth = dict(enumerate(templates, 1))
    gone = [truth.pop(subject_id) for subject_id in range(1, 3000, 7)]
    index.remove(range(1, 3000, 7))
    # Some changed, some in vacated rows, some past the end.
    changed = dict(zip([*range(2, 3000, 70), *range(5001, 5600)], vectors(642, seed=1), strict=True))
    put(index, changed, np.array(list(changed.values())))
    truth |= changed

    noise = vectors(len(truth), seed=2)
    found = [index.nearest(unit(truth[i] + 1.5 * each), 1)[0].subject_id for i, each in zip(truth, noise, strict=True)]
    assert found == list(truth)
    assert max(index.nearest(vector, 1)[0].similarity for vector in gone) < 0.5


def test_the_last_people_of_a_large_gallery_can_be_changed_and_removed():
    index, templates, [changed] = Index(PRIOR), vectors(40_000), vectors(1, seed=1)
    put(index, range(1, 40_001), templates)
    put(index, [39_999], changed[None])
    index.remove([40_000])
    assert index.nearest(changed, 1)[0].subject_id == 39_999
    assert index.nearest(templates[-1], 1)[0].similarity < 0.5


def test_replicas_reach_one_threshold_by_any_road():
    templates, people = vectors(1500), range(1, 1501)
    direct, winding = Index(PRIOR), Index(PRIOR)
    put(direct, people[:1000], templates[:1000])
    for at in np.random.default_rng(0).permutation(1500):
        put(winding, [people[at]], templates[at : at + 1])
        if at % 10 == 0:
            winding.strangers()
    for subject_id in people[1000:]:
        winding.strangers()
        winding.remove([subject_id])
    assert winding.strangers() == direct.strangers()
    assert len(direct.sample()[0]) == SAMPLE_SIZE


def test_a_score_that_is_not_finite_is_no_score():
    index = Index(PRIOR)
    put(index, [1, 2], np.vstack([vectors(1), np.full((1, 128), np.nan)]))
    assert [each.subject_id for each in index.nearest(vectors(1)[0], 5)] == [1]
    assert index.similarity(vectors(1)[0], 2) is None
    assert index.nearest(np.full(128, np.nan, np.float32), 5) == []


@pytest.mark.parametrize("size", [25, 130, 1030])  # padded, exact, and too long for two numbers a code
def test_the_shortlist_takes_vectors_of_any_size(size):
    rng = np.random.default_rng(size)
    templates, changed = unit(rng.standard_normal((600, size))), unit(rng.standard_normal((50, size)))
    index = Index(Prior(np.zeros(size, np.float32), 0.08, 0.11, 0.3), exact_limit=300)
    put(index, range(1, 601), templates)
    put(index, range(1, 51), changed)
    found = [index.nearest(each, 1)[0].subject_id for each in [*changed, *templates[50:]]]
    assert found == list(range(1, 601))


@pytest.mark.parametrize("people", [900, 3000])
def test_replicas_see_one_neighbourhood_by_any_road(people):
    """One replica also had people who are gone, so at 900 only that one has a shortlist."""
    templates, direct, winding = vectors(4000), Index(PRIOR, exact_limit=1000), Index(PRIOR, exact_limit=1000)
    put(direct, range(1, people + 1), templates[:people])
    for rows in np.array_split(np.random.default_rng(0).permutation(4000), 10):
        put(winding, (rows + 1).tolist(), templates[rows])
    winding.remove(range(people + 1, 4001))
    for probe in vectors(200, seed=1):
        ours, theirs = (index.around(probe, 1)[1] for index in (direct, winding))
        assert set(map(bytes, ours)) == set(map(bytes, theirs))
        assert len(ours) > 100


def test_more_equal_templates_than_the_shortlist_holds_are_still_found():
    index = Index(PRIOR, exact_limit=100)
    put(index, range(1, 301), vectors(1).repeat(300, axis=0))
    assert index.nearest(vectors(1)[0], 1)[0].similarity == pytest.approx(1)
