"""What an admin says about the relay that unlocks a door, and the request that each kind needs."""

import json
import re
from typing import Annotated, Literal, Self

import httpx
from pydantic import AfterValidator, Field, model_validator

from app.addons.doors import devices
from app.addons.doors.panels.settings import OsdpDevice
from app.services.common import outgoing
from app.services.common.fields import Input, written_as
from app.services.common.outgoing import MASK

_MAX_REPLY_BYTES = 16 * 1024
_PLAIN_HEADERS = ("accept", "content-type")  # any other may hold a secret
_COMPUTED_HEADERS = ("content-length", "transfer-encoding")
_AXIS_ERROR = re.compile(rb"error|failed|invalid", re.IGNORECASE)  # as in "# Error: ..." and "# Request failed: ..."
_MENTIONS_SECRET = re.compile("pass|pwd|token|secret|key|auth|sig|code|pin", re.IGNORECASE)


def _utf8(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("must be UTF-8 text")
    return text


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]{1,100}", name, re.ASCII) or not re.fullmatch("[ -~]{0,4000}", value):
            raise ValueError("a name must be letters, digits and hyphens, and a value one line of ASCII text")
        if name.lower() in _COMPUTED_HEADERS:
            raise ValueError(f"{name} is set from the body")
    return {name: value.strip() for name, value in headers.items()}


def _topic(topic: str) -> str:
    if topic.startswith("$") or not topic.isprintable() or {"+", "#"} & set(topic):
        raise ValueError("must be one topic: no + or #, no control characters, and no $ at the start")
    return topic


def _kept(sent: str | None, stored: str | None) -> str | None:
    return stored if sent == MASK and stored is not None else sent


RelayUrl = Annotated[
    str, Field(max_length=2000), AfterValidator(lambda text: devices.device_url(text, ("http", "https")))
]
Credential = Annotated[str, written_as(r"[^\x00-\x1f]{0,200}", "send one line of at most 200 characters")]
Body = Annotated[str, Field(max_length=8192), AfterValidator(_utf8)]


class WebRelay(Input):
    """A device that is opened with one HTTP request."""

    url: RelayUrl = Field(examples=["http://127.0.0.1:9000"])
    username: Credential | None = None
    password: Credential | None = None
    """Sent as Basic or Digest, as the device asks. Shown as `***`; sent back like that, it is kept."""
    fingerprint: outgoing.Fingerprint | None = Field(None, examples=[None])
    """The SHA-256 of the device's certificate. Only that certificate is then accepted, whoever signed it."""

    @model_validator(mode="after")
    def _pins_only_https(self) -> Self:
        if self.fingerprint and httpx.URL(self.url).scheme != "https":
            raise ValueError("a fingerprint needs an address that begins with https://")
        return self

    def request(self) -> httpx.Request:
        """The request that opens the door, without the user name and password."""
        raise NotImplementedError

    def failure(self, reply: httpx.Response) -> str | None:
        """Why a reply with a 2xx status is a failure all the same."""
        return None

    def credentials(self) -> tuple[str, str] | None:
        """The user name and password, from their fields or else from the address."""
        url = httpx.URL(self.url)
        username, password = self.username or url.username, self.password or url.password
        return (username, password) if username or password else None

    def check(self) -> None:
        """Raise Invalid if the address is forbidden, or a mask stands in place of a secret."""
        devices.check_address(self.url, "relay.url")
        if self.password == MASK:
            raise devices.secret_needed("relay.password")

    def masked(self) -> Self:
        """A copy that is safe to show."""
        return self.model_copy(update={"url": devices.masked(self.url), "password": self.password and MASK})

    def with_secrets_of(self, stored: "Relay | None") -> Self:
        """A copy with the secrets of `stored` in place of the masks, unless the host has changed."""
        if not isinstance(stored, WebRelay) or not devices.same_device(self.url, stored.url):
            return self
        return self.model_copy(update=self._unmasked(stored))

    def _unmasked(self, stored: "WebRelay") -> dict[str, object]:
        return {"url": devices.unmasked(self.url, stored.url), "password": _kept(self.password, stored.password)}


