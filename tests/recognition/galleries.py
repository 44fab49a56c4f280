"""Made-up galleries: each person is a random pattern, and each photo that pattern with noise."""

import numpy as np

from app.evaluation.configuration import Dataset
from app.recognition.decision import Prior, unit

PRIOR = Prior(np.zeros(128, np.float32), mean=0.08, sd=0.11, floor=0.3)
WIDTHS = {"embedding": 128, "gabor": 300}


def labels_for(photo_counts):
    return np.repeat(np.arange(len(photo_counts)), photo_counts)


def photos(features, labels, seed=0, noise=0.5):
    """The same label is the same person, whatever the seed."""
    shape = (16, 16) if features == "pixels" else WIDTHS[features]
    people = np.array([np.random.default_rng([1, label]).normal(size=shape) for label in labels])
    samples = people + noise * np.random.default_rng([2, seed]).normal(size=people.shape)
    if features == "pixels":
        return (128 + 30 * samples).clip(0, 255).astype(np.uint8).repeat(4, axis=1).repeat(4, axis=2)
    return unit(samples)


def dataset(photo_counts, noise=0.5):
    labels = labels_for(photo_counts)
    vectors = photos("embedding", labels, noise=noise)
    return Dataset(labels, vectors, PRIOR, lambda features, rows: photos(features, labels)[rows])


def crowd(count, likeness=0.3, seed=0):
    """Unit vectors of different people whose mean similarity is about `likeness`. All crowds share one direction."""
    own = unit(np.random.default_rng([3, seed]).standard_normal((count, 128)))
    return unit(likeness**0.5 * np.eye(128)[0] + (1 - likeness) ** 0.5 * own)


def seen_again(vectors, similarity, seed=0):
    """Other photos of the same people, with about this similarity to `vectors`."""
    noise = unit(np.random.default_rng([4, seed]).standard_normal(vectors.shape))
    return unit(similarity * vectors + (1 - similarity**2) ** 0.5 * noise)
