"""SCIM, as its conformance tester and the two large directories speak it."""

from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from scim2_client.engines.httpx2 import SyncSCIMClient
from scim2_tester import Status, check_server

from tests.addons.housekeeping import erase_what_is_due
from tests.generated_faces import face
from tests.mostly_sqlite import on_both_databases
from tests.servers import expect

USER, GROUP = (f"urn:ietf:params:scim:schemas:core:2.0:{kind}" for kind in ("User", "Group"))
ENTERPRISE = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User"
PATCH = "urn:ietf:params:scim:api:messages:2.0:PatchOp"


class Directory(httpx2.Client):
    def __init__(self, site):
        self.key = site.with_key("scim", gallery=site.gallery).key
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/scim+json; charset=utf-8"}
        super().__init__(
            base_url=f"{site.server.url}/scim/v2", headers=headers, timeout=120, trust_env=False, verify=False
        )

    def try_hire(self, name, number=None, /, **more):
        enterprise = {ENTERPRISE: {"employeeNumber": number}} if number else {}
        return self.post("/Users", json={"schemas": [USER, *enterprise], "userName": name} | enterprise | more)

    def hire(self, *arguments, **more):
        return expect(self.try_hire(*arguments, **more), 201)["id"]

    def group(self, name, *users):
        new = {"schemas": [GROUP], "displayName": name, "members": members(*users)}
        return "/Groups/" + expect(self.post("/Groups", json=new), 201)["id"]

    def change(self, path, *operations):
        answer = self.patch(path, json={"schemas": [PATCH], "Operations": operations})
        return expect(answer, 204 if path.startswith("/Groups") else 200)

    def set_active(self, user, active):
        self.change(f"/Users/{user}", {"op": "replace", "path": "active", "value": active})

    def find(self, kind, condition, **query):
        return [each["id"] for each in expect(self.get(kind, params={"filter": condition} | query), 200)["Resources"]]


@pytest.fixture
def directory(site):
    with Directory(site) as client:
        yield client


def members(*users):
    return [{"value": user} for user in users]


def stored(site, field):
    return {subject["id"]: subject[field] for subject in site.items("/v1/subjects")}


def failure(response):
    assert response.headers["content-type"] == "application/scim+json"
    assert response.json()["status"] == str(response.status_code)
    return response.status_code, response.json().get("scimType")


def test_the_conformance_tester_finds_no_fault(sqlite_server):
    with Directory(sqlite_server.new_site()) as directory:
        results = check_server(SyncSCIMClient(directory), seed=1)
    assert [
        (each.title, each.reason) for each in results if each.status not in (Status.SUCCESS, Status.COMPLIANT)
    ] == []
    assert {each.resource_type for each in results} == {None, "User", "Group"}


