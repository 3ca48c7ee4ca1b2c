"""From the network's thousands of cells to one box for each object."""

from collections.abc import Sequence

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.boxes import find_overlapping_pairs, to_xywh
from uav_detector.core.classes import get_person_mask
from uav_detector.core.detections import Detections

BOXES_PER_TILE = 500  # the default limit
# Bounds the quadratic cost of suppression when the threshold is near zero.
_MAX_WEAK_CELLS = 12_000
_DECAY_FROM_IOU = 0.3
SAME_OBJECT_IOU = 0.55  # within a class
SAME_BOX_IOU = 0.7
MAX_SUPPRESSED_SCORE = 0.1
# Boxes kept past the limit, to replace those that `soft_nms` lowers.
_EXTRA_BOXES = 250


def select_cells(
    boxes: Array, scores: Array, confidence: float, allowed: Array | None, limit: int
) -> Detections:
    """The cells that reach `confidence`, from boxes (4, cells) and scores (classes, cells), with
    room for `limit` objects."""
    flat = scores.reshape(-1)
    passing = np.flatnonzero(flat >= confidence)
    if allowed is not None:
        passing = passing[allowed[passing // scores.shape[1]]]
    if len(passing) > _MAX_WEAK_CELLS:
        strong_count = int((flat[passing] > MAX_SUPPRESSED_SCORE).sum())
        count = max(min(strong_count, _MAX_WEAK_CELLS * limit // BOXES_PER_TILE), _MAX_WEAK_CELLS)
        passing = passing[np.argpartition(flat[passing], -count)[-count:]]
    class_ids, cells = np.divmod(passing, scores.shape[1])
    return Detections(boxes[:, cells].T, flat[passing], class_ids)


def nms(detections: Detections, iou: float, limit: int) -> Detections:
    """Non-maximum suppression within each class. The best `limit` and `_EXTRA_BOXES`, by falling
    score."""
    if len(detections) < 2:
        return detections
    rectangles = to_xywh(detections.boxes).astype(np.float64)
    kept = []
    for class_id in np.unique(detections.class_ids):
        rows = np.flatnonzero(detections.class_ids == class_id)
        indices = cv2.dnn.NMSBoxes(
            rectangles[rows].tolist(), detections.scores[rows].tolist(), 0.0, iou
        )
        kept.append(rows[np.asarray(indices, np.int64).reshape(-1)])
    rows = np.concatenate(kept)
    return detections[
        rows[np.argsort(-detections.scores[rows], kind="stable")[: limit + _EXTRA_BOXES]]
    ]


def soft_nms(
    detections: Detections, class_names: Sequence[str], limit: int, confidence: float = 0.0
) -> Detections:
    """Soft-NMS: lower the scores of boxes that a stronger one may explain, and keep the best
    `limit` that still reach `confidence`.

    A box that overlaps one of its class is a neighbour in a crowd or a repeat, so its score
    decays with the overlap (Bodla et al. 2017). A second class for one object, such as van beside
    car, falls below any useful threshold. A vehicle never suppresses a person.

    `detections` and the result are sorted by falling score.
    """
    if len(detections) < 2:
        return select_top_k(detections, limit, confidence)
    stronger, weaker, shared = find_overlapping_pairs(detections.boxes)
    overlaps = shared.ious
    if not (overlaps > _DECAY_FROM_IOU).any():
        return select_top_k(detections, limit, confidence)
    of_class = detections.class_ids[stronger] == detections.class_ids[weaker]
    repeats = of_class & (overlaps > SAME_OBJECT_IOU)
    distinct = find_survivors(len(detections), stronger[repeats], weaker[repeats])
    is_active = distinct[stronger]

    excess = np.zeros_like(detections.scores)
    np.maximum.at(excess, weaker, (overlaps - _DECAY_FROM_IOU) * (is_active & of_class))
    decayed = detections.scores * (1 - excess / (1 - _DECAY_FROM_IOU))

    is_person = get_person_mask(class_names)[detections.class_ids]
    duplicates = is_active & (overlaps > SAME_BOX_IOU) & (is_person[stronger] == is_person[weaker])
    distinct[weaker[duplicates]] = False
    scores = np.where(distinct, decayed, cap_suppressed_scores(decayed))
    return select_top_k(
        Detections(detections.boxes, scores, detections.class_ids), limit, confidence
    )


def select_top_k(detections: Detections, limit: int, confidence: float) -> Detections:
    """The best `limit` that reach `confidence`, by falling score."""
    return detections[select_top_k_rows(detections.scores, limit, confidence)]


def select_top_k_rows(scores: Array, limit: int, confidence: float) -> Array:
    best = np.argsort(-scores, kind="stable")[:limit]
    return np.asarray(best[scores[best] >= confidence])


def cap_suppressed_scores(scores: Array) -> Array:
    """Scores in the same order, but below any useful threshold."""
    return np.asarray(scores / np.hypot(1, scores / MAX_SUPPRESSED_SCORE))


def find_survivors(count: int, stronger: Array, weaker: Array) -> Array:
    """Which rows no surviving stronger row suppresses, given pairs in the stronger's order.

    A suppressed box suppresses no other, or one between two neighbours would remove the weaker.
    """
    survives = [True] * count
    for winner, loser in zip(stronger.tolist(), weaker.tolist(), strict=True):
        survives[loser] &= not survives[winner]
    return np.array(survives)
