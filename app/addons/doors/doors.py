"""Creating, reading, changing, locking down and deleting doors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial
from typing import Any, get_args

from pydantic import TypeAdapter
from sqlalchemy import Connection, Select, delete, exc, insert, select, update

from app.addons.doors.cameras.health import CameraHealth, camera_health
from app.addons.doors.devices import host_only
from app.addons.doors.events import FieldsDetails, log_event
from app.addons.doors.panels.health import LineHealth, line_health
from app.addons.doors.panels.settings import OsdpDevice
from app.addons.doors.relays import MqttRelay, Relay
from app.addons.doors.rules import EVERYONE
from app.addons.doors.settings import Camera, Door, DoorChange, NewDoor, Policy
from app.addons.doors.tables import camera_states, doors, line_states
from app.clock import now
from app.errors import Conflict, Forbidden, Invalid
from app.services.common.callers import SERVICE, Caller
from app.services.common.fields import LivenessMode, Record, Tagged, etag_of
from app.services.common.paging import Page, Paging, page
from app.services.people.listing import group_sizes
from app.services.state.credentials import door_not_found
from app.services.state.gallery import find_gallery, lock_gallery
from app.settings import Settings
from app.storage import ledger, scrubbing
from app.storage.cipher import Cipher
from app.storage.database import Database
from app.storage.tables import galleries, keys, webhooks
from app.vision.networks.pipelines import Pipelines

Device = Camera | Relay

_ALL_DOORS = select(doors, galleries.c.name.label("gallery")).join(galleries)
_DEVICES: dict[str, TypeAdapter[Any]] = {
    "camera": TypeAdapter(Camera),
    "relay": TypeAdapter(Relay),
    "reader": TypeAdapter(OsdpDevice),
}


class DoorRecord(DoorChange, Tagged):
    """A door. Its secrets are shown as `***`."""

    name: str
    gallery: str
    liveness_in_force: LivenessMode
    """The stricter of the door's mode and the gallery's. A key may be stricter still."""
    empty_groups: list[str]
    """The groups that a rule names, and that nobody is in."""
    camera_health: CameraHealth | None
    relay_health: LineHealth | None
    """Of the line to a panel. Null unless the relay is `osdp`."""
    reader_health: LineHealth | None
    created_at: datetime


class Lockdown(Record):
    doors: list[str]
    """Those that are locked down, among the doors that the key may see."""


@dataclass(frozen=True)
class Doors:
    database: Database
    pipelines: Pipelines
    settings: Settings

    def find(self, caller: Caller, name: str) -> Door:
        with self.database.read() as connection:
            return find_door(connection, self.database.cipher, caller, name)

    def get(self, caller: Caller, name: str) -> DoorRecord:
        with self.database.read() as connection:
            return _records(connection, caller)(find_door(connection, self.database.cipher, caller, name))

    def page(self, caller: Caller, paging: Paging, gallery: str | None) -> Page[DoorRecord]:
        found, cipher = _in_scope(caller, gallery), self.database.cipher
        with self.database.read() as connection:
            record = _records(connection, caller)
            return page(connection, found, doors.c.id, paging, lambda row: record(_to_door(cipher, row)))

    def create(self, caller: Caller, new: NewDoor) -> DoorRecord:
        _require_time_zone(new)
        self._require_liveness(new)
        devices = self._devices(caller, new, None)
        with self.database.write() as connection:
            gallery = lock_gallery(connection, caller.gallery_for(new.gallery))
            try:
                row = {"name": new.name, "gallery_id": gallery.id, "policy": _as_stored(new)}
                connection.execute(insert(doors).values(row | self._sealed(devices)))
            except exc.IntegrityError:
                raise Conflict("door_exists", f"There is a door named {new.name} already.") from None
            door = find_door(connection, self.database.cipher, caller, new.name)
            self._require_own_addresses(connection, door)
            log_event(connection, caller, "door.created", door, after=_shown(door))
        return self.get(caller, new.name)

    def update(self, caller: Caller, name: str, change: DoorChange) -> DoorRecord:
        fields = change.model_fields_set
        if others := sorted(fields - {"locked_down"}):
            caller.require("admin", f"Changing `{others[0]}`")
        door = self.find(caller, name)
        caller.require_current(_tag(door))
        if "liveness" in fields and change.liveness != door.policy.liveness:
            self._require_liveness(change)
        devices = self._devices(caller, change, door)
        with self.database.write() as connection:
            door = find_door(connection, self.database.cipher, caller, name, lock=True)
            caller.require_current(_tag(door))
            if "locked_down" in fields:
                door = _set_lockdown(connection, caller, door, change.locked_down)
            if others:
                settings = {field: getattr(change, field) for field in others if field in Policy.model_fields}
                _require_time_zone(door.policy.model_copy(update=settings))
                self._store(connection, caller, door, settings, devices)
        return self.get(caller, name)

    def delete(self, caller: Caller, name: str) -> None:
        """Its keys and webhooks go with it. Its events and their pictures stay until they expire."""
        gallery_name = self.find(caller, name).gallery
        with self.database.write() as connection:
            lock_gallery(connection, gallery_name)
            door = find_door(connection, self.database.cipher, caller, name, lock=True)
            caller.require_current(_tag(door))
            ledger.note(connection, "key.revoked", connection.execute(select(keys).filter_by(door=name)).all())
            for bound, event_type in ((keys, "key.revoked"), (webhooks, "webhook.deleted")):
                for row_id in connection.scalars(delete(bound).filter_by(door=name).returning(bound.c.id)).all():
                    log_event(connection, caller, event_type, door, details={"id": row_id})
            connection.execute(delete(doors).filter_by(id=door.id))
            scrubbing.note_erasure(connection)  # its passwords
            log_event(connection, caller, "door.deleted", door, before=_shown(door))

    def lockdown(self, caller: Caller, gallery: str | None) -> Lockdown:
        with self.database.read() as connection:
            rows = connection.execute(_in_scope(caller, gallery).order_by(doors.c.name))
            return Lockdown(doors=[row.name for row in rows if row.policy.get("locked_down")])

    def lock_down(self, caller: Caller, gallery: str | None, name: str | None, locked_down: bool) -> Lockdown:
        """Lock down one door or all of them, or lift that. It waits for no gallery's lock."""
        cipher = self.database.cipher
        with self.database.write(urgent=True) as connection:
            if name:
                chosen = [find_door(connection, cipher, caller, name, lock=True)]
            else:
                found = _locking(_in_scope(caller, gallery).order_by(doors.c.id))
                chosen = [_to_door(cipher, row) for row in connection.execute(found).all()]
                if gallery:
                    find_gallery(connection, gallery)  # a mistyped name must not look like a success
            for door in chosen:
                _set_lockdown(connection, caller, door, locked_down)
        return self.lockdown(caller, gallery)

    def set_key(self, door_id: int, old: OsdpDevice, key: str) -> None:
        """Store the key that a panel has set over the secure channel of the relay `old`."""
        with self.database.write(urgent=True) as connection:
            row = connection.execute(_locking(_ALL_DOORS.where(doors.c.id == door_id))).first()
            door = row and _to_door(self.database.cipher, row)
            if not door or not isinstance(door.relay, OsdpDevice) or door.relay.end != old.end:
                raise Conflict("record_changed", "The door's relay has changed since its line was opened.")
            self._store(connection, SERVICE, door, {}, {"relay": door.relay.model_copy(update={"key": key})})

    def _store(
        self,
        connection: Connection,
        caller: Caller,
        door: Door,
        settings: Mapping[str, object],
        devices: Mapping[str, Device | None],
    ) -> None:
        """Change a locked door, and log that."""
        values = {"policy": _as_stored(door.policy.model_copy(update=settings))}
        changed = {field: device for field, device in devices.items() if device != getattr(door, field)}
        connection.execute(update(doors).filter_by(id=door.id).values(values | self._sealed(changed)))
        new = find_door(connection, self.database.cipher, caller, door.name)
        self._require_own_addresses(connection, new)
        if _reach(new.camera) != _reach(door.camera):
            connection.execute(delete(camera_states).filter_by(door_id=door.id))
        for side, old in door.osdp_devices.items():
            if side not in new.osdp_devices or new.osdp_devices[side].end != old.end:
                connection.execute(delete(line_states).filter_by(door_id=door.id, side=side))
        details = FieldsDetails(fields=sorted({*settings, *devices}))
        log_event(connection, caller, "door.updated", door, details=details, before=_shown(door), after=_shown(new))

    def _require_liveness(self, policy: Policy) -> None:
        if policy.liveness != "off" and (problem := self.pipelines.liveness_problem):
            way_out = 'Or set "liveness": "off", and a photograph will open this door.'
            raise Invalid("weights_missing", f"liveness: {problem} {way_out}")

    def _require_own_addresses(self, connection: Connection, door: Door) -> None:
        """Doors may share a line if each has its own address, and all are on the same side of it."""
        for side, mine in door.osdp_devices.items():
            for other in all_doors(connection, self.database.cipher):
                for other_side, theirs in other.osdp_devices.items():
                    fits = (other_side, theirs.baud) == (side, mine.baud) and theirs.address != mine.address
                    if theirs.url == mine.url and (other.id, other_side) != (door.id, side) and not fits:
                        need = "A shared line needs one side (relay or reader), one baud, and an address for each."
                        raise Conflict("line_in_use", f"{side}: the {other_side} of {other.name} has this line. {need}")

    def _devices(self, caller: Caller, change: DoorChange, door: Door | None) -> dict[str, Device | None]:
        """The devices that `change` sends, with their secrets. A gallery's own admin may only aim the camera."""
        sent: dict[str, Device | None] = {}
        for field in _DEVICES.keys() & change.model_fields_set:
            old, new = getattr(door, field, None), getattr(change, field)
            sent[field] = new = new and new.with_secrets_of(old)
            if _reach(new) != _reach(old):
                caller.require_every_gallery()
            if isinstance(new, MqttRelay) and not self.settings.mqtt_url:
                raise Invalid("invalid_request", "relay.kind: mqtt needs a broker. Set FACEGATE_MQTT_URL.")
            if isinstance(new, OsdpDevice):
                new.check(field)
            elif new:
                new.check()
        return sent

    def _sealed(self, devices: Mapping[str, Device | None]) -> dict[str, Any]:
        seal = self.database.cipher.seal
        columns = {field: device and seal(device.model_dump_json().encode()) for field, device in devices.items()}
        return columns and {**columns, "devices_set_at": now()}


