from contextlib import closing

from app.services.common.callers import SERVICE
from app.services.container import Services
from app.services.gallery.galleries import NewGallery
from app.services.job_process import run_job
from app.services.people.enrolment_records import EnrolOptions
from app.services.work.leases import claim
from app.settings import Settings
from app.vision.networks.pipelines import Pipelines
from tests.shared_data import shared


def test_a_gallery_that_was_classic_for_lack_of_weights_moves_over_when_they_arrive(tmp_path, orl, monkeypatch):
    settings = Settings(data_dir=tmp_path, weights_dir=shared("weights"), database_url=None)
    services = Services(settings)
    services.galleries.create(SERVICE, NewGallery(name="chosen", pipeline="classic"))
    with closing(services.database):
        with monkeypatch.context() as patch:
            patch.setattr(Pipelines, "awaiting_weights", True)
            for gallery in ("default", "chosen"):
                services.enrolment.enrol(SERVICE, [orl(1)], EnrolOptions(subject="ann", gallery=gallery))
        services.housekeeping.run()
        assert "when the weights arrive" in services.galleries.get(SERVICE, "default").notice
        assert claim(services.database, 600) is None

        services.pipelines.prepare()
        services.housekeeping.run()
        run_job(claim(services.database, 600), settings)
        services.housekeeping.run()
        assert claim(services.database, 600) is None
        assert [services.galleries.get(SERVICE, name).pipeline for name in ("default", "chosen")] == [
            "neural",
            "classic",
        ]
