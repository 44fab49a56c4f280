import json
import random
import struct
import zlib

import pytest
from sqlalchemy import delete, select, update

from app.addons.roster import imports, planning
from app.addons.roster.imports import Imports
from app.addons.roster.shapes import Details, PlanOptions
from app.errors import StorageFull
from app.services.common.callers import SERVICE
from app.services.container import Services
from app.services.people.subjects import NewSubject, SubjectChange
from app.settings import Settings
from app.storage.database import disk_full
from app.storage.tables import changes, events, subjects
from tests.addons.housekeeping import erase_what_is_due
from tests.generated_faces import face
from tests.mostly_sqlite import on_both_databases
from tests.rosters import workbook, zipped
from tests.servers import expect


def send(site, roster, status=200, code=None, parts=None, **options):
    files = {"roster": ("staff", roster)} | {name: (name, content) for name, content in (parts or {}).items()}
    return expect(site.post("/v1/imports", files=files, params=options), status, code)


def stored(site, field):
    return {subject["id"]: subject[field] for subject in site.items("/v1/subjects")}


def by_id(preview):
    return {person["id"]: person for person in preview["people"]}


def codes(notices):
    return [notice["code"] for notice in notices]


@on_both_databases
def test_a_dry_run_changes_nothing_and_says_what_the_import_then_does(site):
    send(site, "id,name,badge\nann,Ann,1\nbob,Bob,2\ncy,Cy,3")
    roster = workbook([["Employee No", "Name", "Room"], ["ann", "Ann Lee"], ["bob", "Bob"], ["cy"], ["di", "Di"]])
    names = {"photo_names": json.dumps(["x/bob.jpg", "x/di.jpg", "x/eve.jpg", "x/.DS_Store"])}
    log = site.items("/v1/events")
    preview = send(site, roster, parts=names, dry_run=True)
    assert site.items("/v1/events") == log
    assert [(each["field"], each["state"]) for each in preview["columns"]] == [
        ("id", "read"),
        ("name", "read"),
        (None, "unused"),
    ]
    assert [
        (each["id"], each["action"], [photo["file"] for photo in each["photos"]]) for each in preview["people"]
    ] == [
        ("ann", "update", []),
        ("bob", "unchanged", ["x/bob.jpg"]),
        ("di", "create", ["x/di.jpg"]),
    ]
    assert preview["people"][0]["changes"] == [{"field": "name", "old": "Ann", "new": "Ann Lee"}]
    assert [each["file"] for each in preview["unmatched_photos"]] == ["x/eve.jpg"]
    assert preview["counts"] == {
        "listed": 4,
        "create": 1,
        "update": 1,
        "unchanged": 2,
        "skip": 0,
        "missing": 0,
        "refused": 0,
    }

    assert send(site, roster, parts=names) == preview | {"dry_run": False}
    assert stored(site, "name") == {"ann": "Ann Lee", "bob": "Bob", "cy": "Cy", "di": "Di"}
    assert site.read(f"/v1/galleries/{site.gallery}")["subjects"] == 4
    assert send(site, roster)["people"] == []


def test_a_stop_is_shown_with_the_columns_in_a_dry_run_and_refuses_a_real_one(site):
    roster = "id,Last Day\nann,2020-01-01"
    preview = send(site, roster, dry_run=True)
    assert (codes(preview["stops"]), preview["columns"][1]["state"]) == (["unexplained_column"], "restricting")
    send(site, roster, 422, "unexplained_column")
    assert stored(site, "id") == {}
    send(site, roster, map="Last Day=valid_until", timezone="Asia/Tokyo")
    assert stored(site, "valid_until") == {"ann": "2020-01-01T15:00:00Z"}
    send(site, "id,valid_until\nann,9999-12-31")
    assert stored(site, "valid_until") == {"ann": None}


@on_both_databases
def test_sync_suspends_only_those_whom_a_roster_has_listed(site):
    for by_hand in ("guest", "ann"):
        site.post("/v1/subjects", json={"id": by_hand})
    send(site, everyone := "id\nann\na\nb\nc\nd")
    assert send(site, "id\na\nb\nc\nd", sync=True)["counts"]["missing"] == 1
    assert [each for each, active in stored(site, "active").items() if not active] == ["ann"]

    assert codes(by_id(send(site, everyone, sync=True))["ann"]["warnings"]) == ["suspended"]
    assert not stored(site, "active")["ann"]
    send(site, everyone, sync=True, reinstate=True, adopt=True)
    assert all(stored(site, "active").values())