def test_the_requests_of_entra_id(directory, site):
    assert directory.find("/Users", 'userName eq "nobody"', aadOptscim062020="") == []
    work = {"primary": True, "type": "work", "value": "ann@corp.example"}
    sent = {"externalId": "ann", "active": True, "emails": [work], "meta": {"resourceType": "User"}, "roles": []}
    ann = directory.hire(
        "Ann@corp.example", **sent, name={"familyName": "Lee", "givenName": "Ann"}, schemas=[USER, ENTERPRISE]
    )
    for condition in (
        'userName eq "ann@CORP.example"',
        'externalId eq "ann"',
        'emails[type eq "work"].value eq "ann@corp.example"',
    ):
        assert directory.find("/Users", condition) == [ann]
    site.enrol("ann", face(0))

    changed = directory.change(
        f"/Users/{ann}",
        {"op": "Replace", "path": 'emails[type eq "work"].value', "value": "ek@corp.example"},
        {"op": "Replace", "path": "name.familyName", "value": "Ek"},
        {"op": "Add", "path": 'addresses[type eq "work"].country', "value": "SE"},
        {"op": "Add", "path": f"{ENTERPRISE}:manager", "value": "someone"},
        {"op": "Replace", "path": "active", "value": "False"},
    )
    assert (changed["active"], changed["emails"][0]["value"]) == (False, "ek@corp.example")
    assert (site.identify(face(0, 1))["decision"], stored(site, "name")) == ("denied", {"ann": "Ann Ek"})
    directory.change(
        f"/Users/{ann}",
        {
            "op": "replace",
            "value": {"active": "True", "name.givenName": "Anna", f"{ENTERPRISE}:employeeNumber": "1042"},
        },
    )
    assert (site.who(face(0, 1)), stored(site, "name")) == ("1042", {"1042": "Anna Ek"})

    schemas = [GROUP, "http://schemas.microsoft.com/2006/11/ResourceManagement/ADSCIM/2.0/Group"]
    new = {"schemas": schemas, "externalId": "8aa1", "displayName": "Lab", "meta": {"resourceType": "Group"}}
    lab = expect(directory.post("/Groups", json=new), 201)["id"]
    directory.change(f"/Groups/{lab}", {"op": "Add", "path": "members", "value": [{"$ref": None, "value": ann}]})
    directory.change(f"/Groups/{lab}", {"op": "Replace", "path": "displayName", "value": "Labs"})
    assert stored(site, "groups") == {"1042": ["Labs"]}
    assert "members" not in directory.get(f"/Groups/{lab}", params={"excludedAttributes": "members"}).json()
    for condition in ('displayName eq "labs"', f'id eq "{lab}" and members[value eq "{ann}"]', f'members eq "{ann}"'):
        assert directory.find("/Groups", condition, excludedAttributes="members") == [lab]
    directory.change(f"/Groups/{lab}", {"op": "Remove", "path": "members", "value": [{"$ref": None, "value": ann}]})
    assert stored(site, "groups") == {"1042": []}


@on_both_databases
def test_the_requests_of_okta(directory, site):
    more = {"locale": "en-US", "groups": [], "password": "a-secret", "active": True, "displayName": "Ann Lee"}
    ann, bob = directory.hire("ann@corp.example", externalId="00u1", **more), directory.hire("bob")
    page = directory.get("/Users", params={"startIndex": 2, "count": 100}).json()
    assert (page["totalResults"], page["itemsPerPage"], page["Resources"][0]["id"]) == (2, 1, bob)
    whole = directory.get(f"/Users/{ann}").json()
    assert (
        expect(directory.put(f"/Users/{ann}", json=whole | {"displayName": "Ann Ek"}), 200)["displayName"] == "Ann Ek"
    )
    directory.change(f"/Users/{bob}", {"op": "replace", "value": {"active": False}})
    assert stored(site, "active") == {"00u1": True, "bob": False}
    exported = site.get("/v1/subjects/00u1/export")
    assert (exported.json()["directory"]["userName"], "a-secret" in exported.text) == ("ann@corp.example", False)

    lab = directory.group("Lab")
    assert directory.get(lab).json()["members"] == []
    directory.change(lab, {"op": "add", "path": "members", "value": [{"value": bob, "display": "bob"}]})
    directory.change(lab, {"op": "replace", "value": {"id": lab.removeprefix("/Groups/"), "displayName": "Labs"}})
    assert stored(site, "groups") == {"00u1": [], "bob": ["Labs"]}
    directory.change(
        lab,
        {"op": "remove", "path": f'members[value eq "{bob}"]'},
        {"op": "add", "path": "members", "value": members(ann)},
    )
    assert stored(site, "groups") == {"00u1": ["Labs"], "bob": []}
    directory.change(lab, {"op": "replace", "path": "members", "value": members(bob, "someone-erased")})
    assert stored(site, "groups") == {"00u1": [], "bob": ["Labs"]}
    expect(directory.put(lab, json={"schemas": [GROUP], "displayName": "Gym", "members": members(ann, bob)}), 200)
    assert stored(site, "groups") == {"00u1": ["Gym"], "bob": ["Gym"]}
    expect(directory.delete(lab), 204)
    assert stored(site, "groups") == {"00u1": [], "bob": []}


