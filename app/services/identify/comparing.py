"""Whether two photos show one person. It needs no gallery, and stores nothing."""

from collections.abc import Sequence

from pydantic import Field

from app.errors import Invalid
from app.recognition.crowding import crowd_threshold
from app.recognition.decision import Strangers, centred
from app.services.common.callers import Caller
from app.services.common.fields import Options, Record, Rotation, TargetFpir
from app.services.state.networks import as_prior
from app.vision.extraction import Pipeline
from app.vision.face import Box, Face
from app.vision.networks.pipelines import Pipelines
from app.vision.networks.registry import population

# The prior's spread has a margin for people at one camera, which would miss 4% of LFW's true pairs. This is LFW's
# own spread, rounded up. The prior's mean keeps its margin.
PAIR_SD = {"neural": 0.095}


class CompareOptions(Options):
    target_fmr: TargetFpir = 0.001
    """How often two different people may be called the same."""
    cropped: bool = False
    """The images are face crops already."""
    rotate: Rotation = 0
    """Turn both images clockwise by 90, 180 or 270 degrees first."""


class ComparedFace(Record):
    box: Box
    confidence: float
    """The detector's, that this is a face."""


class Compared(Record):
    same: bool
    """Liveness is not checked, so do not open a door on it."""
    similarity: float | None = Field(examples=[0.71])
    """Unless they are the same, only admins see it."""
    threshold: float = Field(examples=[0.39])
    target_fmr: float = Field(examples=[0.001])
    pipeline: str = Field(examples=["neural"])
    """`classic` if the server lacks the weights."""
    faces: list[ComparedFace]
    """The main face of each photo, in the order they were sent."""


def compare_photos(pipelines: Pipelines, caller: Caller, images: Sequence[bytes], options: CompareOptions) -> Compared:
    if len(images) != 2:
        raise Invalid("invalid_request", f"Send two photos, not {len(images)}: as files, or as a list in JSON `image`.")
    pipeline = pipelines.get(pipelines.preferred)
    faces = [
        _main_face(pipeline, image, which, options) for image, which in zip(images, ("first", "second"), strict=True)
    ]
    tight = all(face.picture and face.detection and face.picture.is_filled_by(face.detection) for face in faces)
    first, second = (centred(face.vector, as_prior(population(pipeline.name))) for face in faces)
    similarity, threshold = float(first @ second), pair_threshold(pipeline.name, options.target_fmr, tight)
    same = similarity >= threshold
    return Compared(
        same=same,
        similarity=similarity if same or caller.is_admin else None,
        threshold=threshold,
        target_fmr=options.target_fmr,
        pipeline=pipeline.name,
        faces=[ComparedFace(box=face.box, confidence=face.confidence) for face in faces],
    )


def pair_threshold(pipeline: str, target_fmr: float, tight: bool = False) -> float:
    """Two `tight` crops, with no hair or outline, look alike to a network. They are held to a crowd's threshold."""
    people = population(pipeline)
    if tight:
        return crowd_threshold(as_prior(people), target_fmr)
    strangers = Strangers(people.stranger_mean, PAIR_SD.get(pipeline, people.stranger_sd), people.floor, people.tail)
    return strangers.threshold(target_fmr, 1)


def _main_face(pipeline: Pipeline, image: bytes, which: str, options: CompareOptions) -> Face:
    try:
        faces = pipeline.probe(image, cropped=options.cropped, rotate=options.rotate)
        if not faces:
            raise Invalid("no_face", "No face was found. Send a well-lit photo of one person facing the camera.")
        if flaw := faces[0].flaw:
            raise Invalid(flaw.code, flaw.detail)
    except Invalid as error:
        raise Invalid(error.code, f"The {which} photo: {error.detail}") from None
    return pipeline.add_mirror(faces[0])
