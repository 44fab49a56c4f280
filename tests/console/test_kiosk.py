import time

import pytest
from playwright.sync_api import expect

from tests.cameras import clip, empty_scene, jpeg
from tests.console.browsing import HURRY, Console
from tests.devices import Relay
from tests.servers import expect as answer


@pytest.fixture
def relay(site, new_door):
    """Of a door that enforces liveness, and admits the person of the clips in `a`."""
    site.enrol("e-1", *map(jpeg, clip("a/help.mkv")[::6]), force=True)
    site.edit("e-1", name="Night shift", badge="0042")
    with Relay() as device:
        new_door(liveness="enforce", relay=device.settings)
        yield device


def approaches(site):
    events = reversed(site.items("/v1/events", type="door"))
    return [event["reason"] or "granted" for event in events if event["type"] in ("door.granted", "door.refused")]


def await_looks(page, looks):
    for _ in range(looks):
        page.wait_for_event("requestfinished", lambda request: "/presence" in request.url)


def scan(page, number):
    """As a reader types. The keys are stamped with their times, which a busy machine would otherwise stretch."""
    keyboard, start = page.context.new_cdp_session(page), time.time()
    for index, key in enumerate(f"{number}\r"):
        keyboard.send(
            "Input.dispatchKeyEvent", {"type": "keyDown", "key": key, "text": key, "timestamp": start + index / 100}
        )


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

    relay.status = 500
    film(clip("a/again.mkv"))
    expect(page.locator("video")).to_have_js_property("srcObject.active", True)
    console.press("Try again")
    expect(message).to_contain_text("The door did not open")
    answer(site.patch(f"/v1/doors/{site.gallery}", json={"locked_down": True}), 200)
    expect(page.locator(".state")).to_have_text("Locked down")


def test_a_door_that_needs_a_badge_waits_for_one(console, site, film, relay):
    page, message = console.page, console.page.locator(".message")
    answer(site.patch(f"/v1/doors/{site.gallery}", json={"require": ["face", "badge"]}), 200)
    film(clip("a/again.mkv"))
    page.goto(f"{site.server.url}/kiosk")
    console.sign_in(site.key)
    expect(page.get_by_role("alert")).to_contain_text("only a key that is bound to a door")
    console.sign_in(site.with_key("identify", door=site.gallery).key)
    expect(console.field("Badge number")).to_be_focused()
    console.allow_refusal(503)
    page.route("**/presence*", lambda route: route.fulfill(status=503))
    expect(message).to_contain_text("Out of service")
    page.unroute_all()
    expect(message).to_contain_text("show your badge")

    await_looks(page, 1)
    page.keyboard.type("42\n")
    expect(message).to_contain_text("This badge is not known")
    page.get_by_role("button", name="Full screen").focus()
    page.keyboard.type("00")  # a badge that was half read
    await_looks(page, 2)
    scan(page, "0042")
    expect(message).to_contain_text("Welcome")
    assert approaches(site) == ["unknown_badge", "granted"]


def test_where_a_badge_alone_admits_it_must_be_scanned(console, site, new_door):
    page, message = console.page, console.page.locator(".message")
    answer(site.post("/v1/subjects", json={"id": "e-1", "badge": "0042"}), 201)
    new_door(rules=[{"group": "everyone", "require": ["badge"]}])
    page.goto(f"{site.server.url}/kiosk")
    console.sign_in(site.with_key("identify", door=site.gallery).key)
    expect(console.field("Badge number")).to_be_focused()
    page.keyboard.type("0042\n", delay=80)
    expect(message).to_contain_text("Hold your badge to the reader")
    scan(page, "0042")
    expect(message).to_have_text("Welcomee-1")
    assert approaches(site) == ["granted"]


def test_it_comes_back_after_a_restart_during_an_outage_until_its_key_is_revoked(chromium, site, new_door):
    new_door()
    reader, kiosk = site.with_key("identify", door=site.gallery), f"{site.server.url}/kiosk"
    with chromium.new_context() as tablet:
        tablet.add_init_script(HURRY)
        console = Console(tablet.new_page(), site)
        console.page.goto(kiosk)
        console.sign_in(reader.key)
        expect(console.page.locator("button:visible").filter(has_not_text="Try again")).to_have_text(["Full screen"])
        console.page.evaluate("navigator.serviceWorker.ready.then(() => {})")
        assert console.faults == []

        console = Console(tablet.new_page(), site)  # a new tab has only what outlives a restart
        tablet.set_offline(True)
        console.page.goto(kiosk)
        expect(console.title).to_have_text("Out of service")
        tablet.route("**/v1/whoami", lambda route: route.fulfill(status=503))
        tablet.set_offline(False)
        expect(console.title).to_have_text("This page could not be loaded")
        tablet.unroute_all()
        expect(console.page.locator("video")).to_be_visible()

        answer(site.delete(f"/v1/keys/{reader.read('/v1/whoami')['id']}"), 204)
        expect(console.title).to_have_text("Sign in")
        assert console.page.evaluate("localStorage.length") == 0
