"""Decoding JPEG, PNG and other image files, by their bytes alone."""

import io
import struct
import warnings
from typing import IO

import cv2
import numpy as np
from PIL import Image, ImageSequence

from uav_detector.core.arrays import Array
from uav_detector.core.errors import FrameError
from uav_detector.imaging.limits import MAX_PIXELS, check_size

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")
_ORIENTATION_TAG = 0x0112
_SUBFILE_TAG, _PREVIEW_OR_MASK = 254, 0b101
_READ_AHEAD = 16
_JPEG_END = b"\xff\xd9"
# OpenCV's flags, by the divisor of the size. With IMREAD_ANYCOLOR, they keep the colour.
JPEG_REDUCTIONS = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}


def read_header(stream: IO[bytes]) -> tuple[int, int, int]:
    """Return the oriented width and height, and the EXIF orientation. Pillow reads them without
    decoding the image."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            header = Image.open(stream, formats=_FORMATS)
            exif = Image.Exif()
            exif.load(header.info.get("exif", b""))
            orientation = int(exif.get(_ORIENTATION_TAG, 1))
    except Image.DecompressionBombError as error:
        raise FrameError(
            f"the frame is above the limit of {MAX_PIXELS // 10**6} megapixels"
        ) from error
    except (OSError, ValueError, SyntaxError, TypeError, struct.error) as error:
        raise FrameError("the data is not a readable JPEG, PNG, TIFF, BMP or WebP image") from error
    check_size(*header.size)
    width, height = header.size[::-1] if 5 <= orientation <= 8 else header.size
    return width, height, orientation


def list_tiff_pages(stream: IO[bytes]) -> list[int]:
    """Return the indices of full-resolution pages, excluding previews and masks."""
    read_header(stream)
    file, pages, number = Image.open(stream, formats=_FORMATS), [], 0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for number, page in enumerate(
                ImageSequence.Iterator(file) if file.format == "TIFF" else ()
            ):
                check_size(*page.size)
                if not page.getexif().get(_SUBFILE_TAG, 0) & _PREVIEW_OR_MASK:
                    pages.append(number)
    except (OSError, SyntaxError, TypeError, KeyError, struct.error, Image.DecompressionBombError):
        pages.append(number + 1)  # reading it reports the damage, after the pages that are whole
    return pages


def decode_compressed(data: bytes, reduction: int = 1) -> Array:
    """Return grey or BGR at the file's bit depth, with the EXIF orientation applied.
    `reduction` is a key of `JPEG_REDUCTIONS`."""
    read_header(io.BytesIO(data))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            data = _validate_complete(data)
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | JPEG_REDUCTIONS[reduction]
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except (cv2.error, OSError, SyntaxError, ValueError):
        image = None
    if image is None:
        raise FrameError("the image data is corrupt or truncated")
    return image


def _validate_complete(data: bytes) -> bytes:
    """Raise if the data is truncated. OpenCV 4 would fill a JPEG with grey, and libpng would print
    to stderr."""
    file = Image.open(io.BytesIO(data))
    if file.format not in ("JPEG", "MPO") or data.endswith(_JPEG_END):
        file.verify()
        return data
    # Cameras pad whole files, and some leave out the end marker. The decoder reads a few bytes
    # ahead, so it is given those; it runs out of data only if pixels are missing.
    Image.open(io.BytesIO(data + bytes(_READ_AHEAD))).load()
    return data + _JPEG_END
