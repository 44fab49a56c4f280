"""What an admin says about an OSDP line, and what the operator allows."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.addons.doors import devices
from app.addons.doors.panels.cards import FORMATS, Format, FormatName
from app.errors import Invalid
from app.services.common.fields import Input
from app.services.common.outgoing import MASK

Side = Literal["relay", "reader"]  # towards a panel, or towards a card reader

_WELL_KNOWN_KEYS = (bytes(range(0x30, 0x40)).hex(), bytes(16).hex())  # the first is the standard's default key


class SerialSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FACEGATE_", env_ignore_empty=True, frozen=True)

    serial_ports: str = ""

    def allows(self, device: "OsdpDevice") -> bool:
        return not device.is_serial or device.url in map(str.strip, self.serial_ports.split(","))


def _line_url(text: str) -> str:
    if (text := text.strip()).startswith("/"):
        return text
    if re.fullmatch(r"socket://[^/?#@]+:[0-9]+/?", text):
        return devices.device_url(text, ("socket",)).rstrip("/").lower()
    raise ValueError("must look like socket://host:4001, or be a serial port that FACEGATE_SERIAL_PORTS lists")


def _key(text: str) -> str:
    digits = re.sub(r"[\s:]", "", text).lower()
    if text != MASK and not re.fullmatch("[0-9a-f]{32}", digits):
        raise ValueError("must be 32 hex digits. `openssl rand -hex 16` makes one")
    if digits in _WELL_KNOWN_KEYS:
        raise ValueError("is a key that everybody knows. Choose your own, and give it to the device in install mode")
    return digits


class OsdpDevice(Input):
    """One address on an OSDP line. As a relay, it reports the person's badge to a panel, which decides."""

    kind: Literal["osdp"] = "osdp"
    url: Annotated[str, Field(max_length=300), AfterValidator(_line_url)] = Field(examples=["socket://127.0.0.1:4001"])
    """A serial-to-network converter, or a serial port that FACEGATE_SERIAL_PORTS lists."""
    baud: Literal[9600, 19200, 38400, 57600, 115200, 230400] = 9600
    """Of a serial port. A converter has its own setting."""
    address: int = Field(0, ge=0, le=126)
    key: Annotated[str, Field(max_length=100), AfterValidator(_key)]
    """Secure Channel's base key: 32 hex digits. Shown as `***`; sent back like that, it is kept."""
    format: FormatName = "h10301"
    facility: int | None = Field(None, ge=0)
    """The facility code of the badges that are written without one."""
    bits: int | None = Field(None, ge=8, le=64)
    """The length of a `raw` card."""

    @model_validator(mode="after")
    def _fits_its_format(self) -> Self:
        if (self.format == "raw") != (self.bits is not None):
            raise ValueError("bits goes with the format raw, which needs it")
        room = self.layout.facility_bits
        if self.facility is not None and (not room or self.facility >> room):
            raise ValueError(f"facility must be under {1 << room}" if room else f"{self.format} has no facility code")
        return self

    @property
    def layout(self) -> Format:
        return Format(self.bits) if self.bits else FORMATS[self.format]

    @property
    def end(self) -> tuple[object, ...]:
        """The settings that the other end must share for the two to talk."""
        return self.url, self.baud, self.address, self.key

    @property
    def is_serial(self) -> bool:
        return self.url.startswith("/")

    def check(self, side: str) -> None:
        """Raise Invalid if the line is not allowed, or a mask stands in place of the key."""
        if self.key == MASK:
            raise devices.secret_needed(f"{side}.key")
        if not self.is_serial:
            devices.check_address(self.url, f"{side}.url")
        elif not SerialSettings().allows(self):
            raise Invalid("forbidden_address", f"{side}.url: FACEGATE_SERIAL_PORTS does not list this serial port.")

    def masked(self) -> Self:
        """A copy that is safe to show."""
        return self.model_copy(update={"key": MASK})

    def with_secrets_of(self, stored: object) -> Self:
        """A copy with the key of `stored` in place of the mask, unless the line has changed."""
        if self.key == MASK and isinstance(stored, OsdpDevice) and self.url == stored.url:
            return self.model_copy(update={"key": stored.key})
        return self
