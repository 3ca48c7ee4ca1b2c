"""The live page's messages: a JSON header, a line feed, and an optional JPEG."""

import json
from typing import Any, NamedTuple

from uav_detector.core.classes import PERSON, get_class_info, get_group
from uav_detector.frame import SIMULATED_CAMERA
from uav_detector.imaging.files import encode_image
from uav_detector.imaging.resizing import rescale_image
from uav_detector.pipeline import FrameResult
from uav_detector.report.coordinates import format_coordinates
from uav_detector.web.live_feed import SightingEntry


class VideoLevel(NamedTuple):
    long_side: int  # pixels
    jpeg_quality: int


# Each level takes roughly twice the bytes of the one before.
VIDEO_LEVELS = tuple(
    VideoLevel(*level)
    for level in ((160, 30), (256, 35), (384, 40), (512, 50), (640, 65), (960, 70), (1280, 80))
)


def encode_message(header: dict[str, Any], jpeg: bytes = b"") -> bytes:
    return json.dumps(header, separators=(",", ":")).encode() + b"\n" + jpeg


def encode_sighting(sighting_id: int, entry: SightingEntry, with_crop: bool) -> bytes:
    header: dict[str, Any] = {"type": "sighting", "id": sighting_id, "revision": entry.revision}
    if (sighting := entry.sighting) is None:
        return encode_message(header | {"isWithdrawn": True})
    header |= {
        "alertRevision": entry.alert_revision,
        "name": _get_display_name(sighting.class_name),
        "isPerson": get_class_info(sighting.class_name).is_search_target,
        "isWeak": not sighting.confirmed,
        "isMoving": bool(sighting.moving),
        "score": round(sighting.best_score, 2),
        "time": sighting.last_time,
        "radius": sighting.error_radius,
    }
    if sighting.position:
        header["point"] = [round(value, 1) for value in sighting.position[:2]]
    if sighting.latitude is not None and sighting.longitude is not None:
        geodetic = [round(sighting.latitude, 6), round(sighting.longitude, 6)]
        header["point"] = [*header.get("point", (0, 0)), *geodetic]
        header["coordinates"] = format_coordinates(sighting.latitude, sighting.longitude)
    return encode_message(header, sighting.crop if with_crop else b"")


def encode_frame(result: FrameResult, level: VideoLevel) -> bytes:
    """The page draws the boxes, so they stay legible at every `level`."""
    height, width = result.image.shape[:2]
    detections = result.detections
    names = [_get_display_name(result.class_names[index]) for index in detections.class_ids]
    sighting_ids = result.sighting_ids or [0] * len(names)
    rows = zip(detections.boxes.round().astype(int).tolist(), names, sighting_ids, strict=True)
    header = {
        "type": "frame",
        "size": [width, height],
        "boxes": [[*box, name, sighting_id] for box, name, sighting_id in rows],
        "isSimulated": result.frame.camera == SIMULATED_CAMERA,
    }
    image = rescale_image(result.image, min(level.long_side / max(width, height), 1))
    return encode_message(header, encode_image(image, quality=level.jpeg_quality))


def _get_display_name(class_name: str) -> str:
    return PERSON if get_group(class_name) == PERSON else class_name
