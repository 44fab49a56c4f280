import numpy as np
import pytest

from app.recognition.crowding import CrowdDetector
from app.recognition.decision import Prior, Strangers, unit
from app.services.gallery import risks

STRANGERS = Strangers(mean=0, sd=128**-0.5, floor=0.3)
PRIOR = Prior(np.zeros(128, np.float32), mean=0, sd=128**-0.5, floor=0.3)


@pytest.mark.parametrize("exhaustive_limit", [risks.EXHAUSTIVE_LIMIT, 1000])
def test_planted_pairs_are_found_and_nothing_else(monkeypatch, exhaustive_limit):
    monkeypatch.setattr(risks, "EXHAUSTIVE_LIMIT", exhaustive_limit)
    templates = unit(np.random.default_rng(0).normal(size=(3000, 128)))
    templates[10] = unit(templates[10] + 2 * templates[2900])
    other = unit(templates[20] - (templates[20] @ templates[30]) * templates[30])
    templates[20] = 0.55 * templates[30] + (1 - 0.55**2) ** 0.5 * other
    ids = np.arange(3000) + 1
    neighbours = risks.neighbours_of(templates, lambda _: None)
    pairs = risks.close_pairs(ids, neighbours, STRANGERS, 0.5)
    assert [(each.kind, each.subject_ids) for each in pairs] == [("duplicate", [11, 2901]), ("look_alike", [21, 31])]
    assert risks.crowds(ids, templates, neighbours, CrowdDetector(PRIOR, STRANGERS, len(ids))) == []
