"""Collaborative representation of the whole face (CRC), by patches (PCRC) and by patches of seven sizes (MSPCRC).

After Zhu, Zhang, Hu and Shiu, equations 1 and 2. A probe y is written as a combination of all photos, the columns of M:
rho = (M'M + lambda I)^-1 M'y. The closest person is the one with the smallest residual r_k = |y - M_k rho_k| / |rho_k|,
where M_k and rho_k belong to person k. With patches, each patch of a face votes for a person.

`_Coder` solves these equations, `_Scale` lets the patches of one size vote, and the three methods follow.

A model stores the gallery's faces. The solved matrices are much larger, so they are computed when it is loaded.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Literal

import numpy as np
import scipy
from numpy.typing import NDArray

from app.errors import Invalid
from app.recognition.arrays import TINY, Arrays, Labels, Matrix, Samples, in_batches, nth_photo, unit_rows
from app.recognition.method import About, Fit, Limit, Method, Scorer
from app.recognition.pixels import VectorParams, as_vectors, resized

PAPER_SIZE = 32  # of the faces that the paper's patch sizes refer to
SCALES = (4, 6, 8, 10, 12, 14, 16)
SHADOW = 4  # grey levels; keeps the logarithm from amplifying the noise in the dark
MAX_BYTES = 200_000_000
MAX_DICTIONARY = 10_000  # photos, times their shifts
TIE_BREAK = 1e-4  # small enough to decide nothing but ties
FLAT = 1e-3  # a shorter vector is rounding error, which must not be scaled up to length one
WHOLE_FACE_LIMIT = Limit(people=1_000, photos=3_000)


class _PhotoOrder:
    """An order of the photos in which people with the same number of photos form one block.

    Each block is then one array operation, with no loop over people.
    """

    def __init__(self, labels: Labels) -> None:
        counts = np.bincount(labels)
        by_person = np.lexsort((labels, counts[labels]))
        self._photos_each, people = np.unique(counts, return_counts=True)
        self._ends = np.cumsum(self._photos_each * people)
        blocks = zip(np.split(by_person, self._ends[:-1]), self._photos_each, strict=True)
        self.photos = np.concatenate([rows.reshape(-1, each).T.ravel() for rows, each in blocks])
        self.people = np.argsort(counts, kind="stable")  # the label of each block's people, block after block

    def blocks(self, values: Matrix) -> list[Matrix]:
        """Split (..., photos) `values`, in this order, into one (..., photos each, people) view for each block."""
        return [
            values[..., start:end].reshape(*values.shape[:-1], each, -1)
            for start, end, each in zip([0, *self._ends], self._ends, self._photos_each, strict=False)
        ]


class _Coder:
    """Solves the ridge problem for a stack of dictionaries, each (d, photos), in the given order, not normalised.

    It does not keep the dictionaries. The caller passes them again with the probes, so that overlapping patches can be
    views of the same images.
    """

    def __init__(self, dictionaries: Sequence[Matrix], order: _PhotoOrder, ridge: float, remove_mean: bool) -> None:
        self._order = order
        self._remove_mean = remove_mean
        m = np.array(dictionaries, np.float64)
        if remove_mean:
            m -= m.mean(axis=1, keepdims=True)
        scales = _reciprocal_lengths(m.mT)[:, None]
        m *= scales
        self._by_photos = m.shape[2] <= m.shape[1]
        gram = m.mT @ m if self._by_photos else m @ m.mT
        self._inverse = np.linalg.inv(gram + ridge * np.eye(gram.shape[1])).astype(np.float32)
        self._scales = scales.astype(np.float32)
        self._own_grams = [np.einsum("sdik,sdjk->sijk", own, own) for own in order.blocks(m.astype(np.float32))]

    def fitness(self, dictionaries: Sequence[Matrix], probes: Matrix) -> Matrix:
        """Score (stack, probes, d) `probes`; return (stack, probes, people), in the order of `order.people`.

        The score is 1 / r_k^2 = |rho_k|^2 / |y - M_k rho_k|^2. A flat probe scores zero for everyone.
        """
        y = self._level(probes.astype(np.float64))  # the inverse would magnify any mean left by rounding
        y = (y * _reciprocal_lengths(y)[..., None]).astype(np.float32)
        if self._by_photos:
            likeness = self._correlate(dictionaries, y)
            rho: Matrix = likeness @ self._inverse
        else:  # the same rho is M'(MM' + lambda I)^-1 y
            both = np.concatenate([y, self._level(y @ self._inverse)], axis=1)
            likeness, rho = np.split(self._correlate(dictionaries, both), 2, axis=1)
        blocks = map(_fitness, self._order.blocks(rho), self._order.blocks(likeness), self._own_grams)
        return np.concatenate(list(blocks), axis=2)

    def _correlate(self, dictionaries: Sequence[Matrix], vectors: Matrix) -> Matrix:
        """M'v. If v has zero mean, the result is the same as with zero-mean dictionaries."""
        products = np.empty((*vectors.shape[:2], self._scales.shape[2]), np.float32)
        for v, dictionary, out in zip(vectors, dictionaries, products, strict=True):
            np.matmul(v, dictionary, out=out)
        products *= self._scales
        return products

    def _level(self, vectors: Matrix) -> Matrix:
        return vectors - vectors.mean(axis=-1, keepdims=True) if self._remove_mean else vectors


