"""Random sequences of grants, restrictions, backups, restores, imports, stale forms and drop-in calls.

What is allowed is read through HTTP after each step. FACEGATE_TEST_STEPS and FACEGATE_TEST_SEED give other runs.
"""

import os
import random
from collections import Counter
from contextlib import closing

import httpx

from app.addons import installed
from app.services import maintenance
from app.settings import Settings
from app.storage.opening import open_database
from tests.generated_faces import face
from tests.servers import expect

STEPS = int(os.environ.get("FACEGATE_TEST_STEPS", 30))
SEED = int(os.environ.get("FACEGATE_TEST_SEED", 0))

PEOPLE, GROUPS, DOORS = ["p0", "p1", "p2"], ["staff", "vault"], ["front", "back"]
TIMES = ["2090-01-02T10:00:00Z", "2090-01-02T22:00:00Z"]
OF_A_PERSON = ("active", "group", "badge")


class Building:
    """One method for each kind of step. A step that finds nothing to act on is refused, which is harmless."""

    def __init__(self, server, database, settings, rng):
        self.site, self.database, self.settings, self.rng = server.site(), database, settings, rng
        self.keys, self.backups, self.forms = [], [], []
        self.roster = "id,groups,badge\n" + "".join(f"{each},staff;vault,{each}-1\n" for each in PEOPLE)
        expect(self.import_again(), 200)
        for person in PEOPLE:
            self.site.enrol(person, self.photo(person), cropped=False)
            self.site.edit(person, consent={})
        self.site.edit(PEOPLE[-1], active=False)
        for door in DOORS:
            expect(self.add_door(door), 201)
        expect(self.add_key(), 201)
        expect(self.add_webhook(), 201)

    def allowed(self):
        site, facts = self.site, set()
        people = site.items("/v1/subjects")
        for person in people:
            facts |= {("group", person["id"], group) for group in person["groups"]}
            facts |= {("badge", person["id"], person["badge"])} if person["badge"] else set()
            facts |= {("active", person["id"])} if person["status"] == "active" else set()
        for door in site.items("/v1/doors"):
            for person, at in ((each["id"], at) for each in people for at in TIMES):
                if site.read(f"/v1/doors/{door['name']}/access", subject=person, at=at)["allowed"]:
                    facts.add(("door", person, door["name"], at))
        facts |= {("face", each) for each in PEOPLE if site.identify(self.photo(each), cropped=False)["subject"]}
        facts |= {("key", key) for key in self.keys if site.get("/v1/whoami", auth=bearer(key)).is_success}
        facts |= {("webhook", each["id"]) for each in site.items("/v1/webhooks") if each["enabled"]}
        target = site.read("/v1/galleries/default")["target_fpir"]
        return facts | {("target", each) for each in (0.01, 0.005) if target >= each}

    def grant(self):
        person, pick = self.rng.choice(PEOPLE), self.rng.choice
        pick(
            [
                lambda: self.edit(person, active=True, valid_until=None, consent={}),
                lambda: self.edit(person, groups=GROUPS, badge=f"{person}-{pick('12')}"),
                lambda: self.site.try_enrol(person, self.photo(person), cropped=False),
                lambda: self.add_door(pick(DOORS)),
                lambda: self.edit_door(rules=[{"group": "everyone"}], locked_down=False),
                lambda: self.site.patch("/v1/galleries/default", json={"target_fpir": None}),
                self.import_a_new_roster,
                self.add_key,
                self.add_webhook,
            ]
        )()

    def restrict(self):
        person, pick, site = self.rng.choice(PEOPLE), self.rng.choice, self.site
        image = site.get(f"/v1/subjects/{person}").json().get("first_image_id")
        key = site.get("/v1/whoami", auth=bearer(pick(self.keys))).json().get("id", 0)
        webhook = pick(site.items("/v1/webhooks") or [{"id": 0}])["id"]
        pick(
            [
                lambda: self.edit(person, active=False),
                lambda: self.edit(person, groups=self.rng.sample(GROUPS, 1)),
                lambda: self.edit(person, badge=None),
                lambda: self.edit(person, consent=None),
                lambda: site.post(f"/v1/subjects/{person}/end-visit"),
                lambda: site.delete(f"/v1/subjects/{person}/images/{image or 0}"),
                lambda: site.delete(f"/v1/subjects/{person}"),
                lambda: self.edit_door(rules=[{"group": pick(GROUPS)}]),
                lambda: self.edit_door(rules=[{"group": "staff", "from": "08:00", "until": "18:00"}]),
                lambda: self.edit_door(locked_down=True),
                lambda: site.delete(f"/v1/doors/{pick(DOORS)}"),
                lambda: site.patch("/v1/galleries/default", json={"target_fpir": 0.005}),
                lambda: site.delete(f"/v1/keys/{key}"),
                lambda: site.post(f"/v1/keys/{key}/rotate", json={"overlap_seconds": 0}),
                lambda: site.patch(f"/v1/webhooks/{webhook}", json={"enabled": False}),
                lambda: site.delete(f"/v1/webhooks/{webhook}"),
            ]
        )()

    def back_up(self):
        """And open the forms that will be stale later."""
        self.backups.append(self.site.server.folder / f"{len(self.backups)}.backup")
        maintenance.take_backup(self.database, self.settings, self.backups[-1])
        for each in self.site.items("/v1/subjects"):
            fields = {name: each[name] for name in ("active", "groups", "badge", "valid_until", "consent")}
            self.forms.append((f"/v1/subjects/{each['id']}", fields, each["etag"]))
        for each in self.site.items("/v1/doors"):
            fields = {name: each[name] for name in ("rules", "locked_down")}
            self.forms.append((f"/v1/doors/{each['name']}", fields, each["etag"]))

    def restore(self):
        file, hooks = self.rng.choice(self.backups), [addon.hooks for addon in installed()]
        restored = maintenance.restore(self.database, self.settings, file, hooks, replace=True)
        assert not restored.standby
        return restored.later

    def import_again(self):
        return self.site.post("/v1/imports", files={"roster": ("staff.csv", self.roster)})

    def save_a_stale_form(self):
        path, fields, etag = self.rng.choice(self.forms)
        return self.site.patch(path, json=fields, headers={"If-Match": etag}).status_code == 412

    def replace_by_a_drop_in(self):
        """Such clients change a photo by deleting the person and adding them again."""
        site = self.site
        if not (with_faces := site.items("/v1/subjects", has_face=True)):
            return False
        person = self.rng.choice(with_faces)["id"]
        if self.rng.random() < 0.5:
            expect(site.delete(f"/api/v1/recognition/subjects/{person}"), 200)
            site.post("/api/v1/recognition/faces", params={"subject": person}, files={"file": self.photo(person)})
        else:
            expect(site.post("/v1/vision/face/delete", data={"userid": person}), 200)
            site.post("/v1/vision/face/register", data={"userid": person}, files={"image": self.photo(person)})
        return True

    def import_a_new_roster(self):
        rows = (
            f"{each},{self.rng.choice([*GROUPS, 'staff;vault'])},{each}-{self.rng.choice('12')}\n" for each in PEOPLE
        )
        self.roster = "id,groups,badge\n" + "".join(rows)
        expect(self.import_again(), 200)

    def add_door(self, name):
        rules = [{"group": group} for group in GROUPS]
        return self.site.post("/v1/doors", json={"name": name, "rules": rules, "liveness": "off", "timezone": "UTC"})

    def add_key(self):
        reply = self.site.post("/v1/keys", json={"name": "a key", "role": "viewer"})
        self.keys.append(reply.json()["key"])
        return reply

    def add_webhook(self):
        return self.site.post("/v1/webhooks", json={"url": "http://127.0.0.1:9/never", "types": ["model.deleted"]})

    def edit(self, person, **fields):
        assert self.site.patch(f"/v1/subjects/{person}", json=fields).status_code in (200, 404)

    def edit_door(self, **fields):
        assert self.site.patch(f"/v1/doors/{self.rng.choice(DOORS)}", json=fields).status_code in (200, 404)

    def photo(self, person):
        return face(PEOPLE.index(person))


