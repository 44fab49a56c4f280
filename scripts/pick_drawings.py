"""Print new SEEDS for tests/generated_faces.py, after a change to the classic pipeline or its statistics."""

from pathlib import Path

import numpy as np

from app.errors import Invalid
from app.recognition.decision import Vectors, unit
from app.vision.extraction import Pipeline
from app.vision.networks.pipelines import Pipelines
from app.vision.networks.registry import population
from tests.generated_faces import drawing

TRIED = 5000
PHOTOS = 8
MAX_SIMILARITY = 0.26
MIN_CONFIDENCE = 0.95


def vectors_of(classic: Pipeline, seed: int, photos: int) -> Vectors | None:
    """The centred vectors of a drawing's first photos, if every one is plainly a face."""
    try:
        faces = [classic.enrol(drawing(seed, photo), cropped=True)[0] for photo in range(photos)]
    except Invalid:
        return None
    if min(face.confidence for face in faces) < MIN_CONFIDENCE:
        return None
    return unit(np.array([face.vector for face in faces]) - population("classic").centre)


def pick(classic: Pipeline) -> list[int]:
    firsts = {seed: vectors[0] for seed in range(TRIED) if (vectors := vectors_of(classic, seed, 1)) is not None}
    typical = np.mean(list(firsts.values()), axis=0)
    picked: dict[int, Vectors] = {}
    for seed in sorted(firsts, key=lambda seed: firsts[seed] @ typical):
        if any((others @ firsts[seed]).max() > MAX_SIMILARITY for others in picked.values()):
            continue
        vectors = vectors_of(classic, seed, PHOTOS)
        if vectors is not None and (vectors @ vectors.T).min() > 0.9:
            picked[seed] = vectors
    return list(picked)


if __name__ == "__main__":
    print(tuple(pick(Pipelines(Path(), Path()).get("classic"))))
