import io
import re
import struct
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from app.errors import Invalid, TooLarge
from app.vision.imaging import limits
from app.vision.imaging.decode import decode
from tests.vision.photos import encoded

# Smooth, colourful and different under every turn and flip.
Y, X = np.mgrid[:48, :64]
PICTURE = Image.fromarray(np.dstack([X * 4, Y * 5, 255 - X * 2 - Y * 2]).astype(np.uint8))
GREY = PICTURE.convert("L")


def deep(top):
    return Image.fromarray((np.asarray(GREY) * (top / 255)).astype(np.uint16))


def deep_colour(top, extension=".png", *, alpha=False, stuck=False):
    values = (np.asarray(PICTURE)[..., ::-1] * (top / 255)).astype(np.uint16)
    values[5, 5] = 65535 if stuck else values[5, 5]
    return cv2.imencode(extension, np.dstack([values, np.full_like(X, 65535, np.uint16)]) if alpha else values)[
        1
    ].tobytes()


def with_stuck_pixel(image):
    image.putpixel((5, 5), 65535)
    return image


COLOUR_FILES = {
    "16-bit colour png": deep_colour(65535),
    "12-bit colour png": deep_colour(4095),
    "12-bit colour png with alpha": deep_colour(4095, alpha=True),
    "10-bit colour png with a stuck pixel": deep_colour(1023, stuck=True),
    "12-bit colour tiff": deep_colour(4095, ".tiff"),
    "jpeg": encoded(PICTURE),
    "progressive": encoded(PICTURE, progressive=True),
    "cmyk": encoded(PICTURE.convert("CMYK")),
    "mpo": encoded(PICTURE, "MPO", save_all=True, append_images=[ImageOps.invert(PICTURE)]),
    "trailing data": encoded(PICTURE) + b"\xff\xda a motion photo's video" * 50,
    "png": encoded(PICTURE, "PNG"),
    "alpha": encoded(PICTURE.convert("RGBA"), "PNG"),
    "palette": encoded(PICTURE.quantize(), "PNG"),
    "animated png": encoded(PICTURE, "PNG", save_all=True, append_images=[ImageOps.invert(PICTURE)]),
    "webp": encoded(PICTURE, "WEBP"),
    "avif": encoded(PICTURE, "AVIF"),
    "heic": encoded(PICTURE, "HEIF"),
    "tiff": encoded(PICTURE, "TIFF", compression="jpeg"),
    "bmp": encoded(PICTURE, "BMP"),
    "gif": encoded(PICTURE, "GIF"),
}
GREY_FILES = {
    "pgm": encoded(GREY, "PPM"),
    "text pgm": b"P2 64 48 255 " + " ".join(map(str, np.asarray(GREY).ravel())).encode(),
    "16-bit png": encoded(deep(65535), "PNG"),
    "12 bits in a 16-bit png": encoded(deep(4095), "PNG"),
    "10-bit png with a stuck pixel": encoded(with_stuck_pixel(deep(1023)), "PNG"),
    "16-bit pgm": encoded(deep(65535), "PPM"),
}
FILES = COLOUR_FILES | GREY_FILES


def distance(pixels, image):
    return np.abs(pixels - np.asarray(image.convert("RGB"), dtype=float)).mean()


def refusal(data):
    with pytest.raises((Invalid, TooLarge)) as caught:
        decode(data, 1000)
    return caught.value


@pytest.mark.parametrize("kind", FILES)
def test_every_format_gives_the_same_pixels(kind):
    assert distance(decode(FILES[kind], 1000).pixels, GREY if kind in GREY_FILES else PICTURE) < 5


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(kind, orientation):
    tagged = PICTURE.copy()
    tagged.getexif()[ExifTags.Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(tagged)

    decoded = decode(encoded(PICTURE, kind, exif=tagged.getexif().tobytes()), 1000)

    assert (decoded.width, decoded.height) == upright.size
    assert distance(decoded.pixels, upright) < 5


@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "RGB"), ("PNG", "RGB"), ("PNG", "RGBA")])
def test_a_large_photo_is_reduced_but_keeps_its_size(kind, mode):
    decoded = decode(encoded(PICTURE.resize((640, 480)).convert(mode), kind), 160)
    assert (decoded.width, decoded.height) == (640, 480)
    assert distance(decoded.pixels, PICTURE.resize((160, 120))) < 3


def test_what_transparency_hides_is_not_seen():
    hidden = PICTURE.copy()
    hidden.putalpha(0)
    assert np.ptp(decode(encoded(hidden, "PNG"), 1000).pixels) == 0


@pytest.mark.parametrize("data", [b"", b"hello", b"<svg/>", encoded(PICTURE, "EPS"), encoded(PICTURE, "ICO")], ids=len)
def test_other_files_are_not_images(data):
    assert refusal(data).code == "not_an_image"


