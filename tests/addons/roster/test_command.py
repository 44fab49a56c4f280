"""`facegate import`, against a real server."""

import unicodedata

import pytest

from app.cli import add_addon_commands
from app.errors import FacegateError
from tests.client.command_line import facegate
from tests.generated_faces import face
from tests.rosters import workbook, zipped

__all__ = ["facegate"]

ROSTER = "ID;Name;Badge;Active;Valid until;Photo\n"


add_addon_commands()


@pytest.fixture(autouse=True)
def small_requests(monkeypatch):
    monkeypatch.setattr("app.addons.roster.sending.PHOTOS_A_REQUEST", 2)


@pytest.fixture
def folder(tmp_path):
    def fill(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path

    return fill


@pytest.fixture
def import_roster(facegate, folder):
    def run(rows, *options, **expected):
        place = folder({f"pics/{person}.png": face(person) for person in range(4)} | {"staff.csv": ROSTER + rows})
        return facegate("import", place / "staff.csv", "--cropped", "--json", *options, **expected)

    return run


def photo_counts(site):
    return {subject["id"]: subject["photos"] for subject in site.items("/v1/subjects")}


def test_a_folder_of_people_is_imported_once(facegate, folder, site):
    junk = [".DS_Store", "ann/._0.png", "ann/Thumbs.db", "ann/desktop.ini", "__MACOSX/ann/0.png", "__MACOSX/x.png"]
    photos = {f"ann/{photo}.png": face(0, photo) for photo in range(3)} | {"100% [b]?/a.PNG": face(1)}
    source = folder(photos | dict.fromkeys(junk, "junk") | {"notes.txt": "hello"})
    first, again = (facegate("import", source, "--cropped", "--json") for _ in range(2))
    assert (first["people"], first["stored"], first["refused"]) == (2, 4, [])
    assert first["skipped"] == [str(source / "notes.txt")]
    assert (again["stored"], again["already_stored"]) == (0, 4)
    assert photo_counts(site) == {"ann": 3, "100% [b]?": 1}


def test_a_flat_folder_names_people_as_any_system_spells_them(facegate, folder, site):
    site.enrol("Zoë", face(0))
    source = folder({unicodedata.normalize("NFD", "Zoë.jpg"): face(0, 1), "j.doe.jpeg": face(1)})
    facegate("import", source, "--cropped")
    assert photo_counts(site) == {"Zoë": 2, "j.doe": 1}


def test_refused_photos_are_listed_as_plain_text_and_the_rest_go_in(facegate, folder, site):
    bad = {"ann/[red]:smile:\x1b.jpg": "no image", "bob/empty.jpg": b"", "unknown/1.png": face(2)}
    source = folder(bad | {"ann/1.png": face(0), "bob/huge.jpg": bytes(32 * 2**20)})
    refused = facegate("import", source, "--cropped", "--json", status=3)["refused"]
    assert {each["file"] for each in refused} == {str(source / name) for name in [*bad, "bob/huge.jpg"]}
    shown = facegate("import", source, "--cropped", status=3)
    assert "[red]:smile:\\x1b.jpg" in shown
    assert all(each["detail"] in shown for each in refused)
    assert photo_counts(site) == {"ann": 1}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"ann.png": "x", "old/bob.png": "x"}, "holds both"),
        ({"sales/ann/1.png": "x"}, "no photos"),
        ({"ann.png": "x", "staff.csv": ROSTER}, "may bar some"),
    ],
)
def test_an_ambiguous_folder_is_refused(facegate, folder, files, cause):
    with pytest.raises(FacegateError, match=cause):
        facegate("import", folder(files))


def test_a_roster_bars_people_before_any_face_is_stored(import_roster, site):
    site.enrol("old", face(3, 1))
    rows = "ann;Ann;007;yes;;pics\\0.png\nbob;;;no;;pics\\1.png\ncy;;;yes;2001-01-01;pics\\2.png\nold;;;no;;pics\\3.png"
    assert import_roster(rows)["records_updated"] == 1
    assert [site.identify(face(person, 5))["decision"] for person in range(4)] == ["match", *["denied"] * 3]
    assert site.identify(face(0, 5))["badge"] == "007"
    acts = [event["type"] for event in sorted(site.items("/v1/events", type="subject"), key=lambda each: each["id"])]
    assert sorted(acts[1:5]) == [*["subject.created"] * 3, "subject.updated"]
    assert acts[5:] == ["subject.enrolled"] * 4

    again = import_roster(rows, key=site.with_key("enroll").key)
    assert (again["records_updated"], again["stored"], again["already_stored"]) == (0, 0, 4)


