"""Doors: from an approach to an open lock.

`settings` and `doors` hold a door's record, and `rules` says who may pass when. `entry` runs an attempt, `outcome`
judges it, and `locks` fires the relay. `cameras`, `panels` (OSDP) and `publisher` (MQTT) serve what stays connected.
"""

from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Connection, delete, select

from app.addons.contract import Addon
from app.addons.doors import events, restoring, routes, tables
from app.addons.doors.cameras.command import camera
from app.addons.doors.container import running
from app.addons.doors.panels.settings import SerialSettings
from app.errors import Conflict
from app.services.state.gallery import Gallery
from app.services.state.hooks import Hooks
from app.services.state.restrictions import Kept
from app.storage.tables import galleries


class DoorHooks(Hooks):
    def gallery_of_door(self, connection: Connection, door: str) -> str | None:
        found = select(galleries.c.name).join(tables.doors).where(tables.doors.c.name == door)
        name: str | None = connection.scalar(found)
        return name

    def before_deleting(self, connection: Connection, gallery: Gallery) -> None:
        if names := sorted(connection.scalars(select(tables.doors.c.name).filter_by(gallery_id=gallery.id))):
            detail = f"The gallery {gallery.name} has doors: {', '.join(names)}. Delete them first."
            raise Conflict("gallery_has_doors", detail)

    def kept(self) -> Sequence[Kept]:
        return restoring.KEPT

    def after_restore(self, connection: Connection) -> None:
        for passing in (tables.camera_states, tables.badge_requests, tables.line_states, tables.card_reads):
            connection.execute(delete(passing))

    def time_zones(self, connection: Connection, gallery: Gallery) -> set[str]:
        policies = connection.scalars(select(tables.doors.c.policy).filter_by(gallery_id=gallery.id))
        return {policy["timezone"] for policy in policies if policy.get("timezone")}


ADDON = Addon(
    name="doors",
    routers=[routes.router],
    commands={"camera": camera},
    events=events.DETAILS,
    short_lived=events.SHORT_LIVED,
    console=Path(__file__).parent / "console",
    settings=SerialSettings,
    running=running,
    hooks=DoorHooks(),
)