class HttpRelay(WebRelay):
    """Any device. `url` is the whole address of the request."""

    kind: Literal["http"]
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    headers: Annotated[dict[str, str], AfterValidator(_headers)] = Field({}, max_length=20)
    """Values other than Accept and Content-Type are shown as `***`."""
    body: Body | None = None
    """Shown as `***`."""

    def request(self) -> httpx.Request:
        url = httpx.URL(self.url).copy_with(userinfo=b"")
        return httpx.Request(self.method, url, headers=self.headers, content=self.body)

    def masked(self) -> Self:
        headers = {name: value if name.lower() in _PLAIN_HEADERS else MASK for name, value in self.headers.items()}
        return super().masked().model_copy(update={"headers": headers, "body": self.body and MASK})

    def check(self) -> None:
        super().check()
        if MASK in (self.body, *self.headers.values()):
            raise devices.secret_needed("relay.body" if self.body == MASK else "relay.headers")

    def _unmasked(self, stored: WebRelay) -> dict[str, object]:
        known = httpx.Headers(getattr(stored, "headers", {}))
        headers = {name: _kept(value, known.get(name)) for name, value in self.headers.items()}
        return super()._unmasked(stored) | {"headers": headers, "body": _kept(self.body, getattr(stored, "body", None))}


class _Preset(WebRelay):
    @model_validator(mode="after")
    def _has_no_path(self) -> Self:
        if httpx.URL(self.url).raw_path != b"/":
            raise ValueError("url must be the device alone, as in http://host. For a path of your own, use kind http")
        return self

    def _get(self, path: str) -> httpx.Request:
        return httpx.Request("GET", httpx.URL(self.url).copy_with(userinfo=b"", raw_path=path.encode()))


class ShellyRelay(_Preset):
    """A Shelly of the second generation or later."""

    kind: Literal["shelly"]
    switch: int = Field(0, ge=0, le=255)
    seconds: float = Field(3, ge=0.1, le=60)
    """How long the switch stays on."""

    def request(self) -> httpx.Request:
        return self._get(f"/rpc/Switch.Set?id={self.switch}&on=true&toggle_after={self.seconds:g}")

    def credentials(self) -> tuple[str, str] | None:
        given = super().credentials()
        return given and (given[0] or "admin", given[1])


class TwoNRelay(_Preset):
    """A 2N intercom. The device sets how long the switch stays on."""

    kind: Literal["2n"]
    switch: int = Field(1, ge=1, le=4)

    def request(self) -> httpx.Request:
        return self._get(f"/api/switch/ctrl?switch={self.switch}&action=trigger")

    def failure(self, reply: httpx.Response) -> str | None:
        try:
            success = json.loads(outgoing.read_at_most(reply, _MAX_REPLY_BYTES))["success"]
        except (ValueError, LookupError, TypeError, RecursionError):
            return "bad_answer"
        return None if success is True else "refused"


class AxisRelay(_Preset):
    """An output port of an Axis device."""

    kind: Literal["axis"]
    port: int = Field(2, ge=1, le=255)
    seconds: float = Field(0.3, ge=0.1, le=60)
    """How long the port stays active."""

    def request(self) -> httpx.Request:
        return self._get(f"/axis-cgi/io/port.cgi?action={self.port}%3A%2F{round(self.seconds * 1000)}%5C")

    def failure(self, reply: httpx.Response) -> str | None:
        return "refused" if _AXIS_ERROR.search(outgoing.read_at_most(reply, _MAX_REPLY_BYTES)) else None


class MqttRelay(Input):
    """One message to the broker of FACEGATE_MQTT_URL. It is never retained."""

    kind: Literal["mqtt"]
    topic: Annotated[str, Field(min_length=1, max_length=500), AfterValidator(_topic)]
    payload: Body = "ON"
    """Shown as `***` if it has a word such as `token`, `code` or `pin`."""

    def check(self) -> None:
        """Raise Invalid if a mask stands in place of the payload."""
        if self.payload == MASK:
            raise devices.secret_needed("relay.payload")

    def masked(self) -> Self:
        """A copy that is safe to show."""
        return self.model_copy(update={"payload": MASK}) if _MENTIONS_SECRET.search(self.payload) else self

    def with_secrets_of(self, stored: "Relay | None") -> Self:
        """A copy with the payload of `stored` in place of a mask, unless the topic has changed."""
        if isinstance(stored, MqttRelay) and self.topic == stored.topic:
            return self.model_copy(update={"payload": _kept(self.payload, stored.payload)})
        return self


Relay = Annotated[HttpRelay | MqttRelay | ShellyRelay | TwoNRelay | AxisRelay | OsdpDevice, Field(discriminator="kind")]