def test_a_fault_on_the_last_line_changes_nothing(import_roster, site):
    with pytest.raises(FacegateError, match="line 3"):
        import_roster("ann;;;yes;;pics/0.png\nbob;;;maybe;;pics/1.png")
    assert site.items("/v1/subjects") == []


def test_no_photo_is_sent_for_someone_who_could_not_be_barred(import_roster, site):
    site.post("/v1/subjects", json={"id": "ann"})
    summary = import_roster("ann;;;no;;pics/0.png\nbob;;;yes;;lost.png", key=site.with_key("enroll").key, status=3)
    assert [each["code"] for each in summary["refused"]] == ["role_required", "unreadable_file"]
    assert photo_counts(site) == {"ann": 0, "bob": 0}


def test_a_refused_badge_does_not_hold_up_a_suspension(import_roster, site):
    import_roster("ann;;1;yes;;pics/0.png\nbob;;2;yes;;pics/1.png")
    assert import_roster("bob;;1;no;;pics/1.png", status=3)["refused"][0]["code"] == "badge_taken"
    assert site.identify(face(1, 5))["decision"] == "denied"


@pytest.mark.parametrize("maker", ["a folder", "Finder", "Explorer"])
def test_a_workbook_finds_its_photos_by_id(facegate, folder, site, maker):
    photos = {"Zoë.png": face(0), "007.png": face(1), "007_2.png": face(1, 1), "left.png": face(2)}
    of_finder = {unicodedata.normalize("NFD", f"pics/{name}"): image for name, image in photos.items()}
    of_finder |= {"pics/": "", "pics/.DS_Store": "junk", "__MACOSX/pics/._007.png": "junk"}
    given = {
        "a folder": {f"pics/{name}": image for name, image in photos.items()},
        "Finder": {"pics": zipped(of_finder, flagged=False)},
        "Explorer": {"pics": zipped(photos, "cp437", flagged=False)},
    }[maker]
    place = folder(given | {"staff.xlsx": workbook([["Staff"], ["Employee No", "Name"], ["Zoë"], ["007", "Jim"]])})
    command = ("import", place / "staff.xlsx", "--photos", place / "pics", "--cropped")

    shown = facegate(*command, "--dry-run")
    assert all(words in shown for words in ("Employee No  id", "create  name: Jim", "007_2.png", "2 new", "3 photos"))
    assert photo_counts(site) == {}
    summary = facegate(*command, "--json")
    assert [each["file"].removeprefix("pics/") for each in summary["unmatched_photos"]] == ["left.png"]
    assert (photo_counts(site), site.who(face(0, 1))) == ({"Zoë": 1, "007": 2}, "Zoë")


def test_a_zip_is_imported_as_its_folder_or_by_the_roster_in_it(facegate, folder, site):
    place = folder(
        {
            "photos.zip": zipped({"all/ann/1.png": face(0), "all/bob/1.png": face(1), "__MACOSX/all/._ann": "junk"}),
            "both.zip": zipped(
                {"hr/staff.csv": "id,active,consent\ncy,no,yes\ndi,yes,", "hr/cy.png": face(2), "hr/di.png": face(3)}
            ),
        }
    )
    facegate("import", place / "photos.zip", "--cropped")
    facegate("import", place / "both.zip", "--cropped")
    assert photo_counts(site) == {"ann": 1, "bob": 1, "cy": 1, "di": 0}
    assert site.identify(face(2, 1))["decision"] == "denied"

    site.delete("/v1/subjects/ann")
    assert "Skipped, as they were erased:\n  ann" in facegate("import", place / "photos.zip", "--cropped")
    assert "ann" not in photo_counts(site)
    facegate("import", place / "photos.zip", "--cropped", "--reinstate")
    assert photo_counts(site)["ann"] == 1


