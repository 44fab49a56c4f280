"""One gallery's templates in memory, for search. It is a copy, and can always be rebuilt from the database."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.recognition.crowding import NEIGHBOURHOOD, CrowdDetector
from app.recognition.decision import SAMPLE_SIZE, Prior, Strangers, Vectors, centred, estimate_strangers

if TYPE_CHECKING:
    from app.services.search.shortlist import Shortlist

EXACT_SEARCH_LIMIT = 20_000
_VACANT = 0  # no subject has this id
_LAST_TICKET = np.uint64(2**64 - 1)


class Neighbour(NamedTuple):
    subject_id: int
    similarity: float
    revision: int  # the gallery's, when this template last changed


class Index:
    """Safe to share between threads. Adding or removing one person costs the same at any size."""

    def __init__(self, prior: Prior, exact_limit: int = EXACT_SEARCH_LIMIT) -> None:
        self.prior = prior
        self._exact_limit = exact_limit
        self._lock = threading.Lock()
        self._vectors = np.zeros((0, len(prior.centre)), np.float32)  # centred
        self._subject_ids = np.zeros(0, np.int64)
        self._revisions = np.zeros(0, np.int64)
        self._row_of: dict[int, int] = {}
        self._vacant_rows: list[int] = []
        self._shortlist: Shortlist | None = None
        self._strangers: Strangers | None = None
        self._crowds: CrowdDetector | None = None
        self._last_sampled_ticket = _LAST_TICKET

    def __len__(self) -> int:
        return len(self._row_of)

    def put(self, subject_ids: Sequence[int], templates: Vectors, revisions: Sequence[int]) -> None:
        """Add or replace people. `templates` are (n, d) and not yet centred."""
        with self._lock:
            rows = np.array([self._row_for(subject_id) for subject_id in subject_ids], np.intp)
            self._write(rows, subject_ids, centred(templates, self.prior), revisions)
            self._note_change(subject_ids)
            if self._shortlist is None and len(self) > self._exact_limit:
                from app.services.search.shortlist import Shortlist  # faiss is slow to load, and few sites need it

                self._shortlist = Shortlist(self._vectors[: self._rows_used])

    def remove(self, subject_ids: Iterable[int]) -> None:
        """Remove people. An id that is not in the index is ignored."""
        with self._lock:
            if present := list({subject_id for subject_id in subject_ids if subject_id in self._row_of}):
                rows = np.array([self._row_of.pop(subject_id) for subject_id in present], np.intp)
                self._vacant_rows.extend(rows.tolist())
                self._write(rows, [_VACANT], np.zeros_like(self._vectors[rows]), [0])
                self._note_change(present)

    def nearest(self, probe: Vectors, count: int) -> list[Neighbour]:
        """The `count` people most similar to a centred probe, closest first."""
        with self._lock:
            return self._neighbours(*self._closest(probe, count))

    def around(self, probe: Vectors, count: int) -> tuple[list[Neighbour], Vectors]:
        """The result of `nearest` and, from the same search, the NEIGHBOURHOOD closest centred templates."""
        with self._lock:
            rows, scores = self._closest(probe, max(count, NEIGHBOURHOOD))
            return self._neighbours(rows[:count], scores[:count]), self._vectors[rows[:NEIGHBOURHOOD]]

    def template(self, subject_id: int) -> Vectors | None:
        """A copy of a subject's centred template, or None if they have none."""
        with self._lock:
            row = self._row_of.get(subject_id)
            return None if row is None else np.array(self._vectors[row])

    def similarity(self, probe: Vectors, subject_id: int) -> float | None:
        """A centred probe's similarity to one subject. None if they have no template, or it is not finite."""
        template = self.template(subject_id)
        score = np.nan if template is None else float(template @ probe)
        return score if np.isfinite(score) else None

    def strangers(self) -> Strangers:
        """The distribution of scores between different people, estimated from `sample`."""
        with self._lock:
            if self._strangers is None:
                self._strangers = estimate_strangers(self._vectors[self._draw_sample()], self.prior)
            return self._strangers

    def crowd_detector(self) -> CrowdDetector:
        """For the gallery as it is now. It is estimated from `sample` too."""
        with self._lock:
            if self._crowds is None:
                self._crowds = CrowdDetector.of(self.prior, self._vectors[self._draw_sample()], len(self))
            return replace(self._crowds, people=len(self))

    def sample(self) -> tuple[list[int], Vectors]:
        """The ids and centred templates of up to SAMPLE_SIZE people. Every replica chooses the same ones."""
        with self._lock:
            rows = self._draw_sample()
            return self._subject_ids[rows].tolist(), self._vectors[rows]

    def everyone(self) -> tuple[NDArray[np.int64], Vectors]:
        """All subject ids in order, with a copy of their centred templates."""
        with self._lock:
            rows = np.array([row for _, row in sorted(self._row_of.items())], np.intp)
            return self._subject_ids[rows], self._vectors[rows]

    @property
    def _rows_used(self) -> int:
        return len(self._row_of) + len(self._vacant_rows)

    def _closest(self, probe: Vectors, count: int) -> tuple[NDArray[np.intp], Vectors]:
        """The rows and scores of the `count` closest templates, closest first."""
        # A gallery that has shrunk is searched exactly, as it is on a replica that never saw it larger.
        listed = self._shortlist.search(probe) if self._shortlist and len(self) > self._exact_limit else None
        rows = slice(self._rows_used) if listed is None else listed
        subject_ids, scores = self._subject_ids[rows], self._vectors[rows] @ probe
        scores[(subject_ids == _VACANT) | ~np.isfinite(scores)] = -np.inf
        best = np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
        best = best[scores[best] > -np.inf]
        best = best[np.lexsort((subject_ids[best], -scores[best]))]  # every replica breaks a tie in the same way
        return best if listed is None else listed[best], scores[best]

    def _neighbours(self, rows: NDArray[np.intp], scores: Vectors) -> list[Neighbour]:
        return list(map(Neighbour, self._subject_ids[rows].tolist(), scores.tolist(), self._revisions[rows].tolist()))

    def _row_for(self, subject_id: int) -> int:
        if subject_id not in self._row_of:
            self._row_of[subject_id] = self._vacant_rows.pop() if self._vacant_rows else len(self._row_of)
        return self._row_of[subject_id]

    def _write(
        self, rows: NDArray[np.intp], subject_ids: Sequence[int], vectors: Vectors, revisions: Sequence[int]
    ) -> None:
        if self._rows_used > len(self._vectors):
            capacity = self._rows_used + self._rows_used // 32 + 16
            for array in (self._vectors, self._subject_ids, self._revisions):
                # In place: a copy would need twice the memory. No view of these arrays outlives the lock.
                array.resize((capacity, *array.shape[1:]), refcheck=False)
        self._vectors[rows], self._subject_ids[rows], self._revisions[rows] = vectors, subject_ids, revisions
        if self._shortlist:
            self._shortlist.write(rows, vectors)

    def _note_change(self, subject_ids: Sequence[int]) -> None:
        """Forget the estimate only if a change can affect the sample, since drawing it takes time that grows with N."""
        if (_tickets(np.array(subject_ids, np.int64)) <= self._last_sampled_ticket).any():
            self._strangers = self._crowds = None

    def _draw_sample(self) -> NDArray[np.intp]:
        """The people with the lowest tickets: the same on every replica, whatever order changes came in."""
        rows = np.flatnonzero(self._subject_ids != _VACANT)
        self._last_sampled_ticket = _LAST_TICKET
        if len(rows) > SAMPLE_SIZE:
            tickets = _tickets(self._subject_ids[rows])
            self._last_sampled_ticket = np.partition(tickets, SAMPLE_SIZE - 1)[SAMPLE_SIZE - 1]
            rows = rows[tickets <= self._last_sampled_ticket]
        return rows[np.argsort(self._subject_ids[rows])]


def _tickets(subject_ids: NDArray[np.int64]) -> NDArray[np.uint64]:
    """Fibonacci hashing: distinct numbers that spread any run of ids evenly."""
    return subject_ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
