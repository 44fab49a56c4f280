"""Who is calling, and what each role may do."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from app.errors import Forbidden, Stale
from app.services.common.fields import LivenessMode

Role = Literal["identify", "enroll", "viewer", "guard", "privacy", "scim", "admin"]
Right = Literal["status", "identify", "enroll", "find", "privacy", "log", "doors", "operate", "scim", "admin"]

DEFAULT_GALLERY = "default"


class Grant(NamedTuple):
    allows: str
    roles: tuple[Role, ...]


# The guard, the console (through /v1/whoami) and docs/security.md all follow this table.
RIGHTS: dict[Right, Grant] = {
    "status": Grant("Read its own key, and metrics", ("identify", "enroll", "viewer", "guard", "privacy", "admin")),
    "identify": Grant("Identify, verify and compare", ("identify", "enroll", "admin")),
    "enroll": Grant("Add people and photos, and end visits", ("enroll", "admin")),
    "find": Grant("List and read people and galleries", ("enroll", "privacy", "admin")),
    "privacy": Grant("See a person's photos and the log's old values; export and erase people", ("privacy", "admin")),
    "log": Grant("Read events", ("viewer", "guard", "privacy", "admin")),
    "doors": Grant("Read doors, and who may pass them", ("viewer", "guard", "admin")),
    "operate": Grant("Open doors by hand, and lock them down", ("guard", "admin")),
    "scim": Grant("Provision people over SCIM", ("scim", "admin")),
    "admin": Grant("Everything else, and see scores", ("admin",)),
}


def rights_of(role: Role) -> list[Right]:
    return [right for right, grant in RIGHTS.items() if role in grant.roles]


@dataclass(frozen=True)
class Caller:
    key_id: int | None
    key_name: str | None
    role: Role
    gallery: str | None = None  # the only one this key may use
    rate_limit: int = 0  # requests a minute; 0 for none
    asked_at: datetime | None = None  # when the request arrived
    door: str | None = None  # the only one at which this key may make attempts
    groups: tuple[str, ...] | None = None  # those that it may give to people; None for any
    liveness: LivenessMode = "off"  # the least that its photos are checked with
    refusal_limit: int = 0  # refused attempts at a door in ten minutes; 0 for no limit
    is_operator: bool = False  # a person who signed in, whom `key_name` names
    if_match: frozenset[str] | None = None  # the tags of the request's If-Match

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    @property
    def logged_key_id(self) -> int | None:
        """None for an operator, whom the log knows by name."""
        return None if self.is_operator else self.key_id

    def may(self, right: Right) -> bool:
        return self.role in RIGHTS[right].roles

    def require(self, right: Right, purpose: str = "This") -> None:
        """Raise `Forbidden` unless the key's role has `right`. `purpose` names the act in the message."""
        if not self.may(right):
            roles = " or ".join(RIGHTS[right].roles)
            raise Forbidden("role_required", f"{purpose} needs a key with the {roles} role; yours has {self.role}.")

    def require_groups(self, groups: Iterable[str], purpose: str = "Giving the group") -> None:
        """Raise `Forbidden` unless the key may give each of `groups`. Their case does not count."""
        if self.groups is None:
            return
        allowed = {"everyone", *(each.casefold() for each in self.groups)}
        if other := next((each for each in groups if each.casefold() not in allowed), None):
            raise Forbidden("group_forbidden", f"{purpose} {other} needs an admin, or a key whose `groups` list it.")

    def require_current(self, etag: str) -> None:
        """Raise `Stale` unless the request's If-Match fits. Call it in the writing transaction, after locking."""
        if self.if_match is not None and etag not in self.if_match:
            raise Stale("record_changed", "This record has changed since you read it. Read it again, and then retry.")

    def require_every_gallery(self) -> None:
        if self.gallery:
            raise Forbidden("gallery_forbidden", "This needs a key that is not bound to one gallery.")

    def scope(self, requested: str | None) -> str | None:
        """The gallery that a request is limited to, or None for all. Raises if the key may not use it."""
        if self.gallery and requested not in (None, self.gallery):
            raise Forbidden("gallery_forbidden", f"This key is bound to the gallery {self.gallery}.")
        return requested or self.gallery

    def gallery_for(self, requested: str | None) -> str:
        """The one gallery that a request works on."""
        return self.scope(requested) or DEFAULT_GALLERY


SERVICE = Caller(key_id=None, key_name=None, role="admin")  # jobs, housekeeping and the command line
