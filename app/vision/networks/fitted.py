"""The aggregate statistics that ship with the package. The `scripts/fit_*.py` rebuild them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FITTED_FILE = Path(__file__).with_name("fitted.npz")


def fitted(name: str) -> NDArray[np.float32]:
    """The array that has this name."""
    with np.load(FITTED_FILE) as arrays:
        return np.asarray(arrays[name], dtype=np.float32)
