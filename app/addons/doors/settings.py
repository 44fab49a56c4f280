"""What an admin says about a door and its camera."""

from dataclasses import dataclass
from datetime import datetime
from importlib.util import find_spec
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field

from app.addons.doors import devices
from app.addons.doors.panels.settings import OsdpDevice, Side
from app.addons.doors.relays import Relay
from app.addons.doors.rules import Admission, Rules
from app.errors import Invalid
from app.services.common.fields import DoorName, GalleryName, Input, LivenessMode, Reason, Rotation
from app.services.common.outgoing import Fingerprint

SCHEMES = ("rtsp", "rtsps", "http", "https")
HOW_TO_INSTALL = "Cameras need PyAV. In Facegate's folder, run: pip install '.[cameras]'"
_ROUNDING = 1e-3  # a zone that was drawn with a mouse may overshoot the edge by this much


def _inside_frame(zone: list[float]) -> list[float]:
    x, y, width, height = zone
    if min(x, y) < 0 or min(width, height) <= 0 or max(x + width, y + height) > 1 + _ROUNDING:
        raise ValueError("must be [x, y, width, height] in shares of the frame, from 0 to 1, and lie inside the frame")
    return zone


CameraUrl = Annotated[str, Field(max_length=2000), AfterValidator(lambda text: devices.device_url(text, SCHEMES))]
Zone = Annotated[list[float], Field(min_length=4, max_length=4), AfterValidator(_inside_frame)]


class Camera(Input):
    url: CameraUrl = Field(examples=["rtsp://user:password@127.0.0.1:8554/stream"])
    """An RTSP stream, an MJPEG stream or a snapshot. A secret is shown as `***`; sent back like that, it is kept."""
    fingerprint: Fingerprint | None = Field(None, examples=[None])
    """For `rtsps` or `https`: the SHA-256 of the camera's certificate. Then that one is trusted, and no other."""
    rotate: Rotation = 0
    """Degrees clockwise that turn the frame upright."""
    zone: Zone | None = Field(None, examples=[[0.2, 0, 0.6, 1]])
    """Where the centre of a face must be: x, y, width and height, in shares of the upright frame. Null is all of it."""
    min_face: int = Field(40, ge=20, le=2000)
    """The least width of a face, in pixels. Smaller faces are too far away to be at the door."""

    @property
    def reach(self) -> tuple[str, str | None]:
        """The settings that say what the service connects to."""
        return self.url, self.fingerprint

    def check(self) -> None:
        """Raise Invalid if the address is forbidden or still holds a mask, or if no camera can be read here."""
        if find_spec("av") is None:
            raise Invalid("not_installed", f"camera: {HOW_TO_INSTALL}")
        if self.fingerprint and not self.url.lower().startswith(("rtsps:", "https:")):
            raise Invalid("invalid_request", "camera.fingerprint: only an rtsps or https address has a certificate.")
        devices.check_address(self.url, "camera.url")

    def masked(self) -> Self:
        """A copy that is safe to show."""
        return self.model_copy(update={"url": devices.masked(self.url)})

    def with_secrets_of(self, stored: "Camera | None") -> Self:
        """A copy with the secrets of `stored` in place of the masks, unless the host has changed."""
        return self.model_copy(update={"url": devices.unmasked(self.url, stored.url)}) if stored else self


class Snapshots(Input):
    keep: list[Literal["granted", "refused", Reason]] = Field([], max_length=20, examples=[["unknown", "spoof"]])
    """The approaches to keep a picture of: those `granted`, all that are `refused`, or those refused for a reason."""
    days: float = Field(7, gt=0, le=365)

    def keeps(self, reason: Reason | None) -> bool:
        return bool(({"refused", reason} if reason else {"granted"}).intersection(self.keep))


class Alert(Input):
    """Log `door.alert` after this many refusals within this many seconds."""

    refusals: int = Field(5, ge=1, le=1000)
    seconds: int = Field(60, ge=1, le=86_400)


class Policy(Admission):
    """A door's settings that hold no secret."""

    liveness: LivenessMode = "enforce"
    """The strictest of this, the gallery's mode and the key's counts."""
    not_checkable: Literal["refuse", "badge"] = "refuse"
    """With `badge`, a matching face whose liveness cannot be checked passes if its own badge is shown too."""
    enrol_by_badge: bool = False
    """Someone who has a badge and no face may enrol at the kiosk. An admin must approve the face."""
    snapshots: Snapshots | None = None
    alert: Alert | None = Field(default_factory=Alert)

    @property
    def admits_badge_alone(self) -> bool:
        return any(rule.require == ["badge"] for rule in self.rules)


class DoorChange(Policy):
    """Only the fields that are sent change, each as a whole. Null removes a device, pictures or the alert."""

    camera: Camera | None = None
    relay: Relay | None = None
    reader: OsdpDevice | None = Field(None, examples=[None])
    """An OSDP card reader, of which Facegate is the controller."""


class NewDoor(DoorChange):
    name: DoorName = Field(examples=["lobby"])
    gallery: GalleryName | None = Field(None, examples=["default"])
    """By default the key's own gallery, or else `default`."""
    rules: Rules = Field()


@dataclass(frozen=True)
class Door:
    """A door as it is stored, secrets included."""

    id: int
    name: str
    gallery: str
    policy: Policy
    camera: Camera | None
    relay: Relay | None
    reader: OsdpDevice | None
    created_at: datetime
    devices_set_at: datetime | None

    @property
    def osdp_devices(self) -> dict[Side, OsdpDevice]:
        devices: dict[Side, object] = {"relay": self.relay, "reader": self.reader}
        return {side: device for side, device in devices.items() if isinstance(device, OsdpDevice)}
