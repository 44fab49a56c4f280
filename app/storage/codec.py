"""Converts arrays to the bytes that the database stores, and back."""

import io
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.errors import Conflict
from app.storage.cipher import Cipher

ARTEFACT_FORMAT = 1  # an .npz without pickles


def pack_vector(cipher: Cipher, vector: NDArray[np.float32]) -> bytes:
    return cipher.seal(vector.astype("<f4").tobytes())


def unpack_vectors(cipher: Cipher, blobs: Iterable[bytes]) -> NDArray[np.float32]:
    """A (blobs, d) array. There must be at least one blob."""
    plain = [cipher.open(blob) for blob in blobs]
    return np.frombuffer(b"".join(plain), "<f4").reshape(len(plain), -1)


def pack_crop(cipher: Cipher, crop: NDArray[np.uint8]) -> bytes:
    return cipher.seal(crop.tobytes())


def unpack_crop(cipher: Cipher, blob: bytes) -> NDArray[np.uint8]:
    pixels = np.frombuffer(cipher.open(blob), np.uint8)
    return pixels.reshape(math.isqrt(len(pixels)), -1)


def pack_artefact(cipher: Cipher, arrays: Mapping[str, NDArray[Any]]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return cipher.seal(buffer.getvalue())


def unpack_artefact(cipher: Cipher, format_version: int, blob: bytes) -> dict[str, NDArray[Any]]:
    if format_version != ARTEFACT_FORMAT:
        raise Conflict("model_too_new", "A newer Facegate trained this model. Upgrade, or train another.")
    with np.load(io.BytesIO(cipher.open(blob)), allow_pickle=False) as archive:
        return dict(archive)