def all_doors(connection: Connection, cipher: Cipher, gallery: str | None = None) -> list[Door]:
    return [_to_door(cipher, row) for row in connection.execute(_in_scope(SERVICE, gallery).order_by(doors.c.name))]


def find_door(connection: Connection, cipher: Cipher, caller: Caller, name: str, *, lock: bool = False) -> Door:
    """The door of this name, if the key may use it."""
    if caller.door not in (None, name):
        raise Forbidden("door_forbidden", f"This key is bound to the door {caller.door}.")
    named = _ALL_DOORS.where(doors.c.name == name)
    row = connection.execute(_locking(named) if lock else named).first()
    if row is None or caller.gallery not in (None, row.gallery):
        raise door_not_found(name)
    return _to_door(cipher, row)


def _in_scope(caller: Caller, gallery: str | None) -> Select[*tuple[Any, ...]]:
    found = _ALL_DOORS.where(galleries.c.name == name) if (name := caller.scope(gallery)) else _ALL_DOORS
    return found.where(doors.c.name == caller.door) if caller.door else found


def _locking(found: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    return found.with_for_update(of=doors, key_share=True)


def _set_lockdown(connection: Connection, caller: Caller, door: Door, locked_down: bool) -> Door:
    if door.policy.locked_down == locked_down:
        return door
    policy = door.policy.model_copy(update={"locked_down": locked_down})
    connection.execute(update(doors).filter_by(id=door.id).values(policy=_as_stored(policy)))
    event_type = "door.locked_down" if locked_down else "door.lockdown_lifted"
    log_event(connection, caller, event_type, door, before=door.policy, after=policy)
    return replace(door, policy=policy)


def _require_time_zone(policy: Policy) -> None:
    if policy.needs_clock and not policy.timezone:
        detail = 'timezone: a door with hours, days or holidays needs one. Send "timezone": "Europe/Berlin", or yours.'
        raise Invalid("invalid_request", detail)


def _as_stored(policy: Policy) -> dict[str, Any]:
    return policy.model_dump(mode="json", include=set(Policy.model_fields))


def _to_door(cipher: Cipher, row: Any) -> Door:
    camera, relay, reader = (
        kind.validate_json(cipher.open(sealed)) if (sealed := getattr(row, field)) else None
        for field, kind in _DEVICES.items()
    )
    policy = Policy.model_validate(row.policy)
    return Door(row.id, row.name, row.gallery, policy, camera, relay, reader, row.created_at, row.devices_set_at)


def _reach(device: Device | None) -> object:
    """The settings of a device that say what the service connects to."""
    return device.reach if isinstance(device, Camera) else device


def _tag(door: Door) -> str:
    return etag_of(door.id, door.created_at, door.policy, door.devices_set_at)


def _shown(door: Door, *, with_paths: bool = False) -> dict[str, Any]:
    """The door's settings, without secrets. The path of an address may be enough to open the door."""
    shown = dict(door.policy)
    for field in _DEVICES:
        shown[field] = device = getattr(door, field) and getattr(door, field).masked()
        if device and not with_paths and not isinstance(device, MqttRelay | OsdpDevice):
            shown[field] = device.model_copy(update={"url": host_only(device.url)})
    return shown


def _records(connection: Connection, caller: Caller) -> Callable[[Door], DoorRecord]:
    """Makes doors' records, reading the groups of each gallery once."""
    groups_in = cache(partial(group_sizes, connection))

    def record(door: Door) -> DoorRecord:
        gallery = find_gallery(connection, door.gallery)
        named = {rule.group.casefold(): rule.group for rule in door.policy.rules if rule.group.casefold() != EVERYONE}
        return DoorRecord(
            **_shown(door, with_paths=caller.is_admin),
            name=door.name,
            gallery=door.gallery,
            etag=_tag(door),
            liveness_in_force=max(door.policy.liveness, gallery.liveness, key=get_args(LivenessMode).index),
            empty_groups=[group for folded, group in named.items() if folded not in groups_in(gallery)],
            camera_health=camera_health(connection, door),
            relay_health=line_health(connection, door, "relay"),
            reader_health=line_health(connection, door, "reader"),
            created_at=door.created_at,
        )

    return record
