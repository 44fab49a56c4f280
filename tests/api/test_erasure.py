import base64

import numpy as np
from sqlalchemy import select

from app.storage.tables import metadata
from tests.durability.consistency import database_of
from tests.generated_faces import face
from tests.servers import eventually, expect

PERSON = {
    "id": "erase-this-id",
    "name": "Erase This Name",
    "badge": "erase-this-badge",
    "metadata": {"a": "erase-meta"},
}


def traces_of(site, subject):
    """Pieces of all that is stored about a person, short enough to lie within one page of the file."""
    export = site.read(f"/v1/subjects/{subject}/export")
    traces = [np.array(export["templates"]["classic"], "<f4").tobytes()[:32]]
    for image in export["images"]:
        traces += [np.array(image["vectors"]["classic"], "<f4").tobytes()[:32], image["upload_sha256"].encode()]
        traces += [base64.b64decode(image["jpeg"])[-64:], base64.b64decode(image["crops"]["classic"])[2000:2064]]
    return traces


def stored_bytes(server):
    """SQLite's files as they lie on disk, or every value in Postgres."""
    if not server.settings.get("database_url"):
        return b"".join(file.read_bytes() for file in server.data_dir.glob("facegate.db*"))
    with database_of(server) as database, database.read() as connection:
        values = [
            value for table in metadata.sorted_tables for row in connection.execute(select(table)) for value in row
        ]
    return b"".join(value if isinstance(value, bytes) else str(value).encode() for value in values)


def test_erasing_a_person_leaves_no_trace_and_keeps_serving_the_rest(site):
    for person in range(50, 53):
        site.enrol(f"p{person}", face(person, 0), face(person, 1))
    untouched = site.train(method="template")
    expect(site.post("/v1/subjects", json=PERSON), 201)
    site.enrol(PERSON["id"], face(55, 10), face(55, 11))
    kernel = site.train(method="kplsr", features="pixels")
    assert site.who(face(55, 2)) == PERSON["id"]
    traces = [*traces_of(site, PERSON["id"]), b"erase-this", b"Erase This", b"erase-meta"]
    before, events = stored_bytes(site.server), site.items("/v1/events")
    assert sum(trace in before for trace in traces) >= len(traces) - 1, "the search must be able to find them"

    expect(site.delete(f"/v1/subjects/{PERSON['id']}"), 204)
    after = stored_bytes(site.server)
    assert [trace for trace in traces if trace in after] == []
    assert (site.who(face(55, 2)), site.who(face(51, 2))) == (None, "p51")
    assert {event["id"] for event in events} < {event["id"] for event in site.items("/v1/events")}
    assert "erase-this" not in site.server.log

    assert site.read(f"/v1/models/{kernel['id']}")["erased"]
    expect(site.post(f"/v1/models/{kernel['id']}/activate"), 409, "model_erased")
    expect(site.post("/v1/identify", content=face(55), params={"model": kernel["id"]}), 409, "model_erased")

    retrained = site.read(f"/v1/models/{site.await_jobs()[0]['result']['model_id']}")
    assert (retrained["method"], retrained["active"], retrained["trained_on"]["subjects"]) == ("kplsr", True, 3)
    expect(site.post(f"/v1/models/{untouched['id']}/activate"), 200)
    assert site.who(face(55, 2)) is None


def test_erasing_a_photo_takes_it_out_of_the_template_and_the_models(site):
    site.enrol("ann", face(0))
    mistake = site.enrol("ann", face(1), force=True)["photos"][0]["image_id"]
    model = site.train(method="template")
    assert site.who(face(1, 1)) == "ann"

    expect(site.delete(f"/v1/subjects/ann/images/{mistake}"), 204)
    assert (site.who(face(1, 1)), site.who(face(0, 1))) == (None, "ann")
    assert site.read(f"/v1/models/{model['id']}")["erased"]

    expect(site.delete(f"/v1/subjects/ann/images/{site.read('/v1/subjects/ann')['first_image_id']}"), 204)
    assert site.who(face(0, 1)) is None
    assert site.verify(face(0, 1), subject="ann")["decision"] == "unknown"


def test_erasing_a_gallery_leaves_no_trace(site):
    site.enrol("gallery-resident", face(56, 10))
    site.identify(face(56, 1))
    traces = [*traces_of(site, "gallery-resident"), b"gallery-resident"]
    expect(site.delete(f"/v1/galleries/{site.gallery}"), 204)
    eventually(lambda: not any(map(stored_bytes(site.server).__contains__, traces)), seconds=20)
    assert [event["subject"] for event in site.items("/v1/events", type="recognition")] == [None]


def test_probes_are_never_stored(sqlite_server):
    site = sqlite_server.new_site()
    site.enrol("ann", face(0))
    probe = face(0, 77) + b"trailing marker" * 200_000  # past the size at which uploads are commonly spooled
    assert expect(site.post("/v1/identify", files={"photo": probe}), 200)["subject"] == "ann"
    stored = stored_bytes(site.server)
    assert probe[1000:1032] not in stored
    assert b"trailing marker" not in stored
