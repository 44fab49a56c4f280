"""Scaling images of more than 8 bits a channel down to 8.

Sensors put 10, 12 or 14 bits in a 16-bit file and do not say so. The pixel values must tell.
"""

import io
import sys
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from app.vision.imaging import limits

WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)
STUCK_SHARE = 0.001  # this share of the values may lie above white
MAX_COLOUR_MEGAPIXELS = 25  # restoring the low bytes holds two copies of the image

# Pillow keeps only the high byte of 16-bit colour. Read in the other byte order, it keeps the low byte.
_OTHER_BYTE_ORDER = {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA")
    for order, other in (("B", "L"), ("L", "B"), ("N", "B" if sys.byteorder == "little" else "L"))
}


def grey_white_level(image: Image.Image) -> float | None:
    """The value of white in a grey image deeper than 8 bits. None for any other image."""
    if not image.mode.startswith(("I", "F")):
        return None
    return _white_level(image, (np.nan_to_num(np.asarray(image.crop(box))) for box in _strips(image)))


def to_eight_bits(values: NDArray[np.generic], white: float) -> Image.Image:
    """An image of `values`, (height, width) or (height, width, bands), scaled so that `white` becomes 255."""
    levels = np.nan_to_num(values.astype(np.float32)).clip(0, white) * (255 / white)
    return Image.fromarray(levels.round().astype(np.uint8))


def load(image: ImageFile.ImageFile, data: bytes) -> None:
    """Decode `image`, which was opened from `data`. Colour that fills only part of 16 bits is scaled up."""
    low_byte_tiles = _low_byte_tiles(image)
    image.load()
    if not low_byte_tiles:
        return
    high_bytes = (np.asarray(image.crop(box))[..., :3].astype(np.uint16) << 8 for box in _strips(image))
    white = max(255, _white_level(image, high_bytes))
    if white == WHITE_LEVELS[-1]:
        return
    if image.width * image.height > MAX_COLOUR_MEGAPIXELS * 1_000_000:
        raise limits.too_many_pixels(MAX_COLOUR_MEGAPIXELS)
    with Image.open(io.BytesIO(data), formats=[str(image.format)]) as low_bytes:
        low_bytes.tile = low_byte_tiles
        low_bytes.load()
        for box in _strips(image):
            values = np.asarray(image.crop(box)).astype(np.uint16) << 8 | np.asarray(low_bytes.crop(box))
            image.paste(to_eight_bits(values, white), box)


def _low_byte_tiles(image: ImageFile.ImageFile) -> list[ImageFile._Tile]:
    """Pillow's instructions for decoding the low bytes of a 16-bit colour image. Empty for any other image."""
    tiles = []
    for tile in image.tile:
        mode, *rest = tile.args if isinstance(tile.args, tuple) and tile.args else (tile.args,)
        if not isinstance(mode, str) or mode not in _OTHER_BYTE_ORDER:
            return []
        tiles.append(tile._replace(args=(_OTHER_BYTE_ORDER[mode], *rest) if rest else _OTHER_BYTE_ORDER[mode]))
    return tiles


def _white_level(image: Image.Image, strips: Iterator[NDArray[np.generic]]) -> float:
    """The lowest usual white level that only stuck pixels exceed."""
    allowed = int(STUCK_SHARE * image.width * image.height) * len(image.getbands())
    above, peak = np.zeros(len(WHITE_LEVELS)), 0.0
    for strip in strips:
        values = strip.astype(np.float32)
        above += [np.count_nonzero(values > level) for level in WHITE_LEVELS]
        peak = max(peak, float(values.max()))
    return next((level for level, count in zip(WHITE_LEVELS, above, strict=True) if count <= allowed), peak)


def _strips(image: Image.Image) -> Iterator[tuple[int, int, int, int]]:
    return ((0, top, image.width, min(top + 64, image.height)) for top in range(0, image.height, 64))
