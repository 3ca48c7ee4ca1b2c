"""Geometry of boxes, which are rows of x1, y1, x2, y2."""

from typing import NamedTuple

import numpy as np

from uav_detector.core.arrays import Array, Floats

_BLOCK_SIZE = 1024  # a survey photo can hold too many boxes to pair at once


class Overlaps(NamedTuple):
    """Intersection areas and both boxes' areas. The arrays broadcast against each other."""

    shared: Array
    first: Array
    second: Array

    @property
    def ious(self) -> Array:
        return np.asarray(self.shared / np.maximum(self.first + self.second - self.shared, 1e-9))

    @property
    def containment(self) -> Array:
        return np.asarray(self.shared / np.maximum(np.minimum(self.first, self.second), 1e-9))


def as_boxes(rows: object) -> Floats:
    return np.asarray(rows, np.float32).reshape(-1, 4)


def compute_sizes(boxes: Array) -> Array:
    """(N, 2) widths and heights."""
    return np.asarray(boxes[:, 2:] - boxes[:, :2])


def compute_lengths(boxes: Array) -> Array:
    """The long side of each box."""
    return np.asarray(np.maximum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]))


def compute_centres(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2:] + boxes[:, :2]) / 2)


def compute_areas(boxes: Array) -> Array:
    sizes = np.maximum(compute_sizes(boxes), 0)
    return np.asarray(sizes[:, 0] * sizes[:, 1])


def to_xywh(boxes: Array) -> Array:
    return np.concatenate([boxes[:, :2], compute_sizes(boxes)], 1)


def from_xywh(rows: object) -> Floats:
    boxes = as_boxes(rows).copy()
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def clip_boxes(boxes: Array, width: float, height: float) -> Floats:
    return as_boxes(np.clip(boxes, 0, (width, height, width, height)))


def compute_intersections(first: Array, second: Array) -> Array:
    """(N, M) areas of overlap."""
    return _compute_intersection_areas(first.T[:, :, None], second.T[:, None, :])


def compute_ious(first: Array, second: Array) -> Array:
    """(N, M) intersection over union."""
    return _compute_overlap_matrix(first, second).ious


def compute_containment(first: Array, second: Array) -> Array:
    """(N, M) overlap as a fraction of the smaller box."""
    return _compute_overlap_matrix(first, second).containment


def find_overlapping_pairs(boxes: Array, margin: float = 0.0) -> tuple[Array, Array, Overlaps]:
    """Every two rows that overlap, or lie within `margin`: the earlier ones in order, the later
    ones, and their overlaps. Only boxes that overlap along x are compared."""
    order = boxes[:, 0].argsort()
    left, top, right, bottom = boxes.T.take(order, 1)
    next_rows = np.arange(1, len(boxes) + 1)
    counts, bottom = np.maximum(left.searchsorted(right + margin) - next_rows, 0), bottom + margin
    parts = [np.zeros((2, 0), np.int64)]
    for start in range(0, len(boxes), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        rows, others = _expand_ranges(next_rows[block], counts[block])
        rows += start
        is_overlap = top[block].repeat(counts[block]) < bottom.take(others)
        is_overlap &= top.take(others) < bottom[block].repeat(counts[block])
        kept = is_overlap.nonzero()[0]
        parts.append(order[np.array([rows[kept], others[kept]])])
    pairs = np.concatenate(parts, 1)
    if not pairs.size:
        return pairs[0], pairs[1], Overlaps(*np.zeros((3, 0), boxes.dtype))
    pairs.sort(0)
    earlier, later = pairs[:, np.lexsort(pairs[::-1])]
    first, second = boxes[earlier], boxes[later]
    return (
        earlier,
        later,
        Overlaps(
            _compute_intersection_areas(first.T, second.T),
            compute_areas(first),
            compute_areas(second),
        ),
    )


def find_close_pairs(first: Array, second: Array, radii: Array) -> tuple[Array, Array, Array]:
    """The rows of two sets of (N, 2) points that are closer than the radius of the `first` point,
    and their distances. Only points that are close along x are compared."""
    order = second[:, 0].argsort()
    (first_x, first_y), (second_x, second_y) = first.T, second.T.take(order, 1)
    starts = second_x.searchsorted(first_x - radii)
    counts = second_x.searchsorted(first_x + radii) - starts
    rows, columns = _expand_ranges(starts, counts)
    y = first_y.repeat(counts) - second_y.take(columns)
    kept = (np.abs(y) < radii.repeat(counts)).nonzero()[0]
    rows, columns = rows[kept], columns[kept]
    distances = np.hypot(first_x[rows] - second_x[columns], y[kept])
    is_close = distances < radii[rows]
    return rows[is_close], order[columns[is_close]], distances[is_close]


def _expand_ranges(starts: Array, counts: Array) -> tuple[Array, Array]:
    """Concatenate ranges of integers. Return each element's range index, and its value."""
    indices = np.arange(len(counts)).repeat(counts)
    return indices, np.arange(len(indices)) + (starts + counts - counts.cumsum()).repeat(counts)


def _compute_overlap_matrix(first: Array, second: Array) -> Overlaps:
    return Overlaps(
        compute_intersections(first, second), compute_areas(first)[:, None], compute_areas(second)
    )


def _compute_intersection_areas(a: Array, b: Array) -> Array:
    width = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    height = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    return np.asarray(np.maximum(width, 0) * np.maximum(height, 0))
