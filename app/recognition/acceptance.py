"""Whether a nominee is accepted. Doors and report cards both decide with this rule."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from app.recognition.crowding import crowd_threshold
from app.recognition.decision import Prior, Strangers
from app.recognition.recogniser import Recogniser

OUT_OF_REACH = 0.04  # this far below the threshold, a probe is refused with no further work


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
        if recogniser.decision == "response":
            needed = recogniser.response_threshold(self.target_fpir)
            return Ruling(similarity, self._raised(self.verify_threshold, crowding), score, needed)
        return Ruling(similarity, self._raised(self.threshold, crowding), score)

    def _raised(self, threshold: float, crowding: float) -> float:
        return threshold + crowding * max(self.crowd_threshold - threshold, 0)


def in_crowd(decide: Callable[[float, float], Ruling], similarity: float, crowding: Callable[[], float]) -> Ruling:
    """Apply one of `AcceptanceRule`'s decisions. `crowding` is slow, so it is not called for a clear refusal."""
    alone = decide(similarity, 0)
    return alone if similarity < alone.threshold - OUT_OF_REACH else decide(similarity, crowding())