def test_a_record_with_the_id_is_taken_over_and_keeps_what_it_has(directory, site):
    site.post("/v1/subjects", json={"id": "E-7", "badge": "7", "groups": ["gym", "lab"]})
    ann = directory.hire("ann", "e-7", externalId="x")
    assert failure(directory.try_hire("other", "e-7")) == failure(directory.try_hire("ANN")) == (409, "uniqueness")
    directory.change(directory.group("lab"), {"op": "remove", "path": f'members[value eq "{ann}"]'})
    assert (stored(site, "badge"), stored(site, "groups")) == ({"E-7": "7"}, {"E-7": ["gym"]})
    assert site.read(f"/v1/galleries/{site.gallery}")["subjects"] == 1


def test_a_number_that_arrives_later_moves_the_user_to_its_record(directory, site):
    site.enrol("1042", face(0))
    directory.group("lab", ann := directory.hire("ann"))
    directory.change(f"/Users/{ann}", {"op": "add", "path": f"{ENTERPRISE}:employeeNumber", "value": "1042"})
    assert (stored(site, "groups"), stored(site, "active")) == (
        {"1042": ["lab"], "ann": []},
        {"1042": True, "ann": False},
    )
    directory.change(f"/Users/{ann}", {"op": "remove", "path": f"{ENTERPRISE}:employeeNumber"})
    directory.set_active(ann, False)
    assert (list(stored(site, "id")), site.who(face(0, 1))) == (["1042", "ann"], None)


@on_both_databases
def test_a_routine_sync_undoes_nothing_that_was_done_by_hand(directory, site):
    site.post("/v1/subjects", json={"id": "bob", "groups": ["lab"]})
    site.edit("bob", active=False, groups=[])
    ann, bob = directory.hire("ann", active=True), directory.hire("bob", active=True)
    directory.group("gym", bob)
    lab = directory.group("lab", ann, bob)
    site.edit("ann", active=False, groups=[])

    directory.set_active(ann, True)
    expect(directory.put(f"/Users/{ann}", json=directory.get(f"/Users/{ann}").json()), 200)
    directory.change(lab, {"op": "add", "path": "members", "value": members(ann, bob)})
    expect(directory.put(lab, json=directory.get(lab).json() | {"displayName": "labs"}), 200)
    directory.change(lab, {"op": "add", "path": "members", "value": members(ann, bob)})
    expect(directory.delete(f"/Users/{bob}"), 204)
    directory.change(lab, {"op": "add", "path": "members", "value": members(directory.hire("bob"))})
    assert (stored(site, "active"), stored(site, "groups")) == ({"ann": False, "bob": False}, {"ann": [], "bob": []})

    for active, operation in ((False, "remove"), (True, "add")):
        directory.set_active(ann, active)
        directory.change(lab, {"op": operation, "path": "members", "value": members(ann)})
    assert (stored(site, "active")["ann"], stored(site, "groups")["ann"]) == (True, ["labs"])


def test_a_deleted_user_is_suspended_at_once_and_erased_later_unless_hired_again(directory, site):
    directory.group("lab", ann := directory.hire("ann"))
    site.enrol("ann", face(0))
    expect(directory.delete(f"/Users/{ann}"), 204)
    assert (site.identify(face(0, 1))["decision"], stored(site, "groups")) == ("denied", {"ann": []})
    assert failure(directory.get(f"/Users/{ann}")) == (404, None)
    due = datetime.fromisoformat(stored(site, "erase_after")["ann"])
    assert timedelta(days=29) < due - datetime.now(UTC) <= timedelta(days=30)

    ann = directory.hire("ann")
    assert (site.who(face(0, 1)), stored(site, "erase_after")) == ("ann", {"ann": None})
    directory.delete(f"/Users/{ann}")
    site.edit("ann", erase_after="2020-01-01T00:00:00Z")
    erase_what_is_due(site.server)
    assert not stored(site, "id")
    directory.hire("ann")
    assert stored(site, "photos") == {"ann": 0}


