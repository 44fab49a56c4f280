"""Measures a running server over HTTP: which enrolled people it identifies, and which strangers it accepts."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from app.evaluation.report import Rate, rate
from tests.servers import Site, expect

People = Mapping[str, Sequence[Path]]  # each person's photos, in order

MATED_PROBES_EACH = 5
REQUESTS_AT_ONCE = 2


@dataclass(frozen=True)
class Outcome:
    """The server's answer to one photo."""

    person: str
    mated: bool  # the person was enrolled
    named: str | None


def people_in(folder: Path) -> People:
    """Read a folder that has one sub-folder of photos for each person."""
    return {person.name: sorted(person.iterdir()) for person in sorted(folder.iterdir()) if person.is_dir()}


def draws(everyone: People, people: int | None, photos: int, rounds: int) -> Iterator[set[str]]:
    """Yield the people to enrol in each round, from those who have more than `photos` photos. None takes them all."""
    rng = random.Random(0)
    eligible = [person for person, files in everyone.items() if len(files) > photos]
    for _ in range(rounds):
        yield set(rng.sample(eligible, people or len(eligible)))


def enrol(site: Site, everyone: People, chosen: Collection[str], photos: int) -> None:
    """Enrol the first `photos` photos of each chosen person. A photo without a face is skipped."""
    for person in sorted(chosen):
        for file in everyone[person][:photos]:
            response = site.try_enrol(person, file.read_bytes(), force=True)
            if response.status_code != 422:
                expect(response, 201)


def probe(site: Site, everyone: People, enrolled: Collection[str], photos: int) -> list[Outcome]:
    """Identify the next few photos of each enrolled person, and all photos of everyone else."""
    files = [
        (person, file)
        for person, theirs in everyone.items()
        for file in (theirs[photos : photos + MATED_PROBES_EACH] if person in enrolled else theirs)
    ]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        names = pool.map(lambda each: site.who(each[1].read_bytes()), files)
        return [Outcome(person, person in enrolled, named) for (person, _), named in zip(files, names, strict=True)]


def measure(
    site: Site,
    everyone: People,
    people: int | None = None,
    photos: int = 1,
    rounds: int = 1,
    train: Mapping[str, Any] | None = None,
) -> list[Outcome]:
    """In each round: enrol a random choice of people, train if asked, probe, and delete those people again.

    Anyone else who is in the gallery stays there in every round.
    """
    outcomes = []
    for chosen in draws(everyone, people, photos, rounds):
        enrol(site, everyone, chosen, photos)
        if train is not None:
            site.train(**train)
        outcomes += probe(site, everyone, chosen, photos)
        for person in chosen:
            response = site.delete(f"/v1/subjects/{person}")
            if response.status_code != 404:  # none of their photos had a face
                response.raise_for_status()
    return outcomes


def rates(outcomes: Sequence[Outcome]) -> dict[str, Rate]:
    """The three rates of a report card that can be seen from outside. A photo without a usable face is a miss."""
    mated = np.array([each.mated for each in outcomes], bool)
    accepted = np.array([each.named is not None for each in outcomes], bool)
    right = np.array([each.named == each.person for each in outcomes], bool)
    return {
        "identified": rate(right[mated]),
        "misnamed": rate((accepted & ~right)[mated]),
        "strangers_accepted": rate(accepted[~mated]),
    }
