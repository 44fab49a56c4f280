"""Detects a crowd: enrolled people who score unusually high with each other and with a probe.

People who share a camera, a light or a look form a crowd. A few of them hardly change the mean and variance of a large
gallery, so its threshold is too low for strangers from the same group.

The constants are in standard deviations of stranger scores, so that they do not depend on a network's scale.
"""

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Self

import numpy as np

from app.recognition.arrays import TINY, Matrix
from app.recognition.decision import SAME_PERSON_SDS, Prior, Strangers, Vectors, estimate_strangers, whitened

NEIGHBOURHOOD = 128  # a crowd is looked for among this many of the probe's closest templates
CANDIDATES = 64  # of those, the closest to the probe and the nominee together
GROUPS = 16  # are grown around the probe and the nominee; the tightest one counts
MEMBERS = 5  # the people who are added to each group
MAX_EXCESS = 2.0  # of one member, so that a single look-alike is not a crowd
NOMINEE_SHARE = 1 / 3  # of the evidence comes from the nominee's own neighbours, and the rest from the tightest group
NO_CROWD = 0.43  # a mean excess up to this is common by chance
FULL_CROWD = 0.9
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
    """For one gallery of `people` templates. It works on whitened vectors, and `strangers` describes those."""

    prior: Prior
    strangers: Strangers
    people: int

    @classmethod
    def of(cls, prior: Prior, sample: Vectors, people: int) -> Self:
        """`sample` is (n, d): the centred templates from which the gallery's threshold is estimated."""
        return cls(prior, estimate_strangers(whitened(sample, prior), prior), people)

    def crowding(self, probe: Vectors, template: Vectors, neighbourhood: Vectors) -> float:
        """How clearly a probe and its nominee lie in a crowd, from 0 (not at all) to 1.

        `probe` and the nominee's `template` are (d,). `neighbourhood` is (n, d): the NEIGHBOURHOOD templates closest
        to the probe, with or without the nominee's. All are centred.
        """
        # Only a clear second id of the nominee is left out, since their look-alikes are the best sign of a crowd.
        rows = np.flatnonzero(neighbourhood @ template < self._similarity_at(SECOND_ID))
        if not len(rows) or not self.strangers.sd > 0:
            return 0.0
        closest = neighbourhood[rows[np.argsort(-(neighbourhood @ (probe + template))[rows])[:CANDIDATES]]]
        vectors = whitened(np.vstack([probe, template, closest]), self.prior)
        probe, template, others = vectors[0], vectors[1], vectors[2:]
        links = others @ others.T
        links[links >= self._similarity_at(SAME_PERSON_SDS)] = -np.inf  # nobody counts twice, under any id

        around_pair = self._excess(self._grow_groups(probe + template, others, links))
        around_nominee = self._excess(self._closest_to(template, others, links))
        excess = (1 - NOMINEE_SHARE) * around_pair + NOMINEE_SHARE * around_nominee
        # The top scores of a small gallery vary more by chance, so the same excess is weaker evidence.
        excess *= min(_highest_by_chance(self.people - 1)[0] / SMALL_GALLERY, 1)
        return min(max((excess - NO_CROWD) / (FULL_CROWD - NO_CROWD), 0.0), 1.0)

    def _excess(self, scores: Matrix) -> float:
        """How far the best row of (groups, MEMBERS) standard scores lies above the top scores that chance gives."""
        by_chance = _highest_by_chance(self.people - 1)
        excesses = scores[:, : len(by_chance)] - by_chance
        return float(np.minimum(excesses, MAX_EXCESS).sum(axis=1, where=np.isfinite(excesses)).max()) / MEMBERS

    def _closest_to(self, template: Vectors, others: Vectors, links: Vectors) -> Matrix:
        """(1, MEMBERS): the standard scores of the people in `others` who are closest to `template`, or -inf."""
        dots, top = others @ template, np.empty((1, MEMBERS), np.float32)
        for step in range(MEMBERS):
            top[0, step] = dots[best := dots.argmax()]
            dots[links[best] == -np.inf] = -np.inf
        return np.asarray((top - self.strangers.mean) / self.strangers.sd)

    def _grow_groups(self, pair: Vectors, others: Vectors, links: Vectors) -> Matrix:
        """Grow up to GROUPS groups from the (d,) sum of probe and nominee, by adding people from (n, d) `others`.

        Group i first takes person i, and then always the person closest to its own mean. Return (groups, MEMBERS): each
        added person's score with that mean, in standard deviations above the usual stranger score. It is -inf where
        nobody was left to add. `links` is (n, n): the scores among `others`, with -inf for one person.
        """
        groups = added = np.arange(min(GROUPS, len(others)))
        dots = np.tile(others @ pair, (len(groups), 1))  # of each group's sum with each person
        added_dots = np.empty((len(groups), MEMBERS), np.float32)
        for step in range(MEMBERS):
            added_dots[:, step] = dots[groups, added]
            dots += links[added]
            added = dots.argmax(axis=1)

        # Adding a unit vector x to a sum s adds 2 s.x + 1 to its squared length.
        growth = np.maximum(2 * added_dots + 1, 0)  # never negative, so that -inf stays out of the lengths
        lengths = np.sqrt(np.maximum(pair @ pair + growth.cumsum(axis=1) - growth, TINY))
        sizes = np.arange(2, 2 + MEMBERS)
        return np.asarray((added_dots - sizes * self.strangers.mean) / (self.strangers.sd * lengths))

    def _similarity_at(self, deviations: float) -> float:
        return min(self.prior.mean + deviations * self.prior.sd, MAX_SECOND_ID_SIMILARITY)


@lru_cache(maxsize=64)
def _highest_by_chance(draws: int) -> tuple[float, ...]:
    """The expected values of the MEMBERS highest of `draws` standard normal scores (Blom's approximation)."""
    draws = max(draws, 1)
    return tuple(-NormalDist().inv_cdf((rank - 0.375) / (draws + 0.25)) for rank in range(1, min(MEMBERS, draws) + 1))
