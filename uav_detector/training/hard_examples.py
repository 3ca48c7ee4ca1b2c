"""Hard-example mining: finding a network's errors on its training frames."""

import numpy as np
import torch

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.datasets.labels import Labels
from uav_detector.evaluation.matching import select_scorable
from uav_detector.inference.nms import SAME_OBJECT_IOU
from uav_detector.inference.single_pass import Thresholds, pad_predictions
from uav_detector.inference.tiling import begin_tiled
from uav_detector.models.network import Network
from uav_detector.training.data.frame_store import FrameStore
from uav_detector.training.hardware import select_compute_dtype
from uav_detector.training.network_backend import NetworkBackend
from uav_detector.training.recipes import Recipe

_MIN_SCORE, _TARGET_SCORE = 0.05, 0.6
_MAX_EXAMPLES = 50_000  # limits the size of the checkpoint, which stores them
# Training pixels between mining passes, per pixel mined. Mining then takes about 5% of the time on
# a CPU. The GPU value is an estimate.
_TRAINED_PIXELS = {"cpu": 5, "cuda": 60}


def get_mining_interval(recipe: Recipe, frames: FrameStore, device: torch.device) -> int:
    pixels = int(frames.extents.prod(1).sum())
    return max(int(_TRAINED_PIXELS[device.type] * pixels / (recipe.batch * recipe.crop**2)), 1)


def find_hard_examples(
    network: Network, frames: FrameStore, size: int, device: torch.device
) -> list[list[float]]:
    """Rows of frame, x, y, length and weight."""
    forward, tables = NetworkBackend(network, device, select_compute_dtype(device)), []
    thresholds = Thresholds(_MIN_SCORE, SAME_OBJECT_IOU)
    for index, labels in enumerate(frames.labels):
        detections = begin_tiled(
            pad_predictions(forward.begin_inference), frames.get_pixels(index), 2 * size, thresholds
        )()
        boxes, weights = compute_error_weights(detections, labels)
        # One crop often contains several of a frame's errors, so their weights are reduced.
        weights *= max(weights.sum(), 1) ** -0.4
        columns = (
            np.full(len(boxes), index),
            geometry.compute_centres(boxes),
            geometry.compute_sizes(boxes).max(1),
        )
        tables.append(np.column_stack([*columns, weights]))
    table = np.concatenate(tables).round(4)
    table = table[table[:, -1] > 0]
    return list(table[np.argsort(-table[:, -1], kind="stable")[:_MAX_EXAMPLES]].tolist())


def compute_error_weights(detections: Detections, labels: Labels) -> tuple[Array, Array]:
    """Return boxes and weights. A false positive's weight is its score, and an object's is the
    amount by which its score is below `_TARGET_SCORE`."""
    detections = select_scorable(detections, labels)
    is_match = geometry.compute_ious(detections.boxes, labels.boxes) >= 0.5
    is_match &= detections.class_ids[:, None] == labels.class_ids
    false_positives = detections[is_match.sum(1) == 0]
    score_deficit = _TARGET_SCORE - (is_match * detections.scores[:, None]).max(0, initial=0)
    boxes = np.concatenate([false_positives.boxes, labels.boxes[score_deficit > 0]])
    return boxes, np.concatenate([false_positives.scores, score_deficit[score_deficit > 0]])
