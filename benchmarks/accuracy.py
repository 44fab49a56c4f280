"""Who is identified and how many strangers are accepted, measured over HTTP.

python -m benchmarks.accuracy [lfw] [mixed] [london] [orl] [classic] [methods] [floats]
"""

import csv
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from app.evaluation.report import interval
from app.recognition.methods import METHODS
from benchmarks.open_set import Outcome, draws, enrol, measure, people_in, rates
from tests.servers import Server
from tests.shared_data import ROOT


@dataclass(frozen=True)
class Row:
    data: str
    people: int | None = None  # None enrols everyone who has a photo to spare
    photos: int = 1
    rounds: int = 10
    pipeline: str = "neural"
    target_fpir: float | None = None
    train: dict[str, Any] | None = None
    beside_lfw: bool = False  # the gallery also holds the people of the LFW rows


PIXEL_METHODS = [{"method": method, "features": "pixels"} for method in METHODS]
TABLES = {
    "lfw": [Row("lfw", rounds=1, target_fpir=target) for target in (None, 0.01)],
    "mixed": [Row("yaleb", 10, rounds=30, beside_lfw=True)],
    "london": [Row("london", 51, rounds=6, beside_lfw=True)],
    "orl": [*(Row("orl", people, 3) for people in (2, 20)), Row("orl", 20, 3, train={"method": "plsr"})],
    "classic": [
        *(Row("orl", people, 5, pipeline="classic") for people in (2, 20)),
        Row("orl", 20, 5, pipeline="classic", train={}),
        Row("orl", 20, 5, pipeline="classic", train={"method": "kpcr", "decision": "response"}),
    ],
    "methods": [Row("orl", 20, 5, train=request) for request in [{}, *PIXEL_METHODS]],
}
TABLES["floats"] = TABLES["lfw"]  # on the portable runtime


def run(server: Server, row: Row) -> list[Outcome]:
    site = server.new_site(cropped=False, pipeline=row.pipeline, target_fpir=row.target_fpir)
    if row.beside_lfw:
        lfw = people_in(ROOT / "data/lfw")
        enrol(site, lfw, next(draws(lfw, people=None, photos=1, rounds=1)), photos=1)
    site = server.site(site.gallery, cropped=row.data == "yaleb")
    return measure(site, people_in(ROOT / "data" / row.data), row.people, row.photos, row.rounds, row.train)


def london_groups() -> dict[str, set[str]]:
    """London's people by self-reported ethnicity and gender."""
    groups: dict[str, set[str]] = {}
    with (ROOT / "data/london/people.csv").open(encoding="utf-8") as file:
        for person in csv.DictReader(file):
            groups.setdefault(f"{person['face_eth']} {person['face_gender']}", set()).add(person["face_id"])
    return dict(sorted(groups.items()))


def show(title: str, outcomes: Sequence[Outcome]) -> None:
    print(title)
    for name, rate in rates(outcomes).items():
        print(f"  {name:<20}{rate['rate'] or 0:>8.2%}  {rate['count']} of {rate['of']}  ({interval(rate)})")
    accepted = {frozenset((each.person, each.named)) for each in outcomes if each.named not in (None, each.person)}
    print(f"  pairs of people who were confused: {len(accepted)}", flush=True)


def main() -> None:
    for table in sys.argv[1:] or TABLES:
        settings = {"weights_dir": ROOT / "weights", "runtime": "onnxruntime" if table == "floats" else "auto"}
        with tempfile.TemporaryDirectory() as folder, Server(folder, **settings) as server:
            for row in TABLES[table]:
                show(f"{table}: {row}", outcomes := run(server, row))
                for group, people in london_groups().items() if row.data == "london" else ():
                    show(f"{group}, {len(people)} people", [each for each in outcomes if each.person in people])


if __name__ == "__main__":
    main()
