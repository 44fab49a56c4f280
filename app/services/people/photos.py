"""A person's stored photos and learnt faces, and the export of everything that is held about them."""

import base64
import io
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from html import escape
from typing import Any, TypeVar

from pydantic import ConfigDict
from sqlalchemy import Connection, Table, select

from app.clock import now
from app.services.activity import audit
from app.services.activity.event_types import ViewedDetails
from app.services.activity.events import ALL_EVENTS, Event, EventFilter, Events, seen_by, to_event
from app.services.common.callers import Caller
from app.services.common.fields import Record
from app.services.common.paging import Page, page
from app.services.people.erasure import image_not_found
from app.services.people.listing import InOneGallery
from app.services.people.subjects import Subject, read_subject
from app.services.state.gallery import find_gallery
from app.services.state.hooks import Hooks
from app.services.state.subject import find_subject
from app.storage.codec import unpack_vectors
from app.storage.database import Database
from app.storage.tables import (
    artefacts,
    events,
    extractions,
    findings,
    learned_faces,
    models,
    photos,
    pictures,
    templates,
)

P = TypeVar("P", bound=Record)

_INDEX_HTML = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>What Facegate holds about {who}</title>
<style>
body {{ font: 1rem/1.5 system-ui; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }}
th, td {{ text-align: left; vertical-align: top; padding: 0.1rem 1rem 0.1rem 0 }}
figure {{ display: inline-block; margin: 0 1rem 1rem 0 }} img {{ height: 10rem }}
</style>
<h1>What Facegate holds about {who}</h1>
<p>Exported on {time}. Times are in UTC. <a href="data.json">data.json</a> has all of this for a program to read, with
the numbers that were computed from the face in order to recognise it.</p>
<h2>Record</h2>{record}
<h2>Photos</h2>{photos}
<h2>Events</h2><p>Also as a spreadsheet, with every detail: <a href="events.csv">events.csv</a></p>
<table><tr><th>Time<th>What<th>Door<th>By<th>Changes{events}</table>
"""


class Photo(Record):
    id: int
    created_at: datetime


class ExportedPhoto(Photo):
    jpeg: str
    """In base64."""
    framing: dict[str, Any]
    upload_sha256: str
    vectors: dict[str, list[float]]
    """By pipeline."""
    crops: dict[str, str]
    """By pipeline: 64 rows of 64 grey bytes, in base64."""


class LearnedFace(Photo):
    expires_at: datetime


class LearnedExport(LearnedFace):
    vector: list[float]


class Export(Record):
    """Add-ons add fields of their own."""

    model_config = ConfigDict(extra="allow")

    gallery: str
    subject: Subject
    synced: dict[str, Any] | None = None
    """What a roster or a directory last said about them."""
    images: list[ExportedPhoto]
    learned: list[LearnedExport] = []
    templates: dict[str, list[float]]
    """By pipeline."""
    models: list[int]
    """The ids of the stored models that were trained on their photos."""
    findings: list[str] = []
    """The kinds of finding in which the gallery's latest examination lists them."""
    events: list[Event]
    pictures: dict[int, str] = {}
    """The pictures that doors kept of them, by event: JPEG in base64."""
    other_pictures: dict[str, str] = {}
    """Such as learnt faces, or a photo that awaits approval: JPEG in base64."""


