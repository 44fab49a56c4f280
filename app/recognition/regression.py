"""Regression on one-hot responses (Štruc, Mihelič, Gajšek and Pavešić): PCR, PLSR and their kernel forms.
The paper compares them with Fisherfaces (LDA) and its kernel form (GDA), which are here too.

The response to a face z is zB, with one number for each person. The score is the cosine between two responses
(equation 3), which depends only on BB'. So a solver returns a factor F with FF' = BB' instead of B. It has at most one
column for each component, however many people there are.
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import scipy

from app.recognition.arrays import Matrix
from app.recognition.method import About, Method
from app.recognition.pixels import VectorParams
from app.recognition.subspace import (
    KERNEL_LIMITS,
    LINEAR_LIMITS,
    RANK_TOLERANCE,
    KernelParams,
    Principal,
    fit_kernel,
    fit_linear,
    load_kernel,
    load_linear,
    spectrum,
)

MAX_DEFAULT_LATENT_VECTORS = 256  # each costs an eigenproblem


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


def principal_components(gallery: Principal, params: RegressionParams) -> tuple[Matrix, dict[str, Any]]:
    """PCR (section II.A): return the (rank, k) factor of B = (Z'Z)^-1 Z'Y, and the model's details.

    Only the leading components are used. The paper's formula lacks the second transpose.
    """
    scatter = _shrunk(gallery.scatter, params)
    components = min(params.components or len(scatter), len(scatter))
    coefficients = _narrow(gallery.sums.T) / scatter[:, None]
    coefficients[components:] = 0
    return _narrow(coefficients), {"components": components}


def partial_least_squares(gallery: Principal, params: RegressionParams) -> tuple[Matrix, dict[str, Any]]:
    """PLSR (section II.A): return the (rank, k) factor of the coefficients B, and the model's details.

    The result is the one that NIPALS converges to, computed from Z'Z and Z'Y with no random start. Deflating Z'Y is the
    same as deflating Z and Y (Dayal and MacGregor 1997). In a kernel's coordinates this is Rosipal and Trejo's kernel
    PLS. The kernel NIPALS printed in the paper is not used, because it ignores Y.
    """
    scatter = _shrunk(gallery.scatter, params)
    wanted = params.components or min(2 * len(gallery.sums), MAX_DEFAULT_LATENT_VECTORS)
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
    return rotations[:found].T @ _narrow(loadings[:found]), {"components": found}


def _shrunk(scatter: Matrix, params: RegressionParams) -> Matrix:
    """Near full rank, dividing by the smallest eigenvalues would amplify noise."""
    shrunk: Matrix = scatter + params.shrinkage * scatter.mean()
    return shrunk


def _narrow(matrix: Matrix) -> Matrix:
    """A matrix F with FF' = MM' and no more columns than rows."""
    if matrix.shape[1] <= matrix.shape[0]:
        return matrix
    values, vectors = spectrum(matrix @ matrix.T)
    return vectors * np.sqrt(values)


def _top_eigenvector(symmetric: Matrix) -> Matrix:
    last = len(symmetric) - 1
    vector: Matrix = scipy.linalg.eigh(symmetric, subset_by_index=(last, last), check_finite=False)[1][:, 0]
    return vector


PCR = Method(
    name="pcr",
    summary="Principal component regression on one-hot responses.",
    params=RegressionParams,
    fit=partial(fit_linear, principal_components),
    load=load_linear,
    limits=LINEAR_LIMITS,
    response_rule=True,
)
PLSR = Method(
    name="plsr",
    summary="Partial least squares regression on one-hot responses.",
    params=RegressionParams,
    fit=partial(fit_linear, partial_least_squares),
    load=load_linear,
    limits=LINEAR_LIMITS,
    response_rule=True,
)
KPCR = Method(
    name="kpcr",
    summary="Kernel principal component regression.",
    params=KernelRegressionParams,
    fit=partial(fit_kernel, principal_components),
    load=load_kernel,
    limits=KERNEL_LIMITS,
    response_rule=True,
)
KPLSR = Method(
    name="kplsr",
    summary="Kernel partial least squares regression.",
    params=KernelRegressionParams,
    fit=partial(fit_kernel, partial_least_squares),
    load=load_kernel,
    limits=KERNEL_LIMITS,
    response_rule=True,
)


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


def fisher_directions(gallery: Principal, params: DiscriminantParams) -> tuple[Matrix, dict[str, Any]]:
    """Return the (rank, k) directions w that maximise w'S_b w / w'S_w w, and the model's details.

    S_b is the scatter between people and S_w the scatter within a person; each w has w'S_w w = 1. The same directions
    maximise S_b against the total scatter, which is diagonal in principal coordinates.
    """
    whitening = 1 / np.sqrt(gallery.scatter + params.shrinkage * gallery.scatter.mean())
    means = gallery.sums / np.sqrt(gallery.photo_counts)[:, None] * whitening
    between, directions = spectrum(means.T @ means)  # each a share of the total, so below one
    directions = (whitening[:, None] * directions / np.sqrt(1 - between))[:, : params.components]
    return directions, {"components": directions.shape[1]}


LDA = Method(
    name="lda",
    summary="Regularised Fisherfaces; needs two photos of everyone.",
    params=DiscriminantParams,
    fit=partial(fit_linear, fisher_directions),
    load=load_linear,
    limits=LINEAR_LIMITS,
    min_photos_each=2,
)
GDA = Method(
    name="gda",
    summary="Generalised (kernel) discriminant analysis; needs two photos of everyone.",
    params=KernelDiscriminantParams,
    fit=partial(fit_kernel, fisher_directions),
    load=load_kernel,
    limits=KERNEL_LIMITS,
    min_photos_each=2,
)
