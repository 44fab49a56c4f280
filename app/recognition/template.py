"""The baseline: the cosine to each person's mean."""

import numpy as np

from app.recognition.arrays import Arrays, Labels, Matrix, Samples, sum_by_person, unit_rows
from app.recognition.method import Fit, Limit, Method, Scorer
from app.recognition.pixels import VectorParams, as_vectors

_WIDE = Limit(people=5_000, photos=10_000)


def fit(samples: Samples, labels: Labels, params: VectorParams) -> Fit:
    """Compute `templates` (people, d): the unit mean of each person's samples."""
    return Fit({"templates": unit_rows(sum_by_person(as_vectors(samples, params), labels)).astype(np.float32)})


def load(arrays: Arrays, params: VectorParams) -> Scorer:
    """Return a scorer, probes -> (probes, people), that gives the cosine to each template."""

    def scores(samples: Samples) -> Matrix:
        cosines: Matrix = unit_rows(as_vectors(samples, params)).astype(np.float32) @ arrays["templates"].T
        return cosines

    return scores


TEMPLATE = Method(
    name="template",
    summary="Cosine to each person's mean. On embeddings it needs no training and never goes stale.",
    params=VectorParams,
    fit=fit,
    load=load,
    limits={"embedding": Limit(people=2_000_000, photos=20_000_000), "pixels": _WIDE, "gabor": _WIDE},
    min_people=1,
)
