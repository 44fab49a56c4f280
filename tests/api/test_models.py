from contextlib import closing
from unittest.mock import ANY

import pytest

from app.recognition.methods import METHODS
from tests.generated_faces import face
from tests.servers import expect
from tests.shared_data import shared


@pytest.fixture
def on_sqlite(sqlite_server):
    with closing(sqlite_server.new_site()) as site:
        yield site


def fill(site, people=4, photos=2):
    for person in range(people):
        site.enrol(f"p{person}", *(face(person, photo) for photo in range(photos)))
    return site


def test_versions_are_promoted_rolled_back_and_never_reused(site):
    first = fill(site).train()
    assert (first["version"], first["active"], first["stale"], first["method"]) == (1, True, False, "template")
    assert first["trained_on"] == {"pipeline": "classic", "revision": 4, "subjects": 4, "photos": 8}
    assert first["report"]["too_small"]
    assert [row["method"] for row in first["comparison"] if row["chosen"]] == ["template"]

    second = site.train(method="plsr", params={"components": 2}, activate=False)
    assert (second["version"], second["active"], second["params"]["components"]) == (2, False, 2)
    assert site.identify(face(0, 5))["model"]["id"] == first["id"]
    assert site.identify(face(0, 5), model=second["id"])["model"] == {"id": second["id"], "method": "plsr"}

    for model in (second, first):
        assert expect(site.post(f"/v1/models/{model['id']}/activate"), 200)["active"]
        assert site.identify(face(0, 5))["model"]["id"] == model["id"]

    site.enrol("late", face(9))
    assert site.read(f"/v1/models/{first['id']}") == first | {"stale": True}

    for model in (second, first):
        expect(site.delete(f"/v1/models/{model['id']}"), 204)
        expect(site.get(f"/v1/models/{model['id']}"), 404, "model_not_found")
    assert site.identify(face(0, 5))["model"] == {"id": None, "method": "template"}
    assert site.train(method="template")["version"] == 3


def test_training_is_a_job(on_sqlite):
    accepted = fill(on_sqlite).post("/v1/train")
    assert expect(accepted, 202)["status"] == "queued"
    [job] = on_sqlite.await_jobs()
    assert on_sqlite.read(accepted.headers["location"]) == job
    assert (job["status"], job["progress"], job["attempts"]) == ("succeeded", 1, 1)
    assert on_sqlite.read(f"/v1/models/{job['result']['model_id']}")["active"]
    expect(on_sqlite.post(f"/v1/jobs/{job['id']}/cancel"), 409, "job_finished")


def test_a_cancelled_job_leaves_no_model(site):
    job = expect(fill(site).post("/v1/train"), 202)
    assert expect(site.post(f"/v1/jobs/{job['id']}/cancel"), 200)["status"] == "cancelled"
    model = site.train(method="template")  # jobs run in order, so the first has had its chance
    assert [each["id"] for each in site.items("/v1/models")] == [model["id"]]


def test_a_failed_job_leaves_the_active_model_alone(on_sqlite):
    model = fill(on_sqlite, people=1).train(method="template")
    on_sqlite.enrol("passing", face(7))
    expect(on_sqlite.post("/v1/train", json={"method": "plsr"}), 202)
    expect(on_sqlite.delete("/v1/subjects/passing"), 204)  # long before the job's process has started

    job = on_sqlite.await_jobs()[0]
    assert (job["status"], job["error"]["code"]) == ("failed", "too_few_people")
    assert on_sqlite.identify(face(0, 5))["model"]["id"] == model["id"]


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        ({"method": "magic"}, "plsr"),
        ({"method": "plsr", "features": "smell"}, "embedding"),
        ({"method": "plsr", "params": {"components": -1}}, "components"),
        ({"method": "plsr", "params": {"compnents": 2}}, "compnents"),
        ({"method": "plsr", "decision": "response"}, "10"),
        ({"methd": "plsr"}, "methd"),
    ],
)
def test_a_bad_request_is_refused_at_once(on_sqlite, request_, named):
    assert named in expect(fill(on_sqlite, 2, 1).post("/v1/train", json=request_), 422)["detail"]
    assert on_sqlite.items("/v1/jobs") == []


def test_an_empty_gallery_cannot_be_trained(site):
    expect(site.post("/v1/train"), 422, "too_few_people")


def test_a_model_belongs_to_its_gallery(on_sqlite):
    model, other = fill(on_sqlite, 2, 1).train(method="template"), on_sqlite.server.new_site()
    expect(other.post(f"/v1/models/{model['id']}/activate"), 404, "model_not_found")
    expect(other.post("/v1/identify", content=face(0), params={"model": model["id"]}), 404, "model_not_found")


def test_each_kind_of_model_serves_and_survives_a_restart(own_server):
    """tests/recognition/test_contract.py stores and loads every method."""
    server = own_server().start()
    site = fill(server.site(), people=12, photos=3)
    assert [method["name"] for method in site.read("/v1/methods")] == [*METHODS, "auto"]
    requests = [
        {"method": "kplsr", "features": "pixels"},
        {"method": "mspcrc", "params": {"step": 8}},
        {"method": "pcr", "features": "gabor", "decision": "response"},
    ]
    models = [site.train(**request, activate=True) for request in requests]

    def answers(site):
        return [
            [site.identify(probe, model=model["id"], top_k=2) for probe in (face(3, 7), face(30))] for model in models
        ]

    before = answers(site)
    for (known, stranger), request in zip(before, requests, strict=True):
        assert (known["subject"], stranger["decision"]) == ("p3", "unknown")
        assert known["model"]["method"] == request["method"]
        best, second = known["faces"][0]["candidates"]
        assert best["similarity"] != best["score"] > second["score"]

    server.stop()
    site = server.start().site()
    assert answers(site) == [[answer | {"event_id": ANY} for answer in pair] for pair in before]
    assert site.identify(face(3, 7))["model"]["id"] == models[-1]["id"]


def test_a_clearly_worse_model_is_not_activated_and_try_says_why_it_fails(neural_site):
    people = [sorted(each.iterdir()) for each in sorted(shared("data/lfw").iterdir())]
    people = [photos for photos in people if len(photos) > 3][:12]
    for number, photos in enumerate(people):
        neural_site.enrol(f"p{number}", *(each.read_bytes() for each in photos[:3]), force=True)
    weak = neural_site.train(method="template", features="pixels")
    assert not weak["active"]
    assert "identified" in weak["not_activated"] == neural_site.items("/v1/jobs")[0]["result"]["not_activated"]
    assert neural_site.who(people[0][3].read_bytes()) == "p0"

    forced = neural_site.train(method="template", features="pixels", activate=True)
    assert (forced["active"], forced["not_activated"]) == (True, None)
    faces = [neural_site.identify(photos[3].read_bytes())["faces"][0] for photos in people]
    assert "model_disagrees" in {each["reason"]["code"] for each in faces if each["decision"] == "unknown"}
