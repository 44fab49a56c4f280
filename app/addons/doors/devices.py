"""The addresses of cameras and relays: checking them, hiding their secrets, and putting the secrets back."""

import re
from collections.abc import Sequence

import httpx

from app.errors import Invalid
from app.services.common import outgoing
from app.services.common.outgoing import MASK

# Some cameras take the password in the path, as in /user=admin_password=secret_channel=1.
_PASSWORD_IN_PATH = re.compile(r"((?:pass(?:word|wd)?|pwd)=)[^&#]+", re.IGNORECASE)
_SCHEME_AND_USER = re.compile(r"^\w+://(?:[^/?#]*@)?")
_PARAMETER = re.compile(r"[^?&]+")


def device_url(text: str, schemes: Sequence[str]) -> str:
    """`text` without the spaces around it. Raises ValueError unless it is an address with one of `schemes`."""
    text = text.strip()
    if "@" in _SCHEME_AND_USER.sub("", text) or "#" in text:
        raise ValueError("has a character that must be escaped: write # as %23, / as %2F, ? as %3F and @ as %40")
    try:
        url = httpx.URL(text)
        usable = url.scheme in schemes and url.host and "%" not in url.host and url.port != 0
        usable = usable and (url.port or 1) in range(2**16)
    except (httpx.InvalidURL, UnicodeError):
        usable = False
    if not usable:
        raise ValueError(f"must look like {schemes[0]}://host/path, and begin with one of: {', '.join(schemes)}")
    return text


def check_address(url: str, field: str) -> None:
    """Raise Invalid, naming `field`, if `url` still holds a mask or leads to a forbidden address."""
    if MASK in url:
        raise secret_needed(field)
    try:
        outgoing.permitted_addresses(httpx.URL(url))
    except Invalid as refusal:
        detail = f"{field}: link-local, multicast and cloud metadata addresses are not allowed."
        raise Invalid(refusal.code, detail) from None


def secret_needed(field: str) -> Invalid:
    return Invalid("secret_needed", f"{field}: {MASK} hides a secret. For a new address, send the secret again.")


def masked(url: str) -> str:
    """`url` with each secret replaced by `MASK`."""
    return _PASSWORD_IN_PATH.sub(rf"\1{MASK}", outgoing.masked(url))


def host_only(url: str) -> str:
    """`url` without its user, path and query, any of which may be enough to open the door."""
    parsed = httpx.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}" + ("" if parsed.raw_path == b"/" else f"/{MASK}")


def same_device(url: str, other: str) -> bool:
    """Whether the scheme, host and port are equal. A stored secret is never sent to another device."""
    first, second = httpx.URL(url), httpx.URL(other)
    return (first.scheme, first.netloc) == (second.scheme, second.netloc)


def unmasked(url: str, stored: str) -> str:
    """`url` with each mask replaced by the secret that `stored` has there. `check_address` refuses any that remain."""
    if MASK not in url or not same_device(url, stored):
        return url
    user, stored_user = (each[: len(each) - len(_SCHEME_AND_USER.sub("", each))] for each in (url, stored))
    secrets = {masked(f"?{part}")[1:]: part for part in _PARAMETER.findall(stored.removeprefix(stored_user))}
    rest = _PARAMETER.sub(lambda part: secrets.get(part[0], part[0]), url.removeprefix(user))
    return (stored_user if user == masked(stored_user) else user) + rest
