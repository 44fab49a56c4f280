"""Every act leaves an event that its gallery's admins and webhooks get."""

import json

from sqlalchemy import select

from app.storage.tables import webhooks
from tests.api.test_webhooks import settled, subscribe
from tests.durability.consistency import database_of
from tests.generated_faces import face
from tests.receivers import Receiver
from tests.servers import eventually, expect


def types(receiver):
    return [json.loads(body)["type"] for _, body in receiver.received]


def test_a_gallery_hears_of_its_keys_and_webhooks(site):
    admin, key = site.with_key("admin", gallery=site.gallery), site.with_key("identify", gallery=site.gallery)
    expected = ["key.revoked", "webhook.updated", "webhook.deleted"]
    with Receiver() as receiver:
        _, other = subscribe(site, receiver, "model")
        _, path = subscribe(site, receiver, *expected)
        expect(site.delete(f"/v1/keys/{key.read('/v1/whoami')['id']}"), 204)
        expect(site.patch(other, json={"enabled": False}), 200)
        expect(site.delete(other), 204)
        settled(site, path)
    assert types(receiver) == expected
    assert [each["type"] for each in admin.items("/v1/events")[2::-1]] == expected


def test_a_gallery_s_webhook_hears_of_its_deletion_and_of_nothing_later(site):
    with Receiver(500, 200) as receiver:
        hook, path = subscribe(site, receiver)
        expect(site.delete(f"/v1/galleries/{site.gallery}"), 204)
        expect(site.get(path), 404, "webhook_not_found")
        expect(site.post("/v1/galleries", json={"name": site.gallery}), 201)
        with database_of(site.server) as database, database.read() as connection:
            eventually(lambda: connection.execute(select(webhooks).filter_by(id=hook["id"])).all() == [])
    assert types(receiver) == ["gallery.deleted"] * 2


def test_an_unknown_badge_or_id_on_verify_is_logged_without_it(site):
    door = site.with_key("identify", name="north door")
    for claim in ("badge", "subject"):
        expect(door.post("/v1/verify", content=face(0), params={claim: "4217-x"}), 404, "subject_not_found")
        event = site.items("/v1/events")[0]
        assert (event["type"], event["key_name"]) == ("recognition.unknown", "north door")
        assert event["details"] == {"mode": "verify", "not_found": claim}
    assert "4217-x" not in site.get("/v1/events").text
    expect(site.post("/v1/verify", content=face(0), params={"badge": "1", "dry_run": True}), 404)
    assert site.items("/v1/events")[0]["type"] == "photo.tried"


def test_viewing_a_portrait_is_logged(site):
    image_id = site.enrol("ann", face(0))["photos"][0]["image_id"]
    site.read(f"/v1/subjects/ann/images/{image_id}")
    expect(site.get(f"/v1/subjects/ann/images/{image_id + 1}"), 404, "image_not_found")
    [event] = site.items("/v1/events", type="photo.viewed")
    assert (event["subject"], event["key_name"], event["details"]) == ("ann", "admin", {"image_id": image_id})
