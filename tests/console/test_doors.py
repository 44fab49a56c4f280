import socket
import ssl
from hashlib import sha256

import pytest
from playwright.sync_api import expect

from app.addons.doors.events import TailgatingDetails
from tests.cameras import HttpCamera, write_certificate
from tests.devices import PASSWORD, USER, Relay
from tests.servers import expect as answer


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
    expect(page.get_by_text("Nobody is in night")).to_be_visible()
    night = "00:00–06:0022:00–24:00"
    expect(page.locator(".week td")).to_have_text(["night", "22:00–24:00", *[night] * 4, "00:00–06:00", "Closed"])

    verdict = page.get_by_role("region", name="Would this person be let in?").get_by_role("status")
    console.fill({"Person": "Émilie", "At": "2030-01-05T05:00"})  # a Saturday
    expect(verdict).to_contain_text("in no group that this door admits")
    expect(verdict).to_contain_text("5 January 2030 at 05:00, door's time (Asia/Kolkata)")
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
        expect(console.region("Relay and reader")).to_contain_text("Shelly")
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

    answer(site.patch(f"/v1/doors/{site.gallery}", json={"relay": None}), 200)  # in another tab
    console.confirm("Open")
    expect(console.toast).to_contain_text("has no relay, so nothing moved")
    console.visit("Events")
    console.press("Linked event", console.row("Door relay failed"))
    expect(console.dialog).to_contain_text("Door opened")


def test_a_viewer_sees_approaches_with_their_pictures_and_changes_nothing(console, site, photo, new_door):
    page = console.page
    site.enrol("e-1", photo(1))
    site.edit("e-1", name="Night shift", active=False)
    route = new_door(snapshots={"keep": ["refused"]})
    console.open("doors", site.gallery, key=site.with_key("viewer").key)
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Doors", "Events", "API reference"])
    expect(page.locator("main button:visible")).to_have_text(["List the people"])
    answer(site.post(f"{route}/attempts", content=photo(1)), 200)
    expect(console.row("Refused")).to_contain_text("SuspendedNight shift")
    expect(console.row("Refused").locator("img")).not_to_have_js_property("naturalWidth", 0)

    page.get_by_role("link", name="All its events").click()
    expect(console.field("Door")).to_have_value(site.gallery)
    expect(console.row("Subject enrolled")).to_have_count(0)
    console.press("Picture")
    expect(console.dialog.locator("img")).to_be_visible()
    console.confirm("Close")

    # Only a camera that follows several people logs tailgating, so the list is made up here.
    [refusal] = site.items("/v1/events", type="door.refused")
    details = TailgatingDetails(event_id=refusal["id"], reason="unknown")
    listed = {
        "items": [refusal | {"type": "door.tailgating", "decision": None, "details": details}],
        "next_cursor": None,
    }
    page.route("**/v1/events?*", lambda route: route.fulfill(json=listed))
    console.field("Type").select_option("door.tailgating")
    expect(console.row("in view while someone else was let in · Not recognised").locator(".badge")).to_have_text(
        "Tailgating"
    )


def test_a_key_and_a_webhook_can_be_bound_to_a_door(console, site, new_door):
    new_door()
    console.allow_refusal(422)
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
    expect(console.dialog.get_by_role("alert")).to_contain_text("door")
    console.field("door.granted").check()
    console.press("Create")
    console.confirm("Done")
    expect(console.row(f"The door {site.gallery}")).to_contain_text("door.granted")


def test_the_zone_is_drawn_on_the_live_picture_or_typed(console, site, new_door):
    page, route = console.page, new_door()
    console.allow_refusal(503)
    with HttpCamera("snapshot") as camera:
        camera.still = camera.still[..., [1, 1, 1]]
        console.open("doors", site.gallery)
        console.press("Add camera")
        console.fill({"Address": camera.url})
        console.confirm("Save")
        expect(console.region("Camera").locator(".badge")).to_have_text("Online")
        for warning in ("turned grey", "cannot keep up with its cameras"):
            expect(console.region("Camera").locator(".caution", has_text=warning)).to_be_visible()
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
        console.pass_time()
        expect(console.toast).to_be_empty()

        camera.password = "changed"
        expect(console.region("Camera")).to_contain_text("refused the user or the password")
        expect(picture).to_have_count(0)


def test_rules_with_their_own_needs_and_who_may_pass_by_them(console, site, photo, new_door):
    site.enrol("e-1", photo(1))
    site.edit("e-1", badge="0042", groups=["guards"])
    route = new_door()
    console.open("doors", site.gallery)
    console.press("Edit rules")
    console.fill({"Group": "guards"})
    console.field("Needs").select_option(label="Badge alone")
    console.field("Admits during a lockdown too").check()
    console.confirm("Save")
    expect(console.page.locator(".week td").first).to_have_text("guardsBadge, in a lockdown too")
    [rule] = site.read(route)["rules"]
    assert (rule["require"], rule["in_lockdown"]) == (["badge"], True)

    console.press("Edit settings")
    console.field("If liveness cannot be checked").select_option(index=1)
    console.field("People without a photo may enrol at the kiosk").check()
    console.confirm("Save")
    assert (site.read(route)["not_checkable"], site.read(route)["enrol_by_badge"]) == ("badge", True)

    console.press("List the people")
    expect(console.dialog.locator("td")).to_have_text(["e-1", "0042", "1 (guards)", "May pass"])
    assert "e-1" in console.download("Download CSV")
    console.confirm("Close")
    console.visit("People")
    console.field("In group").select_option(label="guards (1)")
    expect(console.page.locator(".tile strong")).to_have_text(["e-1"])


