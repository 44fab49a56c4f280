from playwright.sync_api import expect


def test_every_route_is_shown_and_one_can_be_tried_under_the_content_policy(console, site, photo):
    page = console.page
    site.enrol("a?b#c", photo(1))
    document = site.read("/openapi.json")
    page.goto(f"{site.server.url}/docs")
    operations = sum(map(len, document["paths"].values())) + len(document["webhooks"])
    expect(page.locator(".opblock")).to_have_count(operations)

    page.locator(".auth-wrapper .authorize").click()  # a search by role takes seconds on so long a page
    page.locator("#auth-bearer-value").fill(site.key)
    page.keyboard.press("Enter")
    page.locator(".close-modal").click()
    identify = page.locator(".opblock[id$='-identify']")
    identify.locator(".opblock-summary-control").click()
    expect(identify).to_contain_text("x-role")
    identify.locator(".try-out__btn").click()
    identify.get_by_placeholder("gallery").fill(site.gallery)
    if not (chooser := identify.locator("input[type=file]")).count():
        identify.locator(".json-schema-form-item-add").click()
    chooser.set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": photo(1, 3)})
    identify.locator(".execute").click()
    expect(identify.locator(".live-responses-table")).to_contain_text('"subject": "a?b#c"')
