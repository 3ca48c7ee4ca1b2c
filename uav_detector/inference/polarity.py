"""Warns of a thermal stream whose polarity may be the opposite of the configured one.

The polarity is never switched automatically: on empty ground the inverted image also has false
positives, and a wrong switch would lose people.
"""

from collections.abc import Callable
from threading import Lock

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.classes import get_class_info
from uav_detector.core.detections import Detections

POLARITY_ADVICE = (
    "people were detected only in the inverted image: set black_hot if, and only if, warm objects "
    "are dark in the camera's image"
)
_MIN_SCORE = 0.6  # in the inverted image; white-hot frames without people rarely reach it
_MAX_BOXES = 200  # more in one inverted frame are false positives on the ground's texture
_MAX_PROBE_INTERVAL = 256  # frames


class PolarityCheck:
    """For one stream. Until a person is detected, frames at doubling intervals are also searched
    inverted."""

    def __init__(self, required_hits: int) -> None:
        self._remaining_hits = required_hits
        self._frame_count, self._next_probe = 0, 1
        self._lock = Lock()  # two frames may be in inference at once

    def is_inverted(
        self,
        detections: Detections,
        class_names: list[str],
        confidence: float,
        detect_inverted: Callable[[float], Detections],
    ) -> bool:
        """Return True at most once. `detect_inverted` takes the minimum score."""
        with self._lock:
            self._frame_count += 1
            if self._remaining_hits and _has_search_target(detections, class_names, confidence):
                self._remaining_hits = 0
            if not self._remaining_hits or self._frame_count < self._next_probe:
                return False
            min_score = max(confidence, _MIN_SCORE)
            boxes = detect_inverted(min_score)
            is_hit = len(boxes) <= _MAX_BOXES and _has_search_target(boxes, class_names, min_score)
            interval = 1 if is_hit else min(self._frame_count, _MAX_PROBE_INTERVAL)
            self._next_probe = self._frame_count + interval
            self._remaining_hits -= is_hit
            return is_hit and not self._remaining_hits


def invert_image(image: Array) -> Array:
    return np.asarray(-image if image.dtype.kind == "f" else ~image)


def _has_search_target(detections: Detections, class_names: list[str], min_score: float) -> bool:
    class_ids = detections.class_ids[detections.scores >= min_score].tolist()
    return any(get_class_info(class_names[class_id]).is_search_target for class_id in class_ids)
