import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from sklearn.datasets import load_sample_images

from app.errors import Invalid
from app.vision.imaging.picture import Picture
from tests.shared_data import shared
from tests.vision.photos import encoded, lfw, orl, scene, similarity

SAME = 0.7  # far above any threshold


def main_face(pipeline, image, **options):
    (face,) = pipeline.probe(encoded(image), **options)
    assert face.flaw is None
    return face


def covers(box, x, y):
    return box.x < x < box.x + box.width and box.y < y < box.y + box.height


@pytest.mark.parametrize(
    ("size", "x", "y", "width"),
    [((460, 560), 0, 0, 460), ((640, 480), 520, 20, 70), ((1920, 1080), 1700, 900, 70), ((8000, 6000), 900, 3000, 700)],
    ids=["filling the frame", "small and off-centre", "small in 1080p", "48 megapixels"],
)
def test_a_face_is_found_at_any_size(pipeline, size, x, y, width):
    face = main_face(pipeline, scene(size, (orl(5), x, y, width)))
    assert similarity(pipeline, face, main_face(pipeline, orl(5))) > SAME
    assert covers(face.box, x + width / 2, y + width * 0.7)
    assert face.box.x + face.box.width <= size[0]
    assert face.box.y + face.box.height <= size[1]


@pytest.mark.parametrize("degrees", [-35, 20, 45])
def test_a_tilted_head_is_the_same_person(pipeline, degrees):
    for photo in lfw(4):
        tilted = main_face(pipeline, photo.rotate(degrees, Image.Resampling.BICUBIC))
        assert similarity(pipeline, tilted, main_face(pipeline, photo)) > SAME


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_photo_lying_sideways_is_enrolled_upright(pipeline, degrees):
    for photo in (orl(5), lfw(4)[1]):
        face, portrait = pipeline.enrol(encoded(photo.rotate(degrees, expand=True)))
        upright = main_face(pipeline, photo)
        assert similarity(pipeline, face, upright) > SAME
        assert similarity(pipeline, pipeline.probe(portrait.jpeg)[0], upright) > SAME


def test_one_portrait_in_every_format_gives_one_answer(neural):
    faces = [neural.probe(path.read_bytes())[0] for path in sorted(shared("data/formats").glob("hopper*"))]
    assert len(faces) > 20
    for face in faces:
        assert face.flaw is None
        assert similarity(neural, face, faces[0]) > SAME


def test_boxes_are_in_the_upright_original(neural):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = scene((2400, 3200), (orl(5), 1700, 200, 500)).rotate(90, expand=True)
    (face,) = neural.probe(encoded(stored, exif=exif))
    assert covers(face.box, 1950, 550)


def test_the_main_face_comes_first_and_each_face_once(pipeline):
    group = scene((640, 480), (orl(1), 10, 20, 120), (orl(5), 250, 150, 150), (orl(9), 510, 330, 100))
    faces = pipeline.probe(encoded(group), max_faces=10)
    assert len(faces) == 3
    for face, person in zip(faces, (5, 1, 9), strict=True):
        assert similarity(pipeline, face, main_face(pipeline, orl(person))) > SAME
    assert main_face(pipeline, group).box == faces[0].box


def groups():
    yield from (shared(f"data/faults/two-faces-{number}.jpg").read_bytes() for number in (1, 2))
    rng, people = np.random.default_rng(0), lfw(30)
    for count, scale in ((2, 1), (2, 1), (3, 1), (3, 1), (5, 1), (6, 1), (3, 3)):
        places = [(250 * place, rng.integers(80), rng.integers(200, 250)) for place in range(count)]
        placed = [(people[rng.integers(30)], *(scale * int(each) for each in place)) for place in places]
        yield encoded(scene((250 * count * scale, 330 * scale), *placed))


def test_the_main_face_does_not_depend_on_max_faces(pipeline):
    for group in groups():
        (alone,) = pipeline.probe(group)
        for max_faces in (2, 20):
            main, *others = pipeline.probe(group, max_faces=max_faces)
            assert others
            assert (main.box, main.confidence) == (alone.box, alone.confidence)
            np.testing.assert_array_equal(main.vector, alone.vector)


