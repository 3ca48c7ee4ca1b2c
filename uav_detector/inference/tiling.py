"""Large frames, as overlapping tiles."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.card import STRIDE
from uav_detector.core.detections import Detections
from uav_detector.inference.nms import nms
from uav_detector.inference.single_pass import Forward, Thresholds, begin_pass

_MIN_OVERLAP = 0.15  # of the working size; an object smaller than this is complete in some tile
_EDGE_PIXELS = 4.0
# Two tiles may put one object's centre on either side of their border. Both keep it, and
# suppression then drops one.
_BORDER_TOLERANCE = 6.0


class Span(NamedTuple):
    """A tile's extent along one axis, and its core: the part whose objects it reports."""

    start: int
    stop: int
    core_start: float
    core_stop: float


def compute_spans(length: int, size: int, max_tile_size: int = 0) -> list[Span]:
    """The fewest equal tiles that cover `length` with enough overlap for the working `size`. None
    is longer than both that and `max_tile_size`."""
    overlap, side = _MIN_OVERLAP * size, max(size, max_tile_size)
    if length <= side:
        return [Span(0, length, -math.inf, math.inf)]
    count = math.ceil((length - overlap) / (side - overlap))
    extent = min(math.ceil((length + (count - 1) * overlap) / count / STRIDE) * STRIDE, side)
    starts = [round(index * (length - extent) / (count - 1)) for index in range(count)]
    middles = [(a + extent + b) / 2 for a, b in pairwise(starts)]
    borders = [-math.inf, *middles, math.inf]
    return [Span(start, start + extent, *borders[i : i + 2]) for i, start in enumerate(starts)]


def begin_tiled(
    forward: Forward, image: Array, size: int, thresholds: Thresholds, max_tile_size: int = 0
) -> Callable[[], Detections]:
    """As `begin_pass`, in the tiles that `compute_spans` gives."""
    tiles = list(
        product(*(compute_spans(length, size, max_tile_size) for length in image.shape[1::-1]))
    )
    if len(tiles) == 1:
        return begin_pass(forward, image, thresholds)
    return partial(_detect_in_tiles, forward, image, tiles, thresholds)


def _detect_in_tiles(
    forward: Forward, image: Array, tiles: Sequence[tuple[Span, ...]], thresholds: Thresholds
) -> Detections:
    whole, cut = map(
        Detections.concatenate,
        zip(*_iterate_tile_detections(forward, image, tiles, thresholds), strict=True),
    )
    cut = cut[np.argsort(-cut.scores)[: thresholds.limit]]
    detections = nms(whole, thresholds.iou, thresholds.limit)
    joined = _join_pieces(cut[~_find_contained(cut, detections)])
    return nms(Detections.concatenate([detections, joined]), thresholds.iou, thresholds.limit)


def _iterate_tile_detections(
    forward: Forward, image: Array, tiles: Sequence[tuple[Span, ...]], thresholds: Thresholds
) -> Iterator[tuple[Detections, Detections]]:
    """For each tile, in frame pixels: the objects centred in its core, whole and cut by a seam."""
    height, width = image.shape[:2]
    parts = (image[y.start : y.stop, x.start : x.stop] for x, y in tiles)
    pending = (begin_pass(forward, part, thresholds) for part in parts)
    # Each tile is started before the last one's result is taken, to keep a GPU busy.
    next_result = next(pending)
    for x, y in tiles:
        result, next_result = next_result, next(pending, next_result)
        detections = result()
        tile = np.array([x.start, y.start, x.stop, y.stop], np.float32)
        boxes = detections.boxes + tile[[0, 1, 0, 1]]
        detections, centres = (
            Detections(boxes, detections.scores, detections.class_ids),
            geometry.compute_centres(boxes),
        )
        is_in_core = (centres + _BORDER_TOLERANCE >= (x.core_start, y.core_start)).all(1)
        is_in_core &= (centres - _BORDER_TOLERANCE < (x.core_stop, y.core_stop)).all(1)
        is_seam = tile != (0, 0, width, height)
        cut = ((np.abs(boxes - tile) < _EDGE_PIXELS) & is_seam).any(1)
        yield detections[is_in_core & ~cut], detections[is_in_core & cut]


def _find_contained(pieces: Detections, detections: Detections) -> Array:
    """Whether each piece lies within a complete box of at least half its score."""
    inside = (
        geometry.compute_intersections(pieces.boxes, detections.boxes)
        > 0.7 * geometry.compute_areas(pieces.boxes)[:, None]
    )
    return np.asarray((inside & (detections.scores > pieces.scores[:, None] / 2)).any(1))


def _join_pieces(pieces: Detections) -> Detections:
    """Merge the pieces of an object that is too large for any tile."""
    if not len(pieces):
        return pieces
    boxes, scores = pieces.boxes, pieces.scores
    lows, highs = boxes[:, None, :2], boxes[:, None, 2:]
    shared = np.minimum(highs, boxes[:, 2:]) - np.maximum(lows, boxes[:, :2])
    spanned = np.maximum(highs, boxes[:, 2:]) - np.minimum(lows, boxes[:, :2])
    # Two pieces of one object overlap across the seam and line up along it.
    same = (shared > 0).all(2) & (shared > 0.7 * spanned).any(2)
    same &= pieces.class_ids[:, None] == pieces.class_ids
    same &= np.minimum(scores[:, None], scores) > np.maximum(scores[:, None], scores) / 2
    count, groups = connected_components(same)
    members = [np.flatnonzero(groups == group) for group in range(count)]
    merged = [[*boxes[rows, :2].min(0), *boxes[rows, 2:].max(0)] for rows in members]
    best = [rows[scores[rows].argmax()] for rows in members]
    return Detections(geometry.as_boxes(merged), scores[best], pieces.class_ids[best])
