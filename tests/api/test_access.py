import re
import socket
from urllib.parse import urlsplit

import httpx
import pytest
from fastapi import APIRouter
from fastapi.routing import iter_route_contexts

from app.api.guard import GuardedRoute
from app.main import create_app
from app.settings import Settings
from tests.generated_faces import face
from tests.receivers import Receiver
from tests.servers import ADMIN_KEY, expect

PUBLIC = re.compile(r"/|/healthz|/readyz|/openapi\.json|/docs|/kiosk|/(console|static)(/.*)?")
OPEN_TO_DOORS = {
    "POST /v1/identify",
    "POST /v1/verify",
    "GET /v1/whoami",
    "GET /metrics",
    "POST /v1/doors/{name}/attempts",
    "POST /v1/doors/{name}/presence",
}
OPEN_TO_ENROLLERS = {
    "POST /v1/enroll",
    "POST /v1/imports",
    "POST /v1/imports/records",
    "GET /v1/subjects",
    "POST /v1/subjects",
    "GET /v1/subjects/{id}",
    "POST /v1/subjects/{id}/end-visit",
    "GET /v1/subjects/{id}/images",
    "GET /v1/galleries",
    "GET /v1/galleries/{name}",
}


@pytest.fixture(scope="module")
def roles(tmp_path_factory):
    """The role that each (method, path) of the whole application asks for."""
    folder = tmp_path_factory.mktemp("routes")
    app = create_app(Settings(data_dir=folder, weights_dir=folder, database_url=None))
    app.state.services.database.close()
    found = {}
    for route in iter_route_contexts(app.routes):
        if not PUBLIC.fullmatch(route.path):
            assert isinstance(route.original_route, GuardedRoute), f"{route.path} has no role check"
            found |= {(method, route.path): route.original_route.guard.role for method in route.methods}
    return found


def test_every_route_turns_away_keys_below_its_role(roles, site):
    lesser = {"identify": [], "enroll": ["identify", "viewer"], "viewer": ["identify", "enroll"]}
    lesser["admin"] = ["identify", "enroll", "viewer"]
    keys = {role: site.with_key(role).key for role in lesser["admin"]}
    with httpx.Client(base_url=site.server.url, trust_env=False) as client:
        for (method, path), role in roles.items():
            url = re.sub(r"\{.*?\}", "1", path)
            missing, wrong = (400, 404) if path.startswith("/api/") else (401, 401)  # CompreFace has its own statuses
            assert client.request(method, url).status_code in (missing, 401), path
            assert client.request(method, url, headers={"x-api-key": "guess"}).status_code == wrong, path
            for too_low in lesser[role]:
                assert client.request(method, url, headers={"x-api-key": keys[too_low]}).status_code == 403, path


def test_only_the_listed_routes_are_open_to_lesser_keys(roles):
    native = {
        f"{method} {path}": role for (method, path), role in roles.items() if not re.match("/api|/v1/vision", path)
    }
    assert {route for route, role in native.items() if role == "identify"} == OPEN_TO_DOORS
    assert {route for route, role in native.items() if role == "enroll"} == OPEN_TO_ENROLLERS
    assert all(re.match("GET /v1/(doors|events)", route) for route, role in native.items() if role == "viewer")


def test_a_route_cannot_be_declared_without_a_role():
    with pytest.raises(TypeError, match="exactly one"):
        APIRouter(route_class=GuardedRoute).get("/v1/forgotten")(lambda: None)


@pytest.mark.parametrize("path", ["/v1/enroll", "/v1/subjects"])
def test_the_key_is_checked_before_the_body_is_read(server, path):
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=30) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: 1000\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_a_door_sees_no_score_but_a_match(site):
    site.enrol("ann", face(0))
    site.enrol("bob", face(1))
    site.edit("bob", active=False)
    door = site.with_key("identify")
    assert door.identify(face(0, 1))["similarity"] > 0
    for answer in (door.identify(face(2)), door.identify(face(1, 1)), door.verify(face(2), subject="ann")):
        assert answer["similarity"] is answer["faces"][0]["similarity"] is None
        assert answer["faces"][0]["candidates"] == []
    assert site.identify(face(2))["similarity"] is not None
    for option in ({"top_k": 1}, {"model": 1}, {"dry_run": True}):
        expect(door.post("/v1/identify", content=face(2), params=option), 403, "role_required")
        expect(door.post("/v1/identify", files={"photo": face(2)}, data=option), 403, "role_required")


