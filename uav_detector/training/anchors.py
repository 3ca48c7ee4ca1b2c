"""Anchor sizes from the training boxes, by K-means++ (Eq. 14 of the L-YOLO paper)."""

import numpy as np
from numpy.random import Generator

from uav_detector.core.arrays import Array


def cluster_anchors(sizes: Array, count: int, rng: Generator) -> Array:
    """Cluster (N, 2) widths and heights into `count` anchors, smallest first."""
    centres = sample_initial_centres(sizes, count, rng)
    previous = None
    for _ in range(100):
        nearest = compute_iou_distances(sizes, centres).argmin(1)
        if previous is not None and np.array_equal(nearest, previous):
            break
        for index in np.unique(nearest):
            centres[index] = sizes[nearest == index].mean(0)
        previous = nearest
    return np.asarray(centres[centres.prod(1).argsort()])


def sample_initial_centres(sizes: Array, count: int, rng: Generator) -> Array:
    """Draw each next centre with probability proportional to its squared distance."""
    indices = [int(rng.integers(len(sizes)))]
    while len(indices) < count:
        # The epsilon keeps the probabilities defined if there are fewer distinct sizes than
        # centres.
        weights = (
            compute_iou_distances(sizes, sizes[indices]).min(1).astype(np.float64) ** 2 + 1e-12
        )
        indices.append(int(rng.choice(len(sizes), p=weights / weights.sum())))
    return np.asarray(sizes[indices])


def compute_iou_distances(sizes: Array, centres: Array) -> Array:
    """1 - IoU of concentric boxes, which unlike Euclidean distance is scale-invariant."""
    intersections = np.minimum(sizes[:, :1], centres[:, 0]) * np.minimum(
        sizes[:, 1:], centres[:, 1]
    )
    return np.asarray(
        1 - intersections / (sizes.prod(1)[:, None] + centres.prod(1) - intersections)
    )
