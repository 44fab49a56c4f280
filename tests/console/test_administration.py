import json

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.receivers import Receiver
from tests.servers import eventually


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening


def test_a_gallery_is_created_moved_to_another_pipeline_and_deleted(console, server, photo):
    annexe = server.site("annexe", cropped=False)
    console.open("galleries")
    console.press("New gallery")
    console.fill({"Name": "annexe", "Target rate": "0.005"})
    console.fill({"Consent text": "I agree.", "Erase leavers' faces after days": "30"})
    console.field("Pipeline").select_option(label="Classic: no weights, frontal faces")
    console.confirm("Create")
    expect(console.page.get_by_text("suits only frontal faces")).to_be_visible()

    saved = annexe.read("/v1/galleries/annexe")
    assert (saved["consent_text"], saved["erase_faces_after_days"]) == ("I agree.", 30)

    annexe.enrol("e-1", photo(1))
    console.visit("Galleries")
    console.press("Edit", console.row("annexe"))
    console.field("Pipeline").select_option(label="Neural: for real doors")
    console.confirm("Save")
    expect(console.row("annexe")).to_contain_text("Neural")
    expect(console.row("annexe")).to_contain_text("1 in 200")

    console.press("Delete", console.row("annexe"))
    console.fill({"Type its name to confirm": "annex"})
    console.press("Delete", console.dialog)
    expect(console.dialog.get_by_role("alert")).to_contain_text("not its name")
    assert annexe.who(photo(1)) == "e-1"
    console.fill({"Type its name to confirm": "annexe"})
    console.confirm("Delete")
    expect(console.field("Gallery")).to_have_value("default")
    assert annexe.get("/v1/subjects").status_code == 404


def test_a_key_is_shown_once_and_can_be_revoked(console, site):
    console.open("keys")
    console.press("New key")
    console.fill({"Name": "<b>side door"})
    console.press("Create")
    door = site.server.site(site.gallery, key=console.page.locator(".secret").inner_text())
    console.confirm("Done")
    expect(console.row("<b>side door")).to_contain_text("Active")
    assert door.key not in console.page.content()
    issued = door.read("/v1/whoami")
    assert (issued["role"], issued["gallery"]) == ("identify", site.gallery)
    assert issued["liveness"] == "enforce"

    console.press("Revoke", console.row("<b>side door"))
    console.confirm("Revoke")
    expect(console.row("<b>side door")).to_contain_text("Revoked")
    assert door.get("/v1/whoami").status_code == 401


def test_every_key_is_listed_with_its_groups_and_whether_it_checks_liveness(console, site):
    viewer = {"name": site.gallery, "role": "viewer", "gallery": site.gallery}
    for _ in range(101):
        site.post("/v1/keys", json=viewer).raise_for_status()
    console.open("keys")
    console.press("New key")
    console.fill({"Name": "front desk"})
    console.field("Role").select_option(label="enroll: adds people")
    console.field("It sends").select_option(label="Stored files or crops")
    console.press("Add group")
    console.page.keyboard.type("visitors\n")
    console.confirm("Done")
    expect(console.row("front desk")).to_contain_text("May give visitorsNot checked")
    expect(console.row(site.gallery)).to_have_count(102)


def test_a_webhook_is_tested_and_tells_of_a_pause_and_of_what_is_dropped(console, site, receiver):
    webhook = site.post("/v1/webhooks", json={"url": receiver.url, "types": ["subject"]}).json()
    console.page.route("**/deliveries?*", lambda route: route.continue_(url=f"{route.request.url}&limit=1"))
    console.open("webhooks")
    row = console.row(receiver.url)
    console.press("Deliveries", row)
    console.press("Send a test")
    expect(console.dialog.locator(".badge")).to_have_text(["Delivered"])
    site.post("/v1/subjects", json={"id": "e-1"}).raise_for_status()
    console.press("Show more")
    expect(console.dialog.locator(".badge")).to_have_text(["Delivered"] * 2)
    expect(console.dialog.locator(".more")).to_have_count(0)

    receiver.statuses, receiver.headers = [429], {"Retry-After": "600"}
    console.press("Send again", console.dialog.get_by_role("row").filter(has_text="subject.created"))
    console.confirm("Close")
    expect(row.locator(".badge")).to_have_text("Paused")
    assert [json.loads(body)["type"] for _, body in receiver.received] == ["webhook.test", *["subject.created"] * 2]
    console.press("Edit", row)
    console.field("Enabled").uncheck()
    expect(console.dialog).to_contain_text("drops what waits to be sent: 1 message")
    console.confirm("Save")
    expect(console.toast).to_have_text("1 waiting message was dropped.")
    site.delete(f"/v1/webhooks/{webhook['id']}")


