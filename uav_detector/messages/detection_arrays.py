"""`vision_msgs` detection arrays, serialized."""

import struct
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.messages.cdr import LITTLE_ENDIAN, pad_bytes, serialize_header, serialize_string
from uav_detector.pipeline import FrameResult

_PADDINGS = [bytes(size) for size in range(8)]
# Columns of the float64s in a detection: its one result's score, pose and covariance, then its box.
_SCORE, _POSITION, _W, _COVARIANCE, _BOX = 0, slice(1, 4), 7, 8, 44
_EAST_AND_NORTH = _COVARIANCE + np.array([0, 1, 6, 7])


def serialize_detections_2d(
    detections: Detections,
    class_names: Sequence[str],
    stamp_ns: int,
    frame_id: str,
    track_ids: Array | None = None,
) -> bytes:
    numbers, boxes = np.zeros((len(detections), _BOX + 5), "<f8"), detections.boxes.astype(float)
    numbers[:, _BOX : _BOX + 2], numbers[:, -2:] = (
        geometry.compute_centres(boxes),
        geometry.compute_sizes(boxes),
    )
    return _serialize_array(
        serialize_header(stamp_ns, frame_id), detections, class_names, track_ids, numbers
    )


def serialize_detections_3d(result: FrameResult) -> bytes:
    """The detections that have a ground position, with its covariance in east and north."""
    ground = result.projection
    assert ground
    rows = np.isfinite(ground.radii)
    detections, numbers = result.detections[rows], np.zeros((rows.sum(), _BOX + 10), "<f8")
    numbers[:, _POSITION] = numbers[:, _BOX : _BOX + 3] = ground.points[rows]
    numbers[:, _EAST_AND_NORTH] = ground.covariances[rows].reshape(-1, 4)
    numbers[:, _BOX + 6] = 1  # the box's quaternion's w
    sides = geometry.compute_lengths(detections.boxes) * ground.ranges_per_pixel[rows]
    numbers[:, -3:-1] = sides[:, None]
    header = serialize_header(result.frame.stamp_ns, ground.frame_id)
    track_ids = None if result.track_ids is None else result.track_ids[rows]
    return _serialize_array(header, detections, result.class_names, track_ids, numbers)


def _serialize_array(
    header: bytes,
    detections: Detections,
    class_names: Sequence[str],
    track_ids: Array | None,
    numbers: Array,
) -> bytes:
    numbers[:, _SCORE], numbers[:, _W] = detections.scores, 1
    header = pad_bytes(header, 4)
    ids = [""] * len(numbers) if track_ids is None else track_ids.tolist()
    class_ids, one_result = detections.class_ids.tolist(), header + struct.pack("<I", 1)
    prefixes = {i: one_result + serialize_string(class_names[i]) for i in set(class_ids)}
    rows = numbers.view(f"V{numbers.itemsize * numbers.shape[1]}").ravel().tolist()  # as bytes
    parts = [LITTLE_ENDIAN, header + struct.pack("<I", len(rows))]
    for class_id, row, suffix in zip(class_ids, rows, map(_serialize_id, ids), strict=True):
        # Each row starts and ends at a multiple of 8 bytes.
        padding = _PADDINGS[-(len(parts[-1]) + len(prefixes[class_id])) % 8]
        parts += (prefixes[class_id], padding, row, suffix)
    return b"".join(parts)


@lru_cache(maxsize=4096)
def _serialize_id(track_id: int | str) -> bytes:
    return pad_bytes(serialize_string(str(track_id)), 4)
