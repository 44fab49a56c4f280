import pytest
from playwright.sync_api import expect

from tests.cameras import clip, empty_scene, jpeg
from tests.devices import Relay
from tests.servers import expect as answer

UNPLUG = "document.querySelector('video')?.srcObject.getTracks().forEach((track) => track.stop())"


@pytest.fixture
def film(console, webcam_film):
    """Shows other frames to the webcam. Chromium reads its file when the camera starts, so the camera is restarted."""
    usual = webcam_film.read_bytes()

    def show(frames):
        replace(b"".join(map(jpeg, frames)))
        console.page.evaluate(UNPLUG)

    def replace(content):
        webcam_film.unlink()  # a camera that is running keeps the old file
        webcam_film.write_bytes(content)

    yield show
    replace(usual)


@pytest.fixture
def relay(site):
    """Of a door that enforces liveness, and admits the person of the clips in `a`."""
    site.enrol("e-1", *map(jpeg, clip("a/help.mkv")[::6]), force=True)
    site.edit("e-1", name="Night shift", badge="0042")
    with Relay() as device:
        door = {"name": site.gallery, "rules": [{"group": "everyone"}], "relay": device.settings}
        answer(site.post("/v1/doors", json=door), 201)
        yield device
    site.delete(f"/v1/doors/{site.gallery}")


def approaches(site):
    events = reversed(site.items("/v1/events", type="door"))
    return [event["reason"] or "granted" for event in events if event["type"] in ("door.granted", "door.refused")]


def await_looks(page, looks):
    for _ in range(looks):
        page.wait_for_event("requestfinished", lambda request: "/presence" in request.url)


def test_each_approach_makes_one_attempt(console, site, film, relay):
    page, message = console.page, console.page.locator(".message")
    film(clip("a/again.mkv"))
    console.open("doors", site.gallery)
    console.press("Make a kiosk key")
    console.press("Make key")
    key = page.locator(".secret").inner_text()
    console.confirm("Done")
    console.press("Sign out")
    console.sign_in(key)
    expect(message).to_have_text("WelcomeNight shift")
    expect(page.get_by_role("navigation")).to_have_count(0)
    await_looks(page, 5)
    assert (approaches(site), len(relay.openings)) == (["granted"], 1)

    film([empty_scene()])
    expect(page.get_by_role("button", name="Try again")).to_be_hidden()
    film(clip("c/book.mkv"))
    expect(message).to_have_text("No entryYou were not recognised.")
    await_looks(page, 3)
    assert (approaches(site), len(relay.openings)) == (["granted", "unknown"], 1)
    assert console.accessibility_faults() == []


def test_a_door_that_needs_a_badge_waits_for_one(console, site, film, relay):
    page, message = console.page, console.page.locator(".message")
    answer(site.patch(f"/v1/doors/{site.gallery}", json={"require": ["face", "badge"]}), 200)
    film(clip("a/again.mkv"))
    page.goto(f"{site.server.url}/kiosk")
    console.sign_in(site.key)
    expect(page.get_by_role("alert")).to_contain_text("only a key that is bound to a door")
    console.sign_in(site.with_key("identify", door=site.gallery).key)
    expect(console.field("Badge number")).to_be_focused()
    await_looks(page, 2)
    page.keyboard.type("42\n")
    expect(message).to_contain_text("This badge is not known")
    page.keyboard.type("0042\n")
    expect(message).to_contain_text("Welcome")
    assert approaches(site) == ["unknown_badge", "granted"]

    console.allow_refusal(503)
    page.route("**/presence*", lambda route: route.fulfill(status=503))
    expect(message).to_contain_text("Out of service")
    page.unroute_all()
    expect(message).to_contain_text("show your badge")
