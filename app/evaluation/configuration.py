"""What is trained: a gallery's photos, and a method with its features, parameters and decision rule."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from app.errors import Invalid
from app.recognition.arrays import Labels, Samples
from app.recognition.decision import Prior, Vectors, centred
from app.recognition.method import Limit, Method, parse_params
from app.recognition.methods import METHODS, method_named
from app.recognition.recogniser import RESPONSE_MIN_PEOPLE, Calibration, DecisionRule, Recogniser

CALIBRATION_FOLDS = 10
CALIBRATION_PROBES = 1_000  # enough strangers' photos to stop at
SAMPLED_PHOTOS_EACH = 20  # so that a few much-photographed people do not fill a sample

Rows = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled photos: their vectors, and a way to load their other features."""

    labels: Labels  # (photos,): any number for each person
    vectors: Vectors  # (photos, d): unit length, not centred
    prior: Prior
    load: Callable[[str, Rows], Samples]  # the "pixels" or "gabor" features of some rows

    @property
    def photo_counts(self) -> Labels:
        return np.unique(self.labels, return_counts=True)[1]

    def samples(self, features: str, rows: Rows | None = None) -> Samples:
        """The `features` of `rows`, or of every photo, in the form that a recogniser takes."""
        if rows is None:
            rows = np.arange(len(self.labels))
        return centred(self.vectors[rows], self.prior) if features == "embedding" else self.load(features, rows)

    def sample(self, limit: Limit) -> "Dataset":
        """Return all people if they fit `limit`, else a fixed random sample. Its features are loaded only once."""
        rows = np.arange(len(self.labels)) if limit.admits(self.photo_counts) else self._draw(limit)
        loaded = cache(lambda features: self.load(features, rows))
        return Dataset(self.labels[rows], self.vectors[rows], self.prior, lambda features, some: loaded(features)[some])

    def _draw(self, limit: Limit) -> Rows:
        rng = np.random.default_rng(0)
        people = rng.permutation(np.unique(self.labels))[: limit.people]
        rows = np.flatnonzero(np.isin(self.labels, people))
        photos = [rng.permutation(rows[self.labels[rows] == person])[:SAMPLED_PHOTOS_EACH] for person in people]
        return np.sort(np.concatenate(photos)[: limit.photos])


@dataclass(frozen=True)
class Configuration:
    """Everything that is needed to train one model."""

    method: Method[Any]
    features: str
    params: Any  # an instance of `method.params`
    decision: DecisionRule

    @classmethod
    def parse(
        cls,
        method: str,
        features: str | None = None,
        params: Mapping[str, Any] | None = None,
        decision: str | None = None,
    ) -> Self:
        """Build one from a caller's text and JSON, with defaults for the rest. Raise `Invalid` on a bad choice."""
        chosen = method_named(method)
        if features is not None and features not in chosen.limits:
            raise Invalid("invalid_params", f"The features of {method} must be one of: {', '.join(chosen.limits)}.")
        if decision not in (None, *get_args(DecisionRule)):
            raise Invalid("invalid_params", 'The decision must be "threshold" or "response".')
        if decision == "response" and not chosen.response_rule:
            able = ", ".join(name for name, other in METHODS.items() if other.response_rule)
            raise Invalid("invalid_params", f"The response rule needs a regression method: {able}.")
        if decision != "response" and chosen.response_rule and params and params.get("threshold") is not None:
            raise Invalid("invalid_params", "Parameter 'threshold' applies only with the decision \"response\".")
        parsed = parse_params(chosen.params, params or {})
        rule: DecisionRule = "response" if decision == "response" else "threshold"
        return cls(chosen, features or chosen.default_features, parsed, rule)

    @property
    def is_stored_templates(self) -> bool:
        """Whether this is what an untrained gallery uses, so that there is nothing to fit."""
        return (self.method.name, self.features) == ("template", "embedding")

    def __str__(self) -> str:
        return f"{self.method.name} on {self.features}" + (", response rule" if self.decision == "response" else "")

    def check(self, photo_counts: Labels) -> None:
        """Raise `Invalid` if a gallery is too small or too large. `photo_counts` has each person's number of photos."""
        method, people = self.method, len(photo_counts)
        needed = RESPONSE_MIN_PEOPLE if self.decision == "response" else method.min_people
        if people < needed:
            raise Invalid(
                "too_few_people",
                f"Training {self} needs at least {needed} enrolled {'person' if needed == 1 else 'people'}, "
                f"and this gallery has {people}. Enrol more first.",
            )
        if short := int(np.sum(photo_counts < method.min_photos_each)):
            raise Invalid(
                "too_few_photos",
                f"{method.name} needs {method.min_photos_each} photos of everyone, which {short} of {people} people "
                "lack. Enrol more photos, or use plsr.",
            )
        limit = method.limits[self.features]
        if not limit.admits(photo_counts):
            raise Invalid(
                "gallery_too_large",
                f"{method.name} on {self.features} takes up to {limit.people:,} people and {limit.photos:,} photos, "
                f"and this gallery has {people:,} and {photo_counts.sum():,}. " + _roomier(photo_counts),
            )
        if method.check:
            method.check(self.params, photo_counts)

    def train(self, samples: Samples, labels: Labels) -> Recogniser:
        """Train on (photos, d) vectors or (photos, height, width) crops. `labels` has any integer for each person."""
        recogniser = self._fit(samples, labels)
        if self.decision == "threshold":
            return recogniser
        calibration = self._calibrate(samples, labels) if self.params.threshold is None else None
        return replace(recogniser, decision="response", calibration=calibration)

    def _fit(self, samples: Samples, labels: Labels) -> Recogniser:
        people, columns = np.unique(labels, return_inverse=True)
        fit = self.method.fit(samples, columns, self.params)
        scorer = self.method.load(fit.arrays, self.params)
        return Recogniser(self.method, self.features, self.params, people.astype(np.int64), fit, scorer)

    def _calibrate(self, samples: Samples, labels: Labels) -> Calibration:
        """Leave whole people out, and see how well they score as strangers to a model of the others."""
        rng = np.random.default_rng(0)
        people = rng.permutation(np.unique(labels))
        best_scores: list[float] = []
        seen: set[int] = set()
        for strangers in np.array_split(people, min(CALIBRATION_FOLDS, len(people))):
            out = np.isin(labels, strangers[:CALIBRATION_PROBES])
            probes = rng.permutation(np.flatnonzero(out))[:CALIBRATION_PROBES]
            best_scores.extend(self._fit(samples[~out], labels[~out]).scores(samples[probes]).max(axis=1))
            seen.update(labels[probes])
            if len(best_scores) >= CALIBRATION_PROBES:
                break
        return Calibration.of(np.array(best_scores), len(seen), len(people))


def _roomier(photo_counts: Labels) -> str:
    fitting = [name for name in ("plsr", "template") if METHODS[name].limits["embedding"].admits(photo_counts)]
    return f"Use {' or '.join(fitting)} on embedding features." if fitting else "It can still serve untrained."
