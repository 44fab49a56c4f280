"""The state of each door's OSDP lines, as the process that owns a line last stored it, and their install mode."""

from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Connection, insert, select, update

from app.addons.doors.events import LineDetails, log_event
from app.addons.doors.panels.settings import Side
from app.addons.doors.settings import Door
from app.addons.doors.tables import doors, line_states
from app.clock import now
from app.errors import Conflict
from app.services.common.callers import SERVICE, Caller
from app.services.common.fields import Record
from app.storage.database import Database

INSTALL_TIME = timedelta(minutes=2)


class LineHealth(Record):
    status: Literal["connecting", "online", "offline", "installing"] = "connecting"
    """`online` means that the secure channel is up."""
    cause: str | None = Field(None, examples=[None])
    """Why it is offline."""
    changed_at: datetime | None = None


def is_installing(state: Any) -> bool:
    """`state` is a row of `line_states`, or None."""
    return bool(state and state.install_until and state.install_until > now())


def line_health(connection: Connection, door: Door, side: Side) -> LineHealth | None:
    if side not in door.osdp_devices:
        return None
    state = connection.execute(select(line_states).filter_by(door_id=door.id, side=side)).first()
    if is_installing(state):
        return LineHealth(status="installing")
    return LineHealth.model_validate(state._asdict() if state else {})


def start_install(database: Database, caller: Caller, door: Door, side: Side) -> None:
    if side not in door.osdp_devices:
        raise Conflict("no_line", f"The door {door.name} has no OSDP {side}. Set that first.")
    with database.write() as connection:
        _set(connection, door, side, install_until=now() + INSTALL_TIME)
        log_event(connection, caller, "door.install_started", door, details=LineDetails(device=side))


def record_health(database: Database, door: Door, side: Side, before: Any, cause: str | None) -> None:
    """Store that a line is offline for `cause`, or online. One outage is one event, with its first cause."""
    status = "offline" if cause else "online"
    if is_installing(before):
        if cause is None:  # the device has the door's own key
            with database.write() as connection:
                _set(connection, door, side, install_until=None)
    elif not before or before.status != status:
        with database.write(durable=False) as connection:
            was_online = not cause or bool(before and before.was_online)
            _set(connection, door, side, status=status, cause=cause, changed_at=now(), was_online=was_online)
            details = LineDetails(device=side, cause=cause) if cause else LineDetails(device=side)
            log_event(connection, SERVICE, f"line.{status}", door, details=details)
    elif before.cause != cause:
        with database.write(durable=False) as connection:
            _set(connection, door, side, cause=cause)


def _set(connection: Connection, door: Door, side: Side, **values: object) -> None:
    if not connection.scalar(select(doors.c.id).filter_by(id=door.id).with_for_update(key_share=True)):
        return
    if not connection.execute(update(line_states).filter_by(door_id=door.id, side=side).values(values)).rowcount:
        new = {"door_id": door.id, "side": side, "status": "connecting", "changed_at": now()}
        connection.execute(insert(line_states).values(new | values))
