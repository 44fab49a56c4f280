"""Every type of event, and the `details` that it carries.

Details remain after an erasure, so they must never identify a person.
"""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from app.services.common.decisions import Decision, LivenessMode, Reason
from app.vision.liveness import LivenessResult

Type = Literal[
    "recognition.match",
    "recognition.unknown",
    "recognition.denied",
    "recognition.low_quality",
    "recognition.no_face",
    "recognition.spoof",
    "subject.created",
    "subject.enrolled",
    "subject.updated",
    "subject.exported",
    "subject.erased",
    "photo.erased",
    "photo.refused",
    "photo.tried",
    "photo.viewed",
    "model.trained",
    "model.activated",
    "model.deleted",
    "gallery.created",
    "gallery.updated",
    "gallery.deleted",
    "job.queued",
    "job.cancelled",
    "job.failed",
    "key.created",
    "key.rotated",
    "key.revoked",
    "webhook.created",
    "webhook.updated",
    "webhook.deleted",
    "backup.taken",
    "backup.restored",
    "encryption.rotated",
    "log.purged",
    "door.granted",
    "door.refused",
    "door.opened",
    "door.relay_failed",
    "door.alert",
    "door.created",
    "door.updated",
    "door.deleted",
    "camera.offline",
    "camera.online",
]
Family = Literal[
    "recognition",
    "subject",
    "photo",
    "model",
    "gallery",
    "job",
    "key",
    "webhook",
    "backup",
    "encryption",
    "log",
    "door",
    "camera",
]
WantedType = Literal[Type, Family]


class NoDetails(TypedDict):
    """The event's own fields say everything."""


class RecognitionDetails(TypedDict):
    """One face was decided on. `liveness` is there unless the gallery has it off.

    With `not_found`, a verification named a badge or a subject that nobody has, and the photo was not looked at.
    """

    mode: Literal["identify", "verify"]
    liveness: NotRequired[LivenessResult]
    not_found: NotRequired[Literal["badge", "subject"]]


class TriedDetails(TypedDict):
    """A dry run, with the decision that a real attempt would have had. At a door: the reason, or `match`."""

    outcome: Decision | Reason


class ViewedDetails(TypedDict, total=False):
    """The portrait that was viewed, or the event whose picture was."""

    image_id: int
    event_id: int


class EnrolledDetails(TypedDict):
    """How many photos were stored, and whether `force` skipped the checks."""

    photos: int
    forced: bool


class SubjectUpdatedDetails(TypedDict):
    """The names of the fields that were set, and whether the subject is `active` afterwards."""

    fields: list[str]
    active: bool
    merged_photos: NotRequired[int]


class CountDetails(TypedDict):
    """How many people the gallery or the backup held."""

    subjects: int


class ErasedDetails(TypedDict):
    """How many people and photos were erased."""

    subjects: int
    photos: int


class RestoreDetails(TypedDict):
    """The number of people in the backup, and of later erasures and revocations that were kept or undone."""

    subjects: int
    kept: NotRequired[int]
    undone: NotRequired[int]


class PurgeDetails(TypedDict):
    """How many events older than `before`, or pictures that had expired by then, were deleted."""

    what: Literal["events", "pictures"]
    count: int
    before: str


class RefusalDetails(TypedDict):
    """The code of the refusal, as in the answer."""

    code: str


class GalleryDetails(TypedDict, total=False):
    """The settings that were given. Null means the default."""

    pipeline: str | None
    target_fpir: float | None
    liveness: LivenessMode
    require_consent: bool


class TrainedDetails(TypedDict):
    """The job that trained the model."""

    job_id: int


class JobDetails(TypedDict):
    """The job, with its `kind` when it is queued and its error's `code` when it fails."""

    job_id: int
    kind: NotRequired[str]
    code: NotRequired[str]


class KeyDetails(TypedDict):
    """The key that was created, rotated or revoked. The event's `key_id` is the key that did it."""

    id: int
    role: NotRequired[str]


class WebhookDetails(TypedDict):
    """The webhook and, for an update, the names of the fields that were set."""

    id: int
    fields: NotRequired[list[str]]


class ApproachDetails(TypedDict):
    """One approach to a door: how many frames were judged, and whether a badge was shown."""

    reason: Reason | None
    frames: int
    with_badge: bool
    liveness: NotRequired[LivenessResult]


class RelayDetails(TypedDict):
    """Why the relay failed, and the event that it was fired for."""

    cause: str
    event_id: int


class AlertDetails(TypedDict):
    """So many refusals came within so many seconds."""

    refusals: int
    seconds: int


class FieldsDetails(TypedDict):
    """The names of the fields that were set."""

    fields: list[str]


class CameraDetails(TypedDict):
    """Why the camera gives no frames."""

    cause: str


DETAILS: dict[Type, type] = {
    "recognition.match": RecognitionDetails,
    "recognition.unknown": RecognitionDetails,
    "recognition.denied": RecognitionDetails,
    "recognition.low_quality": RecognitionDetails,
    "recognition.no_face": RecognitionDetails,
    "recognition.spoof": RecognitionDetails,
    "subject.created": NoDetails,
    "subject.enrolled": EnrolledDetails,
    "subject.updated": SubjectUpdatedDetails,
    "subject.exported": NoDetails,
    "subject.erased": ErasedDetails,
    "photo.erased": NoDetails,
    "photo.refused": RefusalDetails,
    "photo.tried": TriedDetails,
    "photo.viewed": ViewedDetails,
    "model.trained": TrainedDetails,
    "model.activated": NoDetails,
    "model.deleted": NoDetails,
    "gallery.created": GalleryDetails,
    "gallery.updated": GalleryDetails,
    "gallery.deleted": CountDetails,
    "job.queued": JobDetails,
    "job.cancelled": JobDetails,
    "job.failed": JobDetails,
    "key.created": KeyDetails,
    "key.rotated": KeyDetails,
    "key.revoked": KeyDetails,
    "webhook.created": WebhookDetails,
    "webhook.updated": WebhookDetails,
    "webhook.deleted": WebhookDetails,
    "backup.taken": CountDetails,
    "backup.restored": RestoreDetails,
    "encryption.rotated": NoDetails,
    "log.purged": PurgeDetails,
    "door.granted": ApproachDetails,
    "door.refused": ApproachDetails,
    "door.opened": NoDetails,
    "door.relay_failed": RelayDetails,
    "door.alert": AlertDetails,
    "door.created": NoDetails,
    "door.updated": FieldsDetails,
    "door.deleted": NoDetails,
    "camera.offline": CameraDetails,
    "camera.online": NoDetails,
}
