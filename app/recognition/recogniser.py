"""A trained model, and whether a nominee is accepted. Doors and report cards both decide with this rule."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, astuple, dataclass, field
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from app.recognition.arrays import Arrays, Labels, Matrix, Samples, in_batches
from app.recognition.crowding import crowd_threshold
from app.recognition.decision import Prior, Strangers
from app.recognition.method import Fit, Method, Scorer
from app.recognition.methods import method_named

DecisionRule = Literal["threshold", "response"]

RESPONSE_MIN_PEOPLE = 10  # responses span the enrolled people, so among a few everyone resembles someone
RESPONSE_FLOOR = 0.1  # a model of identical photos scores everyone zero, which must never pass
OUT_OF_REACH = 0.04  # this far below the threshold, a probe is refused with no further work
_ALMOST_ONE = 1 - 1e-6
_FITTED = "fitted_"  # marks the method's own arrays in a stored model


@dataclass(frozen=True)
class Calibration:
    """The distribution of a stranger's best cosine, after Fisher's transform (arctanh).

    It gives the threshold t of the regression paper's rule (equation 2), which accepts on the cosine between responses.
    """

    mean: float
    sd: float
    strangers: int  # the number of people measured; people count here, not photos
    people: int  # the number of people in the gallery

    @classmethod
    def of(cls, best_scores: Matrix, strangers: int, people: int) -> Self:
        """Measure it from the (probes,) best scores of `strangers` people, for a gallery of `people`."""
        z = np.arctanh(np.clip(best_scores.astype(np.float64), -_ALMOST_ONE, _ALMOST_ONE))
        return cls(float(z.mean()), float(z.std(ddof=1)), strangers, people)

    def threshold(self, target_fpir: float) -> float:
        """The cosine that a stranger's best score reaches at the rate `target_fpir`."""
        # A normal tail would let too many in: a small gallery's spread is uncertain, and a large one's is skewed.
        deviations = max(_after_few(self.strangers, target_fpir), _best_of_many(self.people, target_fpir))
        return max(float(np.tanh(self.mean + self.sd * deviations)), RESPONSE_FLOOR)


def _after_few(seen: int, rate: float) -> float:
    """How many standard deviations a new draw exceeds at `rate`, if `seen` draws gave the estimate (Student's t)."""
    return float(-scipy.special.stdtrit(seen - 1, rate) * np.sqrt(1 + 1 / seen))


@lru_cache
def _best_of_many(draws: int, rate: float) -> float:
    """How many standard deviations above its mean the largest of `draws` normal scores lies at `rate`."""
    quantiles = scipy.special.ndtri(((np.arange(1000) + 0.5) / 1000) ** (1 / draws))
    return float((-scipy.special.ndtri(rate / draws) - quantiles.mean()) / quantiles.std())


@dataclass(frozen=True, eq=False)
class Recogniser:
    """A trained method. It is immutable, so several threads may score at once."""

    method: Method[Any]
    features: str
    params: Any  # an instance of `method.params`
    people: Labels  # the labels it was trained with, in the order of the score columns
    fit: Fit = field(repr=False)
    scorer: Scorer = field(repr=False)
    decision: DecisionRule = "threshold"
    calibration: Calibration | None = None

    def scores(self, samples: Samples) -> Matrix:
        """Score samples shaped like those in training. Return (probes, people); higher is closer."""
        return in_batches(self.scorer, samples) if len(samples) else np.zeros((0, len(self.people)), np.float32)

    def response_threshold(self, target_fpir: float) -> float | None:
        """The score that a nominee must reach. None unless the model decides by the response rule."""
        if self.decision != "response":
            return None
        return self.calibration.threshold(target_fpir) if self.calibration else float(self.params.threshold)

    def to_arrays(self) -> Arrays:
        """The stored format. Every parameter is written out, so a later change of default cannot alter the model."""
        header = {
            "method": self.method.name,
            "features": self.features,
            "params": asdict(self.params),
            "details": self.fit.details,
            "decision": self.decision,
            "calibration": self.calibration and astuple(self.calibration),
        }
        fitted = {_FITTED + name: array for name, array in self.fit.arrays.items()}
        return {"header": np.array(json.dumps(header)), "people": self.people, **fitted}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Load a model from the result of `to_arrays`."""
        header = json.loads(arrays["header"].item())
        method = method_named(header["method"])
        params = method.params(**header["params"])
        fitted = {name.removeprefix(_FITTED): arrays[name] for name in arrays if name.startswith(_FITTED)}
        return cls(
            method=method,
            features=header["features"],
            params=params,
            people=arrays["people"],
            fit=Fit(fitted, header["details"]),
            scorer=method.load(fitted, params),
            decision=header["decision"],
            calibration=header["calibration"] and Calibration(*header["calibration"]),
        )


@dataclass(frozen=True)
class Ruling:
    """A nominee's scores, and the thresholds that they were compared with."""

    similarity: float
    threshold: float
    score: float  # on the scale of the method that chose the nominee
    response_threshold: float | None = None  # for `score`; only under the response rule

    @property
    def is_similar_enough(self) -> bool:
        return self.similarity >= self.threshold

    @property
    def accepted(self) -> bool:
        """False if a score is not a number."""
        return self.is_similar_enough and (self.response_threshold is None or self.score >= self.response_threshold)


@dataclass(frozen=True)
class AcceptanceRule:
    """The thresholds of one gallery at one target.

    Each decision takes the nominee's `similarity` and the `crowding` around them, from 0 to 1. Crowding moves the
    threshold that far towards `crowd_threshold`, and never lowers it.
    """

    target_fpir: float
    threshold: float
    verify_threshold: float
    crowd_threshold: float

    @classmethod
    def of(cls, prior: Prior, strangers: Strangers, people: int, target_fpir: float) -> Self:
        """The rule for a gallery of `people` templates."""
        identify, verify = strangers.threshold(target_fpir, people), strangers.threshold(target_fpir, 1)
        return cls(target_fpir, identify, verify, crowd_threshold(prior, target_fpir))

    def for_closest(self, similarity: float, crowding: float) -> Ruling:
        """Decide on a nominee who was found by comparing templates."""
        return Ruling(similarity, self._raised(self.threshold, crowding), similarity)

    def for_claimed(self, similarity: float, crowding: float) -> Ruling:
        """Decide on the one person whom a probe claims to be."""
        return Ruling(similarity, self._raised(self.verify_threshold, crowding), similarity)

    def for_model(self, recogniser: Recogniser, score: float, similarity: float, crowding: float) -> Ruling:
        """Decide on a nominee to whom `recogniser` gave `score`.

        Normally only the similarity counts. Under the response rule the score must reach the model's own threshold,
        and the similarity must reach that of verification.
        """
        needed = recogniser.response_threshold(self.target_fpir)
        threshold = self.threshold if needed is None else self.verify_threshold
        return Ruling(similarity, self._raised(threshold, crowding), score, needed)

    def _raised(self, threshold: float, crowding: float) -> float:
        return threshold + crowding * max(self.crowd_threshold - threshold, 0)


def in_crowd(decide: Callable[[float, float], Ruling], similarity: float, crowding: Callable[[], float]) -> Ruling:
    """Apply one of `AcceptanceRule`'s decisions. `crowding` is slow, so it is not called for a clear refusal."""
    alone = decide(similarity, 0)
    return alone if similarity < alone.threshold - OUT_OF_REACH else decide(similarity, crowding())
