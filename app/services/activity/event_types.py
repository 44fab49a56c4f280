"""The core's types of event, and the `details` that each carries.

Details remain after an erasure, so they must never identify a person.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from app.services.common.fields import Decision, LivenessMode, Reason
from app.vision.liveness import LivenessResult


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
    """The portrait or learnt face that was viewed, or the event whose picture was."""

    image_id: int
    learned_id: int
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
    standby: NotRequired[bool]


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
    learning: str
    erase_faces_after_days: int | None


class ForgottenDetails(TypedDict):
    """How many learnt faces were removed."""

    faces: int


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
    """The webhook and, for an update, the names of the fields that were set and how many messages that dropped."""

    id: int
    fields: NotRequired[list[str]]
    dropped: NotRequired[int]


DETAILS: dict[str, type] = {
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
    "face.learned": NoDetails,
    "face.forgotten": ForgottenDetails,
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
    "webhook.test": WebhookDetails,
    "backup.taken": CountDetails,
    "backup.restored": RestoreDetails,
    "site.resumed": NoDetails,
    "encryption.rotated": NoDetails,
    "log.purged": PurgeDetails,
}
SHORT_LIVED = {"recognition"}  # types and families that could open a door, and so are never delivered late


def register(details: Mapping[str, type], short_lived: Iterable[str]) -> None:
    """Add an add-on's types."""
    DETAILS.update(details)
    SHORT_LIVED.update(short_lived)


def families() -> list[str]:
    return list(dict.fromkeys(each.partition(".")[0] for each in DETAILS))


def _known(wanted: str) -> str:
    if wanted not in DETAILS and wanted not in families():
        raise ValueError(f"send an event type, such as recognition.match, or a family: {', '.join(families())}")
    return wanted


def _list_choices(schema: dict[str, Any]) -> None:
    schema["enum"] = [*DETAILS, *families()]


WantedType = Annotated[str, AfterValidator(_known), Field(json_schema_extra=_list_choices)]
