"""Time the methods against their peers in one run, on one thread, and check that the peers give the same answers.

python -m benchmarks.method_speed
"""

import io
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import TypeVar

import numpy as np
import scipy
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics.pairwise import cosine_similarity
from threadpoolctl import threadpool_limits

from app.evaluation.configuration import Configuration, Dataset, Rows
from app.evaluation.training import Recipe, train
from app.recognition.arrays import Labels, Matrix, Samples, nth_photo, unit_rows
from app.recognition.collaborative import SCALES, MspcrcParams
from app.recognition.decision import Prior, unit
from app.recognition.method import Fit
from app.recognition.pixels import as_vectors
from app.recognition.recogniser import Recogniser
from benchmarks.papers import load

T = TypeVar("T")


def fastest(work: Callable[[], T], repeats: int) -> tuple[float, T]:
    """The least processor time of several runs, in seconds, and the result."""
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        result = work()
        seconds.append(time.process_time() - started)
    return min(seconds), result


def five_each(file: str) -> tuple[Samples, Labels, Samples]:
    images, labels = load(file, "pixels")
    training = nth_photo(labels, np.random.default_rng(0)) < 5
    return images[training], labels[training], images[~training]


def plsr_fit() -> None:
    candidate = Configuration.parse("plsr", "pixels", {"components": 39, "shrinkage": 0})
    images, labels, probe_images = five_each("orl_64x64.npz")
    x, probes = as_vectors(images, candidate.params), as_vectors(probe_images, candidate.params)
    y = np.eye(40)[labels] - 1 / 40
    ours, recogniser = fastest(lambda: candidate.train(x, labels), 10)
    theirs, peer = fastest(lambda: PLSRegression(39, scale=False).fit(x, y), 3)
    peer_names = cosine_similarity(peer.predict(probes), y.T @ peer.predict(x)).argmax(axis=1)
    agreed = np.sum(recogniser.scores(probes).argmax(axis=1) == peer_names)
    print(f"PLSR fit, ORL, {x.shape[0]} x {x.shape[1]}, 39 components")
    print(f"  ours {ours * 1000:.0f} ms, scikit-learn {theirs * 1000:.0f} ms: {theirs / ours:.0f}x")
    print(f"  the same name for {agreed} of {len(probes)} probes")


def textbook_mspcrc(gallery: Matrix, labels: Labels, probe: Matrix, params: MspcrcParams) -> tuple[Matrix, float]:
    """Equation 2 for each patch and r_k for each person. Also the seconds spent on what depends on the probe."""
    scores, per_probe = np.zeros(labels.max() + 1), 0.0
    owners = [np.flatnonzero(labels == person) for person in range(len(scores))]
    for patch in SCALES:
        offsets = params.grid(patch).offsets
        for top, left in product(offsets, repeat=2):
            cuts = np.vstack([probe, gallery])[:, top : top + patch, left : left + patch].reshape(-1, patch**2)
            cuts = unit_rows(cuts - cuts.mean(axis=1, keepdims=True, dtype=np.float64))
            y, m = cuts[0], cuts[1:].T
            projection = scipy.linalg.solve(m.T @ m + params.ridge * np.eye(len(labels)), m.T, assume_a="pos")
            started = time.process_time()
            rho = projection @ y
            residuals = [np.linalg.norm(y - m[:, own] @ rho[own]) / np.linalg.norm(rho[own]) for own in owners]
            scores[np.argmin(residuals)] += 1 / len(offsets) ** 2 / len(SCALES)
            per_probe += time.process_time() - started
    return scores, per_probe


def mspcrc_probe() -> None:
    candidate = Configuration.parse("mspcrc")
    images, labels, probes = five_each("lfwa158_32x32.npz")
    training, trained = fastest(lambda: candidate.train(images, labels), 1)
    # A scale with no weight is skipped, so equal weights are the slowest and largest case.
    arrays = replace(
        trained, fit=Fit(trained.fit.arrays | {"weights": np.full(len(SCALES), 1 / len(SCALES))})
    ).to_arrays()
    stored = io.BytesIO()
    np.savez(stored, **arrays)
    loading, _ = fastest(lambda: Recogniser.from_arrays(arrays), 2)
    tracemalloc.start()
    recogniser = Recogniser.from_arrays(arrays)
    loaded = tracemalloc.get_traced_memory()[0] + stored.tell()
    tracemalloc.stop()

    ours, scores = fastest(lambda: recogniser.scores(probes[:1])[0], 10)
    faces, probe = candidate.params.faces(images), candidate.params.faces(probes[:1])
    theirs, (expected, per_probe) = fastest(lambda: textbook_mspcrc(faces, labels, probe, candidate.params), 1)
    print(f"MSPCRC, one probe against {len(images)} LFW-a images, all seven scales")
    print(f"  ours {ours * 1000:.0f} ms, textbook {theirs:.1f} s: {theirs / ours:.0f}x")
    print(f"  textbook with every projection solved beforehand {per_probe:.2f} s: {per_probe / ours:.0f}x")
    print(f"  the scores differ by at most {np.abs(scores - expected).max():.1e}")
    print(f"  {stored.tell() / 1e6:.1f} MB stored, {loaded / 1e6:.0f} MB loaded")
    print(f"  trained in {training:.1f} s, loaded in {loading:.1f} s")


def large_gallery() -> None:
    def no_crops(features: str, rows: Rows) -> Samples:
        raise AssertionError(f"a gallery this large must not load {features}")

    rng = np.random.default_rng(0)
    labels = np.arange(10_000).repeat(3)
    vectors = unit(rng.normal(size=(10_000, 128))[labels] + 0.7 * rng.normal(size=(len(labels), 128)))
    gallery = Dataset(labels, vectors, Prior(np.zeros(128, np.float32), 0.08, 0.11, 0.3), no_crops)
    print("Training on 10,000 people x 3 synthetic embeddings, report card included")
    for recipe in (Recipe("pcr"), Recipe("plsr"), Recipe("plsr", decision="response"), Recipe("auto")):
        tracemalloc.start()
        seconds, _ = fastest(lambda recipe=recipe: train(recipe, gallery, 0.001, lambda done, doing: None), 1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rule = ", response rule" if recipe.decision else ""
        print(f"  {recipe.method}{rule}: {seconds:.1f} s, at most {peak / 1e6:.0f} MB allocated")


if __name__ == "__main__":
    with threadpool_limits(1):
        plsr_fit()
        mspcrc_probe()
        large_gallery()
