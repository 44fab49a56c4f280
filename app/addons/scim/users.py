"""A directory's user is a person in the gallery."""

import json
from datetime import datetime, timedelta
from typing import Any

import scim2_models as scim
from sqlalchemy import Connection, delete, insert, select

from app.addons.scim.groups import regroup
from app.addons.scim.resources import Employee, EnterpriseUser, Store
from app.addons.scim.tables import scim_leavers, scim_members, scim_users
from app.clock import now
from app.services.people import syncing
from app.services.people.subjects import NewSubject, SubjectChange, change_subject, insert_subject
from app.services.state.gallery import Gallery, set_gallery
from app.services.state.subject import ALL_SUBJECTS, SubjectRow, find_subject, id_ignoring_case, subject_or_none
from app.storage import ledger
from app.storage.tables import subjects

ERASED_AFTER = timedelta(days=30)  # time to undo a deletion that was a mistake

_ERASURE = "erasure_by_directory"  # in `subjects.synced`, where it outlives a restore


class Users(Store[Employee]):
    model, table, kind, unique_name = Employee, scim_users, "User", "userName"

    def create(self, resource: Employee) -> str:
        with self._writing() as (connection, gallery):
            wanted = _subject_id(connection, gallery, resource)
            if obstacle := self._obstacle(connection, gallery, wanted):
                raise obstacle
            if not subject_or_none(connection, gallery, wanted):
                new = NewSubject(id=wanted, name=_name_of(resource), active=resource.active is not False)
                insert_subject(connection, self.caller, gallery, new)
                set_gallery(connection, gallery, subject_count=gallery.subject_count + 1)
            return self._store(connection, gallery, None, self._take_over(connection, gallery, wanted), resource)

    def replace(self, token: str, resource: Employee) -> None:
        with self._writing() as (connection, gallery):
            self._change(connection, gallery, self._row(connection, gallery, token), resource)

    def patch(self, token: str, patch: scim.PatchOp[Employee]) -> None:
        with self._writing() as (connection, gallery):
            row = self._row(connection, gallery, token)
            patch.patch(user := self._resource(connection, row).model_copy(update={"id": token}))
            self._change(connection, gallery, row, user)

    def delete(self, token: str) -> None:
        with self._writing() as (connection, gallery):
            row = self._row(connection, gallery, token)
            self._dismiss(connection, gallery, row)
            connection.execute(delete(scim_users).filter_by(id=row.id))

    def _resource(self, connection: Connection, row: Any, *, with_members: bool = True) -> Employee:
        return Employee.model_validate(json.loads(self.database.cipher.open(row.document)))

    def _change(self, connection: Connection, gallery: Gallery, row: Any, user: Employee) -> None:
        old, new = _ids_of(self._resource(connection, row)), _ids_of(user)
        rank = next(at for at, each in enumerate(new) if each)
        has_new_id = not any(old[:rank]) and old[rank] != new[rank]  # an attribute that is taken away leaves the id
        subject_row = self._follow_id(connection, gallery, row, user) if has_new_id else row.subject_id
        self._store(connection, gallery, row, subject_row, user)

    def _follow_id(self, connection: Connection, gallery: Gallery, row: Any, user: Employee) -> int:
        """Rename the person, and return their row id. A record that has the new id replaces theirs, now a leaver's."""
        person = _person(connection, row.subject_id)
        if (wanted := _subject_id(connection, gallery, user)) == person.external_id:
            return person.id
        if obstacle := self._obstacle(connection, gallery, wanted):
            if user.active is False:  # nothing may hold up a suspension
                return person.id
            raise obstacle
        if not subject_or_none(connection, gallery, wanted):
            change_subject(connection, self.caller, gallery, person, SubjectChange(id=wanted))
            return person.id
        held = {group.casefold() for group in person.groups}
        names = self._dismiss(connection, gallery, row)
        other = self._take_over(connection, gallery, wanted)
        taken = [name for name in names if name.casefold() not in held]
        regroup(connection, self.caller, gallery, self._recall(connection, other), joining=names, taken_by_hand=taken)
        return other

    def _obstacle(self, connection: Connection, gallery: Gallery, subject_id: str) -> scim.SCIMException | None:
        """Why no further user can have this id in the gallery."""
        if person := subject_or_none(connection, gallery, subject_id):
            is_taken = connection.scalar(select(scim_users.c.id).filter_by(subject_id=person.id))
            return scim.UniquenessException(detail="Another User has this id in the gallery.") if is_taken else None
        leavers = select(scim_leavers.c.subject_row)
        if ledger.erased_ids(connection, self.database.cipher, gallery.name, [subject_id], but=leavers):
            detail = "This person was erased in Facegate. To have them back, add a record with their id there first."
            return scim.ConflictException(detail=detail)
        return None

    def _take_over(self, connection: Connection, gallery: Gallery, subject_id: str) -> int:
        """The person's row id. An erasure that the directory asked for is called off, unless it was dated by hand."""
        person = find_subject(connection, gallery, subject_id)
        connection.execute(delete(scim_leavers).filter_by(subject_row=person.id))
        synced = dict(person.synced or {})
        if erasure := synced.pop(_ERASURE, None):
            if erasure["due"] == _text(person.erase_after) != erasure["before"]:
                change_subject(connection, self.caller, gallery, person, SubjectChange(erase_after=erasure["before"]))
            syncing.store_memory(connection, person.id, synced)
        return person.id

    def _dismiss(self, connection: Connection, gallery: Gallery, row: Any) -> list[str]:
        """Suspend the user's person, schedule their erasure, and take away the directory's groups. Returns those."""
        person = _person(connection, row.subject_id)
        due = min(filter(None, (person.erase_after, now() + ERASED_AFTER)))
        connection.execute(insert(scim_leavers), {"subject_row": person.id, "gallery_id": gallery.id})
        change_subject(connection, self.caller, gallery, person, SubjectChange(active=False, erase_after=due))
        said = {"active": False} if person.active else {}  # a suspension by hand must outlast being created again
        erasure = {_ERASURE: {"due": _text(due), "before": _text(person.erase_after)}}
        syncing.store_memory(connection, person.id, syncing.remembering(person.synced, said) | erasure)

        names = list(connection.scalars(select(scim_members.c.name).filter_by(user_id=row.id)))
        memory = self._recall(connection, person.id)
        held = {group.casefold() for group in person.groups}
        regroup(connection, self.caller, gallery, memory, leaving=[name for name in names if name.casefold() in held])
        return names

    def _store(self, connection: Connection, gallery: Gallery, row: Any, subject_row: int, user: Employee) -> str:
        """Write the user over `row`, or as a new one, who is active unless they are said not to be."""
        said = {} if row and user.active is None else {"active": user.active is not False}
        memory = self._recall(connection, subject_row)
        person = memory.person
        wanted = said | memory.withheld(said) | {"name": _name_of(user) or person.name}
        if values := {name: value for name, value in wanted.items() if value != getattr(person, name)}:
            change_subject(connection, self.caller, gallery, person, SubjectChange.model_validate(values))
        syncing.store_memory(connection, person.id, syncing.remembering(memory.last, said))
        document = json.dumps(user.model_copy(update={"id": None, "meta": None}).model_dump())
        sealed = self.database.cipher.seal(document.encode())
        return self._save(connection, gallery, row, user.user_name or "", user, subject_id=person.id, document=sealed)

    def _recall(self, connection: Connection, subject_row: int) -> syncing.Memory:
        return syncing.recall(connection, self.database.cipher, [_person(connection, subject_row)])[subject_row]


def _person(connection: Connection, row_id: int) -> SubjectRow:
    return SubjectRow._make(connection.execute(ALL_SUBJECTS.where(subjects.c.id == row_id)).one())


def _text(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None


def _ids_of(user: Employee) -> list[str]:
    """What could be their id in the gallery, the best first."""
    enterprise = user[EnterpriseUser]
    ids = [
        (each or "").strip() for each in (enterprise and enterprise.employee_number, user.external_id, user.user_name)
    ]
    if not ids[-1]:
        raise scim.InvalidValueException(detail="userName must not be blank.")
    return ids


def _subject_id(connection: Connection, gallery: Gallery, user: Employee) -> str:
    """Directories are careless of case, so a record whose id differs only in that is theirs."""
    return id_ignoring_case(connection, gallery, NewSubject(id=next(filter(None, _ids_of(user)))).id)


def _name_of(user: Employee) -> str | None:
    parts = user.name or scim.Name()
    name = user.display_name or parts.formatted or f"{parts.given_name or ''} {parts.family_name or ''}"
    return "".join(filter(str.isprintable, " ".join(name.split())))[:150].strip() or None