@on_both_databases
def test_what_was_narrowed_by_hand_stays_so_until_its_cell_changes(site):
    def ann():
        person = site.read("/v1/subjects/ann")
        return person["badge"], person["groups"], person["status"], person["erase_after"][:4]

    roster = "id,badge,groups,valid_until,erase_after\nann,1,staff;lab,2090-01-31,2095-01-31"
    send(site, roster, timezone="Asia/Tokyo")
    site.edit(
        "ann", badge=None, groups=["staff"], valid_until="2020-01-01T00:00:00Z", erase_after="2091-01-31T00:00:00Z"
    )
    send(site.with_key("enroll"), "id,valid_until\nann,2020-01-01T00:00Z")
    for zone in ("Asia/Tokyo", "America/Denver"):
        assert codes(by_id(send(site, roster, timezone=zone))["ann"]["warnings"]) == ["narrowed_by_hand"]
        assert ann() == (None, ["staff"], "expired", "2091")

    send(site, roster := "id,badge,groups,valid_until,erase_after\nann,2,LAB;gym,2090-02-01,2095-01-31", timezone="UTC")
    assert ann() == ("2", ["gym"], "active", "2091")
    send(site, roster, reinstate=True)
    assert ann() == ("2", ["LAB", "gym"], "active", "2095")


def test_a_renamed_person_is_not_added_again_under_their_old_id(site):
    send(site, roster := "id,badge,groups\nann,1,lab")
    site.edit("ann", id="e-1", badge=None, groups=[])
    assert codes(by_id(send(site, roster))["ann"]["warnings"]) == ["renamed"]
    assert stored(site, "badge") == {"e-1": None}


@on_both_databases
def test_a_first_roster_gives_what_nobody_took_away(site):
    site.post("/v1/subjects", json={"id": "ann", "groups": ["lab"], "valid_until": "2080-01-01T00:00:00Z"})
    site.edit("ann", groups=["gym"], badge="1")
    send(site, "id,badge,groups,valid_until\nann,2,staff;lab,9999-12-31")
    assert [stored(site, field)["ann"] for field in ("badge", "groups", "valid_until")] == ["2", ["staff"], None]


def test_an_import_does_what_was_previewed_or_nothing(site):
    def apply_after(change, roster, **options):
        previewed = send(site, roster, dry_run=True, **options)["plan"]
        change().raise_for_status()
        before = site.items("/v1/subjects")
        send(site, roster, 409, "preview_outdated", previewed=previewed, **options)
        assert site.items("/v1/subjects") == before

    send(site, "id\nann\nbob\ncy")
    apply_after(lambda: site.delete("/v1/subjects/bob"), "id\nann\nbob\nnew", reinstate=True)
    apply_after(lambda: site.post("/v1/imports", files={"roster": b"id\ndi"}), "id\nann", sync=True, max_suspensions=9)
    previewed = send(site, roster := "id,consent\nann,yes", dry_run=True)["plan"]
    site.edit("cy", name="Cy")
    assert send(site, roster, previewed=previewed)["counts"]["update"] == 1


def test_dates_take_the_zone_of_the_doors_if_they_agree(site):
    def add_door(name, zone):
        expect(
            site.post(
                "/v1/doors", json={"name": f"{site.gallery}-{name}", "timezone": zone, "liveness": "off", "rules": []}
            ),
            201,
        )

    roster = "id,valid_until\nann,2030-01-31"
    add_door("a", "Asia/Tokyo")
    assert send(site, roster, fallback_timezone="Europe/Paris")["timezone"] == "Asia/Tokyo"
    assert stored(site, "valid_until") == {"ann": "2030-01-31T15:00:00Z"}
    assert send(site, roster, timezone="UTC", dry_run=True)["timezone"] == "UTC"
    add_door("b", "Europe/Berlin")
    preview = send(site, roster, fallback_timezone="Europe/Paris", dry_run=True)
    assert (preview["timezone"], codes(preview["warnings"])) == ("Europe/Paris", ["several_zones"])


