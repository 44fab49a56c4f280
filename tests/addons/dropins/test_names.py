"""On the drop-in routes a name's case does not count, and a misplaced option is refused."""

from tests.generated_faces import face
from tests.servers import expect


def test_compreface_names_ignore_case(site, compreface):
    client = compreface(site)
    site.enrol("Çarl", face(0))
    added = client.post("/faces", params={"subject": "çARL", "detect_faces": False}, files={"file": face(0, 1)})
    assert added.json()["subject"] == "Çarl"
    assert client.get("/faces", params={"subject": "çarl"}).json()["total_elements"] == 2
    assert client.post("/subjects", json={"subject": "ÇARL"}).json()["code"] == 43
    assert client.put("/subjects/çarl", json={"subject": "ÇArl"}).json() == {"updated": True}
    assert site.who(face(0, 2)) == "ÇArl"
    assert client.delete("/faces", params={"subject": "çarl"}).json() == {"deleted": 2}
    assert site.who(face(0, 2)) is None
    assert client.delete("/subjects/çarl").json() == {"subject": "ÇArl"}


def test_two_ids_that_differ_in_case_are_not_mixed_up(site, compreface):
    client = compreface(site)
    site.enrol("Carl", face(0))
    site.enrol("CARL", face(1))
    assert client.delete("/subjects/carl").status_code == 409
    assert client.delete("/subjects/CARL").status_code == 200
    assert (site.who(face(0, 1)), site.who(face(1, 1))) == ("Carl", None)


def test_deepstack_names_ignore_case(site):
    site.enrol("Carl", face(0))
    expect(site.post("/v1/vision/face/delete", data={"userid": "carl"}), 200)
    assert site.who(face(0, 1)) is None


def test_a_misplaced_name_erases_nobody(site, compreface):
    site.enrol("ann", face(0))
    client = compreface(site)
    for path, sent in [
        ("/faces", {"params": {"subjct": "bob"}}),
        ("/faces", {"params": {"person": "bob"}}),
        ("/faces", {"data": {"subject": "bob"}}),
        ("/subjects", {"params": {"subject": "bob"}}),
        ("/subjects/ann", {"params": {"galery": "annex"}}),
    ]:
        assert client.request("DELETE", path, **sent).json()["code"] == 26, sent
    assert site.who(face(0, 1)) == "ann"
