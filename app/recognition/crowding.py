"""Detects a crowd: enrolled people who score unusually high with each other and with a probe.

People who share a camera, a light or a look form a crowd. A few of them hardly change the mean and variance of a large
gallery, so its threshold is too low for strangers from the same group.

The constants are in standard deviations of stranger scores, so that they do not depend on a network's scale.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from app.recognition.decision import SAME_PERSON_SDS, Prior, Strangers, Vectors

NEIGHBOURHOOD = 128  # a crowd is looked for among this many of the probe's closest templates
MEMBERS = 5  # the people who are added to the probe and the nominee
MAX_EXCESS = 2.0  # of one member, so that a single look-alike is not a crowd
NO_CROWD = 0.53  # a mean excess up to this is common by chance
FULL_CROWD = 1.0
SMALL_GALLERY = 3.0  # the top score that is expected by chance among about 450 people

# These are in the prior's standard deviations, because a large crowd widens the gallery's own.
CROWD_MARGIN = 2.0  # how far a full crowd's threshold lies above the prior's threshold for one person
SECOND_ID = 5.0  # a template this far above the mean with the nominee's is taken for the nominee's second id
MAX_SECOND_ID_SIMILARITY = 0.9  # for a prior so wide that SECOND_ID would lie near or above 1


def crowd_threshold(prior: Prior, target_fpir: float) -> float:
    """The similarity that is needed inside a full crowd. It does not depend on the rest of the gallery."""
    one_person = Strangers(prior.mean, prior.sd, prior.floor, prior.tail).threshold(target_fpir, 1)
    return one_person + CROWD_MARGIN * prior.sd


@dataclass(frozen=True)
class CrowdDetector:
    """For one gallery of `people` templates."""

    prior: Prior
    strangers: Strangers
    people: int

    def crowding(self, probe: Vectors, template: Vectors, neighbourhood: Vectors) -> float:
        """How clearly a probe and its nominee lie in a crowd, from 0 (not at all) to 1.

        `probe` and the nominee's `template` are (d,). `neighbourhood` is (n, d): the NEIGHBOURHOOD templates closest
        to the probe, with or without the nominee's. All are centred.
        """
        by_chance = _highest_by_chance(self.people - 1)
        scores = self._grow_group(probe, template, neighbourhood)
        if not scores:
            return 0.0
        excess = sum(min(score - usual, MAX_EXCESS) for score, usual in zip(scores, by_chance, strict=False)) / MEMBERS
        # The top scores of a small gallery vary more by chance, so the same excess is weaker evidence.
        excess *= min(by_chance[0] / SMALL_GALLERY, 1)
        return min(max((excess - NO_CROWD) / (FULL_CROWD - NO_CROWD), 0.0), 1.0)

    def _grow_group(self, probe: Vectors, template: Vectors, neighbourhood: Vectors) -> list[float]:
        """Start a group with the probe and the nominee, and MEMBERS times add the person closest to the group's mean.

        Return each added person's score with that mean, in standard deviations above the usual stranger score.
        """
        # Only a clear second id of the nominee is left out, since their look-alikes are the best sign of a crowd.
        is_new_person = neighbourhood @ template < self._similarity_at(SECOND_ID)
        total, scores = probe + template, []
        for size in range(2, 2 + MEMBERS):
            spread = self.strangers.sd * math.sqrt(total @ total)
            if not (spread > 0 and is_new_person.any()):
                break
            sums = np.where(is_new_person, neighbourhood @ total, -np.inf)
            closest = sums.argmax()
            scores.append((float(sums[closest]) - size * self.strangers.mean) / spread)
            total = total + neighbourhood[closest]
            is_new_person &= neighbourhood @ neighbourhood[closest] < self._similarity_at(SAME_PERSON_SDS)
        return scores

    def _similarity_at(self, deviations: float) -> float:
        return min(self.prior.mean + deviations * self.prior.sd, MAX_SECOND_ID_SIMILARITY)


@lru_cache(maxsize=64)
def _highest_by_chance(draws: int) -> tuple[float, ...]:
    """The expected values of the MEMBERS highest of `draws` standard normal scores (Blom's approximation)."""
    draws = max(draws, 1)
    return tuple(-NormalDist().inv_cdf((rank - 0.375) / (draws + 0.25)) for rank in range(1, min(MEMBERS, draws) + 1))