def test_a_sync_from_the_command_line_stops_until_told(facegate, folder, site):
    place = folder({"may.csv": "id\nann\nbob", "june.csv": "Ref,Last Day,Room\nann,31/01/2030,4"})
    facegate("import", place / "may.csv")
    command = ("import", place / "june.csv", "--sync", "--map", "Ref=id", "--map", "Last Day=valid_until", "--json")
    with pytest.raises(FacegateError, match="Room"):
        facegate(*command)
    for dry_run in ([], ["--dry-run"]):
        with pytest.raises(FacegateError, match="--max-suspensions 1"):
            facegate(*command, "--ignore", "Room", *dry_run)
    summary = facegate(*command, "--ignore", "Room", "--max-suspensions", 1, "--timezone", "Asia/Tokyo")
    assert (summary["suspended"], summary["records_updated"]) == (["bob"], 1)
    assert site.read("/v1/subjects/ann")["valid_until"] == "2030-01-31T15:00:00Z"


@pytest.mark.parametrize("known_before", [False, True])
def test_an_import_does_not_bring_back_someone_erased_meanwhile(facegate, folder, site, monkeypatch, known_before):
    if known_before:
        site.enrol("ann", face(0, 20))
    source = folder({f"ann/{photo:02}.png": face(0, photo) for photo in range(4)})

    def erase_then_read(file):
        if file.name == ("00.png" if known_before else "03.png"):
            assert site.delete("/v1/subjects/ann").status_code == 204
        return file.read_bytes()

    monkeypatch.setattr("app.addons.roster.sending.read_entry", erase_then_read)
    summary = facegate("import", source, "--cropped", "--json", status=3)
    assert {each["code"] for each in summary["refused"]} == {"subject_not_found"}
    assert photo_counts(site) == {}


def test_photo_cells_find_their_files_whatever_the_case_or_accents(facegate, folder, site):
    zoe = unicodedata.normalize("NFD", "Zoë")
    roster = "id,Photo 1,Photo 2\ne1,zoë\\a.png,.\\b.png\ne1,lost.png,\ne2,Set,"
    files = {f"{zoe}/A.PNG": face(0), "b.png": face(0, 1), "set/1.png": face(1), "set/2.png": face(1, 1)}
    command = ("import", folder(files | {"staff.csv": roster}) / "staff.csv", "--cropped", "--json")
    first, second = facegate(*command, "--dry-run", status=3)["people"]
    assert [len(each) for each in (first["photos"], first["missing_photos"], second["photos"])] == [2, 1, 2]
    assert [each["code"] for each in facegate(*command, status=3)["refused"]] == ["unreadable_file"]
    assert photo_counts(site) == {"e1": 2, "e2": 2}


def test_a_suspension_and_a_deleted_photo_stay_until_they_are_reinstated(import_roster, site):
    import_roster(row := "ann;;;yes;;pics/0.png")
    [photo] = site.items("/v1/subjects/ann/images")
    site.delete(f"/v1/subjects/ann/images/{photo['id']}").raise_for_status()
    assert [each["code"] for each in import_roster(row)["warnings"]] == ["photo_deleted"]
    site.edit("ann", active=False)
    assert import_roster(row, status=3)["refused"][0]["code"] == "suspended"
    assert (photo_counts(site), site.read("/v1/subjects/ann")["active"]) == ({"ann": 0}, False)
    assert import_roster(row, "--reinstate")["stored"] == 1
    assert site.who(face(0, 5)) == "ann"


def test_someone_from_a_folder_is_a_leaver_once_a_roster_has_listed_them(facegate, folder, site):
    place = folder({"pics/ann.png": face(0), "pics/bob.png": face(1), "may.csv": "id\nann\ncy", "june.csv": "id\ncy"})
    facegate("import", place / "pics", "--cropped")
    facegate("import", place / "may.csv")
    assert facegate("import", place / "june.csv", "--sync", "--max-suspensions", 1, "--json")["suspended"] == ["ann"]
    assert (site.who(face(0, 1)), site.who(face(1, 1))) == (None, "bob")


def test_dates_are_in_this_machines_zone_if_no_door_has_one(facegate, folder, site, monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Asia/Tokyo")
    monkeypatch.setattr("app.addons.roster.sending.PACKED_FROM_BYTES", 1)
    roster = folder({"staff.csv": "id,valid_until\nann,2030-01-31"}) / "staff.csv"
    assert "read in Asia/Tokyo" in facegate("import", roster, "--dry-run")
    facegate("import", roster)
    assert site.read("/v1/subjects/ann")["valid_until"] == "2030-01-31T15:00:00Z"