def bearer(key):
    def sign(request: httpx.Request):
        request.headers["Authorization"] = f"Bearer {key}"
        return request

    return sign


def test_access_never_widens_without_a_grant(own_server, new_database):
    server = own_server(database_url=(url := new_database())).start()
    rng = random.Random(2 * SEED + bool(url))  # each database gets a sequence of its own
    settings = Settings(**server.settings)
    with closing(open_database(settings)) as database:
        building = Building(server, database, settings, rng)
        building.back_up()
        steps = {"grant": 6, "restrict": 6, "back_up": 1, "restore": 2}
        steps |= {"import_again": 2, "save_a_stale_form": 1, "replace_by_a_drop_in": 1}
        before, taken_away, history, tested = building.allowed(), set(), [], Counter()
        for step in [*steps, *steps, *rng.choices(list(steps), list(steps.values()), k=STEPS)]:
            known = {each["id"] for each in building.site.items("/v1/subjects")}
            tested[step] += bool(getattr(building, step)())
            after = building.allowed()
            gained, lost = after - before, before - after
            history.append((step, sorted(gained), sorted(lost)))
            if step in ("grant", "restrict"):  # an admin's edit may do both
                enrolled_anew = {fact[1] for fact in gained if fact[0] in OF_A_PERSON} - known
                taken_away = {fact for fact in (taken_away | lost) - gained if fact[1] not in enrolled_anew}
            elif step == "import_again":  # it may give back what it had given, and only a restore took
                assert not {fact for fact in gained if fact[0] in OF_A_PERSON} & taken_away, history
            else:
                assert not gained, history
            before = after
    assert min(tested[step] for step in ("restore", "save_a_stale_form", "replace_by_a_drop_in")) > 0, tested
