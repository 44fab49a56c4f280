"""The fast forms against the paper's equations, written out one patch and one person at a time."""

from itertools import product

import numpy as np
import pytest
import scipy

from app.errors import Invalid
from app.evaluation.configuration import Configuration
from app.recognition.collaborative import SCALES, Grid, scale_weights
from app.recognition.pixels import resized
from tests.recognition.galleries import labels_for, photos

LABELS = np.random.default_rng(0).permutation(labels_for([1, 4, 2, 6, 4, 3]))


def residuals(atoms, labels, y, ridge):
    """Equations 1 and 2: each person's r_k."""
    m, y = atoms.T / np.linalg.norm(atoms, axis=1), y / np.linalg.norm(y)
    rho = np.linalg.solve(m.T @ m + ridge * np.eye(len(labels)), m.T @ y)
    owns = [labels == person for person in np.unique(labels)]
    return np.array([np.linalg.norm(y - m[:, own] @ rho[own]) / np.linalg.norm(rho[own]) for own in owns])


def textbook_votes(gallery, probes, patch, offsets, remove_mean, neighbours):
    def cut(face, top, left):
        rows, columns = (np.clip(np.arange(start, start + patch), 0, len(face) - 1) for start in (top, left))
        pixels = face[np.ix_(rows, columns)].ravel().astype(float)
        return pixels - pixels.mean() if remove_mean else pixels

    shifts = list(product(range(-neighbours, neighbours + 1), repeat=2))
    votes = np.zeros((len(probes), 6))
    for top, left in product(offsets, repeat=2):
        atoms = np.array([cut(face, top + down, left + right) for face in gallery for down, right in shifts])
        for row, probe in enumerate(probes):
            votes[row, residuals(atoms, LABELS.repeat(len(shifts)), cut(probe, top, left), 0.001).argmin()] += 1
    return votes / len(offsets) ** 2


def faces(labels, seed):
    """So noisy that the patches disagree, which leaves an error in the arithmetic nowhere to hide."""
    return photos("pixels", labels, seed, noise=2)[:, ::4, ::4]


@pytest.mark.parametrize("neighbours", [0, 1])
@pytest.mark.parametrize("remove_mean", [False, True])
@pytest.mark.parametrize(("patch", "offsets"), [(4, [0, 5, 10, 12]), (8, [0, 5, 8])])  # 20 photos lie between 16 and 64
def test_pcrc_casts_the_textbooks_votes(patch, offsets, remove_mean, neighbours):
    gallery, probes = faces(LABELS, 0), faces(np.arange(4), 1)
    params = {"size": 16, "patch": patch, "step": 5, "remove_mean": remove_mean, "neighbours": neighbours}
    ours = Configuration.parse("pcrc", params=params | {"logarithm": False}).train(gallery, LABELS).scores(probes)
    expected = textbook_votes(gallery, probes, patch, offsets, remove_mean, neighbours)
    np.testing.assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize("width", [10, 128])
def test_crc_scores_are_the_textbooks_residuals(width):
    gallery, probes = (photos("embedding", LABELS, seed)[:, :width] for seed in (0, 1))
    ours = Configuration.parse("crc", params={"ridge": 0.005}).train(gallery, LABELS).scores(probes)
    np.testing.assert_allclose(1 / ours - 1, [residuals(gallery, LABELS, y, 0.005) for y in probes], rtol=2e-3)


def test_flat_patches_abstain():
    recogniser = Configuration.parse("pcrc", params={"size": 16, "patch": 8, "step": 8}).train(faces(LABELS, 0), LABELS)
    half_flat = faces([0], 1)
    half_flat[:, :8] = 200
    assert recogniser.scores(half_flat).sum() == 0.5
    assert recogniser.scores(np.full_like(half_flat, 77)).sum() == 0


@pytest.mark.parametrize(("photos_each", "size", "patch"), [(2, 32, 10), (1, 32, 8), (1, 80, 20)])
def test_the_patch_size_is_the_papers(photos_each, size, patch):
    labels = labels_for([photos_each] * 2)
    recogniser = Configuration.parse("pcrc", params={"size": size, "step": None}).train(faces(labels, 0), labels)
    assert recogniser.fit.details == {"patch": patch}


def test_the_last_patch_is_flush_with_the_edge():
    assert Grid(size=32, patch=10, step=5).offsets == [0, 5, 10, 15, 20, 22]
    assert Grid(size=32, patch=8, step=8).offsets == [0, 8, 16, 24]
    assert Grid(size=32, patch=32, step=2).offsets == [0]


def test_weights_do_not_vanish_when_every_scale_is_mostly_wrong():
    decisions = np.where(np.random.default_rng(0).random((300, 4)) < [0.1, 0.35, 0.2, 0.3], 1.0, -1.0)
    as_printed = scipy.optimize.nnls(np.vstack([decisions, np.ones(4)]), np.ones(301))[0]
    assert not as_printed.any()

    exact = scipy.optimize.minimize(
        lambda w: np.mean((1 - decisions @ w) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(scale_weights(decisions), exact.x, atol=1e-4)


@pytest.mark.parametrize("decision", [1.0, -1.0])
def test_scales_that_do_equally_well_weigh_the_same(decision):
    np.testing.assert_allclose(scale_weights(np.full((50, 7), decision)), 1 / 7, atol=1e-3)


def test_with_one_photo_each_the_weights_are_equal_and_the_record_says_so():
    labels = np.arange(4)
    details = Configuration.parse("mspcrc", params={"step": None}).train(faces(labels, 0), labels).fit.details
    assert details == {"scale_weights": dict.fromkeys(map(str, SCALES), 0.1429), "weights_learnt": False}


@pytest.mark.parametrize("fusion", ["shares", "winners"])
def test_mspcrc_is_the_weighted_vote_of_its_scales(fusion):
    gallery, probes = faces(LABELS, 0), faces(LABELS, 1)
    recogniser = Configuration.parse("mspcrc", params={"step": 8, "fusion": fusion}).train(gallery, LABELS)
    weights = recogniser.fit.details["scale_weights"]
    assert len(set(weights.values())) > 1

    expected = 0
    for patch, weight in weights.items():
        shares = (
            Configuration.parse("pcrc", params={"step": 8, "patch": int(patch)}).train(gallery, LABELS).scores(probes)
        )
        expected += weight * (shares if fusion == "shares" else np.eye(6)[shares.argmax(axis=1)])
    np.testing.assert_allclose(recogniser.scores(probes), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("method", "params", "counts", "message"),
    [
        ("pcrc", {"size": 16, "patch": 20}, [2, 2], "larger than 'size'"),
        ("pcrc", {"neighbours": 3}, [1] * 300, "Lower 'neighbours'"),
        ("mspcrc", {"size": 96, "step": 1}, [5] * 20, "Raise 'step'"),
        ("mspcrc", {}, [500, 500], "use plsr"),
    ],
)
def test_what_would_not_fit_in_memory_is_refused_beforehand(method, params, counts, message):
    with pytest.raises(Invalid, match=message):
        Configuration.parse(method, params=params).check(np.array(counts))


def test_reducing_a_face_does_not_alias():
    stripes = np.tile([0, 200], (1, 64, 32)).astype(np.uint8)
    np.testing.assert_allclose(resized(stripes, 32)[:, :, 1:-1], 100)
