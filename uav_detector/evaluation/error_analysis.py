"""Thumbnails of the most severe false negatives and false positives."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.datasets.labels import Labels
from uav_detector.evaluation.matching import match_detections
from uav_detector.imaging.drawing import crop_around
from uav_detector.imaging.files import encode_image

# Takes image indices, and yields the index, name and 8-bit pixels of each.
ImageSource = Callable[[set[int]], Iterable[tuple[int, str, Array]]]
_MAX_EXAMPLES = 12


class ErrorExample(NamedTuple):
    class_name: str
    score: float  # for a false negative, the score of its matched detection, or 0
    source: str
    thumbnail: bytes  # JPEG


class _ErrorCandidate(NamedTuple):
    severity: float
    image_index: int
    box: Array
    class_id: int
    score: float


def find_worst_errors(
    frames: Iterable[tuple[Detections, Labels]],
    class_names: Sequence[str],
    confidence: float,
    images: ImageSource,
) -> tuple[list[ErrorExample], list[ErrorExample]]:
    """The largest missed objects with the lowest scores, and the false positives with the highest
    scores; at most one of each per image."""
    misses: list[_ErrorCandidate] = []
    false_alarms: list[_ErrorCandidate] = []
    for index, (detections, labels) in enumerate(frames):
        matched_indices = match_detections(detections, labels)
        scores = np.zeros(len(labels.boxes))
        scores[matched_indices[matched_indices >= 0]] = detections.scores[matched_indices >= 0]
        severity = (confidence - scores) * np.log(geometry.compute_areas(labels.boxes) + 2)
        if severity.max(initial=0) > 0:
            row = severity.argmax()
            misses.append(
                _ErrorCandidate(
                    severity[row], index, labels.boxes[row], labels.class_ids[row], scores[row]
                )
            )
        unmatched = detections[(matched_indices < 0) & (detections.scores >= confidence)]
        if len(unmatched):
            row = unmatched.scores.argmax()
            score = float(unmatched.scores[row])
            false_alarms.append(
                _ErrorCandidate(score, index, unmatched.boxes[row], unmatched.class_ids[row], score)
            )
        for group in (misses, false_alarms):
            group.sort(key=lambda candidate: -candidate.severity)
            del group[_MAX_EXAMPLES:]

    groups = (misses, false_alarms)
    examples_by_group: list[dict[int, ErrorExample]] = [{}, {}]
    for index, source, image in images(
        {candidate.image_index for group in groups for candidate in group}
    ):
        for group, examples in zip(groups, examples_by_group, strict=True):
            for rank, candidate in enumerate(group):
                if candidate.image_index == index:
                    thumbnail = _encode_thumbnail(image, candidate.box)
                    examples[rank] = ErrorExample(
                        class_names[candidate.class_id], candidate.score, source, thumbnail
                    )
    miss_examples, false_alarm_examples = (
        [examples[rank] for rank in sorted(examples)] for examples in examples_by_group
    )
    return miss_examples, false_alarm_examples


def _encode_thumbnail(image: Array, box: Array) -> bytes:
    canvas = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()
    x1, y1, x2, y2 = box.round().astype(int).tolist()
    thickness = 1 + max(x2 - x1, y2 - y1) // 100
    cv2.rectangle(canvas, (x1 - 1, y1 - 1), (x2, y2), (0, 200, 255), thickness)
    return encode_image(crop_around(canvas, np.add(box, (-12, -12, 12, 12)), 160), quality=95)
