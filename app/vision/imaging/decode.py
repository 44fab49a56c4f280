"""Untrusted bytes to upright RGB pixels, in bounded memory and time."""

import io
import math
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from app.errors import FacegateError, Invalid
from app.vision.imaging import avif, depth, limits
from app.vision.imaging.geometry import Pixels
from app.vision.imaging.limits import refusing_without_memory, release_freed_memory

_LARGE_PIXELS = 2_500_000
_one_large_decode = threading.RLock()

_CHEAP_TO_OPEN = (b"\xff\xd8\xff", b"\x89PNG")  # other formats may allocate before their size is known
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_CLOCKWISE = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

_START, _END = b"\xff\xd8\xff", b"\xff\xd9"
_NOISE = bytes(range(251, 0, -4))  # begins with set bits, since libjpeg reads missing bits as zeros
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_SCAN_HEADER = re.compile(rb"\xff\xda\x00(?:\x08\x01(.{5})|\x0a\x02(.{7})|\x0c\x03(.{9})|\x0e\x04(.{11}))", re.DOTALL)
_COEFFICIENTS = 64


@dataclass(frozen=True)
class Decoded:
    pixels: Pixels
    width: int  # of the upright original, which `pixels` may be a reduction of
    height: int

    def rotated(self, degrees: int) -> "Decoded":
        """The image turned clockwise by 0, 90, 180 or 270 degrees. Any other angle raises `Invalid`."""
        if degrees == 0:
            return self
        if degrees not in _CLOCKWISE:
            raise Invalid("invalid_rotation", "`rotate` must be 0, 90, 180 or 270 (degrees clockwise).")
        pixels = np.asarray(cv2.rotate(self.pixels, _CLOCKWISE[degrees]), dtype=np.uint8)
        return Decoded(pixels, self.width, self.height) if degrees == 180 else Decoded(pixels, self.height, self.width)


def decode(data: bytes, side: int) -> Decoded:
    """The first frame, upright, reduced by a whole factor until its longer side is under twice `side`.

    Raises `Invalid` or `TooLarge` if `data` is not an acceptable image.
    """
    try:
        return _decode(data, side)
    except Invalid as error:
        if error.code != "truncated_image" or not (endings := _jpeg_endings(data)):
            raise
        plain, filled = (_decode(each, side) for each in endings)
        if not np.array_equal(plain.pixels, filled.pixels):
            raise
        return plain


def _decode(data: bytes, side: int) -> Decoded:
    with _refusing_bad_input(data), refusing_without_memory(), ExitStack() as held:
        if not data.startswith(_CHEAP_TO_OPEN):
            held.enter_context(_one_large_decode)
        stream = io.BytesIO(data)
        image = Image.open(stream, formats=list(limits.MEGAPIXELS_BY_FORMAT))
        streamed = limits.is_streamed_jpeg(image, data, stream.tell())
        limits.check(image, data, streamed=streamed)
        if image.format == "AVIF":
            image = Image.open(io.BytesIO(avif.as_tiff(data)), formats=["TIFF"])
        width, height = image.size
        factor = max(1, max(width, height) // side)
        image.draft(None, (max(1, width // factor), max(1, height // factor)))
        if (image.width * image.height if streamed else width * height) > _LARGE_PIXELS:
            held.enter_context(_one_large_decode)
            held.callback(release_freed_memory)
        try:
            depth.load(image, data)
            pixels = _upright_rgb(image, side)
        finally:
            image.close()
            del image  # some plugins keep their decoder's buffers until the object goes
    longer, shorter = max(width, height), min(width, height)
    return Decoded(pixels, longer, shorter) if pixels.shape[1] >= pixels.shape[0] else Decoded(pixels, shorter, longer)


@contextmanager
def _refusing_bad_input(data: bytes) -> Iterator[None]:
    try:
        yield
    except FacegateError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise limits.too_many_pixels() from error
    except UnidentifiedImageError as error:
        if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS and "HEIF" not in limits.MEGAPIXELS_BY_FORMAT:
            detail = "HEIC needs the facegate[heic] extra on the server: pip install pillow-heif. Or send a JPEG."
            raise Invalid("unsupported_format", detail) from error
        detail = "This is not a readable image. Send a JPEG, PNG, WebP, AVIF, TIFF, BMP, GIF or PGM file."
        raise Invalid("not_an_image", detail) from error
    except Exception as error:  # Pillow's plugins raise a dozen unrelated types on damaged files
        raise Invalid("truncated_image", "The image is cut short or damaged. Send the whole file again.") from error


def _upright_rgb(image: Image.Image, side: int) -> Pixels:
    turn = _upright_turn(image)  # only after loading: TIFF turns itself as it loads, and PNG may keep EXIF at its end
    small = _reduced_rgb(image, max(1, max(image.size) // side))
    return np.asarray(small if turn is None else small.transpose(turn))


def _upright_turn(image: Image.Image) -> Image.Transpose | None:
    """What `ImageOps.exif_transpose` would do, so that it can be done after shrinking."""
    try:
        return _TO_UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # damaged metadata is no reason to refuse good pixels
        return None


def _reduced_rgb(image: Image.Image, factor: int) -> Image.Image:
    """Converted strip by strip, so that no second full-size copy exists."""
    if image.mode == "RGB" and not image.has_transparency_data:
        return image.reduce(factor) if factor > 1 else image
    white = depth.grey_white_level(image)
    small = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    rows = 32 * factor
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        small.paste(_rgb(strip, white).reduce(factor), (0, top // factor))
    return small


def _rgb(image: Image.Image, white: float | None) -> Image.Image:
    if white is not None:  # Pillow would clip to 255 instead of scaling
        return depth.to_eight_bits(np.asarray(image), white).convert("RGB")
    if image.has_transparency_data:  # a face hidden by transparency must not be matched
        backdrop = Image.new("RGBA", image.size, "grey")
        return Image.alpha_composite(backdrop, image.convert("RGBA")).convert("RGB")
    return image.convert("RGB")


def _jpeg_endings(data: bytes) -> tuple[bytes, bytes] | None:
    """The file with an end marker, and with filler and an end marker. None if a marker cannot complete it.

    Some cameras leave the marker out. Given one, libjpeg also decodes a file that was cut short, without an error. But
    a complete image ignores the filler, and an incomplete one reads it as pixels, so its two results differ.
    """
    if not data.startswith(_START) or data.endswith(_END):
        return None
    body = data.removesuffix(b"\xff")
    return (body + _END, body + _filler(body) + _END) if _has_every_scan(body) else None


def _filler(data: bytes) -> bytes:
    """Noise, the restart marker that would come next, and more noise: a file may be cut just before such a marker."""
    restarts = len(_RESTART.findall(data, data.rfind(b"\xff\xda")))
    return _NOISE + bytes([0xFF, 0xD0 + restarts % 8]) + _NOISE


def _has_every_scan(data: bytes) -> bool:
    """Whether the scans reach the last bit of every coefficient. A progressive file may be cut between two scans."""
    finished: dict[int, set[int]] = {}
    for match in _SCAN_HEADER.finditer(data, max(0, data.rfind(_START))):  # skips the thumbnail in the metadata
        *components, first, last, bits = match[match.lastindex or 0]
        for component in components[::2]:
            finished.setdefault(component, set()).update(range(first, last + 1) if bits & 0x0F == 0 else ())
    return bool(finished) and all(len(coefficients) == _COEFFICIENTS for coefficients in finished.values())
