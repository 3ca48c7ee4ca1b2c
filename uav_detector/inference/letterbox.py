"""Runs an imported network with the letterbox preprocessing that it was trained with."""

from dataclasses import dataclass

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.card import STRIDE, Letterbox
from uav_detector.inference.backends.base import Backend, Pending, RawPredictions

GREY = 114


def apply_letterbox(image: Array, box: Letterbox, size: int) -> tuple[Array, Array, Array]:
    """The image centred on grey as (H, W, C), with its scale and its corner as x and y."""
    sides = np.array(image.shape[1::-1])
    target = np.array([box.width or size, box.height or size])
    scale = target / sides if box.stretch else np.full(2, (target / sides).min())
    inner = (sides * scale).round().astype(int).clip(1)
    padding = target - inner if box.width else -inner % STRIDE
    (left, top), (right, bottom) = (padding // 2).tolist(), (padding - padding // 2).tolist()
    image = cv2.resize(image, inner.tolist(), interpolation=cv2.INTER_LINEAR)
    image = cv2.copyMakeBorder(
        image, top, bottom, left, right, cv2.BORDER_CONSTANT, value=[GREY] * 3
    )
    return image.reshape(*image.shape[:2], -1), scale, padding // 2


@dataclass(frozen=True)
class Letterboxed:
    """Takes an image of any size, and returns boxes in its pixels."""

    backend: Backend
    box: Letterbox
    size: int

    def __call__(self, image: Array, min_score: float) -> Pending:
        frame, scale, corner = apply_letterbox(image, self.box, self.size)
        pending = self.backend.begin_inference(frame, min_score)

        def get_result() -> RawPredictions:
            boxes, scores = pending()
            boxes = (boxes - np.tile(corner, 2)[:, None]) / np.tile(scale, 2)[:, None]
            return boxes.astype(np.float32), scores

        return get_result
