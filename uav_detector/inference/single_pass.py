"""One pass of the network over one image."""

from collections.abc import Callable
from dataclasses import dataclass

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.inference.backends.base import Pending, RawPredictions
from uav_detector.inference.image_ops import HOST_OPS, ImageOps
from uav_detector.inference.nms import BOXES_PER_TILE, SAME_BOX_IOU, nms, select_cells

Forward = Callable[[Array, float], Pending]  # from an image of any size, and a lowest score


@dataclass(frozen=True, eq=False)
class Thresholds:
    confidence: float
    iou: float = SAME_BOX_IOU
    limit: int = BOXES_PER_TILE
    allowed: Array | None = None  # a flag for each class


def pad_predictions(begin: Forward, ops: ImageOps = HOST_OPS) -> Forward:
    return lambda image, min_score: begin(ops.pad_image(image), min_score)


def begin_pass(forward: Forward, image: Array, thresholds: Thresholds) -> Callable[[], Detections]:
    """Start on a model-ready image, at its own size. The result waits for the detections."""
    pending = forward(image, thresholds.confidence)
    return lambda: decode_cells(pending(), image.shape, thresholds)


def decode_cells(
    cells: RawPredictions, shape: tuple[int, ...], thresholds: Thresholds
) -> Detections:
    detections = select_cells(*cells, thresholds.confidence, thresholds.allowed, thresholds.limit)
    if not len(detections):
        return detections
    boxes = geometry.clip_boxes(detections.boxes, *shape[1::-1])
    detections = Detections(boxes, detections.scores, detections.class_ids)[
        geometry.compute_areas(boxes) > 0
    ]
    return nms(detections, thresholds.iou, thresholds.limit)
