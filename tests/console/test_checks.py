from playwright.sync_api import expect

from tests.shared_data import shared


def test_an_examination_lists_each_risk_with_what_to_do(console, site, photo):
    site.enrol("e-1", photo(1))
    site.enrol("twin", photo(1, 3), force=True)
    site.enrol("mixed", photo(2), photo(2, 3), photo(3), force=True)
    site.post("/v1/subjects", json={"id": "<b>x"}).raise_for_status()
    console.allow_refusal(404)
    console.open("galleries")
    console.row(site.gallery).get_by_role("link", name="Checks").click()
    expect(console.page.get_by_text("has not been examined")).to_be_visible()
    console.press("Examine now")
    expect(console.page.locator(".findings a")).to_have_text(["e-1", "twin", "mixed", "<b>x"])
    expect(console.page.locator(".findings img")).to_have_count(1)
    for finding in site.read(f"/v1/galleries/{site.gallery}/examination")["findings"]:
        expect(console.page.get_by_text(finding["advice"])).to_be_visible()
    expect(console.page.locator(".findings li:has(button)")).to_have_text(["<b>xInvite"])
    assert console.accessibility_faults() == []


def test_liveness_is_observed_counted_and_enforced(console, site):
    attack = shared("data/liveness/attack-1.jpg").read_bytes()
    site.enrol("e-1", attack, force=True)
    console.allow_refusal(404)
    console.open("galleries", "checks")

    def try_under(mode):
        console.press("Edit gallery")
        console.field("Liveness").select_option(label=mode)
        console.confirm("Save")
        expect(console.page.locator(".facts").first).to_contain_text(mode)
        console.visit("Try")
        console.choose(attack)
        return console.page.locator(".verdict")

    verdict = try_under("Observe: check and record, but refuse nobody")
    expect(verdict).to_contain_text("Liveness: a photograph or a screen")
    expect(verdict).to_contain_text("Enforce would have refused it")
    assert site.who(attack) == "e-1"
    console.page.go_back()
    expect(console.page.get_by_text("Enforce would have refused 1 of 1 match")).to_be_visible()
    expect(try_under("Enforce: refuse photographs and screens").locator(".badge")).to_have_text("Spoof")


def test_an_added_network_is_offered_with_what_it_lacks(console, site):
    [problem] = [each["problem"] for each in site.read("/v1/pipelines") if each["name"] == "added"]
    assert "calibrate" in problem
    console.open("galleries")
    console.press("Edit", console.row(site.gallery))
    console.field("Pipeline").select_option(label="added: an added network")
    expect(console.dialog).to_contain_text(problem)
