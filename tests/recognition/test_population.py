import numpy as np
import pytest

from app.errors import Invalid
from app.recognition.decision import centred, estimate_strangers, unit
from app.recognition.population import MIN_PEOPLE, measure_population


def network(labels, size=128, seed=0, noise=0.6):
    """Vectors of a made-up network, whose mean is far from zero."""
    people = np.array([np.random.default_rng([5, label]).standard_normal(size) for label in labels])
    return unit(0.7 + people + noise * np.random.default_rng(seed).standard_normal(people.shape))


@pytest.mark.parametrize("size", [64, 512])
@pytest.mark.parametrize("enrolled", [1, 5, 200])
def test_the_prior_holds_new_people_to_the_target(size, enrolled):
    labels = np.arange(MIN_PEOPLE)
    prior = measure_population(network(labels, size), labels).prior
    templates, again = (centred(network(1000 + np.arange(enrolled), size, seed), prior) for seed in (1, 2))
    strangers = centred(network(np.arange(2000, 5000), size, seed=3), prior)
    threshold = estimate_strangers(templates, prior).threshold(0.01, enrolled)
    assert np.mean((strangers @ templates.T).max(axis=1) >= threshold) <= 0.01
    assert np.mean(np.vecdot(templates, again) >= threshold) >= 0.95


def test_one_person_under_two_labels_hardly_moves_it():
    labels = np.arange(300)
    clean, twice = (measure_population(network(each), labels).prior for each in (labels, labels % 270))
    assert (twice.sd, twice.tail) == pytest.approx((clean.sd, clean.tail), rel=0.02)


def test_the_same_person_floor_lies_under_nearly_all_photos_of_one_person():
    labels = np.arange(600) // 2
    vectors = network(labels, noise=1.3)
    measured = measure_population(vectors, labels)
    scores = np.vecdot(*(centred(vectors[first::2], measured.prior) for first in (0, 1)))
    assert measured.same_person_floor < measured.prior.floor
    assert np.mean(scores >= measured.same_person_floor) >= 0.98
    assert (measured.people, measured.photos) == (300, 600)


PAIRS = np.arange(400) // 2


@pytest.mark.parametrize(
    ("vectors", "labels", "code"),
    [
        (network(PAIRS), PAIRS % (MIN_PEOPLE - 1), "too_few_people"),
        (np.zeros((0, 128)), PAIRS[:0], "too_few_people"),
        (np.ones((400, 128)), PAIRS, "unusable_network"),
        (np.zeros((400, 128)), PAIRS, "unusable_network"),
        (np.full((400, 128), np.nan), PAIRS, "unusable_network"),
        (network(PAIRS, size=3), PAIRS, "unusable_network"),
        (network(PAIRS, noise=50), PAIRS, "unusable_network"),
    ],
)
def test_what_cannot_give_a_safe_prior_is_refused(vectors, labels, code):
    with pytest.raises(Invalid) as refusal:
        measure_population(vectors, labels)
    assert refusal.value.code == code
