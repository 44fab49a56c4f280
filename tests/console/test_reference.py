import json
import os
import subprocess

import pytest
from playwright.sync_api import expect


@pytest.fixture
def reference(console, site):
    """Opens the section of one operation, with the key and the gallery filled in."""
    console.page.goto(f"{site.server.url}/docs")
    console.field("API key").fill(site.key)

    def section(operation_id):
        element = console.page.locator(f"#{operation_id}")
        element.locator("> summary").click()
        element.get_by_label("gallery", exact=True).fill(site.gallery)
        return element

    return section


@pytest.mark.usefixtures("reference")
def test_every_route_is_there_with_its_role(console, site):
    operations = [each for methods in site.read("/openapi.json")["paths"].values() for each in methods.values()]
    sections = console.page.locator(".operation")
    expect(sections).to_have_count(len(operations))
    roles = sections.evaluate_all("all => all.map((each) => [each.id, each.querySelector('.badge').textContent])")
    assert dict(roles) == {each["operationId"]: f"{each.get('x-role', 'no')} key" for each in operations}

    sections.evaluate_all("all => all.forEach((each) => (each.open = true))")
    expect(console.page.locator(".operation form")).to_have_count(len(operations))
    console.field("Find a route").fill("whoami")
    expect(sections.filter(visible=True)).to_have_count(1)


def test_a_request_can_be_tried(console, site, reference, photo):
    site.enrol("a?b#c", photo(1))
    verify = reference("verify")
    verify.get_by_label("subject", exact=True).fill("a?b#c")
    verify.get_by_label("Photo").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": photo(1, 3)})
    console.press("Send", verify)
    expect(verify.locator(".response")).to_contain_text('"subject": "a?b#c"')

    stream = reference("stream_events")
    console.press("Send", stream)
    expect(stream.locator(".response")).to_contain_text("retry")
    site.identify(photo(1))
    expect(stream.locator(".response")).to_contain_text("event: recognition.match")

    erase = reference("erase_subject")
    erase.get_by_label("id", exact=True).fill("a?b#c")
    console.press("Send", erase)
    console.confirm("Delete")
    expect(erase.get_by_role("status")).to_contain_text("204")
    assert site.items("/v1/subjects") == []


def test_the_curl_line_works_in_a_shell_and_holds_no_key(site, reference):
    create = reference("create_subject")
    example = json.loads(create.get_by_label("Body").input_value())
    create.get_by_label("Body").fill(json.dumps(example | {"id": "Zoë O'Neil $HOME"}))
    line = create.locator("pre code").inner_text()
    assert site.key not in line

    subprocess.run(["sh", "-c", line], env={"PATH": os.environ["PATH"], "KEY": site.key}, check=True)
    assert [(each["id"], each["badge"]) for each in site.items("/v1/subjects")] == [("Zoë O'Neil $HOME", "004217")]


def test_the_curl_line_sends_a_file_of_any_name(site, reference, photo, tmp_path):
    site.enrol("e-1", photo(1))
    file = tmp_path / "O'Neil, Zoë; 2.png"
    file.write_bytes(photo(1, 3))
    identify = reference("identify")
    identify.get_by_label("Photo").set_input_files(file)
    expect(identify.locator("pre code")).to_contain_text("Zoë")
    shell, variables = ["sh", "-c", identify.locator("pre code").inner_text()], {"PATH": os.environ["PATH"]}
    sent = subprocess.run(shell, env=variables | {"KEY": site.key}, cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(sent.stdout)["subject"] == "e-1"


def test_nothing_is_sent_without_a_key(console, reference):
    """The server's 401 would be a fault, and could raise the browser's password prompt."""
    identify = reference("identify")
    console.field("API key").clear()
    console.press("Send", identify)
    expect(identify.get_by_role("alert")).to_contain_text("Enter an API key")


@pytest.mark.usefixtures("reference")
def test_each_message_to_a_webhook_is_described(console, site):
    expect(console.page.locator(".webhook > summary code")).to_have_text(list(site.read("/openapi.json")["webhooks"]))
    refused = console.page.locator("[id='door.refused']")
    for summary in ("door.refused", "Fields of data", "Fields of details"):
        refused.get_by_text(summary, exact=True).click()
    expect(refused.get_by_text("with_badge")).to_be_visible()