def _fitness(rho: Matrix, likeness: Matrix, own_grams: Matrix) -> Matrix:
    """|y - M_k rho_k|^2 = 1 + rho_k'(M_k'M_k rho_k - 2 M_k'y), so nothing is reconstructed."""
    slope = np.einsum("sijk,spjk->spik", own_grams, rho)
    slope -= 2 * likeness
    residuals = 1 + np.einsum("spik,spik->spk", rho, slope)
    return np.asarray(np.einsum("spik,spik->spk", rho, rho) / np.maximum(residuals, TINY))


def _reciprocal_lengths(vectors: Matrix) -> Matrix:
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))
    return np.asarray(np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > FLAT))


@dataclass(frozen=True)
class Grid:
    """Square patches of a square face, in pixels."""

    size: int
    patch: int
    step: int

    @property
    def offsets(self) -> list[int]:
        """Where the patches start along one side. The last patch ends at the edge."""
        return [*range(0, self.size - self.patch, self.step), self.size - self.patch]

    def bytes_needed(self, photo_counts: Labels) -> int:
        """The memory of a `_Scale`: for each patch, an inverse, each photo's length and each person's Gram matrix."""
        photos = int(photo_counts.sum())
        return 4 * len(self.offsets) ** 2 * (min(self.patch**2, photos) ** 2 + photos + int(np.sum(photo_counts**2)))


class _Album:
    """A gallery's (photos, size, size) faces, in one memory layout that all scales share."""

    def __init__(self, faces: Matrix, labels: Labels, neighbours: int) -> None:
        # A patch's neighbours are the same patch of the shifted face.
        size = faces.shape[1]
        padded = np.pad(faces, [(0, 0), (neighbours, neighbours), (neighbours, neighbours)], mode="edge")
        shifts = list(product(range(2 * neighbours + 1), repeat=2))
        shifted = np.concatenate([padded[:, top : top + size, left : left + size] for top, left in shifts])
        self.order = _PhotoOrder(np.tile(labels, len(shifts)))
        self.pixels = _photos_last(shifted[self.order.photos])


class _Scale:
    """The solvers for all patches of one size."""

    def __init__(self, album: _Album, grid: Grid, ridge: float, remove_mean: bool) -> None:
        self._album = album
        self._grid = grid
        self._coders = {
            top: _Coder(self._row(album.pixels, top), album.order, ridge, remove_mean) for top in grid.offsets
        }

    def vote_shares(self, faces: Matrix) -> Matrix:
        """(probes, size, size) -> (probes, people): the share of patches that vote for each person.

        A patch votes for the person with the smallest residual (equation 2). A flat patch does not vote.
        """
        pixels, people = _photos_last(faces), self._album.order.people
        votes = np.zeros((len(faces), len(people)), np.float32)
        for top, coder in self._coders.items():
            fitness = coder.fitness(self._row(self._album.pixels, top), np.array(self._row(pixels, top)).mT)
            np.add.at(votes, (np.arange(len(faces)), people[fitness.argmax(axis=2)]), fitness.max(axis=2) > 0)
        return votes / len(self._coders) ** 2

    def _row(self, pixels: Matrix, top: int) -> list[Matrix]:
        """The (patch^2, photos) patches whose upper edge is `top`, as views of one band."""
        patch = self._grid.patch
        band = np.ascontiguousarray(pixels[:, top : top + patch])
        return [band[left : left + patch].reshape(patch**2, -1) for left in self._grid.offsets]


def _photos_last(faces: Matrix) -> Matrix:
    """(column, row, photo), in which a band's patches are each one stretch of memory."""
    return np.ascontiguousarray(faces.T, np.float32)


@dataclass(frozen=True)
class CrcParams(VectorParams):
    ridge: Annotated[float, About("The penalty lambda on the coefficients; the paper has 0.005.", 1e-4, 100)] = 0.3


