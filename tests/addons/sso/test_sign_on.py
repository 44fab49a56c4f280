"""Signing in at a real provider, by hand and in a browser."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect as expect_page
from playwright.sync_api import sync_playwright
from pydantic import ValidationError
from sqlalchemy import select, update

from app.addons.sso import ADDON
from app.addons.sso.settings import SignOnSettings
from app.clock import now
from app.errors import FacegateError
from app.storage.tables import keys
from tests.durability.consistency import database_of
from tests.programs import find_chromium
from tests.receivers import Receiver
from tests.servers import ADMIN_KEY, Server, expect
from tests.shared_data import CHECKOUT, missing

PROVIDER = Path(__file__).parent / "provider"
ROLES = {"admins": "admin", "guards": "guard", "desk": {"role": "enroll", "groups": ["visitors"]}}
CLIENT = {"oidc_client_id": "facegate", "oidc_client_secret": "the-secret", "oidc_roles": json.dumps(ROLES)}
OWN_PAGE = {"sec-fetch-site": "same-origin"}


@pytest.fixture(scope="module")
def issuer():
    if not (shutil.which("node") and (PROVIDER / "node_modules").exists()):
        missing("oidc-provider is not installed: run `npm ci --prefix tests/addons/sso/provider`")
    with subprocess.Popen(["node", "serve.js"], cwd=PROVIDER, stdout=subprocess.PIPE, text=True) as node:
        yield node.stdout.readline().strip()
        node.terminate()


@pytest.fixture(scope="module")
def server(issuer, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("sso"), oidc_issuer=issuer, **CLIENT) as running:
        restart_provider(issuer, running)
        yield running


def restart_provider(issuer, *servers):
    """With a new signing key. With no servers, it stays down."""
    httpx.post(f"{issuer}/start", json=[f"{each.url}/sso/callback" for each in servers], trust_env=False)


@contextmanager
def at_callback(server, account):
    """A browser that has signed in at the provider, and the address that it is then sent to."""
    with httpx.Client(base_url=server.url, trust_env=False, verify=False) as browser:
        form = browser.get("/sso/login", follow_redirects=True)
        response = browser.post(form.url, data={"account": account})
        while "/sso/callback" not in response.headers["location"]:
            response = browser.send(response.next_request)
        yield browser, response.headers["location"]


def outcome(browser, callback):
    """The role that the browser has afterwards, or why it has none."""
    failure = httpx.URL(browser.get(callback).headers["location"]).params.get("sign_on")
    own = browser.get("/v1/whoami")
    assert own.status_code == (401 if failure else 200)
    return failure or own.json()["role"]


@pytest.mark.parametrize(
    ("account", "expected"),
    [
        ("guards+admins", "admin"),
        ("staff+guards", "guard"),
        ("staff+Admins", "no_role"),
        ("resigned-only", "admin"),
        *((each, "not_accepted") for each in ("wrong-audience", "wrong-issuer", "wrong-nonce", "wrong-key")),
        *((each, "not_accepted") for each in ("expired", "unsigned")),
    ],
)
def test_only_a_sound_token_with_a_mapped_group_gives_a_session(server, account, expected):
    with at_callback(server, account) as (browser, callback):
        assert outcome(browser, callback) == expected


def test_a_code_works_once_and_only_in_the_browser_that_asked(server):
    with at_callback(server, "admins") as (browser, callback), at_callback(server, "guards") as (other, _):
        assert outcome(other, callback) == "not_begun"
        other.cookies = browser.cookies
        assert outcome(browser, callback) == "admin"
        assert outcome(other, callback) == "not_accepted"
    assert httpx.URL(callback).params["code"] not in server.log


def test_an_outage_stops_only_new_sign_ins_and_new_signing_keys_count_at_once(server, issuer):
    with at_callback(server, "admins") as (browser, callback):
        assert outcome(browser, callback) == "admin"
        restart_provider(issuer)
        assert browser.get("/sso/login").headers["location"].endswith("?sign_on=provider_unavailable")
        expect(browser.get("/v1/keys"), 200)
        expect(server.site().get("/v1/keys"), 200)
    restart_provider(issuer, server)
    with at_callback(server, "guards") as (browser, callback):
        assert outcome(browser, callback) == "guard"


def test_a_session_is_named_in_events_and_works_only_from_our_own_pages(server):
    with at_callback(server, "desk") as (browser, callback):
        assert outcome(browser, callback) == "enroll"
        for elsewhere in ({"sec-fetch-site": "same-site"}, {"origin": "https://x.example"}, {"origin": "null"}, {}):
            expect(browser.post("/v1/subjects", json={"id": "ann"}, headers=elsewhere), 403, "cross_site")
        expect(browser.post("/v1/subjects", json={"id": "ann", "groups": ["staff"]}, headers=OWN_PAGE), 403)
        visitor = {"id": "ann", "groups": ["visitors"]}
        expect(browser.post("/v1/subjects", json=visitor, headers={"origin": server.url}), 201)
        expect(browser.get("/v1/whoami", headers={"cookie": f"facegate_session={ADMIN_KEY}"}), 401)
    unscoped = server.site()
    unscoped.params = {}
    created, signed_in = unscoped.items("/v1/events")[:2]
    assert (created["operator"], created["key_id"]) == ("desk@corp.example", None)
    assert signed_in["details"] == {"account": "desk", "role": "enroll"}
    assert [each["name"] for each in server.site().items("/v1/keys")] == ["admin"]


def test_a_session_is_good_on_every_replica_until_it_ends(server, own_server):
    replica = own_server(**server.settings, oidc_public_url=server.url).start()
    with at_callback(server, "admins") as (browser, callback):
        assert outcome(browser, callback.replace(server.url, replica.url)) == "admin"
        kept = {"cookie": f"facegate_session={browser.cookies['facegate_session']}"}
        expect(browser.post(f"{replica.url}/sso/logout", headers=OWN_PAGE), 204)
        expect(browser.get("/v1/whoami", headers=kept), 401)

    with at_callback(server, "admins") as (browser, callback), database_of(server) as database:
        assert outcome(browser, callback) == "admin"
        # A session is no admin key, so it does not let the last one go.
        expect(browser.delete("/v1/keys/1", headers=OWN_PAGE), 409, "last_admin_key")
        with database.write() as connection:
            connection.execute(update(keys).where(keys.c.operator).values(expires_at=now()))
        expect(browser.get("/v1/whoami"), 401)
        ADDON.hooks.purge(database, now())
        with database.read() as connection:
            assert connection.execute(select(keys).where(keys.c.operator)).all() == []


def test_an_operator_signs_in_and_out_in_a_browser(server):
    options = {"executable_path": find_chromium(), "args": ["--disable-gpu"]}
    with sync_playwright() as playwright, playwright.chromium.launch(**options) as chromium:
        page = chromium.new_context().new_page()

        def sign_in(account):
            page.context.clear_cookies()
            page.goto(server.url)
            page.get_by_role("link", name="Sign in with your company account").click()
            page.get_by_label("Account").fill(account)
            page.keyboard.press("Enter")

        sign_in("staff")
        expect_page(page.get_by_text("You are in no group that has a role")).to_be_visible(timeout=30_000)

        sign_in("guards")
        expect_page(page.get_by_role("navigation")).to_contain_text("Events", timeout=30_000)
        [cookie] = [each for each in page.context.cookies() if each["name"].startswith("facegate")]
        assert (cookie["httpOnly"], cookie["sameSite"], page.evaluate("document.cookie")) == (True, "Strict", "")

        with Receiver() as neighbour:  # another port is the same site, so the browser does send the cookie
            other = page.context.new_page()
            other.goto(neighbour.url)
            with other.expect_response("**/sso/logout") as forged:
                send = "(url) => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'}).catch(() => {})"
                other.evaluate(send, f"{server.url}/sso/logout")
            assert forged.value.status == 403

        page.get_by_role("button", name="Sign out").click()
        expect_page(page.get_by_label("API key")).to_be_visible(timeout=30_000)
    expect(server.site().get("/v1/whoami", headers={"x-api-key": cookie["value"]}), 401)


def test_it_is_off_until_configured(sqlite_server):
    site = sqlite_server.site()
    assert site.read("/sso/status") == {"configured": False, "signed_in": False}
    expect(site.get("/sso/login"), 404, "sign_on_off")


def test_the_manuals_map_of_roles_is_valid():
    [roles] = re.findall(r"```json\n(.*?)```", (CHECKOUT / "docs/directory.md").read_text(), re.DOTALL)
    settings = SignOnSettings(**CLIENT | {"oidc_issuer": "https://id.example", "oidc_roles": roles})
    assert settings.rights_for(["reception"]).groups == ["visitors"]


def test_roles_are_read_from_pairs_too():
    settings = SignOnSettings(**CLIENT | {"oidc_issuer": "https://id.example", "oidc_roles": "/a b=guard, c=admin,"})
    assert [settings.rights_for(groups).role for groups in (["c", "/a b"], ["c"])] == ["guard", "admin"]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"oidc_issuer": "http://id.example"}, "https://"),
        ({"oidc_roles": "admins"}, "give pairs"),
        ({"oidc_roles": "admins=scim"}, "role"),
        ({"oidc_client_secret": None}, "also needs FACEGATE_OIDC_CLIENT_SECRET"),
    ],
)
def test_a_wrong_setting_is_named(wrong, message):
    with pytest.raises((ValidationError, FacegateError), match=message):
        SignOnSettings(**CLIENT | {"oidc_issuer": "https://id.example"} | wrong)
