import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from fastapi import APIRouter, FastAPI
from fastapi.routing import iter_route_contexts

from app.api.guard import GuardedRoute
from app.api.middleware import allow_origins
from app.errors import FacegateError
from app.main import create_app
from app.services.common.callers import RIGHTS
from app.settings import Settings
from tests.generated_faces import face
from tests.receivers import Receiver
from tests.servers import ADMIN_KEY, expect

PUBLIC = r"/|/healthz|/readyz|/openapi\.json|/sign-in|/(docs|kiosk|console|static|sso|invitation|v1/invitation)(/.*)?"

# Written out here, apart from the table that the guard reads. An admin may call everything.
STATUS = "GET /v1/(whoami|standby|lockdown)|GET /metrics"
IDENTIFY = (
    "POST /v1/(identify|verify|compare)|POST /v1/doors/1/(attempts|presence|invitations)"
    "|POST /v1/vision/face(/recognize)?|POST /api/v1/(recognition/recognize|detection/detect|verification/verify)"
    r"|POST /api/v1/recognition/faces/1/verify|\w+ /(api/v1|v1/vision)/1"
)
FIND = "GET /v1/(subjects|subjects/1|subjects/1/(images|learned)|groups|galleries|galleries/1)"
ENROLL = (
    "POST /v1/(enroll|imports|imports/records|subjects|subjects/1/(end|new)-visit)|POST /v1/vision/face/(register|list)"
    "|(GET|POST) /api/v1/recognition/(faces|subjects)/?"
)
LOG = r"GET /v1/events(\.csv|/stream|/1|/1/image)?"
DOORS = r"GET /v1/doors(/1(/access|/people|/people\.csv)?)?|GET /v1/subjects/1/doors"
PRIVACY = (
    "GET /v1/(subjects/1/(export|images/1|learned/1)|invitations/1/image)"
    "|DELETE /v1/(subjects/1(/images/1|/learned)?|galleries/1/learned)"
)
MAY_CALL = {
    "identify": [STATUS, IDENTIFY],
    "enroll": [STATUS, IDENTIFY, FIND, ENROLL],
    "viewer": [STATUS, LOG, DOORS],
    "guard": [STATUS, LOG, DOORS, "POST /v1/doors/1/open|PATCH /v1/doors/1|(POST|DELETE) /v1/lockdown"],
    "privacy": [STATUS, LOG, FIND, PRIVACY],
    "scim": [r"\w+ /scim/v2/.*"],
    "admin": [".*"],
}


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """The method and a path of each route that is not public."""
    folder = tmp_path_factory.mktemp("routes")
    app = create_app(Settings(data_dir=folder, weights_dir=folder, database_url=None))
    app.state.services.database.close()
    found = []
    for route in iter_route_contexts(app.routes):
        if not re.fullmatch(PUBLIC, route.path):
            assert isinstance(route.original_route, GuardedRoute), f"{route.path} has no role check"
            found += [(method, re.sub(r"\{.*?\}", "1", route.path)) for method in route.methods]
    return found


def test_every_route_against_every_role(routes, own_server):
    site = own_server().start().site()
    assert [each["role"] for each in site.read("/v1/roles")] == list(MAY_CALL)
    keys = {role: site.with_key(role, gallery="default" if role == "scim" else None).key for role in MAY_CALL}

    def answer(method, path, key):
        # An empty Idempotency-Key is refused just after the role is checked, so no POST has an effect.
        headers = {"idempotency-key": ""} | ({"x-api-key": key} if key else {})
        with client.stream(method, path, headers=headers) as response:
            if not path.endswith("/stream"):
                response.read()  # so that the connection is used again
            return response.status_code

    wrong = []
    with httpx.Client(base_url=site.server.url, trust_env=False) as client:
        for method, path in routes:
            missing, unknown = (400, 404) if path.startswith("/api/") else (401, 401)  # CompreFace has its own
            assert answer(method, path, None) in (missing, 401), path
            assert answer(method, path, "guess") == unknown, path
            for role, patterns in MAY_CALL.items():
                may = any(re.fullmatch(each, f"{method} {path}") for each in patterns)
                if may == ((status := answer(method, path, keys[role])) in (401, 403)):
                    wrong.append(f"{role}: {method} {path} answers {status}")
    assert not wrong, "\n".join(wrong)


def test_the_manual_gives_the_table_of_rights():
    page = (Path(__file__).parents[2] / "docs/security.md").read_text()
    for right, (allows, roles) in RIGHTS.items():
        assert f"| `{right}` | {allows} | {', '.join(f'`{role}`' for role in roles)} |" in page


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
    for option in ({"top_k": 1}, {"model": 1}):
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
    assert expect(site.post("/v1/keys", json={"name": "log", "role": "viewer"}), 201)["gallery"] == site.gallery
    with Receiver() as receiver:
        assert expect(site.post("/v1/webhooks", json={"url": receiver.url}), 201)["gallery"] == site.gallery
        expect(site.delete(f"/v1/galleries/{site.gallery}"), 204)


def test_only_the_listed_origins_may_call_from_a_browser(own_server):
    site = own_server(cors_origins="https://App.example:443/, http://localhost:5173").start().site()
    asking = {"access-control-request-method": "PATCH", "access-control-request-headers": "authorization, if-match"}
    for origin in ("https://app.example", "http://localhost:5173"):
        allowed = site.options("/v1/subjects/ann", headers=asking | {"origin": origin})
        assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (200, origin)
        assert "access-control-allow-credentials" not in allowed.headers
    refusal = site.get("/v1/subjects/ann", headers={"origin": "https://app.example"})
    assert "ETag" in refusal.headers["access-control-expose-headers"]
    assert "access-control-allow-origin" not in site.get("/v1/whoami", headers={"origin": "https://x.example"}).headers


def test_no_origin_is_allowed_by_default(site):
    assert "access-control-allow-origin" not in site.get("/v1/whoami", headers={"origin": "http://localhost"}).headers


@pytest.mark.parametrize("setting", ["app.example", "https://app.example/page", "https://*.example"])
def test_an_origin_that_no_browser_sends_is_refused(setting):
    with pytest.raises(FacegateError, match="is no origin"):
        allow_origins(FastAPI(), setting)
