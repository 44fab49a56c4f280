"""A report card must accept exactly the probes that a door would accept."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from app.evaluation.configuration import Configuration
from app.evaluation.report import attempt, identified, split
from app.recognition.decision import template_of, unit
from app.services.identify.matching import read_among_all
from app.services.search.cache import LoadedModel, View
from app.services.search.index import Index
from app.vision.face import Box, Face
from tests.recognition.galleries import dataset

TARGET = 0.01


def nominees_at_a_door(configuration, gallery, fold):
    labels, vectors = gallery.labels[fold.enrolled] + 1, gallery.vectors[fold.enrolled]  # no subject has the id 0
    people = np.unique(labels).tolist()
    index = Index(gallery.prior)
    index.put(people, np.array([template_of(vectors[labels == person]) for person in people]), [1] * len(people))
    model = None
    if not configuration.is_stored_templates:
        recogniser = configuration.train(gallery.samples("embedding", fold.enrolled), labels)
        model = LoadedModel(1, configuration.method.name, 1, recogniser)
    view = View(SimpleNamespace(target_on=lambda _pipeline: TARGET), "neural", index, model)
    faces = [Face(Box(0, 0, 1, 1), 1.0, vector, None) for vector in gallery.vectors[fold.probes]]
    return [read_among_all(view, model, face, top_k=0).nominee for face in faces]


@pytest.mark.parametrize(("method", "decision"), [("template", None), ("plsr", None), ("pcr", "response")])
def test_a_report_card_and_a_door_decide_alike(method, decision):
    gallery, configuration = dataset([4] * 200, noise=1.6), Configuration.parse(method, decision=decision)
    one_camera = 0.6 * np.outer(gallery.labels < 15, np.eye(128)[0])  # makes fifteen people a crowd
    gallery = replace(gallery, vectors=unit(gallery.vectors + one_camera))
    for fold in split(gallery.labels)[:2]:
        card, door = attempt(configuration, gallery, fold, TARGET), nominees_at_a_door(configuration, gallery, fold)
        right = [each.subject_id for each in door] == gallery.labels[fold.probes] + 1

        assert 0 < identified(card).sum() < card["mated"].sum()  # the threshold lies among the mated scores
        assert any(each.crowded_out for each in door)
        assert card["accepted"].tolist() == [each.accepted for each in door]
        assert (card["rank"] == 1).tolist() == right.tolist()
        if decision is None:
            assert card["threshold"] == pytest.approx([each.threshold for each in door], abs=1e-4)
