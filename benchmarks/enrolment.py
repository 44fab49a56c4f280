"""What enrolment's checks refuse among real photos, and how alike one person's photos are.

python -m benchmarks.enrolment [quality] [posters]
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from app.errors import Invalid
from app.recognition.decision import Vectors, centred
from app.services.state.networks import as_prior
from app.vision.extraction import Pipeline
from app.vision.networks.pipelines import Pipelines
from app.vision.networks.registry import population
from tests.shared_data import ROOT


def accepted_vectors(pipeline: Pipeline, person: Path, outcomes: Counter[str]) -> list[Vectors]:
    vectors = []
    for photo in sorted(person.iterdir()):
        try:
            vectors.append(pipeline.enrol(photo.read_bytes())[0].vector)
            outcomes["accepted"] += 1
        except Invalid as refusal:
            outcomes[refusal.code] += 1
    return vectors


def report(pipeline: Pipeline, data: str) -> None:
    outcomes: Counter[str] = Counter()
    folders = sorted(folder for folder in (ROOT / "data" / data).iterdir() if folder.is_dir())
    people = [accepted_vectors(pipeline, folder, outcomes) for folder in folders]
    stacks = [centred(np.array(vectors), as_prior(population(pipeline.name))) for vectors in people if vectors]
    later = np.concatenate([stack[1:] @ stack[0] for stack in stacks])
    print(f"{pipeline.name}, {data}:", *(f"{code} {n / outcomes.total():.2%}" for code, n in outcomes.most_common()))
    print(
        f"  {len(later)} later photos against the first:",
        *(f"percentile {rank}: {np.percentile(later, rank):.2f}," for rank in (0, 1, 5, 50)),
        f"under the bound: {np.mean(later < population(pipeline.name).same_person_floor):.2%}",
    )
    firsts = np.array([stack[0] for stack in stacks])
    others = (firsts @ firsts.T)[np.triu_indices(len(firsts), 1)]
    print(f"  other people's under the bound: {np.mean(others < population(pipeline.name).same_person_floor):.2%}")


def posters(pipelines: Pipelines) -> None:
    """How often an ordinary photo is taken for a poster in front of a live person: on every tenth of LFW's."""
    photos, refused = sorted((ROOT / "data/lfw").glob("*/*"))[::10], 0
    for photo in photos:
        try:
            pipelines.get("neural").enrol(photo.read_bytes(), is_live=pipelines.live_test())
        except Invalid as refusal:
            refused += refusal.code == "face_not_live"
    print(f"face_not_live: {refused} of {len(photos)}")


if __name__ == "__main__":
    (pipelines := Pipelines(ROOT / "weights", ROOT / "weights")).prepare()
    tables = sys.argv[1:] or ["quality", "posters"]
    for name, data in [("neural", "lfw"), ("neural", "orl"), ("classic", "orl")] if "quality" in tables else []:
        report(pipelines.get(name), data)
    if "posters" in tables:
        posters(pipelines)