@on_both_databases
def test_someone_erased_by_hand_is_not_created_again(directory, site):
    lab = directory.group("lab", ann := directory.hire("ann"))
    expect(site.delete("/v1/subjects/ann"), 204)
    assert (failure(directory.get(f"/Users/{ann}")), directory.get(lab).json()["members"]) == ((404, None), [])
    assert (failure(directory.try_hire("ann"))[0], stored(site, "id")) == (409, {})
    site.post("/v1/subjects", json={"id": "ann"})
    directory.hire("ann")


def test_a_key_reaches_only_its_own_gallery_and_only_scim(directory, site):
    lab = directory.group("lab", ann := directory.hire("ann"))
    with Directory(site.server.new_site()) as other:
        assert failure(other.delete(f"/Users/{ann}")) == failure(other.get(lab)) == (404, None)
        assert other.get("/Users").json()["totalResults"] == 0
        assert other.get(other.group("gym", ann)).json()["members"] == []
    assert stored(site, "groups") == {"ann": ["lab"]}
    expect(directory.get(f"{site.server.url}/v1/subjects"), 403, "role_required")
    assert failure(directory.get("/Users", headers={"Authorization": f"Bearer {site.with_key('enroll').key}"})) == (
        403,
        None,
    )
    assert failure(directory.get("/Users", headers={"Authorization": "Bearer guess"})) == (401, None)


@on_both_databases
def test_bad_requests_name_their_fault_and_change_nothing(directory, site):
    ann = directory.hire("ann")
    for name in ("a/b", "unknown", " ", "a\x00b", "a" * 300):
        assert failure(directory.try_hire(name)) == (400, "invalidValue")
    for content in (b"{", b"[]", b""):
        assert failure(directory.post("/Users", content=content)) == (400, "invalidSyntax")
    operations = [
        {"op": "replace", "path": "displayName", "value": "Ann"},
        {"op": "replace", "path": "active", "value": "maybe"},
    ]
    assert failure(directory.patch(f"/Users/{ann}", json={"schemas": [PATCH], "Operations": operations})) == (
        400,
        "invalidValue",
    )
    assert failure(directory.get("/Users", params={"filter": "userName is"})) == (400, "invalidFilter")
    assert failure(directory.get("/Users/%00")) == (404, None)
    assert failure(directory.try_hire("bob", title="x" * 70_000))[0] == 413
    assert failure(directory.post("/Bulk", json={}))[0] == 501
    assert stored(site, "name") == {"ann": None}


def test_a_sync_after_a_restore_grants_again_only_what_was_not_taken_away(own_server, tmp_path):
    server = own_server(run_jobs=False).start()
    with server.site() as site, Directory(site) as directory:

        def sync():
            directory.change(lab, {"op": "add", "path": "members", "value": members(ann, bob)})
            site.post("/v1/imports", files={"roster": b"id,badge,groups\ndi,1,gym\ned,2,gym"}).raise_for_status()

        ann, bob, cy = (directory.hire(name, active=True) for name in ("ann", "bob", "cy"))
        lab = directory.group("lab")
        site.post("/v1/imports", files={"roster": b"id\ndi\ned"}).raise_for_status()
        assert server.command("backup", tmp_path / "backup").returncode == 0

        sync()
        site.edit("ann", groups=[])
        site.edit("di", groups=[], badge=None)
        directory.set_active(cy, False)
        restoring = server.command("restore", tmp_path / "backup", "--replace")
        assert restoring.returncode == 0, restoring.stderr

        sync()
        directory.change(f"/Users/{cy}", {"op": "replace", "path": "title", "value": "Leaver"})
        assert stored(site, "groups") == {"ann": [], "bob": ["lab"], "cy": [], "di": [], "ed": ["gym"]}
        assert ([stored(site, "badge")[each] for each in ("di", "ed")], stored(site, "active")["cy"]) == (
            [None, "2"],
            False,
        )
        directory.set_active(cy, True)
        assert stored(site, "active")["cy"]
