"""A report card's rates for each group of people, so that a site can see whom the system works for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.evaluation.protocol import Attempts
from app.evaluation.report import Rates, rates_of
from app.recognition.arrays import Labels


@dataclass(frozen=True)
class Group:
    """The people who have one value in one column of a table."""

    column: str
    value: str
    labels: Sequence[int]


class GroupResult(Rates):
    """The rates on the probes of one group's people, who were compared with the whole gallery."""

    column: str
    value: str
    people: int  # who gave a probe


def results_by_group(attempts: Attempts, probe_labels: Labels, groups: Sequence[Group]) -> list[GroupResult]:
    """Split `attempts` by group. `probe_labels` says whose photo each attempt was."""
    results = []
    for group in groups:
        theirs = np.isin(probe_labels, group.labels)
        people = len(np.unique(probe_labels[theirs]))
        results.append(GroupResult(column=group.column, value=group.value, people=people, **rates_of(attempts[theirs])))
    return results
