"""Searching and sorting people."""

from tests.generated_faces import face
from tests.servers import expect

PEOPLE = {"e-3": "Émilie Müller", "E-4": "Анна Петрова", "e-1": "Zoë O’Neil", "e-2": "Łukasz Weiß", "f_5%": None}


def add_people(site):
    for subject, name in PEOPLE.items():
        expect(site.post("/v1/subjects", json={"id": subject, "name": name}), 201)


def found(site, text):
    return [each["id"] for each in site.items("/v1/subjects", q=text)]


def test_search_ignores_case_accents_and_word_order(site):
    add_people(site)
    searches = {
        "e-3": ["émilie", "emilie", "MÜLLER", "müller", "Muller, Emilie"],
        "E-4": ["петрова", "ПЕТРОВА анна", "e-4"],
        "e-1": ["zoe o'neil"],
        "e-2": ["lukasz weiss"],
        "f_5%": ["%", "_"],
    }
    for subject, texts in searches.items():
        assert [found(site, text) for text in texts] == [[subject]] * len(texts)
    assert found(site, "emilie петрова") == found(site, ",") == []


def test_search_follows_every_kind_of_change(site):
    site.enrol("Søren", face(0))
    assert found(site, "soren") == ["Søren"]
    site.edit("Søren", id="s-1", name="Ève", badge="007")
    assert (found(site, "soren"), found(site, "007 eve S-1")) == ([], ["s-1"])
    site.enrol("other", face(1))
    expect(site.put("/api/v1/recognition/subjects/s-1", json={"subject": "other"}), 200)
    assert found(site, "eve 007") == ["other"]


def test_every_order_is_paged_by_its_cursor(site):
    add_people(site)
    orders = {
        "oldest": list(PEOPLE),
        "newest": list(PEOPLE)[::-1],
        "id": ["e-1", "e-2", "e-3", "E-4", "f_5%"],
        "name": ["e-3", "f_5%", "e-2", "e-1", "E-4"],
    }
    for sort, expected in orders.items():
        pages = [site.read("/v1/subjects", sort=sort, limit=2)]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(site.read("/v1/subjects", sort=sort, limit=2, cursor=cursor))
        assert [each["id"] for page in pages for each in page["items"]] == expected

    cursor = site.read("/v1/subjects", sort="name", limit=1)["next_cursor"]
    expect(site.delete("/v1/subjects/e-3"), 204)
    expect(site.get("/v1/subjects", params={"sort": "name", "cursor": cursor}), 409, "cursor_gone")