@dataclass(frozen=True)
class PatchParams:
    size: Annotated[int, About("Faces are resized to this many pixels a side.", 16, 96)] = PAPER_SIZE
    step: Annotated[int | None, About("Pixels from one patch to the next; half a patch if null.", 1, 96)] = 2
    ridge: Annotated[float, About("The penalty lambda on the coefficients.", 1e-4, 100)] = 0.001
    logarithm: Annotated[bool, About("Take the logarithm of the grey levels, which the paper does not.")] = True
    remove_mean: Annotated[bool, About("Subtract each patch's mean, which the paper does not.")] = True
    neighbours: Annotated[int, About("Add the patches up to this many pixels away to each dictionary.", 0, 3)] = 0

    def faces(self, crops: Samples) -> Matrix:
        """Resize (photos, height, width) crops to (photos, size, size), and take the logarithm if asked."""
        faces = resized(crops, self.size)
        return (np.log(faces + SHADOW) if self.logarithm else faces).astype(np.float32)

    def grid(self, patch: int) -> Grid:
        """The positions of patches that are `patch` pixels a side."""
        return Grid(self.size, patch, self.step or patch // 2)

    def scaled(self, paper_patch: int) -> int:
        """Convert a patch size for the paper's 32x32 faces to one for `size`."""
        return round(paper_patch * self.size / PAPER_SIZE)


@dataclass(frozen=True)
class PcrcParams(PatchParams):
    patch: Annotated[
        int | None, About("Pixels a side; if null 10 for every 32 of size, or 8 with one photo a person.", 2, 48)
    ] = None

    def patches(self, photo_counts: Labels) -> list[int]:
        """The one patch size, in pixels."""
        return [self.patch or self.scaled(8 if photo_counts.max() == 1 else 10)]


@dataclass(frozen=True)
class MspcrcParams(PatchParams):
    fusion: Annotated[
        Literal["shares", "winners"], About("Add up each scale's vote shares, or only its winner as the paper does.")
    ] = "shares"
    holdouts: Annotated[
        int, About("Photos of each person held out in turn to learn the scale weights; the paper holds out 1.", 1, 10)
    ] = 3

    def patches(self, photo_counts: Labels) -> list[int]:
        """The seven patch sizes, in pixels."""
        return [self.scaled(patch) for patch in SCALES]


def _fit_crc(samples: Samples, labels: Labels, params: CrcParams) -> Fit:
    """Keep the samples as (photos, d) unit vectors, with their (photos,) labels."""
    return Fit({"photos": unit_rows(as_vectors(samples, params)).astype(np.float32), "labels": labels})


def _load_crc(arrays: Arrays, params: CrcParams) -> Scorer:
    """Return a scorer, probes -> (probes, people), that gives 1 / (1 + r_k) for the residual r_k of equation 1."""
    order = _PhotoOrder(arrays["labels"])
    dictionary = [arrays["photos"][order.photos].T]
    coder = _Coder(dictionary, order, params.ridge, remove_mean=False)
    by_label = np.argsort(order.people)

    def scores(samples: Samples) -> Matrix:
        root = np.sqrt(coder.fitness(dictionary, as_vectors(samples, params)[None])[0])
        return np.asarray(root / (1 + root))[:, by_label]

    return scores


def _fit_pcrc(samples: Samples, labels: Labels, params: PcrcParams) -> Fit:
    """Keep the (photos, height, width) crops as (photos, size, size) faces, with their labels and the patch size."""
    patches = params.patches(np.bincount(labels))
    return Fit(_gallery(samples, labels, patches, params), {"patch": patches[0]})


def _load_pcrc(arrays: Arrays, params: PcrcParams) -> Scorer:
    """Return a scorer, crops -> (probes, people), that gives each person's share of the patches' votes (equation 2)."""
    (scale,) = _scales(arrays, params)
    return lambda samples: scale.vote_shares(params.faces(samples))


def _fit_mspcrc(samples: Samples, labels: Labels, params: MspcrcParams) -> Fit:
    """As `_fit_pcrc` for seven patch sizes, and learn their (7,) weights from held-out photos (equations 4 and 8)."""
    counts = np.bincount(labels)
    patches = params.patches(counts)
    gallery = _gallery(samples, labels, patches, params)
    turn = np.where(counts[labels] > 1, nth_photo(labels, np.random.default_rng(0)), -1)
    decisions = [_decisions(gallery, turn == held, params) for held in range(min(params.holdouts, turn.max() + 1))]
    weights = scale_weights(np.concatenate([np.zeros((0, len(patches))), *decisions]))
    details = {
        "scale_weights": {str(patch): round(float(weight), 4) for patch, weight in zip(patches, weights, strict=True)},
        "weights_learnt": bool(decisions),  # if not they are equal: nobody had a photo to spare
    }
    return Fit(gallery | {"weights": weights}, details)


def _load_mspcrc(arrays: Arrays, params: MspcrcParams) -> Scorer:
    """Return a scorer, crops -> (probes, people), that gives the weighted sum of the scales' votes."""
    used = arrays["weights"] > 0
    weights = arrays["weights"][used].astype(np.float32)
    scales = _scales(arrays | {"patches": arrays["patches"][used]}, params)

    def scores(samples: Samples) -> Matrix:
        faces = params.faces(samples)
        shares = np.array([scale.vote_shares(faces) for scale in scales])
        if params.fusion == "winners":
            won = (np.arange(shares.shape[2]) == shares.argmax(axis=2, keepdims=True)) & (shares > 0)
            shares = TIE_BREAK * shares + np.float32(1 - TIE_BREAK) * won
        return np.tensordot(weights, shares, axes=1)

    return scores


def scale_weights(decisions: Matrix) -> Matrix:
    """Return the (scales,) weights w >= 0 with sum 1 that minimise |1 - Dw|^2: the paper's equation 8.

    `decisions` is the (photos, scales) matrix D of equation 4: +1 where a scale was right, and -1 where it was wrong.
    Equation 10 is not used: it gives all zeros on a hard gallery. If the sum is 1, the loss equals |(1 - D)w|^2.
    Scaling w only scales that loss, so it is enough to solve with a soft sum and then normalise.
    """
    scales = decisions.shape[1]
    system = np.vstack([1 - decisions, TIE_BREAK * np.eye(scales), np.ones(scales)])  # of equal fits, the most even
    target = np.append(np.zeros(len(system) - 1), 1)
    weights: Matrix = scipy.optimize.nnls(system, target)[0]
    return np.asarray(weights / weights.sum())


def _decisions(gallery: Arrays, held_out: NDArray[np.bool_], params: MspcrcParams) -> Matrix:
    faces, labels = gallery["faces"], gallery["labels"]
    scales = _scales(gallery | {"faces": faces[~held_out], "labels": labels[~held_out]}, params)
    winners = np.array([in_batches(scale.vote_shares, faces[held_out]).argmax(axis=1) for scale in scales])
    return np.where(winners == labels[held_out], 1.0, -1.0).T


def _gallery(samples: Samples, labels: Labels, patches: list[int], params: PatchParams) -> Arrays:
    return {"faces": params.faces(samples), "labels": labels, "patches": np.array(patches)}


def _scales(gallery: Arrays, params: PatchParams) -> list[_Scale]:
    album = _Album(gallery["faces"], gallery["labels"], params.neighbours)
    return [_Scale(album, params.grid(int(patch)), params.ridge, params.remove_mean) for patch in gallery["patches"]]


def _check(params: PcrcParams | MspcrcParams, photo_counts: Labels) -> None:
    grids = [params.grid(patch) for patch in params.patches(photo_counts)]
    if grids[-1].patch > params.size:
        raise Invalid("invalid_params", "Parameter 'patch' cannot be larger than 'size'.")
    shifted_counts = photo_counts * (2 * params.neighbours + 1) ** 2
    if shifted_counts.sum() > MAX_DICTIONARY:
        raise Invalid(
            "gallery_too_large",
            f"With their neighbours these photos make {shifted_counts.sum():,} patches at each position, and the "
            f"limit is {MAX_DICTIONARY:,}. Lower 'neighbours', or use plsr.",
        )
    if (needed := sum(grid.bytes_needed(shifted_counts) for grid in grids)) > MAX_BYTES:
        raise Invalid(
            "gallery_too_large",
            f"These patches of this gallery would take {needed / 1e6:,.0f} MB, and the limit is "
            f"{MAX_BYTES / 1e6:.0f}. Raise 'step', lower 'size' or 'neighbours', or use plsr.",
        )


CRC = Method(
    name="crc",
    summary="Collaborative representation of the whole face.",
    params=CrcParams,
    fit=_fit_crc,
    load=_load_crc,
    limits={"embedding": Limit(people=5_000, photos=15_000), "pixels": WHOLE_FACE_LIMIT, "gabor": WHOLE_FACE_LIMIT},
)
PCRC = Method(
    name="pcrc",
    summary="Collaborative representation by patches, each with one vote.",
    params=PcrcParams,
    fit=_fit_pcrc,
    load=_load_pcrc,
    limits={"pixels": Limit(people=1_000, photos=4_000)},
    check=_check,
)
MSPCRC = Method(
    name="mspcrc",
    summary="Collaborative representation by patches of seven sizes, weighted by how well each does on the gallery.",
    params=MspcrcParams,
    fit=_fit_mspcrc,
    load=_load_mspcrc,
    limits={"pixels": Limit(people=500, photos=2_000)},
    check=_check,
)