@dataclass(frozen=True)
class Photos:
    database: Database
    hooks: Sequence[Hooks] = ()

    def page(self, caller: Caller, external_id: str, query: InOneGallery) -> Page[Photo]:
        return self._page(caller, external_id, query, photos, Photo)

    def learned(self, caller: Caller, external_id: str, query: InOneGallery) -> Page[LearnedFace]:
        return self._page(caller, external_id, query, learned_faces, LearnedFace)

    def jpeg(
        self, caller: Caller, gallery_name: str | None, external_id: str, row_id: int, *, learned: bool = False
    ) -> bytes:
        """The portrait of a photo, or of a learnt face. The viewing is logged first."""
        table = learned_faces if learned else photos
        with self.database.write(durable=False) as connection:
            gallery = find_gallery(connection, caller.gallery_for(gallery_name))
            subject = find_subject(connection, gallery, external_id)
            sealed = connection.scalar(select(table.c.jpeg).filter_by(id=row_id, subject_id=subject.id))
            if sealed is None:
                raise image_not_found(row_id, "learnt face" if learned else "image")
            details = ViewedDetails(learned_id=row_id) if learned else ViewedDetails(image_id=row_id)
            audit.record(connection, caller, "photo.viewed", gallery, subject_id=subject.id, details=details)
        return self.database.cipher.open(sealed)

    def export(self, caller: Caller, gallery_name: str | None, external_id: str) -> Export:
        cipher = self.database.cipher
        with self.database.snapshot() as connection:
            gallery = find_gallery(connection, caller.gallery_for(gallery_name))
            person = find_subject(connection, gallery, external_id)
            stored, learnt = (
                connection.execute(select(table).filter_by(subject_id=person.id).order_by(table.c.id)).all()
                for table in (photos, learned_faces)
            )
            first_revision = min((photo.revision for photo in stored), default=gallery.revision + 1)
            trained = select(models.c.id).join(artefacts).order_by(models.c.id)
            trained = trained.where(models.c.gallery_id == gallery.id, models.c.revision >= first_revision)
            theirs = select(templates).where(templates.c.subject_id == person.id, templates.c.vector.is_not(None))
            history = ALL_EVENTS.where(events.c.subject_id == person.id).order_by(events.c.id)
            kept = select(pictures).where(pictures.c.subject_id == person.id)
            more_fields: dict[str, Any] = {}
            more_pictures = {f"learned-{face.id}": cipher.open(face.jpeg) for face in learnt}
            for each in self.hooks:
                more_fields |= each.export(connection, cipher, person.id)
                more_pictures |= each.pictures(connection, cipher, person.id)
            export = Export(
                gallery=gallery.name,
                subject=read_subject(connection, gallery, external_id),
                synced=person.synced,
                images=[self._exported(connection, photo) for photo in stored],
                learned=[LearnedExport(**face._asdict() | {"vector": self._numbers(face.vector)}) for face in learnt],
                templates={row.pipeline: self._numbers(row.vector) for row in connection.execute(theirs)},
                models=list(connection.scalars(trained)),
                findings=list(connection.scalars(select(findings.c.kind).filter_by(subject_id=person.id))),
                pictures={row.event_id: self._base64(row.jpeg) for row in connection.execute(kept)},
                other_pictures={name: base64.b64encode(jpeg).decode() for name, jpeg in more_pictures.items()},
                events=[seen_by(caller, to_event(row, cipher)) for row in connection.execute(history)],
                **more_fields,
            )
        with self.database.write() as connection:
            audit.record(connection, caller, "subject.exported", gallery, subject_id=person.id)
        return export

    def export_zip(self, caller: Caller, gallery_name: str | None, external_id: str) -> bytes:
        export = self.export(caller, gallery_name, external_id)
        images = {f"enrolled-{photo.id}": photo.jpeg for photo in export.images}
        images |= {f"event-{event_id}": jpeg for event_id, jpeg in export.pictures.items()} | export.other_pictures
        history = Events(self.database).as_csv(caller, EventFilter(gallery=export.gallery, subject=external_id))
        with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("index.html", _index_html(export, list(images)))
            archive.writestr("events.csv", "".join(history))
            archive.writestr("data.json", export.model_dump_json())
            for name, jpeg in images.items():
                archive.writestr(f"photos/{name}.jpg", base64.b64decode(jpeg))
        return file.getvalue()

    def _page(self, caller: Caller, external_id: str, query: InOneGallery, table: Table, record: type[P]) -> Page[P]:
        with self.database.read() as connection:
            subject = find_subject(connection, find_gallery(connection, caller.gallery_for(query.gallery)), external_id)
            theirs = select(*table.c[*record.model_fields]).filter_by(subject_id=subject.id)
            return page(connection, theirs, table.c.id, query, lambda row: record(**row._asdict()))

    def _exported(self, connection: Connection, photo: Any) -> ExportedPhoto:
        faces = connection.execute(select(extractions).where(extractions.c.photo_id == photo.id)).all()
        return ExportedPhoto(
            id=photo.id,
            created_at=photo.created_at,
            jpeg=self._base64(photo.jpeg),
            framing=photo.framing,
            upload_sha256=photo.digest,
            vectors={face.pipeline: self._numbers(face.vector) for face in faces},
            crops={face.pipeline: self._base64(face.crop) for face in faces},
        )

    def _numbers(self, sealed: bytes) -> list[float]:
        return list(unpack_vectors(self.database.cipher, [sealed])[0].tolist())

    def _base64(self, sealed: bytes) -> str:
        return base64.b64encode(self.database.cipher.open(sealed)).decode()


def _index_html(export: Export, images: Sequence[str]) -> str:
    """`images` are the names of the files in `photos/`."""
    record = export.subject.model_dump(exclude={"etag", "first_image_id"}) | {"gallery": export.gallery}
    figures = (
        f'<figure><img src="photos/{name}.jpg" alt=""><figcaption>{name}</figure>' for name in map(escape, images)
    )
    rows = (
        (each.time, f"{each.type} {each.reason or ''}", each.door, each.key_name, each.changes)
        for each in export.events
    )
    return _INDEX_HTML.format(
        who=_html(export.subject.name or export.subject.id),
        time=_html(now()),
        record=_html(record | (export.model_extra or {})),
        photos="".join(figures) or "<p>None.</p>",
        events="".join("<tr>" + "".join(f"<td>{_html(cell)}" for cell in row) for row in rows),
    )


def _html(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
        case Mapping():
            rows = (f"<tr><th>{_html(name).replace('_', ' ')}<td>{_html(each)}" for name, each in value.items())
            return f"<table>{''.join(rows)}</table>"
        case list():
            return "<br>".join(map(_html, value))
    return escape(str(value))
