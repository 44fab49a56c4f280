from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evaluation.configuration import Configuration
from app.evaluation.findings import cmc, histogram, trade_off
from app.evaluation.report import ATTEMPT, cross_validate, identified, joined, split
from tests.recognition.galleries import dataset, labels_for, photos


def attempts_of(gallery, *candidate):
    return joined(cross_validate(Configuration.parse(*candidate), gallery, 0.01))


@settings(deadline=None, database=None)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=15))
def test_no_probe_is_trained_on_or_counted_twice(photo_counts):
    labels = 7 * labels_for(photo_counts)[::-1]
    mated, strangers = [], []
    for fold in split(labels):
        assert not set(fold.enrolled) & set(fold.probes)
        assert len(set(labels[fold.enrolled])) >= min(len(photo_counts), 2)
        known = np.isin(labels[fold.probes], labels[fold.enrolled])
        mated += fold.probes[known].tolist()
        strangers += fold.probes[~known].tolist()
    assert len(mated) == len(set(mated)) == sum(min(count, 5) for count in photo_counts if count > 1)
    assert len(strangers) == len(set(strangers))
    assert set(labels[strangers]) == (set(labels) if len(photo_counts) > 2 else set())


def test_labels_that_mean_nothing_score_no_better_than_chance():
    attempts = attempts_of(dataset([4] * 20, noise=100), "plsr")
    assert np.mean(attempts["rank"][attempts["mated"]] == 1) < 0.2
    assert not attempts["accepted"].any()


@pytest.mark.parametrize("decision", ["threshold", "response"])
def test_a_sure_nominee_is_turned_away_if_the_stored_template_disagrees(decision):
    attempts = attempts_of(dataset([3] * 15, noise=100), "pcr", "gabor", {}, decision)
    assert (attempts["rank"][attempts["mated"]] == 1).all()
    assert not attempts["accepted"].any()


def test_one_person_under_two_ids_shows_as_a_stranger_accepted():
    gallery = dataset([3] * 15)
    twice = replace(gallery, vectors=photos("embedding", np.where(gallery.labels == 1, 0, gallery.labels)))
    for each, accepted in ((gallery, 0), (twice, 6)):
        attempts = attempts_of(each, "template")
        assert attempts["accepted"][~attempts["mated"]].sum() == accepted


def test_curves_of_a_case_worked_by_hand():
    mated = [(True, 1, 0.9, 0.5, False, True), (True, 1, 0.4, 0.5, False, False)]
    mated += [(True, 1, 0.8, 0.5, True, False), (True, 3, 0.7, 0.5, False, True)]  # one guarded, one misnamed
    strangers = [(False, 0, 0.6, 0.5, False, True), (False, 0, 0.2, 0.5, False, False)]
    attempts = np.array([(person, *row) for person, row in enumerate(mated + strangers)], ATTEMPT)

    assert identified(attempts).sum() == 1
    assert cmc(attempts, people=3) == [0.75, 0.75, 1]
    assert trade_off(attempts) == {"fpir": [0, 0.5, 1], "fnir": [0.75, 0.5, 0.5]}
    assert (sum(histogram(attempts)["mated"]), sum(histogram(attempts)["strangers"])) == (4, 2)
