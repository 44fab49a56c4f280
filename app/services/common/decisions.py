"""The outcomes of a recognition."""

from typing import Literal

Decision = Literal["match", "unknown", "denied", "low_quality", "no_face"]
