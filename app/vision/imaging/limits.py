"""Which images may be decoded, and giving back the memory that they took.

A few kilobytes can describe gigabytes, or minutes, so an image is judged from its header.
"""

import ctypes
import logging
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from app.errors import FacegateError, TooLarge, Unavailable

MAX_MEGAPIXELS = 120
MAX_SIDE = 30_000
MAX_JPEG_SCAN_PIXELS = 1_500_000_000  # every scan is a pass over the whole picture, however few bytes it takes

# Text PGM, run-length BMP and the like are decoded in Python, a hundred times slower than the rest.
SLOW_MEGAPIXELS = 2
SLOW_BYTES = 4_000_000

# Only a single-scan JPEG shrinks while it is decoded. The rest get what their decoders can do in about 450 MB.
MEGAPIXELS_BY_FORMAT = {"JPEG": 50, "PNG": 64, "BMP": 64, "GIF": 64, "TIFF": 25, "PPM": 25, "WEBP": 25, "AVIF": 16}

with suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
    MEGAPIXELS_BY_FORMAT["HEIF"] = 50

# Pillow checks the frames that it allocates while opening a file, but by default only warns.
Image.MAX_IMAGE_PIXELS = MAX_MEGAPIXELS * 1_000_000
warnings.simplefilter("error", Image.DecompressionBombWarning)

ImageFile.MAXBLOCK = 2**20  # a 640x480 frame is then decoded and copied in one piece

_START_OF_SCAN = b"\xff\xda"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MEGABYTE = 2**20
# How Pillow and its codecs, OpenCV, the two runtimes and Python's threads report it, if not as a MemoryError.
_NO_MEMORY = re.compile(
    r"out of memory|insufficient memory|bad_alloc|(failed to|cannot) allocate|decoder error -9|can't start new thread",
    re.IGNORECASE,
)

log = logging.getLogger(__name__)


def is_streamed_jpeg(image: Image.Image, data: bytes, header_end: int) -> bool:
    """Whether libjpeg can stream this file. If not, it keeps every coefficient and makes one pass a scan."""
    if _format(image) != "JPEG" or image.info.get("progressive"):
        return False
    scan_header_with_every_band = 8 + 2 * len(image.getbands())
    return data.startswith(_START_OF_SCAN, header_end - scan_header_with_every_band)


def check(image: ImageFile.ImageFile, data: bytes, *, streamed: bool) -> None:
    """Raise `TooLarge` if decoding the opened `image` would take too much memory or time."""
    megapixels = MAX_MEGAPIXELS if streamed else MEGAPIXELS_BY_FORMAT[_format(image)]
    if any(tile.codec_name in Image.DECODERS for tile in image.tile):
        megapixels = SLOW_MEGAPIXELS
        if len(data) > SLOW_BYTES:
            raise TooLarge("slow_format", "This kind of file is too slow to decode at this size. Send a JPEG or PNG.")

    width, height = _allocated_size(image)
    if width * height > megapixels * 1_000_000 or max(width, height) > MAX_SIDE:
        raise too_many_pixels(megapixels)
    if _format(image) == "JPEG" and not streamed and data.count(_START_OF_SCAN) * width * height > MAX_JPEG_SCAN_PIXELS:
        raise TooLarge("too_many_scans", "This progressive JPEG has too many scans. Save it as a baseline JPEG.")


def too_many_pixels(megapixels: int = MAX_MEGAPIXELS) -> TooLarge:
    detail = f"An image of this kind may have {megapixels} megapixels, and {MAX_SIDE} pixels a side. Scale it down."
    return TooLarge("too_many_pixels", detail)


def _format(image: Image.Image) -> str:
    return "JPEG" if image.format == "MPO" else image.format or ""


def _allocated_size(image: Image.Image) -> tuple[int, int]:
    """A TIFF's tiles may be larger than its picture."""
    tags = image.tag_v2 if isinstance(image, TiffImagePlugin.TiffImageFile) else {}
    tile_width, tile_height = tags.get(ExifTags.Base.TileWidth, 0), tags.get(ExifTags.Base.TileLength, 0)
    return max(image.width, tile_width), max(image.height, tile_height)


@contextmanager
def refusing_without_memory() -> Iterator[None]:
    """Turn a failure to allocate memory into `Unavailable`."""
    try:
        yield
    except Exception as error:
        if isinstance(error, FacegateError) or not (isinstance(error, MemoryError) or _NO_MEMORY.search(str(error))):
            raise
        log.error("The server is short of memory")
        raise Unavailable(
            "out_of_memory", "The server is short of memory. Try again, or send a smaller photo."
        ) from None


def stop_heap_hoarding() -> None:
    """Limit glibc's heaps. By default each thread has one, which stays as large as its largest photo."""
    if libc := _glibc():
        libc.mallopt(_M_ARENA_MAX, 2)
        libc.mallopt(_M_MMAP_THRESHOLD, 10 * _MEGABYTE)  # a 1080p frame still reuses the heap, which is faster
        libc.mallopt(_M_TRIM_THRESHOLD, 32 * _MEGABYTE)


def release_freed_memory() -> None:
    """Return unused heap memory to the operating system."""
    if libc := _glibc():
        libc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
