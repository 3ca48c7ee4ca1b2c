"""An image pyramid, for networks that detect only a narrow range of object sizes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.core.stage_configs import PyramidConfig
from uav_detector.imaging.resizing import Resize, rescale_image
from uav_detector.inference.nms import cap_suppressed_scores, find_survivors, select_top_k_rows

_MAX_PERSON_LENGTH = 250  # in the frame's pixels
_MIN_CONTAINMENT = 0.7
_PART_AREA_RATIO = 3.0  # a box inside one with this many times its area is a part of that object


class LevelDetections(NamedTuple):
    detections: Detections
    levels: Array  # each box's level index; 0 is the finest

    @staticmethod
    def from_finest(detections: Detections) -> "LevelDetections":
        return LevelDetections(detections, np.zeros(len(detections), np.int64))


def build_levels(
    level: Array, scale: float, config: PyramidConfig, resize: Resize
) -> Iterator[Array]:
    """`level`, which is the frame at `scale`, and coarser ones until the longest person fits."""
    yield level
    while scale * _MAX_PERSON_LENGTH > config.max_person_length:
        level, scale = rescale_image(level, 1 / config.step, resize), scale / config.step
        yield level


def filter_coarse_boxes(
    candidates: LevelDetections,
    lengths: Array,
    is_person_class: Array,
    config: PyramidConfig,
    fuse: bool,
) -> LevelDetections:
    """Drop the coarse levels' boxes whose `lengths` a finer level resolves better. With `fuse`,
    they are first fused with matching boxes of other levels."""
    detections, levels = candidates
    is_person = is_person_class[detections.class_ids]
    min_person_length = config.min_verified_length if fuse else config.min_person_length
    min_lengths = np.where(is_person, min_person_length, config.min_other_length)
    is_kept = (levels == 0) | (lengths >= min_lengths)
    if fuse:
        is_eligible = is_kept | (is_person & (lengths >= config.min_fused_length))
        detections = _fuse_boxes(candidates, is_eligible, config)
    return LevelDetections(detections[is_kept], levels[is_kept])


def _fuse_boxes(
    candidates: LevelDetections, is_eligible: Array, config: PyramidConfig
) -> Detections:
    """Move matching boxes of two levels to their weighted mean, and raise their scores. A person
    whose size lies between two levels has a low score in both."""
    detections, levels = candidates
    class_ids = detections.class_ids
    rows = select_top_k_rows(detections.scores * is_eligible, len(levels), config.min_fused_score)
    stronger, weaker, overlaps = geometry.find_overlapping_pairs(detections.boxes[rows])
    first, second = rows[stronger], rows[weaker]
    is_match = (levels[first] != levels[second]) & (class_ids[first] == class_ids[second])
    is_match &= overlaps.ious > config.fusion_iou
    pairs: dict[int, int] = {}
    for row, other_row in zip(first[is_match].tolist(), second[is_match].tolist(), strict=True):
        if row not in pairs and other_row not in pairs:
            pairs[row], pairs[other_row] = other_row, row
    paired_rows, other_rows = list(pairs), list(pairs.values())
    boxes, scores = detections.boxes.copy(), detections.scores.copy()
    row_scores, other_scores = scores[paired_rows], scores[other_rows]
    weights = other_scores / (row_scores + other_scores)
    boxes[paired_rows] += (boxes[other_rows] - boxes[paired_rows]) * weights[:, None]
    scores[paired_rows] += (1 - row_scores) * np.sqrt(row_scores) * other_scores
    return Detections(boxes, scores, class_ids)


def suppress_across_levels(
    detections: Detections, levels: Array, is_person_class: Array
) -> Detections:
    """Where two levels detect one object, or an object and its part, cap the weaker box's score.
    `detections` are sorted by falling score."""
    stronger, weaker, overlaps = geometry.find_overlapping_pairs(detections.boxes)
    is_person, area_ratio = is_person_class[detections.class_ids], overlaps.first / overlaps.second
    # A person suppresses a limb detected as a bicycle; a vehicle never suppresses a person.
    suppresses = is_person[stronger] == is_person[weaker]
    suppresses |= is_person[stronger] & (area_ratio > _PART_AREA_RATIO)
    # A box never suppresses one with more than 6 times its area.
    suppresses &= (levels[stronger] != levels[weaker]) & (area_ratio > 1 / (2 * _PART_AREA_RATIO))
    suppresses &= overlaps.containment > _MIN_CONTAINMENT
    survives = find_survivors(len(detections), stronger[suppresses], weaker[suppresses])
    scores = np.where(survives, detections.scores, cap_suppressed_scores(detections.scores))
    return replace(detections, scores=scores)