@pytest.mark.parametrize("width", [33, 38, 43])
def test_a_small_face_is_found_in_a_4k_frame(neural, width):
    for photo in lfw(2):
        whole = main_face(neural, photo)
        frame = scene((3840, 2160), (photo, 2500, 700, round(photo.width * width / whole.box.width)))
        assert similarity(neural, main_face(neural, frame), whole) > SAME


@pytest.mark.parametrize("middle", [980, 1000, 1024, 1050, 2900])  # the finest search's first strip ends near 1000
def test_a_small_face_in_a_very_large_photo_is_found_once(neural, middle):
    [photo] = lfw(1)
    [face] = neural.probe(encoded(scene((4000, 3000), (photo, 3000, middle - 40, 80))), max_faces=3)
    assert covers(face.box, 3040, middle)


@pytest.mark.parametrize("cropped", [False, True])
def test_upside_down_photos_are_stored_the_right_way_up(neural, cropped):
    hard = ("Alex_Sink/Alex_Sink_0001.jpg", "Sandra_Bullock/Sandra_Bullock_0004.jpg")
    for photo in (*(Image.open(shared("data/lfw") / name) for name in hard), *lfw(12)):
        face, _ = neural.enrol(encoded(photo.rotate(180)), cropped=cropped, force=True)
        assert similarity(neural, face, neural.probe(encoded(photo))[0]) > SAME


def test_a_crop_too_tight_for_a_search_is_accepted_as_cropped(pipeline):
    assert main_face(pipeline, orl(5).crop((8, 30, 84, 106)), cropped=True).confidence > 0.8


def test_crops_from_brows_to_mouth_are_found_and_can_be_extracted_again(neural):
    photos = [path.read_bytes() for path in sorted(shared("data/yaleb").glob("*/*"))[::5]]
    found = [photo for photo in photos if neural.detect(Picture(photo), cropped=True)]
    assert len(found) >= 0.95 * len(photos)
    for photo in found[:12]:
        face, portrait = neural.enrol(photo, cropped=True, force=True)
        assert similarity(neural, neural.reextract(portrait), face) > SAME


def faceless():
    rng = np.random.default_rng(0)
    yield from (Image.new("L", size, level) for size in ((1, 1), (112, 112), (3000, 2)) for level in (0, 128, 255))
    for grain in (3, 6, 12, 32, 112):
        yield Image.fromarray(rng.integers(256, size=(grain, grain, 3), dtype=np.uint8)).resize((112, 112))
    yield from map(Image.fromarray, load_sample_images().images)


def test_nothing_but_a_face_can_be_matched_even_as_cropped(pipeline):
    for image in faceless():
        assert [face for face in pipeline.probe(encoded(image), cropped=True) if not face.flaw] == []


@pytest.mark.parametrize("cropped", [False, True])
def test_force_does_not_enrol_a_blank(pipeline, cropped):
    with pytest.raises(Invalid) as caught:
        pipeline.enrol(encoded(Image.new("L", (112, 112), 128)), cropped=cropped, force=True)
    assert caught.value.code == "no_face"


@pytest.mark.parametrize("rotate", [90, 180, 270])
def test_rotate_turns_the_picture_clockwise_after_exif(pipeline, rotate):
    upright = scene((2400, 1600), (orl(5), 1700, 200, 110))  # small, so that the picture is decoded a second time
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 2
    sent = encoded(ImageOps.mirror(upright.rotate(rotate, expand=True)), exif=exif)
    for face in (*pipeline.probe(sent, rotate=rotate), pipeline.enrol(sent, rotate=rotate)[0]):
        assert covers(face.box, 1755, 275)
        assert similarity(pipeline, face, main_face(pipeline, upright)) > 0.9


def test_only_quarter_turns_are_accepted(classic):
    with pytest.raises(Invalid, match="0, 90, 180 or 270"):
        classic.probe(encoded(orl(5)), rotate=45)
