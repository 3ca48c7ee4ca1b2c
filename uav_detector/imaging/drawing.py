"""Drawing detections on a frame."""

from collections.abc import Sequence

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections

# BGR, by class id. Bright, to show on grey thermal frames and on tarmac.
_PALETTE = (
    (60, 60, 255),
    (255, 200, 0),
    (0, 225, 255),
    (90, 230, 60),
    (255, 110, 230),
    (0, 150, 255),
    (255, 140, 110),
    (190, 255, 170),
    (180, 170, 255),
    (255, 255, 255),
)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def get_class_colour(class_id: int) -> tuple[int, int, int]:
    """A class's BGR colour, the same in every frame and image."""
    return _PALETTE[class_id % len(_PALETTE)]


def draw_detections(
    image: Array, detections: Detections, class_names: Sequence[str], track_ids: Array | None = None
) -> Array:
    """A BGR copy of a uint8 frame with thin boxes, and labels where they hide nothing."""
    canvas = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()
    height, width = canvas.shape[:2]
    zoom = max(1.0, max(height, width) / 1400)
    line = round(zoom)
    boxes = detections.boxes.round().astype(int).clip(0).tolist()
    taken = np.zeros((height, width), bool)
    for (x1, y1, x2, y2), class_id in zip(boxes, detections.class_ids.tolist(), strict=True):
        cv2.rectangle(canvas, (x1, y1), (x2, y2), get_class_colour(class_id), line)
        taken[y1 : y2 + 1, x1 : x2 + 1] = True

    for row in np.argsort(-detections.scores):
        (x1, y1, _, y2), class_id = boxes[row], int(detections.class_ids[row])
        text = f"{class_names[class_id]} {detections.scores[row]:.2f}"
        text += "" if track_ids is None else f" #{track_ids[row]}"
        (text_width, text_height), descent = cv2.getTextSize(text, _FONT, 0.36 * zoom, line)
        label_width, label_height = text_width + 2, text_height + descent + 1
        left = min(x1, width - label_width)
        for top in (y1 - label_height, y2 + 1):
            position = np.s_[top : top + label_height, left : left + label_width]
            if left >= 0 and 0 <= top <= height - label_height and not taken[position].any():
                taken[position] = True
                canvas[position] //= 3
                origin = (left + 1, top + text_height + 1)
                colour = get_class_colour(class_id)
                cv2.putText(canvas, text, origin, _FONT, 0.36 * zoom, colour, line, cv2.LINE_AA)
                break
    return canvas


def draw_caption(canvas: Array, text: str) -> None:
    """Write one line along the bottom edge, in place."""
    canvas[-20:] //= 4
    cv2.putText(canvas, text, (6, canvas.shape[0] - 6), _FONT, 0.42, (255,) * 3, 1, cv2.LINE_AA)


def crop_around(image: Array, box: Array, limit: int = 96) -> Array:
    """A square of at most `limit` pixels that shows the box with some of its surroundings."""
    x1, y1, x2, y2 = box.tolist()
    height, width = image.shape[:2]
    side = min(round(max(1.6 * (x2 - x1), 1.6 * (y2 - y1), 48)), width, height)
    left = min(max(round((x1 + x2 - side) / 2), 0), width - side)
    top = min(max(round((y1 + y2 - side) / 2), 0), height - side)
    crop = image[top : top + side, left : left + side]
    return (
        crop.copy()
        if side <= limit
        else cv2.resize(crop, (limit, limit), interpolation=cv2.INTER_AREA)
    )
