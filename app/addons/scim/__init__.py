"""SCIM 2.0, through which a company's directory keeps people and their groups up to date.

It is off until a key with the role `scim` is made.
"""

import json
from typing import Any

from sqlalchemy import Connection, select

from app.addons.contract import Addon
from app.addons.scim import routes
from app.addons.scim.tables import scim_groups, scim_members, scim_users
from app.services.state.hooks import Hooks
from app.services.state.restrictions import Kept, latest
from app.storage.cipher import Cipher


class DirectoryHooks(Hooks):
    def export(self, connection: Connection, cipher: Cipher, subject_id: int) -> dict[str, Any]:
        if not (user := connection.execute(select(scim_users).filter_by(subject_id=subject_id)).first()):
            return {}
        groups = connection.scalars(select(scim_members.c.name).filter_by(user_id=user.id)).all()
        return {"directory": json.loads(cipher.open(user.document)) | {"groups": list(groups)}}

    def kept(self) -> list[Kept]:
        # With a restored `active: true` in a user's document, their next patch would lift a suspension.
        return [
            Kept(scim_members, "directory memberships"),
            Kept(scim_groups, "directory groups"),
            Kept(scim_users, "directory users", {"document": latest}, private=lambda _: {}),
        ]


ADDON = Addon(name="scim", routers=[routes.router], hooks=DirectoryHooks())
