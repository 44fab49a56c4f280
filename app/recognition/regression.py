"""Regression on one-hot responses (Štruc, Mihelič, Gajšek and Pavešić): PCR, PLSR and their kernel forms.
The paper compares them with Fisherfaces (LDA) and its kernel form (GDA), which are here too.

All six project a face, and take the cosine to each person's mean. They differ in the `Solver` that finds the projection
from the gallery's principal coordinates. Given those of a kernel's feature space, it gives the method's kernel form.

The response to a face z is zB, with one number for each person. The score is the cosine between two responses
(equation 3), which depends only on BB'. So a regression's solver returns a factor F with FF' = BB' instead of B. It has
at most one column for each component, however many people there are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import scipy

from app.recognition.arrays import TINY, Arrays, Labels, Matrix, Samples, sum_by_person, unit_rows
from app.recognition.method import About, Fit, Limit, Method, Scorer
from app.recognition.pixels import VectorParams, as_vectors

RANK_TOLERANCE = 1e-10  # an eigenvalue this far below the largest is rounding error
MAX_DEFAULT_LATENT_VECTORS = 256  # each costs an eigenproblem
DENSE_LIMIT = Limit(people=1_000, photos=4_000)  # a photos-by-photos matrix is decomposed
LINEAR_LIMIT = Limit(people=100_000, photos=300_000)  # on embeddings, where no such matrix is needed


@dataclass(frozen=True)
class KernelParams(VectorParams):
    kernel: Annotated[Literal["gaussian", "polynomial"], About("The kernel function.")] = "gaussian"
    width: Annotated[float, About("The Gaussian's sigma, in median distances between photos.", 0.1, 100)] = 1.0
    degree: Annotated[int, About("The polynomial's degree.", 1, 5)] = 2


@dataclass(frozen=True)
class RegressionParams(VectorParams):
    components: Annotated[
        int | None, About("Size of the subspace. If null: all for PCR; two a person, up to 256, for PLSR.", 1, 4000)
    ] = None
    shrinkage: Annotated[
        float, About("Ridge penalty, in mean eigenvalues; 0 is the paper's plain least squares.", 0, 100)
    ] = 0.1
    threshold: Annotated[
        float | None, About("Your own threshold for the response rule; calibrated on the gallery if null.", 0.01, 1)
    ] = None


@dataclass(frozen=True)
class KernelRegressionParams(KernelParams, RegressionParams):
    pass


@dataclass(frozen=True)
class DiscriminantParams(VectorParams):
    components: Annotated[
        int | None, About("Discriminant directions to keep; if null all, which is under one a person.", 1, 4000)
    ] = None
    shrinkage: Annotated[
        float, About("Added to the within-person scatter, in mean eigenvalues, to make it invertible.", 1e-6, 100)
    ] = 0.1


@dataclass(frozen=True)
class KernelDiscriminantParams(KernelParams, DiscriminantParams):
    pass


@dataclass(frozen=True)
class Principal:
    """A gallery in its principal coordinates Z, which are centred and uncorrelated."""

    scatter: Matrix  # (rank,), descending: the diagonal of Z'Z, with the shrinkage added
    sums: Matrix  # (people, rank): Y'Z
    photo_counts: Labels  # (people,)


Params = RegressionParams | DiscriminantParams
# Takes the number of components, if one was asked for. Returns a (rank, k) projection, and the number that it used.
Solver = Callable[[Principal, int | None], tuple[Matrix, int]]


def _pcr(gallery: Principal, components: int | None) -> tuple[Matrix, int]:
    """Section II.A: the factor of B = (Z'Z)^-1 Z'Y, from the leading components. The paper lacks a transpose."""
    rank = len(gallery.scatter)
    components = min(components or rank, rank)
    coefficients = _narrow(gallery.sums.T) / gallery.scatter[:, None]
    coefficients[components:] = 0
    return _narrow(coefficients), components


def _plsr(gallery: Principal, components: int | None) -> tuple[Matrix, int]:
    """Section II.A: the factor of the partial least squares coefficients B.

    The result is the one that NIPALS converges to, computed from Z'Z and Z'Y with no random start. Deflating Z'Y is the
    same as deflating Z and Y (Dayal and MacGregor 1997). In a kernel's coordinates this is Rosipal and Trejo's kernel
    PLS. The kernel NIPALS printed in the paper is not used, because it ignores Y.
    """
    scatter = gallery.scatter
    wanted = components or min(2 * len(gallery.sums), MAX_DEFAULT_LATENT_VECTORS)
    wanted = min(wanted, len(scatter))
    covariance = _narrow(gallery.sums.T)  # Z'Y, deflated as we go
    exhausted = RANK_TOLERANCE**2 * np.sum(covariance**2)
    rotations = np.zeros((wanted, len(scatter)))  # rows r, such that the scores t = Zr are orthonormal
    loadings = np.zeros((wanted, covariance.shape[1]))  # rows c = Y't
    found = 0
    while found < wanted and np.sum(covariance**2) > exhausted:
        r = covariance @ _top_eigenvector(covariance.T @ covariance)  # w = Z'u
        r -= rotations.T @ (rotations @ (scatter * r))  # t is orthogonal to the earlier scores
        r /= np.sqrt(r @ (scatter * r))
        rotations[found], loadings[found] = r, r @ covariance
        covariance = covariance - np.outer(scatter * r, loadings[found])
        found += 1
    return rotations[:found].T @ _narrow(loadings[:found]), found


def _lda(gallery: Principal, components: int | None) -> tuple[Matrix, int]:
    """The directions w that maximise w'S_b w / w'S_w w.

    S_b is the scatter between people and S_w the scatter within a person; each w has w'S_w w = 1. The same directions
    maximise S_b against the total scatter, which is diagonal in principal coordinates.
    """
    whitening = 1 / np.sqrt(gallery.scatter)
    means = gallery.sums / np.sqrt(gallery.photo_counts)[:, None] * whitening
    between, directions = _spectrum(means.T @ means)  # each a share of the total, so below one
    directions = (whitening[:, None] * directions / np.sqrt(1 - between))[:, :components]
    return directions, directions.shape[1]


def _fit_linear(solve: Solver, samples: Samples, labels: Labels, params: Params) -> Fit:
    """Train `solve` on the samples. The arrays are `mean` (d,), `projection` (d, k) and `templates` (people, k)."""
    x = as_vectors(samples, params)
    mean = x.mean(axis=0)
    x -= mean
    if x.shape[1] <= len(x):
        scatter, axes = _spectrum(x.T @ x)
        directions, templates, details = _solve(solve, scatter, sum_by_person(x, labels) @ axes, labels, params)
        projection = axes @ directions
    else:
        coefficients, templates, details = _solve_dual(solve, x @ x.T, labels, params)
        projection = x.T @ coefficients
    return Fit(_single(mean=mean, projection=projection, templates=templates), details)


def _load_linear(arrays: Arrays, params: VectorParams) -> Scorer:
    """Return a scorer, probes -> (probes, people): the cosine of the projected probe to each template (equation 3)."""

    def scores(samples: Samples) -> Matrix:
        x = as_vectors(samples, params).astype(np.float32)
        cosines: Matrix = unit_rows((x - arrays["mean"]) @ arrays["projection"]) @ arrays["templates"].T
        return cosines

    return scores


def _fit_kernel(
    solve: Solver, samples: Samples, labels: Labels, params: KernelRegressionParams | KernelDiscriminantParams
) -> Fit:
    """Train `solve` on the eigenvectors of the centred (photos, photos) kernel matrix (equation 1).

    The main arrays are `photos` (photos, d), `coefficients` (photos, k) and `templates` (people, k).
    """
    x = as_vectors(samples, params).astype(np.float32)  # as stored, so that scoring sees the same kernel
    exact = x.astype(np.float64)
    sigma = params.width * _median_distance(exact)
    gram = _kernel(exact, exact, sigma, params)
    means = gram.mean(axis=0)
    coefficients, templates, details = _solve_dual(solve, _centre(gram, means), labels, params)
    arrays = {"photos": x, "sigma": np.array(sigma), "kernel_means": means}
    details |= {"sigma": sigma} if params.kernel == "gaussian" else {}
    return Fit(arrays | _single(coefficients=coefficients, templates=templates), details)


def _load_kernel(arrays: Arrays, params: KernelParams) -> Scorer:
    """As `_load_linear`, but it projects the probe's centred kernel row."""
    photos = arrays["photos"].astype(np.float64)

    def scores(samples: Samples) -> Matrix:
        rows = _kernel(as_vectors(samples, params), photos, float(arrays["sigma"]), params)
        centred = _centre(rows, arrays["kernel_means"]).astype(np.float32)
        cosines: Matrix = unit_rows(centred @ arrays["coefficients"]) @ arrays["templates"].T
        return cosines

    return scores


def _spectrum(symmetric: Matrix) -> tuple[Matrix, Matrix]:
    """Return the positive eigenvalues of an (n, n) matrix, largest first, and their (n, rank) eigenvectors."""
    values, vectors = np.linalg.eigh(symmetric)
    kept = np.flatnonzero(values > max(values.max(initial=0) * RANK_TOLERANCE, TINY))[::-1]
    return values[kept], vectors[:, kept]


def _solve_dual(solve: Solver, gram: Matrix, labels: Labels, params: Params) -> tuple[Matrix, Matrix, dict[str, Any]]:
    """As `_solve`, from the centred (photos, photos) inner products; the projection applies to a row of them."""
    scatter, vectors = _spectrum(gram)
    lengths = np.sqrt(scatter)
    directions, templates, details = _solve(solve, scatter, sum_by_person(vectors, labels) * lengths, labels, params)
    return (vectors / lengths) @ directions, templates, details


def _solve(
    solve: Solver, scatter: Matrix, sums: Matrix, labels: Labels, params: Params
) -> tuple[Matrix, Matrix, dict[str, Any]]:
    """The solver's projection, each person's unit template under it, and the model's details."""
    if not len(scatter):  # every photo is the same, so everyone scores zero
        return np.zeros((0, 0)), sums, {"components": 0}
    # Near full rank, dividing by the smallest eigenvalues would amplify noise.
    shrunk = scatter + params.shrinkage * scatter.mean()
    directions, components = solve(Principal(shrunk, sums, np.bincount(labels)), params.components)
    return directions, unit_rows(sums @ directions), {"components": components}


def _kernel(a: Matrix, b: Matrix, sigma: float, params: KernelParams) -> Matrix:
    if params.kernel == "polynomial":
        # The paper's (a.b)^p could not tell a centred vector from its opposite.
        return np.asarray((1 + a @ b.T) ** params.degree)
    return np.asarray(np.exp(-_squared_distances(a, b) / (2 * sigma**2)))  # the paper omits the minus sign


def _squared_distances(a: Matrix, b: Matrix) -> Matrix:
    squared: Matrix = np.maximum(np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T, 0)
    return squared


def _median_distance(x: Matrix) -> float:
    squared = _squared_distances(x, x)
    apart = squared[squared > RANK_TOLERANCE]  # duplicates would pull the width to zero
    return float(np.sqrt(np.median(apart))) if apart.size else 1.0


def _centre(rows: Matrix, training_means: Matrix) -> Matrix:
    """Kernel rows about the training set's mean in feature space."""
    centred: Matrix = rows - rows.mean(axis=1, keepdims=True) - training_means + training_means.mean()
    return centred


def _single(**arrays: Matrix) -> Arrays:
    return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}


