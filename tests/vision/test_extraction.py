import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter, ImageOps

from app.vision.face import CROP_SIZE, VECTOR_SIZE
from app.vision.features import gabor
from app.vision.imaging.geometry import STANDARD_LANDMARKS, alignment, apply
from app.vision.imaging.geometry import similarity as similarity_transform
from app.vision.imaging.picture import PORTRAIT_SIDE, Picture, Portrait
from app.vision.networks.pipelines import Pipelines
from tests import generated_faces
from tests.shared_data import shared
from tests.vision.photos import encoded, lfw, orl, scene, similarity


def test_a_probe_gives_a_unit_vector_a_crop_and_its_timings(pipeline):
    timings = {}
    (face,) = pipeline.probe(encoded(orl(5)), timings=timings)
    assert (face.vector.shape, face.vector.dtype) == ((VECTOR_SIZE,), np.float32)
    assert np.linalg.norm(face.vector) == pytest.approx(1)
    assert (face.crop.shape, face.crop.dtype) == ((CROP_SIZE, CROP_SIZE), np.uint8)
    assert list(timings) == ["decode", "detect", "align", "embed"]


def test_threads_get_the_answers_that_one_thread_gets(pipeline):
    photos = [encoded(orl(person)) for person in range(1, 9)]
    alone = [pipeline.probe(photo)[0].vector for photo in photos]
    with ThreadPoolExecutor(4) as threads:
        together = [faces[0].vector for faces in threads.map(pipeline.probe, photos * 2)]
    np.testing.assert_allclose(together, alone * 2, atol=1e-6)


def test_templates_are_valid_on_either_runtime(pipelines, neural):
    if pipelines.runtime.startswith("onnxruntime"):
        pytest.skip("OpenVINO is not installed")
    portable = Pipelines(shared("weights"), shared("weights"), runtime="onnxruntime")
    portable.prepare()
    assert portable.runtime == "onnxruntime f32"
    for photo in map(encoded, [*lfw(12), orl(1), orl(2)]):
        assert similarity(neural, neural.probe(photo)[0], portable.get("neural").probe(photo)[0]) > 0.99


@pytest.mark.parametrize("stored_by", ["neural", "classic"])
def test_a_portrait_serves_either_pipeline(request, pipeline, stored_by):
    photo = encoded(scene((1600, 1200), (orl(5), 900, 300, 500), (orl(1), 20, 20, 150)))
    _, kept = request.getfixturevalue(stored_by).enrol(photo)
    assert similarity(pipeline, pipeline.reextract(kept), pipeline.probe(photo)[0]) > 0.9


def test_a_portrait_is_bounded_and_has_no_metadata(neural):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "Ada Lovelace"
    _, kept = neural.enrol(encoded(scene((2000, 2000), (orl(5), 500, 400, 900)), exif=exif, comment="Ada Lovelace"))
    assert b"Lovelace" not in kept.jpeg
    assert max(Image.open(io.BytesIO(kept.jpeg)).size) <= PORTRAIT_SIDE


def test_a_portrait_without_a_face_is_unusable(pipeline):
    _, kept = pipeline.enrol(encoded(orl(5)))
    assert pipeline.reextract(Portrait(encoded(Image.new("L", (92, 112), 128)), kept.framing)) is None


def test_generated_faces_match_themselves_and_nobody_else(classic):
    people = range(generated_faces.PEOPLE)
    enrolled = [classic.enrol(generated_faces.face(person), cropped=True)[0] for person in people]
    probes = [classic.probe(generated_faces.face(person, 1), cropped=True)[0] for person in people]
    scores = np.array([[similarity(classic, one, other) for other in probes] for one in enrolled])
    assert scores.diagonal().min() > 0.9
    assert scores[~np.eye(len(scores), dtype=bool)].max() < 0.35  # a small gallery's threshold is about 0.4


def test_alignment_undoes_any_similarity_transform():
    rng = np.random.default_rng(0)
    for _ in range(50):
        moved = similarity_transform(
            rng.normal(size=2), rng.normal(0, 500, 2), rng.uniform(5, 900), rng.uniform(0, 360)
        )
        landmarks = apply(moved, STANDARD_LANDMARKS)
        np.testing.assert_allclose(apply(alignment(landmarks, 112), landmarks), STANDARD_LANDMARKS * 112)


def test_gabor_features_ignore_contrast_and_mirroring():
    one, other = np.random.default_rng(0).integers(100, size=(2, CROP_SIZE, CROP_SIZE), dtype=np.uint8)
    plain, brighter, mirrored, different = gabor(np.array([one, one * 2 + 30, one[:, ::-1], other]))
    np.testing.assert_allclose(brighter, plain, atol=1e-5)
    assert np.linalg.norm(mirrored - plain) < np.linalg.norm(different - plain) / 10


def test_a_frame_of_pixels_gives_the_face_that_its_file_gives(pipeline):
    image = scene((640, 480), (orl(5), 300, 100, 150))
    photo = Picture.from_pixels(np.asarray(image.rotate(90, expand=True)), rotate=90)
    (detection,) = pipeline.detect(photo)
    face, (expected,) = pipeline.describe(photo, detection), pipeline.probe(encoded(image, "PNG"))
    assert face.box == expected.box
    np.testing.assert_array_equal(face.vector, expected.vector)
    assert face.picture is photo
    assert face.detection is detection


def test_a_face_with_a_flaw_is_not_embedded(pipeline):
    timings = {}
    (face,) = pipeline.probe(encoded(orl(5).filter(ImageFilter.GaussianBlur(3.5))), timings=timings)
    assert face.flaw
    assert "embed" not in timings
    np.testing.assert_array_equal(face.vector, np.zeros(pipeline.vector_size))


def test_faces_to_store_do_not_keep_their_picture(pipeline):
    face, kept = pipeline.enrol(encoded(orl(5)))
    assert (face.picture, pipeline.reextract(kept).picture) == (None, None)


def test_the_mirror_image_makes_a_face_and_its_reflection_more_alike(neural):
    for photo in lfw(4):
        faces = [neural.probe(encoded(image))[0] for image in (photo, ImageOps.mirror(photo))]
        one, other = map(neural.add_mirror, faces)
        assert similarity(neural, one, other) > similarity(neural, *faces) + 0.01
        assert (np.linalg.norm(one.vector), one.vector.dtype) == (pytest.approx(1), np.float32)
        assert neural.add_mirror(one) is one


def test_stored_faces_include_the_mirror_image(neural):
    photo = encoded(orl(5), "PNG")
    (plain,), (enrolled, kept) = neural.probe(photo), neural.enrol(photo)
    np.testing.assert_allclose(enrolled.vector, neural.add_mirror(plain).vector, atol=1e-6)
    again = neural.reextract(kept)
    assert similarity(neural, again, enrolled) > similarity(neural, again, plain)


def test_the_classic_pipeline_needs_no_mirror_image(classic):
    (face,) = classic.probe(encoded(orl(5)))
    assert classic.add_mirror(face) is face
