import io
import shutil
from contextlib import closing

import pytest
from PIL import Image, ImageOps

from app.vision.networks import weights
from tests.servers import expect
from tests.shared_data import shared
from tests.vision.photos import encoded


def sample(name):
    return shared(f"data/liveness/{name}.jpg").read_bytes()


def set_mode(site, mode, status=200):
    return expect(site.patch(f"/v1/galleries/{site.gallery}", json={"liveness": mode}), status)


@pytest.fixture
def pipeline():
    return "neural"


@pytest.fixture
def door(neural_server, pipeline):
    """A gallery that holds the live person, and the person whom the attack shows."""
    with closing(neural_server.new_site(cropped=False, pipeline=pipeline)) as site:
        site.enrol("live", sample("live"), force=True)
        site.enrol("shown", sample("attack-1"), force=True)
        yield site


def test_a_gallery_checks_nothing_until_it_is_told_to(door):
    answer = door.identify(sample("attack-1"))
    assert answer["subject"] == "shown"
    assert "liveness" not in answer | answer["faces"][0]
    assert door.read(f"/v1/galleries/{door.gallery}")["liveness"] == "off"


def test_observe_records_what_enforce_would_refuse(door):
    set_mode(door, "observe")
    answers = [door.identify(sample(name)) for name in ("live", "attack-1")]
    assert [(each["subject"], each["liveness"]["result"]) for each in answers] == [("live", "live"), ("shown", "spoof")]
    door.identify(sample("attack-1"), dry_run=True)
    counts = door.read(f"/v1/galleries/{door.gallery}/liveness")
    assert [counts[name] for name in ("live", "spoof", "not_checkable", "matches", "would_refuse")] == [1, 1, 0, 2, 1]


@pytest.mark.parametrize("pipeline", ["neural", "classic"])
def test_enforce_refuses_a_photograph_on_every_route(door):
    set_mode(door, "enforce")
    terminal, attack = door.with_key("identify"), sample("attack-1")
    assert terminal.identify(sample("live"))["liveness"] == {"result": "live"}
    for answer in (terminal.identify(attack), terminal.verify(attack, subject="shown")):
        assert [answer[field] for field in ("decision", "subject", "similarity")] == ["spoof", None, None]
        assert answer["liveness"] == answer["faces"][0]["liveness"] == {"result": "spoof"}
    event = door.items("/v1/events")[0]
    assert (event["type"], event["subject"], event["refused_subject"]) == ("recognition.spoof", None, "shown")
    assert door.identify(attack)["liveness"]["score"] < 0.5

    compreface = terminal.post("/api/v1/recognition/recognize", files={"file": attack}).json()
    assert compreface["result"][0]["subjects"] == [{"subject": "unknown", "similarity": 0}]
    deepstack = terminal.post("/v1/vision/face/recognize", files={"image": attack}).json()
    assert deepstack["predictions"][0]["userid"] == "unknown"
    expect(terminal.post("/v1/identify", content=attack, params={"liveness": "off"}), 422, "invalid_request")

    metrics = door.read("/metrics").decode()
    assert 'facegate_stage_seconds_count{stage="liveness"}' in metrics
    assert 'facegate_liveness_total{result="spoof"} 0.0' not in metrics


def test_what_cannot_be_checked_is_refused_with_the_reason(neural_site):
    neural_site.enrol("live", sample("live"))
    set_mode(neural_site, "enforce")
    box = neural_site.identify(sample("live"))["faces"][0]["box"]
    photo = ImageOps.exif_transpose(Image.open(io.BytesIO(sample("live"))))
    tight = photo.crop((box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]))
    for image, code in ((photo.convert("L"), "no_colour"), (tight, "no_margin")):
        answer = neural_site.identify(encoded(image), cropped=True)
        assert (answer["decision"], answer["liveness"]["result"]) == ("low_quality", "not_checkable")
        assert answer["faces"][0]["reason"]["code"] == code


def test_without_its_weights_enforce_shuts_and_the_rest_serves(own_server, tmp_path):
    server = own_server(weights_dir=shared("weights")).start()
    site = server.site(cropped=False)
    site.enrol("live", sample("live"))
    set_mode(site, "enforce")
    server.stop()

    for each in weights.WEIGHTS:  # the folder of a site that installed before liveness existed
        shutil.copy(shared(f"weights/{each.filename}"), tmp_path)
    server.settings["weights_dir"] = tmp_path
    site = server.start().site(cropped=False)
    expect(site.post("/v1/identify", content=sample("live")), 503, "weights_missing")
    set_mode(site, "off")
    assert site.who(sample("live")) == "live"
    assert set_mode(site, "enforce", 409)["code"] == "weights_missing"
