"""Who is identified and how many strangers are accepted, measured over HTTP.

python -m benchmarks.accuracy [lfw] [orl] [classic] [methods] [floats]
"""

import sys
import tempfile
from dataclasses import dataclass
from typing import Any

from app.evaluation.report import Rate
from app.recognition.methods import METHODS
from benchmarks.open_set import measure, people_in, rates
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


PIXEL_METHODS = [{"method": method, "features": "pixels"} for method in METHODS]
TABLES = {
    "lfw": [Row("lfw", rounds=1, target_fpir=target) for target in (None, 0.01)],
    "orl": [
        *(Row("orl", people, 3) for people in (1, 2, 5, 20)),
        *(Row("orl", people, 3, train={"method": "plsr"}) for people in (2, 5, 20)),
    ],
    "classic": [
        *(Row("orl", people, 5, pipeline="classic") for people in (2, 20)),
        Row("orl", 20, 5, pipeline="classic", train={}),
        Row("orl", 20, 5, pipeline="classic", train={"method": "kpcr", "decision": "response"}),
    ],
    "methods": [Row("orl", 20, 5, train=request) for request in [{}, *PIXEL_METHODS]],
}
TABLES["floats"] = TABLES["lfw"]  # on the portable runtime


def shown(measured: dict[str, Rate]) -> str:
    return "; ".join(f"{name} {each['rate']:.2%} ({each['count']} of {each['of']})" for name, each in measured.items())


def main() -> None:
    for table in sys.argv[1:] or TABLES:
        settings = {"weights_dir": ROOT / "weights", "runtime": "onnxruntime" if table == "floats" else "auto"}
        with tempfile.TemporaryDirectory() as folder, Server(folder, **settings) as server:
            for row in TABLES[table]:
                site = server.new_site(cropped=False, pipeline=row.pipeline, target_fpir=row.target_fpir)
                everyone = people_in(ROOT / "data" / row.data)
                outcomes = measure(site, everyone, row.people, row.photos, row.rounds, row.train)
                print(table, row, shown(rates(outcomes)), flush=True)


if __name__ == "__main__":
    main()
