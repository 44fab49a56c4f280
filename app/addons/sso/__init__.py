"""Operators sign in with OpenID Connect. It is off until FACEGATE_OIDC_ISSUER is set."""

from pathlib import Path

from app.addons.contract import Addon
from app.addons.sso import routes
from app.addons.sso.sessions import EVENTS, SessionHooks
from app.addons.sso.settings import SignOnSettings

ADDON = Addon(
    name="sso",
    routers=[routes.public, routes.router],
    events=EVENTS,
    console=Path(__file__).parent / "console",
    settings=SignOnSettings,
    hooks=SessionHooks(),
)