def _narrow(matrix: Matrix) -> Matrix:
    """A matrix F with FF' = MM' and no more columns than rows."""
    if matrix.shape[1] <= matrix.shape[0]:
        return matrix
    values, vectors = _spectrum(matrix @ matrix.T)
    return vectors * np.sqrt(values)


def _top_eigenvector(symmetric: Matrix) -> Matrix:
    last = len(symmetric) - 1
    vector: Matrix = scipy.linalg.eigh(symmetric, subset_by_index=(last, last), check_finite=False)[1][:, 0]
    return vector


def _linear(name: str, summary: str, solve: Solver, params: type, **traits: Any) -> Method[Any]:
    limits = {"embedding": LINEAR_LIMIT, "pixels": DENSE_LIMIT, "gabor": DENSE_LIMIT}
    return Method(name, summary, params, partial(_fit_linear, solve), _load_linear, limits, **traits)


def _with_kernel(name: str, summary: str, solve: Solver, params: type, **traits: Any) -> Method[Any]:
    limits = {"embedding": DENSE_LIMIT, "pixels": DENSE_LIMIT, "gabor": DENSE_LIMIT}
    return Method(name, summary, params, partial(_fit_kernel, solve), _load_kernel, limits, **traits)


METHODS = [
    _linear("pcr", "Principal component regression on one-hot responses.", _pcr, RegressionParams, response_rule=True),
    _linear(
        "plsr", "Partial least squares regression on one-hot responses.", _plsr, RegressionParams, response_rule=True
    ),
    _with_kernel("kpcr", "Kernel principal component regression.", _pcr, KernelRegressionParams, response_rule=True),
    _with_kernel(
        "kplsr", "Kernel partial least squares regression.", _plsr, KernelRegressionParams, response_rule=True
    ),
    _linear(
        "lda", "Regularised Fisherfaces; needs two photos of everyone.", _lda, DiscriminantParams, min_photos_each=2
    ),
    _with_kernel(
        "gda",
        "Generalised (kernel) discriminant analysis; needs two photos of everyone.",
        _lda,
        KernelDiscriminantParams,
        min_photos_each=2,
    ),
]