@pytest.mark.parametrize("kind", ["jpeg", "progressive", "png", "bmp", "pgm", "gif"])
def test_a_truncated_file_is_refused(kind):
    assert refusal(FILES[kind][: len(FILES[kind]) * 4 // 5]).code == "truncated_image"


NOISY = Image.fromarray(np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8))
JPEG_OPTIONS = [{}, {"progressive": True}, {"restart_marker_blocks": 2}, {"optimize": True, "subsampling": 0}]


@pytest.mark.parametrize("options", JPEG_OPTIONS, ids=str)
@pytest.mark.parametrize("lacking", [1, 2])
def test_a_jpeg_without_its_end_marker_is_complete(options, lacking):
    for image in (PICTURE, GREY, NOISY):
        data = encoded(image, **options)
        np.testing.assert_array_equal(decode(data[:-lacking], 1000).pixels, decode(data, 1000).pixels)


@pytest.mark.parametrize("options", JPEG_OPTIONS, ids=str)
def test_a_jpeg_cut_anywhere_else_is_refused(options):
    data = encoded(NOISY, **options)
    at_markers = [match.start() for match in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", data) if match.start() > 700]
    for length in (*range(700, len(data) - 8, 41), *at_markers):
        assert refusal(data[:length]).code == "truncated_image"


def test_heic_without_the_extra_says_what_to_install(monkeypatch):
    monkeypatch.delitem(limits.MEGAPIXELS_BY_FORMAT, "HEIF")
    assert "facegate[heic]" in refusal(FILES["heic"]).detail


def jpeg_claiming(width, height, *, progressive=False):
    data = encoded(PICTURE, progressive=progressive)
    at = data.index(b"\xff\xc2" if progressive else b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", height, width) + data[at + 4 :]


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + FILES["png"][24:29]
    return FILES["png"][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES["png"][33:]


def tiff_with_tiles(side):
    """Pillow writes no tiles, so two other tags are written and renumbered."""
    data = encoded(PICTURE, "TIFF", tiffinfo={65_000: side, 65_001: side})
    for written, wanted in ((65_000, ExifTags.Base.TileWidth), (65_001, ExifTags.Base.TileLength)):
        data = data.replace(struct.pack("<H", written), struct.pack("<H", wanted), 1)
    return data


OVERSIZED = {
    "jpeg": (jpeg_claiming(12_000, 10_001), "too_many_pixels"),
    "enormous jpeg": (jpeg_claiming(60_000, 60_000), "too_many_pixels"),
    "progressive jpeg": (jpeg_claiming(10_000, 6_000, progressive=True), "too_many_pixels"),
    "png": (png_claiming(9_000, 9_000), "too_many_pixels"),
    "thin png": (png_claiming(1, 1_000_000), "too_many_pixels"),
    "tiff tiles": (tiff_with_tiles(20_000), "too_many_pixels"),
    "text pgm": (b"P2 2000 2000 255 0", "too_many_pixels"),
    "long text pgm": (FILES["text pgm"] + b" " * limits.SLOW_BYTES, "slow_format"),
    "scans": (jpeg_claiming(4_000, 3_000, progressive=True) + b"\xff\xda" * 200, "too_many_scans"),
}


@pytest.mark.parametrize("kind", OVERSIZED)
def test_limits_are_checked_before_decoding(kind, monkeypatch, recwarn):
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load_prepare", lambda _: pytest.fail("pixels were allocated"))
    data, code = OVERSIZED[kind]
    error = refusal(data)
    assert (error.status, error.code) == (413, code)


def test_a_jpeg_at_the_limit_is_decoded_small():
    decoded = decode(jpeg_claiming(12_000, 10_000), 1000)
    assert (decoded.width, decoded.pixels.shape) == (12_000, (1250, 1500, 3))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_an_avif_larger_than_its_header_cannot_take_the_memory():
    # A blank 14,000 x 14,000 frame, which takes gigabytes to encode, under a header that declares 200 x 200.
    data = Path(__file__).with_name("understated.avif").read_bytes()
    assert Image.open(io.BytesIO(data)).size == (200, 200)
    assert refusal(data).code == "truncated_image"


@pytest.mark.parametrize("kind", FILES)
def test_damaged_files_are_decoded_or_refused(kind, recwarn):
    rng = np.random.default_rng(zlib.crc32(kind.encode()))
    refused = 0
    for _ in range(12 if kind == "avif" else 100):  # each AVIF starts a process
        data = np.frombuffer(FILES[kind], dtype=np.uint8).copy()
        places = rng.integers(min(rng.choice([32, 256, len(data)]), len(data)), size=rng.integers(1, 8))
        data[places] = rng.choice([0, 255, rng.integers(256)], size=len(places))
        try:
            pixels = decode(
                data[: rng.choice([len(data), rng.integers(len(data))], p=[0.8, 0.2])].tobytes(), 1000
            ).pixels
        except (Invalid, TooLarge):
            refused += 1
        else:
            assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)
    assert refused
