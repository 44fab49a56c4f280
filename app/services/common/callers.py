"""Who is calling, and what their key allows."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from app.errors import Forbidden

Role = Literal["identify", "enroll", "admin", "viewer"]

DEFAULT_GALLERY = "default"
_INCLUDES: dict[Role, set[Role]] = {
    "identify": {"identify"},
    "enroll": {"identify", "enroll"},
    "viewer": {"viewer"},
    "admin": {"identify", "enroll", "viewer", "admin"},
}


@dataclass(frozen=True)
class Caller:
    key_id: int | None
    key_name: str | None
    role: Role
    gallery: str | None = None  # the only one this key may use
    rate_limit: int = 0  # requests a minute; 0 for none
    asked_at: datetime | None = None  # when the request arrived
    door: str | None = None  # the only one at which this key may make attempts

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    def require(self, role: Role, purpose: str = "This") -> None:
        """Raise `Forbidden` unless the key's role includes `role`. `purpose` names the act in the message."""
        if role not in _INCLUDES[self.role]:
            raise Forbidden("role_required", f"{purpose} needs a key with the {role} role; yours has {self.role}.")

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
