"""A training job in a gallery whose faces keep being erased."""

from contextlib import closing

import pytest

from app.services.common.callers import SERVICE
from app.services.container import Services
from app.services.gallery.galleries import NewGallery
from app.services.job_process import run_job
from app.services.models import training
from app.services.models.registry import TrainRequest
from app.services.people.enrolment_records import EnrolOptions
from app.services.work.leases import claim
from app.settings import Settings
from tests.generated_faces import face


@pytest.mark.parametrize("features", ["embedding", "pixels"])  # crops are read later than vectors
def test_a_job_that_keeps_restarting_says_so_gives_way_and_ends(tmp_path, monkeypatch, features):
    settings = Settings(data_dir=tmp_path, weights_dir=tmp_path, database_url=None)
    services = Services(settings)
    services.galleries.create(SERVICE, NewGallery(name="quiet"))
    for gallery, people in (("default", 7), ("quiet", 2)):
        for person in range(people):
            options = EnrolOptions(subject=f"p{person}", gallery=gallery, cropped=True)
            services.enrolment.enrol(SERVICE, [face(person)], options)
    request = TrainRequest(method="template", features=features)
    busy, quiet = (services.registry.request_training(SERVICE, name, request) for name in ("default", "quiet"))
    leavers, train, order = iter(range(10)), training.train, []

    def train_during_an_erasure(*arguments):
        if order[-1] == busy.id:
            services.erasure.erase_subject(SERVICE, "default", f"p{next(leavers)}")
        return train(*arguments)

    monkeypatch.setattr(training, "train", train_during_an_erasure)
    with closing(services.database):
        while lease := claim(services.database, 600):
            order.append(lease.job_id)
            run_job(lease, settings)
            if len(order) == 1:
                assert "erased" in services.jobs.get(SERVICE, busy.id).message
        assert order == [busy.id, quiet.id] + [busy.id] * training.MAX_RESTARTS
        ended = services.jobs.get(SERVICE, busy.id)
        assert (ended.status, ended.error.code, ended.restarts) == ("failed", "gallery_changing", training.MAX_RESTARTS)
        assert services.jobs.get(SERVICE, quiet.id).status == "succeeded"
