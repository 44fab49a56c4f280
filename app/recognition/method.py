"""The interface that every recognition method implements."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic

from app.recognition.arrays import Arrays, Labels, Matrix, Samples
from app.recognition.params import P

Scorer = Callable[[Samples], Matrix]  # probes -> (probes, people); higher is closer


@dataclass(frozen=True)
class Fit:
    """The result of training a method."""

    arrays: Arrays  # all that scoring needs; a stored format
    details: dict[str, Any] = field(default_factory=dict)  # JSON, for the model's record


@dataclass(frozen=True)
class Limit:
    """The largest gallery a method takes."""

    people: int
    photos: int

    def admits(self, photo_counts: Labels) -> bool:
        """Whether a gallery fits, given the (people,) number of photos of each person."""
        return len(photo_counts) <= self.people and int(photo_counts.sum()) <= self.photos


@dataclass(frozen=True, eq=False)
class Method(Generic[P]):
    """A recognition method: `fit` trains it, and `load` builds a scorer from the trained arrays.

    A scorer is always built by `load`, so a stored model scores exactly as a newly trained one does.
    """

    name: str
    summary: str
    params: type[P]
    fit: Callable[[Samples, Labels, P], Fit]  # labels are 0, 1, ... with none missing, in any order
    load: Callable[[Arrays, P], Scorer]
    limits: Mapping[str, Limit]  # by the features it takes, the default first
    min_people: int = 2
    min_photos_each: int = 1
    response_rule: bool = False  # whether its own score may decide a match
    check: Callable[[P, Labels], None] | None = None  # refuses parameters that these photo counts rule out

    @property
    def default_features(self) -> str:
        return next(iter(self.limits))
