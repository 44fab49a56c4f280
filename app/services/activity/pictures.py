"""The pictures that a door keeps of approaches, if it is told to."""

from collections import Counter
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, insert, select

from app.clock import now
from app.errors import NotFound
from app.services.activity import audit
from app.services.activity.event_types import ViewedDetails
from app.services.activity.events import Event
from app.services.common.callers import Caller
from app.services.state.gallery import Gallery, find_gallery
from app.storage import scrubbing
from app.storage.cipher import Cipher
from app.storage.database import Database
from app.storage.tables import galleries, pictures, subjects
from app.vision.face import Face
from app.vision.imaging.picture import cut_portrait


def keep_picture(
    connection: Connection, cipher: Cipher, days: float, gallery: Gallery, event_id: int, face: Face, owner: int | None
) -> None:
    """Store the face with a margin. It is exported and erased with the subject `owner`."""
    if face.picture and face.detection:
        connection.execute(
            insert(pictures).values(
                event_id=event_id,
                gallery_id=gallery.id,
                subject_id=select(subjects.c.id).filter_by(id=owner).scalar_subquery(),
                expires_at=now() + timedelta(days=days),
                jpeg=cipher.seal(cut_portrait(face.picture, face.detection).jpeg),
            )
        )


def view_picture(database: Database, caller: Caller, event: Event) -> bytes:
    """The JPEG of an event that `caller` may read. The viewing is logged first."""
    kept = select(pictures).filter_by(event_id=event.id).where(pictures.c.expires_at > now())
    with database.write() as connection:
        row = connection.execute(kept).first()
        if row is None or event.gallery is None:
            raise NotFound("image_not_found", "This event has no picture, or it has expired.")
        gallery, details = find_gallery(connection, event.gallery), ViewedDetails(event_id=event.id)
        audit.record(
            connection, caller, "photo.viewed", gallery, door=event.door, subject_id=row.subject_id, details=details
        )
    return database.cipher.open(row.jpeg)


def purge_pictures(database: Database, moment: datetime) -> None:
    """Delete one batch of the pictures that have expired by `moment`, and log that."""
    expired = select(pictures.c.event_id).where(pictures.c.expires_at <= moment).limit(500)
    with database.read() as connection:
        if connection.scalar(expired.limit(1)) is None:
            return
    with database.write() as connection:
        names = {row.id: row.name for row in connection.execute(select(galleries.c.id, galleries.c.name))}
        going = delete(pictures).where(pictures.c.event_id.in_(expired)).returning(pictures.c.gallery_id)
        audit.record_purge(connection, "pictures", Counter(map(names.get, connection.scalars(going))), moment)
    scrubbing.empty_log(database)
