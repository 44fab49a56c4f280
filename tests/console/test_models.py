import re

import pytest
from playwright.sync_api import expect


@pytest.fixture(autouse=True)
def enrolled(site, photo):
    for person in range(1, 5):
        site.enrol(f"e-{person}", photo(person, 1), photo(person, 3), force=True)


def test_train_compare_roll_back_and_delete(console, site):
    page = console.page
    first = site.train(params={"budget_seconds": 0})
    console.open("models")
    console.press("Train a model")
    console.field("Method").select_option("plsr")
    page.get_by_text("Parameters").click()
    console.fill({"Components": "3"})
    polling = console.hold_jobs()
    console.press("Train", console.dialog)
    expect(page.get_by_role("progressbar")).to_be_visible()
    polling.release()
    expect(console.row("Active")).to_contain_text("plsr")
    second = site.items("/v1/models")[0]
    assert second["params"]["components"] == 3
    identified = second["report"]["identified"]
    expect(console.row("plsr").locator("[data-title=Identified]")).to_contain_text(f"{identified['count']} of 8")

    console.press("Report", console.row("template"))
    expect(console.dialog.get_by_role("row").filter(has_text="Chosen")).to_contain_text("template")
    expect(console.dialog).to_contain_text(first["report"]["notes"][0])
    console.confirm("Close")

    console.press("Roll back")
    expect(console.row("Active")).to_contain_text("template")
    assert site.read(f"/v1/galleries/{site.gallery}")["active_model_id"] == first["id"]
    console.press("Delete", console.row("plsr"))
    console.confirm("Delete")
    expect(console.rows).to_have_count(1)
    assert [model["id"] for model in site.items("/v1/models")] == [first["id"]]


def test_the_threshold_follows_the_target_which_counts_once_saved(console, site):
    def gallery():
        return site.read(f"/v1/galleries/{site.gallery}")

    before = site.patch(f"/v1/galleries/{site.gallery}", json={"target_fpir": 0.0007}).json()  # between two steps
    line = console.page.locator(".threshold")
    console.open("models")
    expect(line).to_have_text(f"{before['threshold']:.3f}")
    expect(console.page.get_by_role("button", name="Save target")).to_be_disabled()
    place = line.bounding_box()["x"]

    console.page.get_by_role("slider").press("End")
    expect(console.page.get_by_text("lets in more strangers")).to_be_visible()
    assert line.bounding_box()["x"] < place
    console.page.get_by_role("slider").press("Home")
    assert line.bounding_box()["x"] > place
    promised = line.inner_text()
    assert gallery() == before

    console.press("Save target")
    console.confirm("Change target")
    assert (gallery()["target_fpir"], f"{gallery()['threshold']:.3f}") == (1e-6, promised)


def test_a_report_card_draws_its_weights_and_says_when_its_target_differs(console, site):
    model = site.train(method="mspcrc", activate=False)
    site.patch(f"/v1/galleries/{site.gallery}", json={"target_fpir": 0.01}).raise_for_status()
    console.open("models")
    expect(console.row("mspcrc")).to_contain_text("1 in 1,000Not comparable")
    console.press("Report")
    weights = [f"{weight:.3f}" for weight in model["details"]["scale_weights"].values()]
    expect(console.dialog.locator(".weights li")).to_contain_text(weights)
    plain = model["report"]["templates"]["identified"]
    expect(console.dialog.locator("[data-title='Without a model']").first).to_contain_text(f"{plain['count']} of 8")
    expect(console.dialog).not_to_contain_text(re.compile('[{}"_]'))

    console.confirm("Close")
    site.post(f"/v1/models/{model['id']}/activate").raise_for_status()
    for person in range(1, 5):
        site.delete(f"/v1/subjects/e-{person}").raise_for_status()
    assert site.await_jobs()[0]["status"] == "failed"
    console.page.reload()
    expect(console.page.get_by_role("alert")).to_contain_text(f"Automatic retraining of {site.gallery} failed")


def test_a_worse_model_is_flagged_and_its_own_thresholds_are_shown(console, site, photo):
    page = console.page
    for person in range(5, 13):
        site.enrol(f"e-{person}", photo(person, 1), photo(person, 3), force=True)
    site.edit("e-1", name="Night shift")
    model = site.train(method="plsr", decision="response", params={"components": 2})
    warning = model["report"]["warning"].replace("`", "")
    console.open("models")
    expect(console.row("plsr")).to_contain_text("Worse")
    expect(page.locator("main > .note")).to_contain_text("Version 1 was not activated")
    console.press("Activate")
    expect(console.dialog).to_contain_text(warning)
    console.confirm("Activate")
    expect(page.locator("main > .note")).to_have_text(warning)

    gallery = site.read(f"/v1/galleries/{site.gallery}")
    expect(page.locator(".threshold")).to_have_text(f"{gallery['verify_threshold']:.3f}")
    expect(page.locator(".figures")).to_contain_text(f"{gallery['response_threshold']:.3f}")
    console.visit("Try")
    console.choose(photo(1))
    used = site.identify(photo(1))["faces"][0]["threshold"], gallery["response_threshold"]
    expect(page.locator(".gauge span:last-child")).to_have_text([f"Threshold {each:.3f}" for each in used])
    expect(page.locator(".candidates")).to_contain_text("Night shift (e-1)")
    console.choose(photo(20))
    expect(page.locator(".verdict")).to_contain_text(site.identify(photo(20))["faces"][0]["reason"]["detail"][:40])