@on_both_databases
def test_an_id_or_a_group_that_looks_like_another_stops_the_import(site):
    send(site, "id,groups\na,staff\nb,staff.", 422, "similar_group")
    send(site, "id,groups\n0042,staff\nAnn,Staff\n1043,")
    for group in ("staff.", "\uff53\uff54\uff41\uff46\uff46", "Sta ff"):
        send(site, f"id,groups\nb,{group}", 422, "similar_group")
    for alike in ("42", "ann", '"1,043"'):
        send(site, f"id,active\n{alike},no", 422, "similar_id")
    assert codes(send(site, "id,groups\n0042,staff\n42,stuff")["warnings"]) == ["new_groups"]

    site.post("/v1/subjects", json={"id": "7.0"})
    send(site, "id,active\n7.0,no\n1043.0,no")
    assert stored(site, "active") == {"0042": True, "Ann": True, "1043": False, "42": True, "7.0": False}
    site.delete("/v1/subjects/7.0")
    assert send(site, "id\n7.0")["counts"]["skip"] == 1


def test_sync_stops_at_more_than_a_fifth_or_an_unexplained_column(site):
    send(site, "id\n" + "\n".join("abcdefghi"))
    short = "id,Room\n" + "\n".join("abcdefg")
    send(site, short, 422, "unexplained_column", sync=True, max_suspensions=2)
    assert "2 of the 9" in send(site, short, 422, "too_many_suspensions", sync=True, ignore="Room")["detail"]
    send(site, short, 422, "too_many_suspensions", sync=True, ignore="Room", max_suspensions=1)
    assert all(stored(site, "active").values())
    send(site, short, sync=True, ignore="Room", max_suspensions=2)
    assert sum(stored(site, "active").values()) == 7


@on_both_databases
def test_badges_are_swapped_and_reissued_and_a_clash_names_the_holder(site):
    site.post("/v1/subjects", json={"id": "guest", "name": "Gus", "badge": "9"})
    send(site, "id,badge\na,1\nb,2\nc,3\nd,4\ngone,5")
    send(site, "id,badge\nnew,3\na,2\nb,1\nc,\nd,5", sync=True)
    after = {"guest": "9", "a": "2", "b": "1", "c": None, "d": "5", "gone": None, "new": "3"}
    assert stored(site, "badge") == after

    people = by_id(send(site, "id,badge,active\nlate,1,yes\nb,2,yes\na,9,no"))
    assert people["a"]["refusal"] == {"code": "badge_taken", "detail": "The badge 9 belongs to guest (Gus)."}
    assert [(people[each]["refusal"]["code"], people[each]["takes_photos"]) for each in people] == [
        ("badge_taken", False)
    ] * 3
    assert (stored(site, "badge"), stored(site, "active")["a"]) == (after, False)


def test_an_empty_groups_cell_takes_the_groups_away_and_no_column_leaves_them(site):
    send(site, "id,groups\nann,staff;lab\nbob,staff")
    send(site, "id,name\nann,Ann\nbob,Bob")
    assert list(by_id(send(site, "id,groups\nann,\nbob,Staff"))) == ["ann"]
    assert stored(site, "groups") == {"ann": [], "bob": ["staff"]}


@pytest.mark.parametrize("is_required", [False, True])
def test_only_a_yes_gives_consent_and_a_no_stops_matches(server, is_required):
    site = server.new_site(require_consent=is_required)
    people = by_id(send(site, "id,consent\nann,yes\nbob,no\ncy,\ndi,2020-01-31", timezone="UTC"))
    assert [each for each in people if people[each]["takes_photos"]] == ["ann", "di"]
    consent = stored(site, "consent")
    assert (consent["bob"], consent["cy"], consent["di"]["given_at"]) == (None, None, "2020-01-31T00:00:00Z")

    site.enrol("ann", face(0))
    assert send(site, "id,consent\nann,yes\ndi,")["people"] == []
    assert site.who(face(0, 1)) == "ann"
    send(site, "id,consent\nann,no")
    assert (site.who(face(0, 1)), stored(site, "consent")["ann"]) == (None, None)

    for stale in ("yes", "2020-01-31"):
        assert by_id(send(site, f"id,consent\nann,{stale}"))["ann"]["refusal"]["code"] == "consent_withdrawn"
    assert stored(site, "consent")["ann"] is None
    send(site, "id,consent,active\nann,yes,yes", reinstate=True)
    assert site.who(face(0, 1)) == "ann"


