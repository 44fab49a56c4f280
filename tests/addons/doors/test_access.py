"""Rules with their own requirements, lockdown, standby, and what a guard asks about a door."""

import csv
import io
from datetime import timedelta

from app.clock import now
from app.services.state.standby import set_standby
from app.storage import facts
from tests.addons.doors.test_doors import Door
from tests.devices import Relay
from tests.durability.consistency import database_of
from tests.generated_faces import face
from tests.mostly_sqlite import on_both_databases
from tests.servers import eventually, expect

BY_BADGE = {"group": "decliners", "require": ["badge"]}


def add_decliner(site, **fields):
    new = {"id": "cy", "badge": "009", "groups": ["decliners"]} | fields
    expect(site.post("/v1/subjects", json=new), 201)


@on_both_databases
def test_a_rule_admits_by_badge_those_who_give_no_face_and_nobody_else(office):
    add_decliner(office)
    expect(office.patch(f"/v1/galleries/{office.gallery}", json={"require_consent": True}), 200)
    office.edit("ann", consent={"basis": "signed"})
    door = Door(office, rules=[{"group": "staff"}, BY_BADGE], snapshots={"keep": ["granted"]})
    assert door.attempt(badge="009")["subject"] == door.attempt(face(9), badge="009")["subject"] == "cy"
    last = door.events()[-1]
    assert (last["details"]["by"], last["details"]["frames"], last["has_image"]) == ("badge", 0, False)
    assert [door.reason(badge=badge) for badge in ("007", "008", "1")] == ["no_face", "no_consent", "unknown_badge"]
    office.edit("cy", active=False)
    assert door.reason(badge="009") == "suspended"


def test_a_kiosk_learns_who_may_enrol_by_badge(office):
    add_decliner(office)
    door = Door(office)

    def answers():
        return [
            (each["reason"], each["may_enrol"]) for each in (door.attempt(face(9), badge=b) for b in ("009", "007"))
        ]

    assert answers() == [("not_enrolled", False), ("badge_mismatch", False)]
    door.edit(enrol_by_badge=True)
    assert answers() == [("not_enrolled", True), ("badge_mismatch", False)]
    office.edit("cy", active=False)
    assert answers()[0] == ("suspended", False)


@on_both_databases
def test_a_guard_locks_down_every_door_except_for_the_rules_that_hold(office):
    front = Door(office, rules=[{"group": "everyone"}, {"group": "staff", "in_lockdown": True}])
    back = Door(office, "-back")
    guard, kiosk = office.with_key("guard"), office.with_key("identify", door=back.name)
    expect(office.with_key("viewer").post("/v1/lockdown"), 403, "role_required")
    expect(guard.post("/v1/lockdown", params={"gallery": "mistyped"}), 404, "gallery_not_found")
    assert expect(guard.post("/v1/lockdown"), 200) == {"doors": [front.name, back.name]}
    assert kiosk.read("/v1/lockdown") == {"doors": [back.name]}
    assert kiosk.read(f"{back.path}/status")["locked_down"]
    assert [front.reason(face(person, 1)) for person in (0, 1, 9)] == [None, "locked_down", "locked_down"]
    assert back.reason(face(0, 1)) == back.reason(face(0, 1), badge="007") == "locked_down"

    assert back.edit(rules=[{"group": "staff"}])["locked_down"], "another change does not lift it"
    expect(guard.patch(back.path, json={"locked_down": False, "rules": []}), 403, "role_required")
    expect(guard.patch(back.path, json={"locked_down": False}), 200)
    assert (back.reason(face(0, 1)), front.reason(face(1, 1))) == (None, "locked_down")
    assert expect(guard.delete("/v1/lockdown"), 200) == {"doors": []}
    logged = [(each["type"], each["key_name"]) for each in back.events() if "lock" in each["type"]]
    assert logged == [("door.locked_down", "guard key"), ("door.lockdown_lifted", "guard key")]


@on_both_databases
def test_a_door_lists_who_may_pass_and_by_which_rule(office):
    add_decliner(office, name="=Cy")
    add_decliner(office, id="suspended", badge="010", active=False)
    add_decliner(office, id="no-badge", badge=None)
    nights = {"group": "Staff", "from": "22:00", "until": "06:00", "require": ["face", "badge"]}
    door = Door(office, rules=[nights, BY_BADGE, {"group": "stafff"}], timezone="Asia/Tokyo")
    assert door.record["empty_groups"] == ["stafff"]

    guard = office.with_key("guard")
    first = guard.read(f"{door.path}/people", limit=1)
    second = guard.read(f"{door.path}/people", limit=1, cursor=first["next_cursor"])
    listed = [(each["subject"], each["rules"]) for each in first["items"] + second["items"]]
    assert (listed, second["next_cursor"]) == ([("ann", [1]), ("cy", [2])], None)
    assert (first["items"][0]["badge"], office.items(f"{door.path}/people")[0]["badge"]) == (None, "007")
    rows = list(csv.DictReader(io.StringIO(guard.read(f"{door.path}/people.csv").decode("utf-8-sig"))))
    assert [(row["name"], row["rules"], row["groups"]) for row in rows] == [
        ("Ann", "1", "Staff"),
        ("'=Cy", "2", "decliners"),
    ]

    other = Door(office, "-2", rules=[])
    here, there = guard.read("/v1/subjects/ann/doors", at="2030-01-07T14:00:00Z")["items"]
    assert (here["rule"], here["require"], here["local_time"]) == (1, ["face", "badge"], "2030-01-07T23:00:00+09:00")
    assert (there["door"], there["reason"]) == (other.name, "not_in_group")
    assert guard.read(f"{door.path}/access", subject="no-badge")["reason"] == "badge_required"


def test_a_door_shows_the_liveness_that_counts(neural_site):
    door = Door(neural_site)
    expect(neural_site.patch(f"/v1/galleries/{neural_site.gallery}", json={"liveness": "enforce"}), 200)
    assert (door.record["liveness_in_force"], neural_site.read(door.path)["liveness_in_force"]) == ("off", "enforce")


def test_a_gap_is_logged_when_it_ends_and_standby_fires_no_relay(own_server):
    server = own_server().start()
    server.site().enrol("ann", face(0))
    with Relay() as relay:
        Door(server.site(), relay=relay.settings)
        server.stop()
        with database_of(server) as database, database.write() as connection:
            facts.put(connection, "doors_served_at", (now() - timedelta(hours=1)).isoformat())
        site = server.start().site()
        [gap] = eventually(lambda: site.items("/v1/events", type="door.gap", door="default"))
        assert 3600 <= gap["details"]["seconds"] < 3900

        with database_of(server) as database, database.write() as connection:
            set_standby(connection, True)
        assert expect(site.post("/v1/doors/default/attempts", content=face(0, 1)), 200)["reason"] == "standby"
        expect(site.post("/v1/doors/default/open"), 409, "standby")
    assert relay.requests == 0
