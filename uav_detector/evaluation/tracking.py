"""Synthetic sequences from a virtual camera over a labelled image, and tracking metrics."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.datasets.labels import Labels

FRAME_RATE = 30
_VIEW_SIZE = (448, 352)
_JUMP_PROBABILITY, _DROP_PROBABILITY = 0.08, 0.06


class View(NamedTuple):
    seconds: float
    image: Array
    truth: Detections
    identities: Array


class IdentityScore(NamedTuple):
    matched: int  # identity true positives (IDTP)
    boxes: int  # ground-truth boxes plus tracked boxes
    switches: int

    @property
    def idf1(self) -> float:
        return 2 * self.matched / max(self.boxes, 1)


def simulate_overflight(
    image: Array, labels: Labels, rng: Generator, frames: int = 60
) -> Iterator[View]:
    """Yield views from a translating and rotating camera. 8% of the frames jump by up to 60 pixels
    and 6 degrees, and 6% follow one to five dropped frames."""
    image_centre = np.array(image.shape[1::-1]) / 2
    state, velocity = np.zeros(3), rng.normal(0, (3, 3, 0.3))  # x, y and degrees
    frame_index = 0
    for _ in range(frames):
        frame_step = 1 + (int(rng.integers(1, 6)) if rng.random() < _DROP_PROBABILITY else 0)
        for _ in range(frame_step):
            velocity += rng.normal(0, (0.5, 0.5, 0.05)) - 0.01 * state - 0.02 * velocity
            state += velocity
        if rng.random() < _JUMP_PROBABILITY:
            state += rng.uniform(-1, 1, 3) * (60, 60, 6)
        frame_index += frame_step
        centre = image_centre + state[:2]
        matrix = cv2.getRotationMatrix2D(centre.tolist(), float(state[2]), 1.0)
        matrix[:, 2] += np.array(_VIEW_SIZE) / 2 - centre
        view = cv2.warpAffine(image, matrix, _VIEW_SIZE, borderValue=(float(image.mean()),) * 3)
        view = (
            (view + 2 * rng.standard_normal(view.shape, np.float32)).clip(0, 255).astype(np.uint8)
        )
        centres, half_sizes = (
            geometry.compute_centres(labels.boxes) @ matrix[:, :2].T + matrix[:, 2],
            geometry.compute_sizes(labels.boxes) / 2,
        )
        visible_indices = np.flatnonzero(((centres > 0) & (centres < _VIEW_SIZE)).all(1))
        boxes = geometry.clip_boxes(
            np.hstack([centres - half_sizes, centres + half_sizes]), *_VIEW_SIZE
        )
        truth = Detections(boxes, np.full(len(boxes), 0.9, np.float32), labels.class_ids)
        yield View(frame_index / FRAME_RATE, view, truth[visible_indices], visible_indices)


def compute_identity_score(
    views: Sequence[View], tracked: Sequence[tuple[Array, Array]]
) -> IdentityScore:
    """IDF1 (Ristani et al. 2016) and id switches at IoU 0.5, from each frame's boxes and ids."""
    overlap_counts: Counter[tuple[int, int]] = Counter()
    last_id: dict[int, int] = {}
    boxes = switches = 0
    for view, (tracked_boxes, ids) in zip(views, tracked, strict=True):
        overlaps = geometry.compute_ious(view.truth.boxes, tracked_boxes)
        boxes += sum(overlaps.shape)
        rows, columns = np.nonzero(overlaps >= 0.5)
        overlap_counts.update(
            zip(view.identities[rows].tolist(), ids[columns].tolist(), strict=True)
        )
        for row, column in zip(*linear_sum_assignment(overlaps, maximize=True), strict=True):
            if overlaps[row, column] >= 0.5:
                target, track = int(view.identities[row]), int(ids[column])
                switches += last_id.get(target, track) != track
                last_id[target] = track
    targets, tracks = (sorted({pair[side] for pair in overlap_counts}) for side in (0, 1))
    table = np.array([[overlap_counts[a, b] for b in tracks] for a in targets]).reshape(
        len(targets), len(tracks)
    )
    return IdentityScore(
        int(table[linear_sum_assignment(table, maximize=True)].sum()), boxes, switches
    )


def sum_scores(scores: Sequence[IdentityScore]) -> IdentityScore:
    return IdentityScore(*map(sum, zip(*scores, strict=True)))
