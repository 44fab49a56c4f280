"""DeepStack's face API. The key selects the gallery."""

from urllib.parse import parse_qs

from fastapi import Request
from pydantic import Field

from app.addons.dropins import shapes
from app.addons.dropins.gallery_photos import Collection
from app.addons.dropins.shapes import STRANGER, corners, name_and_score
from app.api.bodies import read_body, replaying
from app.api.dialects import DialectRoute, Json, dialect_router
from app.api.guard import Admin, Enroller, Facegate, Identifier
from app.api.openapi import form_body
from app.api.upload_queue import PhotoBody, UploadBudget
from app.api.uploads import Body, Upload, unpack
from app.errors import FacegateError, Invalid, NotFound, Unauthenticated
from app.services.common.fields import Options, SubjectId
from app.services.container import Services
from app.services.identify.answers import IdentifyOptions
from app.services.people.enrolment_records import EnrolOptions
from app.services.state.gallery import find_gallery
from app.services.state.networks import serving_pipeline
from app.vision.extraction import MAX_FACES

MAX_FORM_BYTES = 16 * 2**20
MAX_BYTES_HELD = 4 * MAX_FORM_BYTES

_KEY_PARTS = (b'; name="api_key"', b"; name=api_key")
_FIELD_BYTES = 4096


def _keyless_forms(_services: Services) -> UploadBudget:
    """Apart from other uploads, so that someone without a key cannot crowd those out."""
    return UploadBudget(MAX_BYTES_HELD)


class DeepStackRoute(DialectRoute):
    def translate(self, error: FacegateError) -> tuple[int, Json]:
        return 400 if error.status == 422 else error.status, {"success": False, "error": error.detail}

    async def admit(self, request: Request) -> Request:
        """A key in the form can be checked only by reading the body, so the request that is returned replays it."""
        if "x-api-key" in request.headers or "authorization" in request.headers:
            return await super().admit(request)
        budget: UploadBudget = request.app.state.services.part(_keyless_forms)
        with budget.claim(None, is_door=True) as claim:
            with claim.arriving():
                form = await read_body(request, MAX_FORM_BYTES, claim.add)
            request.state.caller = await self.guard.caller_with(request, _key_in(form))
        return replaying(request, form)


router = dialect_router("DeepStack", "/v1/vision", DeepStackRoute, shapes.DeepStackError)


class Probing(Options):
    min_confidence: float = Field(0, ge=0, le=1)


class Whose(Options):
    userid: SubjectId | None = None


@router.post("/face", response_model=shapes.DeepStackDetection, openapi_extra=form_body("image", "min_confidence"))
def detect(caller: Identifier, services: Facegate, body: PhotoBody) -> Json:
    form = _form(body, Probing)
    floor = form.options(Probing(), {}).min_confidence
    with services.database.read() as connection:
        gallery = find_gallery(connection, caller.gallery_for(None))
    faces = serving_pipeline(services.pipelines, gallery).probe(form.only_image(), max_faces=MAX_FACES)
    found = [{"confidence": face.confidence} | corners(face.box) for face in faces if face.confidence >= floor]
    return {"success": True, "predictions": found}


@router.post(
    "/face/recognize", response_model=shapes.DeepStackRecognition, openapi_extra=form_body("image", "min_confidence")
)
def recognize(caller: Identifier, services: Facegate, body: PhotoBody) -> Json:
    form = _form(body, Probing)
    floor = form.options(Probing(), {}).min_confidence
    answer = services.identification.identify(caller, form.only_image(), IdentifyOptions(max_faces=MAX_FACES))
    predictions = []
    for face in answer.faces:
        userid, confidence = name_and_score(face)
        if confidence < floor:
            userid, confidence = STRANGER
        predictions.append({"userid": userid, "confidence": confidence} | corners(face.box))
    return {"success": True, "predictions": predictions}


@router.post("/face/register", response_model=shapes.DeepStackMessage, openapi_extra=form_body("image", "userid"))
def register(caller: Enroller, services: Facegate, body: PhotoBody) -> Json:
    form = _form(body, Whose)
    subject = services.subjects.id_ignoring_case(caller, _userid(form))
    enrolled = services.enrolment.enrol(caller, form.all_images(), EnrolOptions(subject=subject))
    refusals = [f"photo {at} refused: {photo.detail}" for at, photo in enumerate(enrolled.photos, 1) if photo.code]
    return {"success": True, "message": "; ".join(["face added" if enrolled.created else "face updated", *refusals])}


@router.post("/face/list", response_model=shapes.DeepStackNames)
def list_faces(caller: Enroller, photos: Collection) -> Json:
    return {"success": True, "faces": photos.labels(caller, in_use=True)}


@router.post("/face/delete", response_model=shapes.DeepStackSuccess, openapi_extra=form_body("userid"))
def delete_face(caller: Admin, photos: Collection, body: PhotoBody) -> Json:
    photos.delete_labels(caller, _userid(_form(body, Whose)))
    return {"success": True}


@router.api_route("/{rest:path}", methods=["GET", "POST"], include_in_schema=False)
async def unsupported(_caller: Identifier) -> None:
    raise NotFound("not_supported", "Facegate lacks this part of DeepStack's API. See docs/drop-in-apis.md.")


def _form(body: Body, options: type[Options]) -> Upload:
    form = unpack(body)
    form.check_fields(body.request, options.model_fields)
    return form


def _userid(form: Upload) -> str:
    if userid := form.options(Whose(), {}).userid:
        return userid
    raise Invalid("invalid_request", "Say who is meant, in the form field `userid`.")


def _key_in(form: bytes) -> str:
    """The form's `api_key`. It is found by a plain search, since parsing can be slow and the sender is unknown."""
    start = next((at for marker in _KEY_PARTS if (at := form.find(marker)) >= 0), None)
    if start is None:
        key = parse_qs(form[:_FIELD_BYTES].decode(errors="replace")).get("api_key", [""])[0]
    else:
        _headers, _, rest = form[start : start + _FIELD_BYTES].partition(b"\r\n\r\n")
        key = rest.partition(b"\r\n")[0].decode(errors="replace")
    if not key.strip():
        raise Unauthenticated("key_required", "Send an API key, as the form field `api_key` or as `X-API-Key: KEY`.")
    return key.strip()