def test_a_guard_locks_down_and_every_page_says_so(console, site, new_door):
    route = new_door()
    console.open("doors", key=site.with_key("guard", gallery=site.gallery).key)
    console.press("Lock down all")
    console.confirm("Lock down")
    expect(console.banner).to_contain_text(f"Locked down: {site.gallery}")
    assert site.read(route)["locked_down"]
    console.visit("Events")
    expect(console.rows.first).to_contain_text("Locked down")
    console.press("Lift for all")
    console.confirm("Lift")
    expect(console.banner).to_have_count(0)

    answer(site.patch(route, json={"locked_down": True}), 200)  # by somebody else
    console.pass_time()
    expect(console.banner).to_be_visible()
    console.visit("Doors")
    console.rows.get_by_role("link").click()
    expect(console.page.locator("main button:visible")).to_have_text(
        ["Lift for all", "Open", "Lift lockdown", "List the people"]
    )


def test_doors_are_described_as_they_would_really_answer(console, site, photo, new_door):
    site.enrol("e-1", photo(1))
    site.enrol("e-2", photo(2))
    site.edit("e-2", name="Day shift", badge="0042")
    route = new_door(rules=[{"group": "staff"}])
    console.open("try")
    console.choose(photo(1, 3))
    verdict = console.page.locator(".verdict")
    expect(verdict).to_contain_text("Recognised.")
    expect(verdict.locator(".facts")).to_have_text(f"{site.gallery}Would refuse: in no group that this door admits")

    refusal = answer(site.post(f"{route}/attempts", content=photo(1), params={"badge": "0042"}), 200)
    assert refusal["reason"] == "badge_mismatch"
    answer(site.patch(f"/v1/galleries/{site.gallery}", json={"liveness": "enforce"}), 200)
    console.visit("Events")
    expect(console.row("Refused").locator("[data-title=About]")).to_contain_text("Badge of Day shift")
    console.visit("Doors")
    expect(console.row(site.gallery).locator("[data-title=Liveness]")).to_have_text("Enforce")


def test_a_panel_and_a_reader_are_set_up_and_show_their_health(console, site, new_door):
    route = new_door()
    with socket.create_server(("127.0.0.1", 0)) as converter, socket.create_server(("127.0.0.1", 0)) as other:
        line = f"socket://127.0.0.1:{converter.getsockname()[1]}"
        console.open("doors", site.gallery)
        console.press("Edit relay")
        console.field("Kind").select_option(label="OSDP panel")
        console.fill({"Line": line, "OSDP address": "3", "Secure Channel key": "1f" * 16, "Facility code": "12"})
        console.confirm("Save")
        expect(console.region("Relay and reader").locator(".badge")).to_be_visible()
        expect(console.page.get_by_role("button", name="Open", exact=True)).to_be_hidden()
        console.press("Install mode")
        console.confirm("Start")
        expect(console.row("Door install started")).to_be_visible()
        saved = site.read(route)["relay"]
        assert (saved["url"], saved["address"], saved["facility"], saved["key"]) == (line, 3, 12, "***")

        console.press("Edit reader")
        console.field("Use an OSDP card reader").check()
        console.fill({"Line": (wire := f"socket://127.0.0.1:{other.getsockname()[1]}"), "OSDP address": "5"})
        console.fill({"Secure Channel key": "2e" * 16})
        console.field("Card format").select_option(label="37-bit H10302")
        console.confirm("Save")
        expect(console.region("Relay and reader")).to_contain_text(f"Card readerOSDP address 5, {wire}")
        assert site.read(route)["reader"]["format"] == "h10302"


def test_the_certificate_that_a_relay_or_a_camera_shows_can_be_trusted(console, site, new_door, tmp_path):
    certificate = write_certificate(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, tmp_path / "server.key")
    fingerprint = sha256(ssl.PEM_cert_to_DER_cert(certificate.read_text())).hexdigest()

    def over_tls(device):
        device.get_request = lambda: (tls.wrap_socket(device.socket.accept()[0], server_side=True), None)
        return device.url.replace("http", "https", 1)

    console.allow_refusal(503)
    with Relay() as relay, HttpCamera("snapshot") as camera:
        new_door(relay=relay.settings | {"url": f"{over_tls(relay)}/open"}, camera={"url": over_tls(camera)})
        console.open("doors", site.gallery)
        console.press("Open")
        console.press("Open", console.dialog)
        expect(console.dialog).to_contain_text(fingerprint)
        assert relay.openings == []
        console.confirm("Trust")
        console.press("Open")
        console.confirm("Open")
        assert (len(relay.openings), camera.requests) == (1, 0)

        console.press("Trust its certificate", console.region("Camera"))
        expect(console.dialog).to_contain_text(fingerprint)
        console.confirm("Trust")
        expect(console.region("Camera").locator(".badge")).to_have_text("Online")
        console.press("Edit camera")
        expect(console.field("Fingerprint")).to_have_value(fingerprint)


def test_every_reason_of_a_door_has_its_words(console, site):
    schema = site.read("/openapi.json")["components"]["schemas"]["Event"]["properties"]["reason"]
    console.open("doors")
    worded = console.page.evaluate("import('/static/doors/wording.js').then(({ REASONS }) => Object.keys(REASONS))")
    assert set(worded) == set(schema["anyOf"][0]["enum"])
