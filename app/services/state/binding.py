"""What a key or a webhook is limited to: nothing, a gallery, or one door of a gallery."""

from sqlalchemy import Connection, select

from app.errors import Invalid, NotFound
from app.services.state.gallery import Gallery, lock_gallery
from app.storage.tables import doors, galleries


def lock_binding(connection: Connection, gallery: str | None, door: str | None) -> tuple[Gallery | None, int | None]:
    """The locked gallery and the door's id. A door implies its gallery."""
    if door is None:
        return lock_gallery(connection, gallery) if gallery else None, None
    row = connection.execute(select(doors.c.id, galleries.c.name).join(galleries).where(doors.c.name == door)).first()
    if row is None:
        raise door_not_found(door)
    if gallery not in (None, row.name):
        raise Invalid("invalid_request", f"gallery: the door {door} belongs to the gallery {row.name}.")
    return lock_gallery(connection, row.name), row.id


def door_not_found(name: str) -> NotFound:
    return NotFound("door_not_found", f"There is no door named {name}. GET /v1/doors lists them.")
