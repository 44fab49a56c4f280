"""The aligned grey crop of a face, and features of it: gradient histograms and Gabor magnitudes."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from app.vision.face import CROP_SIZE
from app.vision.imaging.geometry import Pixels, Points
from app.vision.imaging.picture import Picture, grey

SCALES = 5
ORIENTATIONS = 8
CELL = 8  # pixels a side, pooled into one number per filter
GABOR_SIZE = SCALES * ORIENTATIONS * (CROP_SIZE // CELL) ** 2

_MARGIN = 8  # keeps the FFT's wrap-around off the crop
_MIRRORED = -np.arange(ORIENTATIONS) % ORIENTATIONS
_HOG = cv2.HOGDescriptor((CROP_SIZE, CROP_SIZE), (16, 16), (8, 8), (8, 8), 9)


def grey_crop(photo: Picture, landmarks: Points) -> Pixels:
    """The (64, 64) grey face at `landmarks`, in the standard position."""
    return grey(photo.aligned(landmarks, CROP_SIZE))


def gradients(crop: Pixels) -> NDArray[np.float32]:
    """Histograms of oriented gradients of a (64, 64) crop, then a 1 for a linear model's intercept."""
    return np.append(_HOG.compute(crop), np.float32(1))


def gabor(crops: NDArray[np.uint8]) -> NDArray[np.float32]:
    """(n, 64, 64) crops as (n, GABOR_SIZE) unit vectors, blind to contrast and to mirroring."""
    features = np.empty((len(crops), GABOR_SIZE), dtype=np.float32)
    for row, crop in zip(features, crops, strict=True):
        row[:] = _describe(crop)
    return features


def _describe(crop: NDArray[np.uint8]) -> NDArray[np.float32]:
    padded = np.pad(crop.astype(np.float32) - np.float32(crop.mean()), _MARGIN, mode="symmetric")
    responses = np.fft.ifft2(np.fft.fft2(padded) * _filters())[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    pool = np.repeat(np.eye(CROP_SIZE // CELL, dtype=np.float32), CELL, axis=1)
    cells = pool @ np.sqrt(np.abs(responses)) @ pool.T  # (scale, orientation, row, column)
    cells /= np.maximum(np.sqrt((cells**2).sum(axis=(0, 1))), 1e-6)
    # The mirror image's features are the same numbers in another order.
    symmetric = (cells + cells[:, _MIRRORED, :, ::-1]).ravel()
    return np.asarray(symmetric / max(float(np.linalg.norm(symmetric)), 1e-6), dtype=np.float32)


@cache
def _filters() -> NDArray[np.float32]:
    """The (scale, orientation, v, u) frequency responses of the wavelets of Lades et al. (1993), free of DC."""
    sigma = np.pi
    frequencies = 2 * np.pi * np.fft.fftfreq(CROP_SIZE + 2 * _MARGIN)
    plane = frequencies + 1j * frequencies[:, None]
    radii = (np.pi / 2) / np.sqrt(2) ** np.arange(SCALES)
    peaks = np.outer(radii, np.exp(1j * np.pi * np.arange(ORIENTATIONS) / ORIENTATIONS))[..., None, None]
    sharpness = sigma**2 / (2 * np.abs(peaks) ** 2)
    wave = np.exp(-sharpness * np.abs(plane - peaks) ** 2)
    offset = np.exp(-sharpness * (np.abs(plane) ** 2 + np.abs(peaks) ** 2))
    return np.asarray(wave - offset, dtype=np.float32)
