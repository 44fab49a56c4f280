"""What every method promises, on every kind of features it takes."""

import io
import json
from pathlib import Path

import numpy as np
import pytest

from app.errors import Invalid
from app.evaluation.configuration import Configuration
from app.recognition.arrays import BATCH
from app.recognition.methods import METHODS, describe
from app.recognition.recogniser import Recogniser
from tests.recognition.galleries import labels_for, photos

SMALL = {"pcrc": {"size": 16}, "mspcrc": {"size": 16, "step": 4}}  # for speed
CASES = [
    *((name, features, SMALL.get(name, {})) for name, method in METHODS.items() for features in method.limits),
    *((name, "pixels", {"kernel": "polynomial"}) for name in ("kpcr", "kplsr", "gda")),
    ("pcrc", "pixels", {"size": 24, "neighbours": 1}),
    ("mspcrc", "pixels", {"size": 16, "step": None, "fusion": "winners", "remove_mean": False, "logarithm": False}),
]
LABELS = labels_for([3] * 6)
DOCS = Path(__file__).parents[2] / "docs/methods.md"


@pytest.fixture(params=CASES, ids=lambda case: "-".join([*case[:2], *case[2]]))
def candidate(request):
    return Configuration.parse(*request.param)


def train(candidate, labels, samples=None):
    candidate.check(np.unique(labels, return_counts=True)[1])
    return candidate.train(photos(candidate.features, labels) if samples is None else samples, labels)


def names(recogniser, labels):
    scores = recogniser.scores(photos(recogniser.features, labels, seed=1))
    assert scores.shape == (len(labels), len(recogniser.people))
    assert np.isfinite(scores).all()
    return recogniser.people[scores.argmax(axis=1)].tolist()


def test_names_new_photos_whatever_the_labels_order_and_counts(candidate):
    labels = np.random.default_rng(0).permutation(np.repeat([70, 3, 41, 9, 500], [2, 5, 3, 2, 4]))
    assert names(train(candidate, labels), labels) == labels.tolist()


def test_one_photo_each_works_or_is_refused(candidate):
    labels = np.arange(6)
    if candidate.method.min_photos_each > 1:
        with pytest.raises(Invalid, match="needs 2 photos of everyone"):
            train(candidate, labels)
    else:
        assert names(train(candidate, labels), labels) == labels.tolist()


def test_one_person_is_refused_by_all_but_the_template(candidate):
    labels = np.zeros(3, np.int64)
    if candidate.method.name == "template":
        assert names(train(candidate, labels), labels) == [0, 0, 0]
    else:
        with pytest.raises(Invalid, match="at least 2 enrolled people"):
            train(candidate, labels)


def test_duplicate_photos_are_ordinary_input(candidate):
    samples = photos(candidate.features, np.arange(6)).repeat(3, axis=0)
    assert names(train(candidate, LABELS, samples), LABELS) == LABELS.tolist()


def test_one_person_under_two_ids_leaves_the_others_recognisable(candidate):
    samples = photos(candidate.features, LABELS)
    samples[LABELS == 1] = samples[LABELS == 0]
    assert names(train(candidate, LABELS, samples), np.arange(2, 6)) == [2, 3, 4, 5]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", [0, 1])
def test_constant_input_never_gives_nan(candidate, level):
    real = photos(candidate.features, LABELS)
    constant = np.full_like(real, level)
    for gallery in (real, constant, np.concatenate([constant[:4], real[4:]])):
        recogniser = train(candidate, LABELS, gallery)
        assert np.isfinite(recogniser.scores(np.concatenate([constant[:1], real[:1]]))).all()
        json.dumps(recogniser.fit.details, allow_nan=False)


def test_refitting_and_reloading_change_nothing(candidate):
    probes = photos(candidate.features, LABELS, seed=1)
    first, file = train(candidate, LABELS), io.BytesIO()
    np.savez(file, **train(candidate, LABELS).to_arrays())
    file.seek(0)
    reloaded = Recogniser.from_arrays(np.load(file, allow_pickle=False))
    np.testing.assert_array_equal(reloaded.scores(probes), first.scores(probes))
    assert (reloaded.features, reloaded.params) == (first.features, first.params)


def test_a_probe_scores_the_same_alone_as_in_a_batch(candidate):
    recogniser = train(candidate, LABELS)
    probes = photos(candidate.features, np.arange(BATCH + 2) % 6, seed=1)
    together = recogniser.scores(probes)
    for row in (0, BATCH + 1):
        np.testing.assert_allclose(recogniser.scores(probes[row : row + 1])[0], together[row], atol=1e-4)
    assert recogniser.scores(probes[:0]).shape == (0, 6)


def test_the_callers_arrays_are_left_alone(candidate):
    samples = photos(candidate.features, LABELS)
    samples = samples.astype(np.float64) if samples.ndim == 2 else samples
    before = samples.copy()
    train(candidate, LABELS, samples).scores(samples)
    np.testing.assert_array_equal(samples, before)


def test_past_its_limit_it_names_a_method_that_fits(candidate):
    limit = candidate.method.limits[candidate.features]
    for counts in (np.full(limit.people + 1, 2), np.array([limit.photos, 2])):
        with pytest.raises(Invalid) as refusal:
            candidate.check(counts)
        assert refusal.value.code == "gallery_too_large"
        assert f"{limit.people:,} people and {limit.photos:,} photos" in refusal.value.detail
        if not candidate.is_stored_templates:  # the roomiest of all
            Configuration.parse(refusal.value.detail.split("Use ")[1].split()[0], "embedding").check(counts)


@pytest.mark.parametrize("description", describe(), ids=lambda description: description["name"])
def test_the_stated_defaults_and_limits_are_accepted(description):
    candidate = Configuration.parse(
        description["name"], params={p["name"]: p["default"] for p in description["params"]}
    )
    assert candidate == Configuration.parse(description["name"])
    candidate.check(np.full(description["max_people"], description["max_photos"] // description["max_people"]))


@pytest.mark.parametrize("description", describe(), ids=lambda description: description["name"])
def test_the_docs_state_its_parameters_and_limits(description):
    table = [line for line in DOCS.read_text(encoding="utf-8").splitlines() if line.startswith("| `")]
    for param in description["params"]:
        row = next(line for line in table if line.startswith(f"| `{param['name']}` |"))
        assert f"`{json.dumps(param['default'])}`" in row
    row = next(line for line in table if f"`{description['name']}`" in line.split("|")[1])
    assert all(f"{limit['max_people']:,} / {limit['max_photos']:,}" in row for limit in description["limits"].values())
