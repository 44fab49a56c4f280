"""The events of doors. Details remain after an erasure, so they must never identify a person."""

from datetime import timedelta
from typing import Any, Literal, NotRequired

from sqlalchemy import Connection, func, select
from typing_extensions import TypedDict

from app.addons.doors.panels.settings import Side
from app.addons.doors.settings import Door
from app.clock import now
from app.services.activity import audit
from app.services.activity.event_types import NoDetails
from app.services.common.callers import SERVICE, Caller
from app.services.common.fields import Reason
from app.services.state.gallery import find_gallery
from app.storage.tables import events
from app.vision.liveness import LivenessResult


class ApproachDetails(TypedDict):
    """One approach to a door: how many frames were judged, and whether a badge was shown.

    `by` says how the event's person is known: with `badge`, they are only its holder, and may not have been there.
    `cause` says what was wrong with the picture, or with a reader's card. A `doubtful` face is probably none.
    """

    reason: Reason | None
    frames: int
    with_badge: bool
    liveness: NotRequired[LivenessResult]
    by: NotRequired[Literal["face", "badge", "both"]]
    cause: NotRequired[str]
    doubtful: NotRequired[bool]


class TailgatingDetails(TypedDict):
    """The grant during which someone else was in view, and why the door would refuse them."""

    event_id: int
    reason: Reason


class OpenedDetails(TypedDict):
    """For how long, if that was asked."""

    seconds: NotRequired[float]


class GapDetails(TypedDict):
    """How long no server was deciding."""

    seconds: int


class OfflineDetails(TypedDict):
    """Why the camera gives no frames, and the fingerprint of a certificate that is not trusted."""

    cause: str
    fingerprint: NotRequired[str]


class OnlineDetails(TypedDict):
    """For how long the camera was offline, or read by no server."""

    seconds: NotRequired[int]


class LineDetails(TypedDict):
    """Which of the door's OSDP devices it is, and why it is offline."""

    device: Side
    cause: NotRequired[str]


class RelayDetails(TypedDict):
    """Why the relay failed, and the event that it was fired for. `fingerprint` is of an untrusted certificate."""

    cause: str
    event_id: int
    fingerprint: NotRequired[str]


class AlertDetails(TypedDict):
    """So many refusals came within so many seconds."""

    refusals: int
    seconds: int


class FieldsDetails(TypedDict):
    """The names of the fields that were set."""

    fields: list[str]


DETAILS: dict[str, type] = {
    "door.granted": ApproachDetails,
    "door.refused": ApproachDetails,
    "door.tailgating": TailgatingDetails,
    "door.opened": OpenedDetails,
    "door.locked_down": NoDetails,
    "door.lockdown_lifted": NoDetails,
    "door.gap": GapDetails,
    "door.install_started": LineDetails,
    "door.relay_failed": RelayDetails,
    "door.alert": AlertDetails,
    "door.created": NoDetails,
    "door.updated": FieldsDetails,
    "door.deleted": NoDetails,
    "camera.offline": OfflineDetails,
    "camera.online": OnlineDetails,
    "line.offline": LineDetails,
    "line.online": LineDetails,
}
SHORT_LIVED = ("door.granted", "door.refused", "door.opened")


def log_event(connection: Connection, caller: Caller, event_type: str, door: Door, **more: Any) -> int:
    """`audit.record`, for an event at `door`."""
    return audit.record(connection, caller, event_type, find_gallery(connection, door.gallery), door=door.name, **more)


def alert_if_due(connection: Connection, door: Door) -> None:
    """Call it after logging a refusal. The refusals before an alert do not count, nor do things that are no face."""
    if (alert := door.policy.alert) is None:
        return
    recent = (events.c.door == door.name) & (events.c.time >= now() - timedelta(seconds=alert.seconds))
    last_alert = connection.scalar(select(func.max(events.c.id)).where(recent, events.c.type == "door.alert")) or 0
    is_somebody = events.c.subject_id.is_not(None) | events.c.details["doubtful"].as_boolean().is_not(True)
    since = select(func.count()).where(recent, events.c.type == "door.refused", events.c.id > last_alert, is_somebody)
    if (refusals := connection.execute(since).scalar_one()) >= alert.refusals:
        details = AlertDetails(refusals=refusals, seconds=alert.seconds)
        log_event(connection, SERVICE, "door.alert", door, details=details)
