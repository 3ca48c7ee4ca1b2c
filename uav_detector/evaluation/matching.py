"""Matching one image's detections to its ground-truth objects."""

from itertools import pairwise

import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.datasets.labels import Labels

MAX_DETECTIONS = 500


def find_outside_ignored(boxes: Array, ignored: Array) -> Array:
    """Whether less than half of each box lies in the union of the ignored regions."""
    if not len(ignored):
        return np.ones(len(boxes), bool)
    # Regions can overlap, so partition their union into disjoint cells along their edges.
    xs, ys = np.unique(ignored[:, ::2]), np.unique(ignored[:, 1::2])
    cells = geometry.as_boxes(
        [(x1, y1, x2, y2) for x1, x2 in pairwise(xs) for y1, y2 in pairwise(ys)]
    )
    cells = cells[geometry.compute_intersections(cells, ignored).any(1)]
    return np.asarray(
        geometry.compute_intersections(boxes, cells).sum(1) < geometry.compute_areas(boxes) / 2
    )


def select_scorable(
    detections: Detections, labels: Labels, limit: int = MAX_DETECTIONS
) -> Detections:
    """The `limit` highest-scoring detections, without those of unlabelled classes or in ignored
    regions."""
    top_detections = detections[np.argsort(-detections.scores, kind="stable")[:limit]]
    labelled = ~np.isin(top_detections.class_ids, labels.unlabelled)
    return top_detections[labelled & find_outside_ignored(top_detections.boxes, labels.ignored)]


def match_detections(detections: Detections, truth: Labels, iou: float = 0.5) -> Array:
    """The index of each detection's ground-truth object, or -1. Matching is greedy by score."""
    return match_by_criteria(
        detections, truth, np.array([iou]), np.ones((1, len(truth.boxes)), bool)
    )[:, 0]


def match_by_criteria(
    detections: Detections, truth: Labels, ious: Array, preferred: Array
) -> Array:
    """`match_detections` for several criteria at once, as (detections, criteria). A criterion is a
    threshold in `ious` and a row of `preferred`, which marks the objects to match first."""
    overlaps = geometry.compute_ious(detections.boxes, truth.boxes)
    overlaps[detections.class_ids[:, None] != truth.class_ids] = 0
    matched_indices, is_unmatched = (
        np.full((len(detections), len(ious)), -1),
        np.ones(preferred.shape, bool),
    )
    order, criteria = np.argsort(-detections.scores, kind="stable"), np.arange(len(ious))
    for row in order[(overlaps[order] >= ious.min()).any(1)]:
        candidates = np.flatnonzero(overlaps[row] >= ious.min())
        is_eligible = is_unmatched[:, candidates] & (overlaps[row, candidates] >= ious[:, None])
        best_candidates, is_matched = (
            ((overlaps[row, candidates] + preferred[:, candidates]) * is_eligible).argmax(1),
            is_eligible.any(1),
        )
        matched_indices[row, is_matched] = candidates[best_candidates[is_matched]]
        is_unmatched[criteria[is_matched], candidates[best_candidates[is_matched]]] = False
    return matched_indices
