"""A page that is out of date changes nothing, and catches up."""

import pytest
from playwright.sync_api import expect

from tests.console.browsing import Console
from tests.servers import expect as answer


@pytest.fixture
def refused(console):
    """Presses a dialog's button, which the server must refuse as stale."""
    console.allow_refusal(412)

    def press(name):
        console.press(name, console.dialog)
        expect(console.dialog.get_by_role("alert")).to_contain_text("Someone else changed this")
        console.confirm("Cancel")

    return press


def test_a_person_is_neither_overwritten_nor_taken_for_another(console, site, refused):
    answer(site.post("/v1/subjects", json={"id": "e-1", "groups": ["staff", "vault"]}), 201)
    console.open("people", "e-1")
    console.press("Edit")
    console.press("Add group")
    console.page.keyboard.type("gym")
    site.edit("e-1", groups=["staff"])
    refused("Save")
    expect(console.region("Record")).not_to_contain_text("vault")
    assert site.read("/v1/subjects/e-1")["groups"] == ["staff"]

    answer(site.delete("/v1/subjects/e-1"), 204)
    console.allow_refusal(404)
    answer(site.post("/v1/subjects", json={"id": "e-1", "name": "Another", "groups": ["staff"]}), 201)
    console.press("Erase")
    refused("Erase")
    expect(console.title).to_have_text("Another")


def test_a_removed_rule_and_a_newer_target_stay(console, site, new_door, refused):
    route, gallery = new_door(rules=[{"group": "staff"}, {"group": "vault"}]), f"/v1/galleries/{site.gallery}"
    console.open("doors", site.gallery)
    console.press("Edit rules")
    console.field("Group").first.fill("office")
    answer(site.patch(route, json={"rules": [{"group": "staff"}]}), 200)
    refused("Save")
    expect(console.page.locator(".week strong")).to_have_text(["staff"])

    console.visit("Galleries")
    console.press("Edit", console.row(site.gallery))
    console.fill({"Target rate": "0.01"})
    answer(site.patch(gallery, json={"target_fpir": 0.0001}), 200)
    refused("Save")
    expect(console.row(site.gallery)).to_contain_text("1 in 10,000")


def test_a_page_follows_a_job_that_ends_behind_a_dialog(console, site, photo):
    site.enrol("e-1", photo(1))
    console.allow_refusal(404)
    console.open("galleries", "checks")
    expect(console.page.get_by_text("has not been examined")).to_be_visible()
    polling = console.hold_jobs()
    console.press("Examine now")
    expect(console.page.get_by_role("progressbar")).to_be_visible()
    console.press("Edit gallery")
    console.dialog.get_by_label("Learning").select_option(label="Also from a very clear match")
    polling.release()
    expect(console.page.get_by_text("Nothing was found")).to_be_visible()
    console.confirm("Save")
    expect(console.region("Learning")).to_contain_text("very clear match")

    answer(site.post("/v1/subjects", json={"id": "e-2"}), 201)
    console.visit("Galleries")
    console.page.go_back()
    expect(console.region("Examination")).to_contain_text("This is out of date")
    expect(console.page.get_by_text("Nothing was found")).to_be_hidden()


def test_a_restored_copy_says_on_every_page_that_it_is_on_standby(window, own_server, tmp_path):
    original, copy = own_server().start(), own_server()
    assert original.command("backup", tmp_path / "site.backup").returncode == 0
    assert copy.command("restore", tmp_path / "site.backup").returncode == 0
    site = copy.start().site()
    with window.new_page() as page:
        console = Console(page, site)
        console.open("people")
        console.visit("Events")
        expect(console.banner).to_contain_text("on standby")
        console.press("Resume", console.banner)
        console.confirm("Resume")
        expect(console.banner).to_have_count(0)
    assert (site.read("/v1/standby")["standby"], console.faults) == (False, [])
