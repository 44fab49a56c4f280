"""Checks the addresses that the service connects to. Private ones are allowed: door controllers have them."""

import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from app.errors import Invalid

# Cloud metadata services that lie outside the link-local ranges.
_METADATA = {ip_address("fd00:ec2::254"), ip_address("fd20:ce::254"), ip_address("100.100.100.200")}
_NAT64 = ip_network("64:ff9b::/96")

MASK = "***"
# A password, a user name that stands alone and so is a token, or a query value whose name suggests a secret.
_PASSWORD = re.compile(r"^(\s*\w+://(?:[^/?#:]*:)?)[^/?#]+(?=@)")
_SECRET_NAME = r"[^&=]*(?:pass|pwd|token|secret|key|auth|sig)[^&=]*|code|pin"
_SECRET_IN_QUERY = re.compile(rf"([?&](?:{_SECRET_NAME})=)[^&#]+", re.IGNORECASE)
_MASKED_SECRET = re.compile(r"[:/=]\*\*\*(@|&|#|$)")


def masked(url: str) -> str:
    """`url` as it may be shown: each secret in it replaced by `MASK`."""
    return _SECRET_IN_QUERY.sub(rf"\1{MASK}", _PASSWORD.sub(rf"\1{MASK}", url))


def refuse_masked(url: str) -> None:
    if _MASKED_SECRET.search(url):
        raise Invalid("invalid_url", f"url: {MASK} hides a secret. To change an address, send its secret again.")


def parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
        usable = url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 2**16
    except (httpx.InvalidURL, UnicodeError):
        usable = False
    if not usable:
        raise Invalid("invalid_url", "A webhook's url must look like https://host/path.")
    return url


def permitted_addresses(url: httpx.URL) -> list[str]:
    """The host's IP addresses, or none if it is unknown. Connect to these, so that DNS cannot change."""
    host = url.raw_host.decode().partition("%")[0]
    try:
        found = [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []
    if any(_is_forbidden(ip_address(address)) for address in found):
        raise Invalid("forbidden_address", "Link-local, multicast and cloud metadata addresses cannot be webhooks.")
    return list(dict.fromkeys(found))


def _is_forbidden(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_link_local or address.is_multicast or address.is_unspecified or address in _METADATA
