"""Every type of event, and the `details` that it carries.

Details remain after an erasure, so they must never identify a person.
"""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from app.services.common.decisions import Decision, LivenessMode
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
    "key.revoked",
    "webhook.created",
    "webhook.updated",
    "webhook.deleted",
    "backup.taken",
    "backup.restored",
]
Family = Literal["recognition", "subject", "photo", "model", "gallery", "job", "key", "webhook", "backup"]
WantedType = Literal[Type, Family]


class NoDetails(TypedDict):
    """The event's own fields say everything."""


class RecognitionDetails(TypedDict):
    """One face was decided on. `liveness` is there unless the gallery has it off."""

    mode: Literal["identify", "verify"]
    liveness: NotRequired[LivenessResult]


class TriedDetails(TypedDict):
    """A dry run, with the decision that a real attempt would have had."""

    outcome: Decision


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
    """How many people, and for an erasure of people how many photos, the act covered."""

    subjects: int
    photos: NotRequired[int]


class RefusalDetails(TypedDict):
    """The code of the refusal, as in the answer."""

    code: str


class GalleryDetails(TypedDict, total=False):
    """The settings that were given. Null means the default."""

    pipeline: str | None
    target_fpir: float | None
    liveness: LivenessMode


class JobDetails(TypedDict):
    """The job, with its `kind` when it is queued and its error's `code` when it fails."""

    job_id: int
    kind: NotRequired[str]
    code: NotRequired[str]


class KeyDetails(TypedDict):
    """The key that was created or revoked. The event's `key_id` is the key that did it."""

    id: int
    role: NotRequired[str]


class WebhookDetails(TypedDict):
    """The webhook and, for an update, the names of the fields that were set."""

    id: int
    fields: NotRequired[list[str]]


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
    "subject.erased": CountDetails,
    "photo.erased": NoDetails,
    "photo.refused": RefusalDetails,
    "photo.tried": TriedDetails,
    "model.trained": JobDetails,
    "model.activated": NoDetails,
    "model.deleted": NoDetails,
    "gallery.created": GalleryDetails,
    "gallery.updated": GalleryDetails,
    "gallery.deleted": CountDetails,
    "job.queued": JobDetails,
    "job.cancelled": JobDetails,
    "job.failed": JobDetails,
    "key.created": KeyDetails,
    "key.revoked": KeyDetails,
    "webhook.created": WebhookDetails,
    "webhook.updated": WebhookDetails,
    "webhook.deleted": WebhookDetails,
    "backup.taken": CountDetails,
    "backup.restored": CountDetails,
}