def test_a_webhook_signs_with_the_secret_shown_and_logs_deliveries(console, site, receiver):
    url = receiver.url
    console.open("webhooks")
    console.press("New webhook")
    console.fill({"Address": url})
    console.field("subject (all)").check()
    console.press("Create")
    secret = console.page.locator(".secret").inner_text()
    console.confirm("Done")
    expect(console.row(url)).to_contain_text("recognition.match, subject (all)")
    assert secret not in console.page.content()

    site.post("/v1/subjects", json={"id": "e-1"}).raise_for_status()
    [webhook] = site.items("/v1/webhooks")
    eventually(lambda: site.items(f"/v1/webhooks/{webhook['id']}/deliveries")[0]["status"] == "delivered")
    headers, body = receiver.received[0]
    assert Webhook(secret).verify(body, headers)["type"] == "subject.created"
    console.press("Deliveries")
    expect(console.dialog.locator(".badge")).to_have_text("Delivered")
    console.confirm("Close")

    console.press("Edit")
    console.field("Enabled").uncheck()
    console.confirm("Save")
    expect(console.row(url)).to_contain_text("Disabled")
    console.press("Delete")
    console.confirm("Delete")
    expect(console.page.get_by_text("No webhooks")).to_be_visible()


def test_a_key_expires_and_is_rotated_without_signing_its_user_out(console, site):
    own = site.with_key("admin", name=site.gallery)
    console.allow_refusal(401)
    console.open("keys", key=own.key)
    poll = console.hold("GET", "**/v1/standby*")
    console.press("Rotate", console.row("signed in here"))
    console.field("The old secret works for").select_option(label="No longer: it has leaked")
    console.fill({"Expires": "2099-06-01T12:00"})
    console.pass_time()
    poll.wait()
    console.press("Rotate", console.dialog)
    new = site.server.site(key=console.page.locator(".secret").inner_text())
    with console.page.expect_response(lambda response: response.status == 401):
        poll.release()  # it was sent with the old secret
    console.confirm("Done")
    expect(console.row("signed in here")).to_contain_text("until 1 Jun 2099, 12:00")
    assert (own.get("/v1/whoami").status_code, new.read("/v1/whoami")["name"]) == (401, site.gallery)


def test_a_failing_webhook_says_so_and_its_secret_is_rotated(console, site):
    with Receiver(503) as receiver:
        webhook = site.post("/v1/webhooks", json={"url": receiver.url, "types": ["subject"]}).json()
        console.open("webhooks")
        row = console.row(receiver.url)
        console.press("Rotate", row)
        console.press("Rotate", console.dialog)
        secret = console.page.locator(".secret").inner_text()
        console.confirm("Done")
        expect(row).to_contain_text("The old secret works until")

        console.press("Deliveries", row)
        expect(console.dialog).to_contain_text("Nothing has been sent yet")
        site.post("/v1/subjects", json={"id": "e-1"}).raise_for_status()
        expect(console.dialog).to_contain_text("The receiver answered 503")
        console.confirm("Close")
        expect(row.locator(".badge")).to_have_text("Failing")
        receiver.statuses = [410]
        site.post("/v1/subjects", json={"id": "e-2"}).raise_for_status()
        expect(row).to_contain_text("DisabledThe receiver answered 410, which asks for no more messages")
        headers, body = receiver.received[0]
        assert Webhook(secret).verify(body, headers)["type"] == "subject.created"
    site.delete(f"/v1/webhooks/{webhook['id']}")