def test_a_bound_key_stays_in_its_gallery(site):
    elsewhere = site.server.new_site()
    elsewhere.enrol("ann", face(0))
    model = elsewhere.train(method="template")
    [job] = elsewhere.items("/v1/jobs")
    site.enrol("bob", face(1))
    local = site.with_key("admin", gallery=site.gallery)
    local.params = {"cropped": True}

    assert (local.who(face(1, 1)), local.who(face(0, 1))) == ("bob", None)
    assert [gallery["name"] for gallery in local.items("/v1/galleries")] == [site.gallery]
    assert {event["gallery"] for event in local.items("/v1/events")} == {site.gallery}
    assert local.items("/v1/jobs") == []
    for path in (f"/v1/models/{model['id']}", f"/v1/jobs/{job['id']}"):
        expect(local.get(path), 404)
    for path in ("/v1/subjects", "/v1/subjects/ann/export", "/v1/models", "/v1/events.csv", "/v1/events/stream"):
        expect(local.get(path, params={"gallery": elsewhere.gallery}), 403, "gallery_forbidden")
    for refused in (
        local.post("/v1/identify", files={"photo": face(0)}, data={"gallery": elsewhere.gallery}),
        local.get(f"/v1/galleries/{elsewhere.gallery}/scores"),
        local.patch(f"/v1/galleries/{elsewhere.gallery}", json={"target_fpir": 0.1}),
        local.delete(f"/v1/galleries/{elsewhere.gallery}"),
        local.post("/v1/keys", json={"name": "wider", "role": "admin"}),
        local.get("/v1/keys"),
        local.get("/v1/webhooks"),
    ):
        expect(refused, 403, "gallery_forbidden")


def test_a_key_is_shown_once_and_revoked_at_once(site):
    door = site.with_key("identify")
    assert door.key not in site.get("/v1/keys", params={"limit": 1000}).text
    expect(site.delete(f"/v1/keys/{door.read('/v1/whoami')['id']}"), 204)
    expect(door.get("/v1/whoami"), 401, "invalid_key")


def test_the_last_admin_key_cannot_be_revoked(own_server):
    site = own_server().start().site()
    path = f"/v1/keys/{site.read('/v1/whoami')['id']}"
    expect(site.delete(path), 409, "last_admin_key")
    expect(site.with_key("admin").delete(path), 204)


def test_only_an_identify_key_works_as_http_basic(site):
    door = site.with_key("identify")
    for credentials in (("camera", door.key), (door.key, "")):
        expect(site.post("/v1/identify", content=face(0), auth=credentials), 200)
    expect(site.post("/v1/identify", content=face(0), auth=("camera", ADMIN_KEY)), 403, "basic_not_allowed")


def test_a_camera_that_waits_to_be_asked_is_offered_basic(server):
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        assert client.post("/v1/identify").headers["www-authenticate"].startswith("Basic")
        # Anywhere else it would make a browser put up its own sign-in box over the console.
        assert client.get("/v1/whoami").headers["www-authenticate"].startswith("Bearer")


def test_each_key_has_its_own_rate_limit(site):
    slow, other = site.with_key("identify", rate_limit=2), site.with_key("identify", rate_limit=2)
    assert [slow.get("/v1/whoami").status_code for _ in range(2)] == [200, 200]
    refused = slow.get("/v1/whoami")
    expect(refused, 429, "rate_limited")
    assert 0 < int(refused.headers["retry-after"]) <= 30
    expect(other.get("/v1/whoami"), 200)


def test_a_key_or_webhook_made_under_a_gallery_keeps_to_it(site):
    assert expect(site.post("/v1/keys", json={"name": "door", "role": "identify"}), 201)["gallery"] == site.gallery
    with Receiver() as receiver:
        assert expect(site.post("/v1/webhooks", json={"url": receiver.url}), 201)["gallery"] == site.gallery
        expect(site.delete(f"/v1/galleries/{site.gallery}"), 204)
