"""The health of doors' cameras: stored by the process that reads each, logged, and shown by any replica."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import Connection, delete, insert, select, update

from app.addons.doors.cameras.reader import Health
from app.addons.doors.events import log_event
from app.addons.doors.settings import HOW_TO_INSTALL, Door
from app.addons.doors.tables import camera_states, doors
from app.clock import now
from app.errors import Unavailable
from app.services.common.callers import SERVICE
from app.services.common.fields import Record
from app.services.state.standby import on_standby
from app.storage.database import Database
from app.storage.tables import galleries

UNREAD_AFTER = timedelta(seconds=10)

ADVICE = {
    "unreachable": "Nothing answers at this address. Check the host, the port and the network.",
    "forbidden_address": "Link-local, multicast and cloud metadata addresses are not allowed.",
    "untrusted_certificate": "The camera's certificate is not trusted. If it is the camera's own, set its fingerprint.",
    "wrong_password": "The camera refused the user or the password. Correct the address, and it is tried at once.",
    "unknown_login": "The camera asks for a login other than Basic or Digest. Turn one of those on in the camera.",
    "not_found": "The camera has no stream at this path.",
    "redirected": "The camera redirects to another address, which is never followed. Give that address itself.",
    "refused": "The camera answered with an error. It may have too many viewers, or not offer RTSP over TCP.",
    "dropped": "The connection ended.",
    "frozen": "No video comes, or a face in it never moves. Restart the camera, or keep posters out of the zone.",
    "rubbish": "This is not video. Give the address of a stream or a snapshot, not of a page or a playlist.",
    "no_video": "The stream has no video that FFmpeg can decode.",
    "size_changed": "The frames changed size. Check the zone and the least face size.",
    "too_slow": "Frames come too late to decide on. Choose a smaller stream, or check the network.",
    "not_installed": HOW_TO_INSTALL,
    "standby": "The site is on standby, so no camera is contacted.",
    "overloaded": "The server cannot keep up with its cameras. Choose smaller streams or zones, or add cores.",
    "no_colour": "The picture has turned grey, so liveness cannot be checked. Turn off night mode, or add light.",
}


class CameraWarning(Record):
    code: Literal["overloaded", "no_colour"]
    detail: str


class CameraHealth(Record):
    status: Literal["connecting", "online", "offline"] = "connecting"
    cause: str | None = None
    """Why it is offline."""
    detail: str | None = None
    """The cause in words, with what to do."""
    fingerprint: str | None = None
    """Of a certificate that is not trusted. To trust it, give the camera this `fingerprint`."""
    retry_at: datetime | None = None
    """When a refused password is tried again."""
    warnings: list[CameraWarning] = []
    changed_at: datetime | None = None
    width: int | None = None
    height: int | None = None


def camera_health(connection: Connection, door: Door) -> CameraHealth | None:
    if door.camera is None:
        return None
    if on_standby(connection):
        return CameraHealth(status="offline", cause="standby", detail=ADVICE["standby"])
    state = connection.execute(select(camera_states).filter_by(door_id=door.id)).mappings().first()
    if state is None or (state.status == "online" and not _is_read(state.read_at)):
        return CameraHealth()
    warnings = [CameraWarning(code=code, detail=ADVICE[code]) for code in state.warnings or ()]
    return CameraHealth.model_validate({**state, "detail": ADVICE.get(state.cause), "warnings": warnings})


def record_health(database: Database, door: Door, health: Health) -> None:
    """One outage is one event, with its first cause, and one more at its end. The stored state has the latest cause."""
    status, (width, height) = "offline" if health.cause else "online", health.size or (None, None)
    has_camera = select(doors.c.id).where(doors.c.id == door.id, doors.c.camera.is_not(None))
    with database.write(durable=False) as connection:
        if connection.scalar(has_camera.with_for_update(read=True)) is None:
            return
        before = connection.execute(delete(camera_states).filter_by(door_id=door.id).returning(camera_states)).first()
        out_since = None
        if before and before.status == "offline":
            out_since = before.changed_at
        elif before and not _is_read(before.read_at):
            out_since = before.read_at
        is_news = before is None or before.status != status or bool(out_since and not health.cause)
        changed_at = now() if is_news or before is None else before.changed_at
        state = {"status": status, "cause": health.cause, "changed_at": changed_at, "width": width, "height": height}
        more = {"fingerprint": health.fingerprint, "warnings": health.warnings, "retry_at": health.retry_at}
        connection.execute(insert(camera_states).values(door_id=door.id, read_at=now(), **state, **more))
        if is_news:
            seconds = round((now() - out_since).total_seconds()) if out_since and not health.cause else None
            facts = {"cause": health.cause, "fingerprint": health.fingerprint, "seconds": seconds}
            details = {name: value for name, value in facts.items() if value is not None}
            log_event(connection, SERVICE, f"camera.{status}", door, details=details)


def note_reading(database: Database, door_ids: Collection[int]) -> set[int]:
    """Say that this process still reads these doors' cameras. Returns those whose health is stored."""
    theirs = update(camera_states).where(camera_states.c.door_id.in_(door_ids))
    with database.write(durable=False) as connection:
        return set(connection.scalars(theirs.values(read_at=now()).returning(camera_states.c.door_id)))


@dataclass(frozen=True, eq=False)
class CameraMetrics(Collector):
    database: Database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        cameras = doors.join(galleries).outerjoin(camera_states)
        found = select(galleries.c.name, camera_states).select_from(cameras).where(doors.c.camera.is_not(None))
        try:
            with self.database.read() as connection:
                rows = connection.execute(found).all()
        except Unavailable:
            return
        statuses = Counter({(status, ""): 0 for status in ("connecting", "online", "offline")})
        warnings = Counter({(code, ""): 0 for code in ("overloaded", "no_colour")})
        for row in rows:
            is_read = _is_read(row.read_at)
            statuses[row.status if is_read or row.status == "offline" else "connecting", row.name] += 1
            warnings.update((code, row.name) for code in (row.warnings if is_read else ()))
        for name, meaning, label, counts in (
            ("facegate_cameras", "Doors' cameras.", "status", statuses),
            ("facegate_camera_warnings", "Cameras that are overloaded, or have turned grey.", "warning", warnings),
        ):
            family = GaugeMetricFamily(name, meaning, labels=[label, "gallery"])
            for labels, number in counts.items():
                family.add_metric(labels, number)
            yield family


def _is_read(read_at: datetime | None) -> bool:
    return read_at is not None and now() - read_at < UNREAD_AFTER
