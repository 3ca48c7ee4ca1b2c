"""Small inputs that tests make for themselves."""

import numpy as np

from uav_detector.core.boxes import as_boxes
from uav_detector.core.detections import Detections
from uav_detector.datasets.labels import Labels
from uav_detector.imaging.files import encode_image
from uav_detector.imaging.scene import draw_person, draw_probe_frame


def build_detections(boxes, scores=0.9, class_ids=0):
    boxes = as_boxes(boxes)
    return Detections(
        boxes, np.full(len(boxes), scores, np.float32), np.full(len(boxes), class_ids, np.int64)
    )


def build_labels(boxes, class_ids=0, ignored=()):
    objects = build_detections(boxes, class_ids=class_ids)
    return Labels(objects.boxes, objects.class_ids, as_boxes(ignored))


def write_yolo_set(directory, count=10, names=("walker", "truck"), raw=False):
    """Drawn frames of 256 x 192 with three people and a car each, as Label Studio lays them out."""
    rng = np.random.default_rng(0)
    for name in ("images", "labels"):
        (directory / name).mkdir(parents=True)
    (directory / "classes.txt").write_text("\n".join(names))
    for index in range(count):
        left, top = rng.integers((150, 200), (250, 260))
        image = draw_probe_frame()[top : top + 192, left : left + 256].copy()
        rows = [(1, 320 - left, 320 - top, 76, 34)]
        for slot in range(3):
            x, y = 20 + 80 * slot + rng.integers(50), rng.integers(14, 30)
            draw_person(image, x, y, index + slot)
            rows.append((0, x, y, 12, 22))
        image = image.astype(np.uint16) * 9 + 7000 if raw else image
        (directory / "images" / f"{index}.png").write_bytes(encode_image(image, ".png"))
        lines = (f"{c} {x / 256} {y / 192} {w / 256} {h / 192}\n" for c, x, y, w, h in rows)
        (directory / "labels" / f"{index}.txt").write_text("".join(lines))
    return directory
