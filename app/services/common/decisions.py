"""The outcomes of a recognition, and the setting that decides whether liveness counts."""

from typing import Literal

Decision = Literal["match", "unknown", "denied", "low_quality", "no_face", "spoof"]
LivenessMode = Literal["off", "observe", "enforce"]  # least strict first
