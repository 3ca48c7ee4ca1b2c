"""Raw sensor counts from radiometric JPEGs: DJI's, and FLIR's FFF format."""

import math
import struct
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from uav_detector.core.arrays import Array
from uav_detector.core.errors import FrameError
from uav_detector.imaging.compressed import decode_compressed
from uav_detector.imaging.files import read_image, read_image_size

_Segments = Sequence[tuple[str, bytes]]  # JPEG application segments: marker name and data
_FLIR_PREFIX, _FLIR_SEGMENT_HEADER_BYTES = b"FLIR\0", 8
_FFF_ENTRY_BYTES, _FFF_RAW_DATA, _FFF_RECORD_HEADER_BYTES = 32, 1, 32


def read_counts(path: Path) -> Array:
    """The counts, or the image if there are none."""
    counts = extract_counts(path)
    return read_image(path) if counts is None else counts


def has_counts(segments: _Segments, size: tuple[int, int]) -> bool:
    return bool(_join_flir_segments(segments)) or _decode_dji_counts(segments, size) is not None


def extract_counts(path: Path) -> Array | None:
    """Return uint16 counts, which may be smaller than the image. None if absent or damaged."""
    size = read_image_size(path)[:2]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with Image.open(path) as file:
            segments = getattr(file, "applist", ())
    if not (fff := _join_flir_segments(segments)):
        return _decode_dji_counts(segments, size)
    with suppress(struct.error, ValueError, FrameError):
        counts = _decode_flir_counts(fff)
        if counts is not None and math.isclose(
            counts.shape[1] * size[1], counts.shape[0] * size[0], rel_tol=0.01
        ):
            return counts
    return None


def _decode_dji_counts(segments: _Segments, size: tuple[int, int]) -> Array | None:
    width, height = size
    for counts_marker in ("APP3", "APP4"):  # the Zenmuse XT S uses the second
        data = b"".join(data for marker, data in segments if marker == counts_marker)
        for shape in ((height, width), (height // 2, width // 2)):
            if len(data) == 2 * shape[0] * shape[1] > 0:
                return np.frombuffer(data, "<u2").reshape(shape)
    return None


def _join_flir_segments(segments: _Segments) -> bytes:
    return b"".join(
        data[_FLIR_SEGMENT_HEADER_BYTES:]
        for marker, data in segments
        if marker == "APP1" and data.startswith(_FLIR_PREFIX)
    )


def _decode_flir_counts(fff: bytes) -> Array | None:
    """The header's version, 100 to 199, shows the byte order of the record directory."""
    order = ">" if 100 <= struct.unpack_from(">I", fff, 20)[0] < 200 else "<"
    directory_offset, entry_count = struct.unpack_from(f"{order}II", fff, 24)
    for index in range(entry_count):
        entry_offset = directory_offset + index * _FFF_ENTRY_BYTES
        record_type, start, length = struct.unpack_from(f"{order}H10xII", fff, entry_offset)
        if record_type == _FFF_RAW_DATA:
            return _decode_raw_data_record(fff[start : start + length])
    return None


def _decode_raw_data_record(record: bytes) -> Array | None:
    order = "<" if record.startswith(b"\2\0") else ">"
    width, height = struct.unpack_from(f"{order}2xHH", record)
    data = record[_FFF_RECORD_HEADER_BYTES:]
    if not data.startswith(b"\x89PNG"):
        counts = np.frombuffer(data, f"{order}u2").reshape(height, width).astype(np.uint16)
        return counts if counts.size else None
    counts = decode_compressed(data)
    if counts.dtype != np.uint16 or counts.shape != (height, width):
        return None
    # Most cameras write the PNG's samples in the wrong byte order. The right one is smoother.
    return min(counts, counts.byteswap(), key=lambda v: np.abs(np.diff(v.astype(int))).sum())
