import pytest
from playwright.sync_api import expect

from tests.cameras import HttpCamera
from tests.devices import PASSWORD, USER, Relay
from tests.servers import expect as answer


@pytest.fixture
def new_door(site):
    """Makes a door that is named after the test's gallery, and returns its route."""

    def make(**fields):
        door = {"name": site.gallery, "rules": [{"group": "everyone"}], "liveness": "off"} | fields
        answer(site.post("/v1/doors", json=door), 201)
        return f"/v1/doors/{site.gallery}"

    yield make
    site.delete(f"/v1/doors/{site.gallery}")


def test_a_door_is_created_and_explains_whom_it_would_refuse(console, site, photo):
    page = console.page
    site.enrol("e-1", photo(1))
    site.edit("e-1", name="Émilie")
    console.allow_refusal(422)
    console.open("doors")
    console.press("New door")
    console.fill({"Name": "side", "Time zone": "Berlin", "Group": "night", "From": "22:00", "Until": "06:00"})
    console.field("Days").select_option(label="Chosen days, but not holidays")
    console.press("Create")
    expect(console.dialog.get_by_role("alert")).to_contain_text("Time zone: must be the name of a time zone")
    expect(console.field("Time zone")).to_have_attribute("aria-invalid", "true")
    console.fill({"Time zone": "Asia/Kolkata"})
    console.confirm("Create")
    night = "00:00–06:0022:00–24:00"
    expect(page.locator(".week td")).to_have_text(["night", "22:00–24:00", *[night] * 4, "00:00–06:00", "Closed"])

    verdict = page.get_by_role("region", name="Would this person be let in?").get_by_role("status")
    console.fill({"Person": "Émilie", "At": "2030-01-05T05:00"})  # a Saturday
    expect(verdict).to_contain_text("in no group that this door admits")
    console.visit("People")
    page.locator(".tile").click()
    console.press("Edit")
    console.press("Add group")
    page.keyboard.type("night")
    console.confirm("Save")
    page.goto(f"{site.server.url}/#/{site.gallery}/doors/side")
    console.fill({"Person": "e-1", "At": "2030-01-05T05:00"})
    expect(verdict).to_contain_text("e-1 would be let in")

    console.press("Edit rules")
    console.press("Add holiday")
    console.fill({"Holiday": "2030-01-05"})
    console.confirm("Save")
    expect(page.get_by_text("closed on 2030-01-05")).to_be_visible()
    console.fill({"Person": "e-1", "At": "2030-01-05T05:00"})
    expect(verdict).to_contain_text("not admitted at that hour")

    console.press("Delete")
    console.confirm("Delete")
    expect(console.title).to_have_text("Doors")
    assert site.items("/v1/doors") == []


def test_a_relay_keeps_its_password_and_its_failure_is_shown(console, site, new_door):
    new_door()
    with Relay() as relay:
        console.open("doors", site.gallery)
        console.press("Edit relay")
        console.field("Kind").select_option(label="Shelly")
        console.fill({"Address": relay.url, "User name": USER, "Password": PASSWORD})
        console.confirm("Save")
        expect(console.page.locator(".facts")).to_contain_text("Shelly")
        console.press("Edit relay")
        console.fill({"Seconds unlocked": "5"})
        console.confirm("Save")
        console.press("Open")
        console.confirm("Open")
        assert [each.path for each in relay.openings] == ["/rpc/Switch.Set?id=0&on=true&toggle_after=5"]

        relay.password = "changed"
        console.press("Open")
        console.press("Open", console.dialog)
        expect(console.dialog.get_by_role("alert")).to_have_text(
            "The relay failed. The user name or password is wrong."
        )


def test_a_viewer_sees_approaches_with_their_pictures_and_changes_nothing(console, site, photo, new_door):
    page = console.page
    site.enrol("e-1", photo(1))
    site.edit("e-1", name="Night shift", active=False)
    route = new_door(snapshots={"keep": ["refused"]})
    console.open("doors", site.gallery, key=site.with_key("viewer").key)
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Doors", "Events", "API reference"])
    expect(page.locator("main button:visible")).to_have_count(0)
    answer(site.post(f"{route}/attempts", content=photo(1)), 200)
    expect(console.row("Refused")).to_contain_text("SuspendedNight shift")
    expect(console.row("Refused").locator("img")).not_to_have_js_property("naturalWidth", 0)

    page.get_by_role("link", name="All its events").click()
    expect(console.field("Door")).to_have_value(site.gallery)
    expect(console.row("Subject enrolled")).to_have_count(0)
    console.press("Picture")
    expect(console.dialog.locator("img")).to_be_visible()


def test_a_key_and_a_webhook_can_be_bound_to_a_door(console, site, new_door):
    new_door()
    console.open("keys")
    console.press("New key")
    console.fill({"Name": "reader"})
    console.field("Role").select_option(label="identify: only attempts at one door, as a kiosk makes")
    console.field("Door").select_option(site.gallery)
    console.press("Create")
    key = console.page.locator(".secret").inner_text()
    console.confirm("Done")
    assert site.server.site(site.gallery, key=key).read("/v1/whoami")["door"] == site.gallery

    console.visit("Webhooks")
    console.press("New webhook")
    console.fill({"Address": f"{site.server.url}/hook"})
    console.field("Only at the door").select_option(site.gallery)
    console.press("Create")
    expect(console.dialog.get_by_role("alert")).to_contain_text("A door sends no recognition events")
    console.field("door.granted").check()
    console.press("Create")
    console.confirm("Done")
    expect(console.row(f"The door {site.gallery}")).to_contain_text("door.granted")


def test_the_zone_is_drawn_on_the_live_picture_or_typed(console, site, new_door):
    page, route = console.page, new_door()
    console.allow_refusal(503)
    with HttpCamera("snapshot") as camera:
        console.open("doors", site.gallery)
        console.press("Add camera")
        console.fill({"Address": camera.url})
        console.confirm("Save")
        expect(page.get_by_role("region", name="Camera").locator(".badge")).to_have_text("Online")
        picture = page.locator(".preview:has(img)")
        picture.scroll_into_view_if_needed()
        box = picture.bounding_box()
        page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 0.6 * box["height"])
        page.mouse.down()
        page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 0.1 * box["height"])
        page.mouse.up()
        console.field("Height %").press("ArrowUp")
        assert page.locator(".zone").bounding_box()["width"] == pytest.approx(0.6 * box["width"], abs=1)
        assert site.read(route)["camera"]["zone"] is None
        page.keyboard.press("Enter")
        expect(page.get_by_text("The zone is saved.")).to_be_visible()
        assert site.read(route)["camera"]["zone"] == [0.2, 0.1, 0.6, 0.51]
        assert console.accessibility_faults() == []

        camera.password = "changed"
        expect(page.get_by_text("The user name or password is wrong.")).to_be_visible()
        expect(picture).to_have_count(0)
