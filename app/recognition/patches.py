"""One scale of patch-based collaborative representation: every patch of a face votes for a person."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from app.recognition.arrays import Labels, Matrix
from app.recognition.coding import Coder, Roster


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
        """The memory of a `Scale`: for each patch, an inverse, each photo's length and each person's Gram matrix."""
        photos = int(photo_counts.sum())
        return 4 * len(self.offsets) ** 2 * (min(self.patch**2, photos) ** 2 + photos + int(np.sum(photo_counts**2)))


class Album:
    """A gallery's (photos, size, size) faces, in one memory layout that all scales share."""

    def __init__(self, faces: Matrix, labels: Labels, neighbours: int) -> None:
        # A patch's neighbours are the same patch of the shifted face.
        size = faces.shape[1]
        padded = np.pad(faces, [(0, 0), (neighbours, neighbours), (neighbours, neighbours)], mode="edge")
        shifts = list(product(range(2 * neighbours + 1), repeat=2))
        shifted = np.concatenate([padded[:, top : top + size, left : left + size] for top, left in shifts])
        self.roster = Roster(np.tile(labels, len(shifts)))
        self.pixels = _photos_last(shifted[self.roster.order])


class Scale:
    """The solvers for all patches of one size."""

    def __init__(self, album: Album, grid: Grid, ridge: float, remove_mean: bool) -> None:
        self._album = album
        self._grid = grid
        self._coders = {
            top: Coder(self._row(album.pixels, top), album.roster, ridge, remove_mean) for top in grid.offsets
        }

    def vote_shares(self, faces: Matrix) -> Matrix:
        """(probes, size, size) -> (probes, people): the share of patches that vote for each person.

        A patch votes for the person with the smallest residual (equation 2). A flat patch does not vote.
        """
        pixels, people = _photos_last(faces), self._album.roster.people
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