def test_a_past_erasure_date_needs_permission_and_an_erased_id_is_skipped(site):
    site.post("/v1/subjects", json={"id": "ann"})
    roster = "id,erase_after\nann,2020-01-01\nbob,2020-01-01"
    preview = send(site, roster, dry_run=True)
    assert [codes(each["warnings"]) for each in preview["people"]] == [["erased_now"], ["erasure_due"]]
    send(site, roster, 422, "would_erase")
    assert stored(site, "erase_after") == {"ann": None}
    send(site, roster, allow_erasure=True)
    erase_what_is_due(site.server)
    assert not stored(site, "id")

    assert send(site, roster)["counts"]["skip"] == 2
    ann = by_id(send(site, "id\nann\nbob"))["ann"]
    assert (ann["action"], ann["takes_photos"], codes(ann["warnings"])) == ("skip", False, ["erased_before"])
    assert list(stored(site, "id")) == ["bob"]
    assert send(site, "id\nann", reinstate=True)["counts"]["create"] == 1


def test_an_enroll_key_adds_people_and_changes_nobody(site):
    send(site, "id,badge\nann,1\nbob,2")
    desk = site.with_key("enroll")
    people = by_id(send(desk, "id,name,badge\nann,Ann,\nbob,,\ncy,,2\ndi,Di,4"))
    assert {each: people[each]["refusal"] and people[each]["refusal"]["code"] for each in people} == {
        "ann": "role_required",
        "cy": "badge_taken",
        "di": None,
    }
    assert (stored(site, "badge"), stored(site, "name")["ann"]) == ({"ann": "1", "bob": "2", "di": "4"}, None)
    for option in ("sync", "adopt"):
        send(desk, "id\nann", 403, "role_required", **{option: True})


def test_an_enroll_key_gives_only_its_own_groups(site):
    people = by_id(send(site.with_key("enroll", groups=["visitors"]), "id,groups\nann,Visitors\nbob,visitors;lab"))
    assert (people["bob"]["refusal"]["code"], stored(site, "groups")) == ("group_forbidden", {"ann": ["Visitors"]})


def test_the_end_of_a_zip_is_enough_to_say_where_each_photo_is(site):
    photo = random.Random(1).randbytes(5000)
    whole = zipped({"x/Zoe\u0308.jpg": photo, "x/notes.txt": "n", "__MACOSX/x/._Zoe\u0308.jpg": "n"}, flagged=False)
    with_roster = zipped({"x/staff.csv": "id\nZoë", "x/Zoë.jpg": photo}, "cp437", flagged=False)
    for data, preview in (
        (whole, send(site, "id\nZoë", parts={"photos": whole[-1000:]}, dry_run=True)),
        (with_roster, send(site, with_roster, dry_run=True)),
    ):
        [place] = [each["in_zip"] for each in by_id(preview)["Zoë"]["photos"]]
        at = len(data) - place["from_end"]
        start = at + 30 + sum(struct.unpack_from("<HH", data, at + 26))
        assert place["deflated"]
        assert zlib.decompress(data[start : start + place["size"]], -15) == photo


def test_a_bad_request_changes_nothing(site):
    send(site, "id\nann", 422, "invalid_request", preview=True)
    send(site, "id\nann", 422, "invalid_request", parts={"dry_run": "true"})
    send(site, "id\nann", 422, "invalid_request", parts={"photo_names": "ann.jpg"})
    send(site, "id\nann", 422, "invalid_zip", parts={"photos": "ann.jpg"})
    send(site, "id\nZoë".encode("cp1252"), 422, "invalid_roster")
    send(site, zipped({"ann.jpg": "x"}), 422, "invalid_roster")
    expect(site.post("/v1/imports", content="id\nann"), 422, "invalid_request")
    for people in ([], [{"id": "a", "activ": False}], [{"id": "a"}] * 2, [{"id": each, "badge": "1"} for each in "ab"]):
        expect(site.post("/v1/imports/records", json=people), 422)
    assert stored(site, "id") == {}


@pytest.fixture
def services(tmp_path):
    services = Services(Settings(data_dir=tmp_path, weights_dir=tmp_path, database_url=None))
    yield services
    services.database.close()


