"""An added network, from its file to a door. It is SFace widened to 512 numbers."""

import pytest

from tests.commands.test_serve import one_line
from tests.servers import expect
from tests.shared_data import shared
from tests.wide_network import write_wide_network


@pytest.fixture
def people(tmp_path):
    (folder := tmp_path / "people").mkdir()
    for person in sorted(shared("data/lfw").iterdir())[:320:10]:
        (folder / person.name).mkdir()
        (folder / person.name / "1.jpg").symlink_to(min(person.iterdir()))
    return folder


def test_a_gallery_moves_to_an_added_network_only_once_it_is_calibrated(own_server, tmp_path, people, orl):
    file = write_wide_network(tmp_path / "wide.onnx")
    settings = {"encryption_key": "a long enough key", "runtime": "onnxruntime"}  # which loads sooner
    constants = {"app.recognition.population.MIN_PEOPLE": 30}
    server = own_server(constants=constants, weights_dir=shared("weights"), networks_dir=tmp_path, **settings)
    site = server.start().site(cropped=False)
    for person in range(1, 4):
        site.enrol(f"p{person}", orl(person, 1), orl(person, 2))

    def move(pipeline):
        return site.patch("/v1/galleries/default", json={"pipeline": pipeline}, params={"wait": True})

    assert "wide" in expect(move("wider"), 422, "invalid_request")["detail"]
    expect(move("wide"), 409, "not_calibrated")
    assert {each["name"]: each["available"] for each in site.read("/v1/pipelines")}["wide"] is False
    assert "at least 30" in one_line(server.command("calibrate", "wide", "--gallery", "default"))
    calibrated = server.command("calibrate", "wide", "--folder", people)
    assert calibrated.returncode == 0, calibrated.stderr

    assert expect(move("wide"), 200)["pipeline"] == "wide"
    site.enrol("p4", orl(4, 1))
    site.train(method="plsr")
    assert [site.who(orl(person, 5)) for person in (1, 4, 9)] == ["p1", "p4", None]
    assert {name: len(vector) for name, vector in site.read("/v1/subjects/p1/export")["templates"].items()} == {
        "wide": 512
    }
    assert "uses wide" in one_line(server.command("calibrate", "wide", "--folder", people))

    write_wide_network(file, seed=1)
    expect(site.post("/v1/identify", content=orl(1, 5)), 503, "network_changed")
    expect(site.try_enrol("p5", orl(5)), 503, "network_changed")
    file.unlink()
    expect(site.post("/v1/identify", content=orl(1, 5)), 503, "network_missing")
    assert "wide.onnx" in site.read("/v1/galleries/default")["notice"]
    expect(move("neural"), 200)
    assert site.who(orl(1, 5)) == "p1"
