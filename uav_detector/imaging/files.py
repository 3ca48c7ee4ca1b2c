"""Image files."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from uav_detector.core.arrays import Array
from uav_detector.core.errors import FrameError
from uav_detector.core.files import get_natural_sort_key
from uav_detector.imaging.compressed import decode_compressed, list_tiff_pages, read_header

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm"}
_JPEG_SUFFIXES, _JPEG_START, _JPEG_END = (".jpg", ".jpeg"), b"\xff\xd8", b"\xff\xd9"


def list_image_files(directory: Path) -> list[Path]:
    """A directory's images, with frame2 before frame10. Hidden files, such as macOS's, are left
    out."""
    files = [
        path
        for path in directory.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    ]
    return sorted(files, key=get_natural_sort_key)


def read_image(path: Path) -> Array:
    with _add_path_to_errors(path):
        return decode_compressed(path.read_bytes())


def read_thumbnail(path: Path) -> Array:
    """A large JPEG at an eighth of its size, which is quick; any other image whole."""
    if path.suffix.lower() in _JPEG_SUFFIXES and min(read_image_size(path)[:2]) > 1000:
        with _add_path_to_errors(path):
            data = np.frombuffer(path.read_bytes() + _JPEG_END, np.uint8)
        if (thumbnail := cv2.imdecode(data, cv2.IMREAD_REDUCED_COLOR_8)) is not None:
            return thumbnail
    return next(read_pages(path))


def read_pages(
    path: Path, on_truncation: Callable[[float], None] = lambda _: None, reduction: int = 1
) -> Iterator[Array]:
    """Every image of a file. Only a TIFF has more than one.

    The rows that a truncated JPEG lacks are grey, and `on_truncation` receives their fraction.
    A complete JPEG is decoded with its sides divided by `reduction`.
    """
    if path.suffix.lower() not in (".tif", ".tiff"):
        with _add_path_to_errors(path):
            image, missing_fraction = _decode_available_rows(path.read_bytes(), reduction)
        if missing_fraction:
            on_truncation(missing_fraction)
        yield image
        return
    with _add_path_to_errors(path):
        with path.open("rb") as stream:
            pages = list_tiff_pages(stream)
        if len(pages) < 2:
            yield decode_compressed(path.read_bytes())
        for page in pages if len(pages) > 1 else ():
            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
            is_read, images = cv2.imreadmulti(str(path), page, 1, flags=flags)
            if not (is_read and images):
                raise FrameError(f"page {page + 1} is corrupt or truncated")
            yield images[0]


def _decode_available_rows(data: bytes, reduction: int) -> tuple[Array, float]:
    """Return the image, and the fraction of its rows that are missing."""
    # A card that lost power leaves zeros in place of the data, which would decode as noise.
    is_jpeg = data.startswith(_JPEG_START)
    trimmed = data.rstrip(b"\0") if is_jpeg else data
    try:
        return decode_compressed(trimmed, reduction if is_jpeg else 1), 0.0
    except FrameError:
        read_header(io.BytesIO(data))
        if not is_jpeg or (partial := _decode_truncated_jpeg(trimmed)) is None:
            raise
    return partial


def _decode_truncated_jpeg(data: bytes) -> tuple[Array, float] | None:
    """Given an end marker, libjpeg fills the remaining rows with grey. None if that is all."""
    with suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        file = Image.open(io.BytesIO(data + _JPEG_END))
        rows = np.asarray(file.getchannel(0))
        missing_count = int(np.logical_and.accumulate((rows == 128).all(1)[::-1]).sum())
        if missing_count < len(rows):
            ImageOps.exif_transpose(file, in_place=True)
            image = np.array(file if file.mode in ("L", "RGB") else file.convert("RGB"))
            if image.ndim == 3:
                cv2.cvtColor(image, cv2.COLOR_RGB2BGR, image)
            return image, max(missing_count, 1) / len(rows)
    return None


def read_image_size(path: Path) -> tuple[int, int, int]:
    """Width and height as `read_image` gives them, and the EXIF orientation."""
    with _add_path_to_errors(path), path.open("rb") as stream:
        return read_header(stream)


@contextmanager
def _add_path_to_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FrameError(f"cannot read {path}: {error.strerror}") from error
    except FrameError as error:
        raise FrameError(f"cannot read {path}: {error}") from error


def encode_image(image: Array, suffix: str = ".jpg", quality: int = 90) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, image, options)[1].tobytes()