def test_a_record_that_changes_during_the_import_is_left_alone(services, monkeypatch):
    def run(*people):
        return Imports(services).of_people(SERVICE, [Details(**each) for each in people], PlanOptions())

    def interfere_then_write(database, plan):
        services.erasure.erase_subject(SERVICE, None, "erased")
        services.subjects.update(SERVICE, None, "b", SubjectChange(active=False))
        services.subjects.create(SERVICE, None, NewSubject(id="quick", badge="3"))
        write_plan(database, plan)

    run({"id": "erased"}, {"id": "a", "badge": "1"}, {"id": "b", "badge": "2"})
    write_plan = imports.write_plan
    monkeypatch.setattr(imports, "write_plan", interfere_then_write)
    badges = {"erased": "7", "a": "2", "b": "1", "slow": "3", "quick": None, "fine": "4"}
    done = run(*({"id": each, "badge": badge} for each, badge in badges.items()))
    assert [each.id for each in done.people if not each.refusal] == ["fine"]
    assert [services.subjects.get(SERVICE, None, each).badge for each in ("a", "b", "fine")] == ["1", "2", "4"]


@pytest.mark.parametrize("is_logged", [True, False])
def test_a_record_from_before_imports_were_remembered_is_not_widened(services, is_logged):
    def run(*groups):
        people = [Details(id=each, groups=groups, valid_until="2090-01-01T00:00:00Z") for each in ("ann", "bob")]
        Imports(services).of_people(SERVICE, people, PlanOptions())
        return [services.subjects.get(SERVICE, None, each.id) for each in people]

    run("staff", "lab")
    services.subjects.update(SERVICE, None, "ann", SubjectChange(groups=["staff"]))
    services.subjects.end_visit(SERVICE, None, "ann")
    with services.database.write() as connection:
        connection.execute(update(subjects).values(synced=None))
        connection.execute(delete(changes if is_logged else events))
    Imports(services).of_people(SERVICE, [Details(id="ann", name="Ann")], PlanOptions())
    for _ in range(2):
        assert [(each.groups, each.status) for each in run("staff", "lab")] == [
            (["staff"], "expired"),
            (["staff", "lab"], "active"),
        ]
    assert run("staff", "lab", "gym")[0].groups == ["staff", "gym"]


def test_consent_that_an_older_release_cleared_is_not_given_back(services):
    services.subjects.create(SERVICE, None, NewSubject(id="ann", consent={}))
    services.subjects.update(SERVICE, None, "ann", SubjectChange(consent=None))
    with services.database.write() as connection:
        connection.execute(update(subjects).values(consent_withdrawn_at=None))
        connection.execute(delete(changes))
    [ann] = Imports(services).of_people(SERVICE, [Details(id="ann", consent="yes")], PlanOptions()).people
    assert (ann.refusal.code, services.subjects.get(SERVICE, None, "ann").consent) == ("consent_withdrawn", None)


def test_a_full_disk_part_way_says_what_was_written(services, monkeypatch):
    def insert_until_full(connection, caller, gallery, new):
        if new.id == "p100":
            raise disk_full()
        return insert(connection, caller, gallery, new)

    insert = planning.insert_subject
    monkeypatch.setattr(planning, "insert_subject", insert_until_full)
    with pytest.raises(StorageFull, match="after 100 records, which stay written") as refusal:
        Imports(services).of_people(SERVICE, [Details(id=f"p{each}") for each in range(101)], PlanOptions())
    assert "nothing" not in refusal.value.detail
    assert services.subjects.get(SERVICE, None, "p99").active


def test_any_deal_of_badges_ends_as_previewed(services, monkeypatch):
    monkeypatch.setattr("app.addons.roster.planning.PEOPLE_A_TRANSACTION", 2)
    rng, held = random.Random(14), {}
    for deal in range(40):
        listed = rng.sample(range(8 + deal // 4), 8)
        badges = rng.sample([*map(str, range(12)), None, None], 8)
        people = [Details(id=f"p{each}", badge=badge) for each, badge in zip(listed, badges, strict=True)]
        preview = Imports(services).of_people(SERVICE, people, PlanOptions(dry_run=True))
        assert Imports(services).of_people(SERVICE, people, PlanOptions()).people == preview.people

        for person in (each for each in preview.people if each.action != "skip"):
            held[person.id] = person.changes[0].new if person.changes else held.get(person.id)
        with services.database.read() as connection:
            assert dict(connection.execute(select(subjects.c.external_id, subjects.c.badge)).all()) == held
        refused = {person.id for person in preview.people if person.refusal}
        for person in (each for each in people if each.badge):
            [holder] = [each for each in held if held[each] == person.badge]
            assert (holder == person.id) == (person.id not in refused)
            assert holder == person.id or holder in refused or holder not in {each.id for each in people}
