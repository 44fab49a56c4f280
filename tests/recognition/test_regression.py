"""The regressions and discriminants against scikit-learn, and against their equations written out plainly."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer

from app.evaluation.configuration import Configuration
from tests.recognition.galleries import labels_for, photos

LABELS = labels_for([3, 4, 5, 6, 7, 8])
ONE_HOT = np.eye(6)[LABELS]
CENTRED = ONE_HOT - ONE_HOT.mean(axis=0)


@pytest.fixture(params=[4, 12, 100], ids=["narrower than the people", "narrow", "wider than the photos"])
def faces(request):
    gallery, probes = (photos("embedding", LABELS, seed, noise=1)[:, : request.param] for seed in (0, 1))
    return gallery.astype(np.float64) + 0.1, probes.astype(np.float64) + 0.1


def assert_scores_like(respond, faces, method, **params):
    """The paper's rule: the cosine between a probe's response and each person's mean response."""
    gallery, probes = faces
    expected = cosine_similarity(respond(probes), ONE_HOT.T @ respond(gallery))
    ours = Configuration.parse(method, params={"shrinkage": 0} | params).train(gallery, LABELS).scores(probes)
    np.testing.assert_allclose(ours, expected, atol=2e-3)


def gamma(gallery):
    return 1 / (2 * np.median(pdist(gallery, "sqeuclidean")))


def test_pcr_is_pca_then_least_squares(faces):
    oracle = make_pipeline(PCA(3, svd_solver="full"), LinearRegression()).fit(faces[0], CENTRED)
    assert_scores_like(oracle.predict, faces, "pcr", components=3)


def test_shrinkage_is_a_ridge_penalty(faces):
    gallery = faces[0]
    mean_eigenvalue = gallery.var(axis=0).sum() * len(gallery) / min(gallery.shape[1], len(gallery) - 1)
    assert_scores_like(Ridge(0.5 * mean_eigenvalue).fit(gallery, CENTRED).predict, faces, "pcr", shrinkage=0.5)


def test_plsr_is_what_nipals_converges_to(faces):
    oracle = PLSRegression(4, scale=False, tol=1e-14, max_iter=10_000).fit(faces[0], CENTRED)
    assert_scores_like(oracle.predict, faces, "plsr", components=4)


@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
def test_kpcr_is_kernel_pca_then_least_squares(faces, kernel):
    options = {"gaussian": {"kernel": "rbf", "gamma": gamma(faces[0])}, "polynomial": {"kernel": "poly", "gamma": 1}}
    oracle = make_pipeline(KernelPCA(8, degree=2, **options[kernel]), LinearRegression()).fit(faces[0], CENTRED)
    assert_scores_like(oracle.predict, faces, "kpcr", components=8, kernel=kernel)


def test_kplsr_is_rosipal_and_trejos(faces):
    gallery = faces[0]
    centerer = KernelCenterer().fit(rbf_kernel(gallery, gamma=gamma(gallery)))

    def kernel(samples):
        return centerer.transform(rbf_kernel(samples, gallery, gamma=gamma(gallery)))

    k, y, ts, us = kernel(gallery), CENTRED, [], []
    for _ in range(4):
        u = y[:, 0]
        for _ in range(3000):
            t = k @ u / np.linalg.norm(k @ u)
            u = y @ (y.T @ t) / np.linalg.norm(y @ (y.T @ t))
        deflate = np.eye(len(t)) - np.outer(t, t)
        k, y, ts, us = deflate @ k @ deflate, deflate @ y, [*ts, t], [*us, u]
    t, u = np.transpose(ts), np.transpose(us)
    coefficients = u @ np.linalg.solve(t.T @ kernel(gallery) @ u, t.T @ CENTRED)
    assert_scores_like(lambda samples: kernel(samples) @ coefficients, faces, "kplsr", components=4)


def test_lda_is_fishers():
    faces = [photos("embedding", LABELS, seed, noise=1)[:, :12] for seed in (0, 1)]
    assert_scores_like(LinearDiscriminantAnalysis().fit(faces[0], LABELS).transform, faces, "lda", shrinkage=1e-6)


def test_gda_is_lda_in_the_kernels_space():
    faces = [photos("embedding", LABELS, seed, noise=1)[:, :3] * 10 for seed in (0, 1)]
    oracle = make_pipeline(KernelPCA(9, kernel="poly", degree=2, gamma=1), LinearDiscriminantAnalysis())
    assert_scores_like(oracle.fit(faces[0], LABELS).transform, faces, "gda", kernel="polynomial", shrinkage=1e-6)


def test_pcr_does_not_amplify_noise_near_full_rank():
    labels = np.arange(129)  # one photo each, and as many people as an embedding has numbers

    def rank1(**params):
        recogniser = Configuration.parse("pcr", params=params).train(photos("embedding", labels), labels)
        return np.mean(recogniser.scores(photos("embedding", labels, seed=1)).argmax(axis=1) == labels)

    assert rank1(shrinkage=0) < 0.8
    assert rank1() > 0.98


def test_a_mirrored_face_scores_the_same_unless_asked_otherwise():
    gallery = photos("pixels", LABELS)
    for mirror in (True, False):
        recogniser = Configuration.parse("plsr", "pixels", {"mirror": mirror}).train(gallery, LABELS)
        assert np.allclose(recogniser.scores(gallery), recogniser.scores(gallery[:, :, ::-1]), atol=1e-4) == mirror


def test_equalising_undoes_any_change_of_exposure():
    gallery = photos("pixels", LABELS) // 17
    recogniser = Configuration.parse("plsr", "pixels").train(gallery, LABELS)
    np.testing.assert_allclose(recogniser.scores(gallery**2), recogniser.scores(gallery), atol=1e-5)
