"""A badge that is shown with no photo. Any replica takes the request, and the one that reads the camera answers it."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic, sleep

from sqlalchemy import bindparam, delete, insert, select, update

from app.addons.doors.cameras.health import camera_health
from app.addons.doors.entry import Entry
from app.addons.doors.outcome import Attempt, DoorAnswer
from app.addons.doors.tables import badge_requests
from app.clock import now
from app.errors import Unavailable
from app.services.common.callers import Caller
from app.services.state.gallery import find_gallery
from app.services.state.subject import badge_holder
from app.storage.database import Database
from app.storage.tables import subjects

FACE_WAIT = timedelta(seconds=4)  # for the holder to come into view
ANSWER_WAIT = timedelta(seconds=10)  # no relay fires later, since it has five seconds from the last frame
POLL_SECONDS = 0.05

_WITH_BADGE = select(badge_requests, subjects.c.badge).join(subjects)
# Built once, since it is asked several times a second.
_WAITING = _WITH_BADGE.where(
    badge_requests.c.answer.is_(None), badge_requests.c.asked_at > bindparam("since"), subjects.c.badge.is_not(None)
).order_by(badge_requests.c.id)


@dataclass(frozen=True)
class BadgeRequest:
    id: int
    caller: Caller
    badge: str
    dry_run: bool
    deadline: float  # for a face to be seen, by `time.monotonic`


def show_badge(entry: Entry, attempt: Attempt) -> DoorAnswer:
    """Decide on a badge. If a face is needed, it is the one that the door's camera sees within a few seconds."""
    if attempt.badge and attempt.door.camera and entry.needs_face(attempt):
        try:
            if answer := _ask_camera(entry.database, attempt, attempt.badge):
                return answer
        except Unavailable as error:
            if error.code == "camera_offline":
                entry.decide_unseen(attempt)
            raise
    return entry.push(attempt).result()


def _ask_camera(database: Database, attempt: Attempt, badge: str) -> DoorAnswer | None:
    """Wait for the answer of the camera's reader. None if nobody has this badge; Unavailable without a camera."""
    caller, door, dry_run = attempt.caller, attempt.door, attempt.dry_run
    asked_at = caller.asked_at or now()
    with database.write(durable=False) as connection:
        holder = badge_holder(connection, find_gallery(connection, door.gallery), badge)
        if holder is None:
            return None
        if (health := camera_health(connection, door)) and health.status == "offline":
            raise Unavailable("camera_offline", "This door's camera is offline. Send a photo with the badge.")
        connection.execute(delete(badge_requests).where(badge_requests.c.asked_at < now() - 2 * ANSWER_WAIT))
        row = {"door_id": door.id, "subject_id": holder.id, "key_id": caller.logged_key_id, "key_name": caller.key_name}
        new = insert(badge_requests).values(**row, liveness=caller.liveness, dry_run=dry_run, asked_at=asked_at)
        is_this = badge_requests.c.id == connection.execute(new.returning(badge_requests.c.id)).scalar_one()
    try:
        while now() < asked_at + ANSWER_WAIT:
            sleep(POLL_SECONDS)
            with database.read() as connection:
                request = connection.execute(_WITH_BADGE.where(is_this)).first()
            if request and request.answer:
                return DoorAnswer(**request.answer)
            if request is None or request.badge != badge:  # the holder was erased, or lost the badge
                return None
        raise Unavailable("camera_offline", "No server is reading this door's camera. Try again shortly.")
    finally:
        with database.write(durable=False) as connection:
            connection.execute(delete(badge_requests).where(is_this))


def waiting_requests(database: Database) -> dict[int, list[BadgeRequest]]:
    """The requests that have no answer yet, by the id of their door."""
    with database.read() as connection:
        rows = connection.execute(_WAITING, {"since": now() - ANSWER_WAIT}).all()
    by_door = defaultdict(list)
    for row in rows:
        caller = Caller(row.key_id, row.key_name, "admin" if row.dry_run else "identify", liveness=row.liveness)
        deadline = monotonic() + (row.asked_at + FACE_WAIT - now()).total_seconds()
        by_door[row.door_id].append(BadgeRequest(row.id, caller, row.badge, row.dry_run, deadline))
    return by_door


def answer_request(database: Database, request: BadgeRequest, answer: DoorAnswer) -> None:
    with database.write(durable=False) as connection:
        stored = answer.model_dump(mode="json")
        connection.execute(update(badge_requests).filter_by(id=request.id).values(answer=stored))
