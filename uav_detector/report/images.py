"""The frames behind the sightings' crops, stored on disk until the sightings are final."""

import hashlib
import json
import sqlite3
from collections.abc import Sequence

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.imaging.drawing import crop_around
from uav_detector.imaging.files import encode_image
from uav_detector.imaging.resizing import rescale_image
from uav_detector.pipeline import FrameResult
from uav_detector.sightings.times import is_known_time

# A frame is stored reduced. A detail is the region around one box, at full resolution.
IMAGE_TABLES = """
CREATE TABLE frames (id INTEGER PRIMARY KEY, source, number, time, width, height, jpeg);
CREATE TABLE details (id INTEGER PRIMARY KEY, crop_hash, frame_id, box, region, jpeg);
CREATE INDEX details_by_crop ON details (crop_hash);
"""
FRAME_SIDE, _FRAME_QUALITY = 1280, 65
_DETAIL_MARGIN, _DETAIL_QUALITY = 96, 88


def limit_image_size(image: Array, long_side: int) -> Array:
    return rescale_image(image, min(long_side / max(image.shape[:2]), 1))


def hash_crop(jpeg: bytes) -> bytes:
    """Crops are looked up by content: ids, file names and frame numbers repeat across flights."""
    return hashlib.sha256(jpeg).digest()[:16]


def get_frame_time(result: FrameResult) -> float | None:
    return result.stamp if is_known_time(result.stamp) else None


def store_images(
    database: sqlite3.Connection, result: FrameResult, camera: str, boxes: Sequence[Array]
) -> None:
    """Store the frame, and a detail for each of `boxes`."""
    frame, image = result.frame, result.image
    size = image.shape[1::-1]
    # JSON escapes the surrogates of an undecodable file name, which SQLite rejects.
    source = json.dumps(str(frame.file or camera))
    jpeg = encode_image(limit_image_size(image, FRAME_SIDE), quality=_FRAME_QUALITY)
    row = (source, frame.number, get_frame_time(result), *size, jpeg)
    frame_id = database.execute("INSERT INTO frames VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
    for box in boxes:
        left, top = np.clip(box[:2] - _DETAIL_MARGIN, 0, np.subtract(size, 1)).astype(int).tolist()
        right, bottom = np.clip(box[2:] + _DETAIL_MARGIN, 1, size).astype(int).tolist()
        database.execute(
            "INSERT INTO details VALUES (NULL, ?, ?, ?, ?, ?)",
            (
                hash_crop(encode_image(crop_around(image, box))),
                frame_id,
                json.dumps([round(value, 1) for value in box.tolist()]),
                json.dumps([left, top, right, bottom]),
                encode_image(image[top:bottom, left:right], quality=_DETAIL_QUALITY),
            ),
        )
