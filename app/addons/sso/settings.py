"""The provider, and which of its groups get which role."""

import json
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.errors import FacegateError
from app.services.auth.keys import NewKey
from app.services.common.fields import GalleryName, Groups, Input, LivenessMode

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Rights(Input):
    """What a group's members get. The fields mean the same as on an API key."""

    role: Literal["enroll", "viewer", "guard", "privacy", "admin"]
    gallery: GalleryName | None = None
    groups: Groups | None = None
    liveness: LivenessMode | None = None

    @model_validator(mode="after")
    def _suit_a_key(self) -> Self:
        self.as_key("operator")
        return self

    def as_key(self, name: str) -> NewKey:
        return NewKey(name=name, **dict(self))


class SignOnSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FACEGATE_", env_ignore_empty=True, frozen=True, title="Settings")

    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_roles: Annotated[dict[str, Rights], NoDecode] = {}
    oidc_groups_claim: str = "groups"
    oidc_scopes: str = "openid profile email"
    oidc_public_url: str | None = None
    oidc_session_minutes: int = Field(60, ge=1, le=720)

    def rights_for(self, groups: Collection[object]) -> Rights | None:
        """Those of the first listed group that is among `groups`."""
        return next((rights for group, rights in self.oidc_roles.items() if group in groups), None)

    @field_validator("oidc_roles", mode="before")
    @classmethod
    def _read_roles(cls, value: Any) -> Any:
        try:
            if isinstance(value, str) and value.lstrip().startswith("{"):
                value = json.loads(value)
            elif isinstance(value, str):
                pairs = (pair.rsplit("=", 1) for pair in value.split(",") if pair.strip())
                value = {group.strip(): role.strip() for group, role in pairs}
        except ValueError:
            raise ValueError("give pairs such as door-admins=admin,reception=viewer, or a JSON object") from None
        return {group: {"role": rights} if isinstance(rights, str) else rights for group, rights in value.items()}

    @field_validator("oidc_issuer", "oidc_public_url")
    @classmethod
    def _is_protected(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if url and not (parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)):
            raise ValueError("give an address that begins with https://")
        return url

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        needed = ("oidc_issuer", "oidc_client_id", "oidc_client_secret", "oidc_roles")
        missing = [f"FACEGATE_{name.upper()}" for name in needed if not getattr(self, name)]
        if 0 < len(missing) < len(needed):
            raise FacegateError("sign_on_incomplete", f"Single sign-on also needs {' and '.join(missing)}.")
        return self
