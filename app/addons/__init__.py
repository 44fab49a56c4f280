"""Everything beyond enroll, train and identify. This list is the only place where the core names an add-on."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from app.addons.contract import Addon

NAMES = ["doors", "roster", "dropins", "invitations", "scim", "sso"]


def installed() -> list["Addon"]:
    """The `ADDON` of each folder. They are imported only now, so that a command that needs none starts quickly."""
    return [import_module(f"{__name__}.{name}").ADDON for name in NAMES]
