"""Lossless frames and their boxes, in CVAT's COCO layout, to correct in a labelling tool."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from uav_detector.core.arrays import Array
from uav_detector.core.card import ModelCard
from uav_detector.frame import Frame
from uav_detector.imaging.files import encode_image
from uav_detector.pipeline import FrameResult
from uav_detector.sinks.base import Sink

DIRECTORIES = ("images", "annotations")
Row = tuple[str, Sequence[float], dict[str, Any]]  # a class, a box by its corners, and other keys


class CocoFiles:
    def __init__(
        self, path_for: Callable[[str], Path], description: str, classes: Sequence[str] = ()
    ) -> None:
        self._path_for, self._description = path_for, description
        self._classes = {name: key for key, name in enumerate(classes, 1)}
        self.images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []

    def add(self, frame: Frame, image: Array, rows: Iterable[Row]) -> None:
        image_id, name = len(self.images) + 1, f"frame_{frame.number:06d}.png"
        if frame.file:
            name = f"{image_id:05d}_{re.sub(r'[^A-Za-z0-9-]+', '_', frame.file.stem)}_{name}"
        self._path_for(f"images/{name}").write_bytes(encode_image(image, ".png"))
        size = {"width": image.shape[1], "height": image.shape[0]}
        self.images.append({"id": image_id, "file_name": name, **size, "stamp_ns": frame.stamp_ns})
        for class_name, (x1, y1, x2, y2), extra in rows:
            box = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            self._annotations.append(
                {
                    "id": len(self._annotations) + 1,
                    "image_id": image_id,
                    "category_id": self._classes.setdefault(class_name, len(self._classes) + 1),
                    "bbox": box,
                    "area": round(box[2] * box[3], 2),
                    "iscrowd": 0,
                    **extra,
                }
            )

    def close(self) -> None:
        content = {
            "info": {"description": self._description},
            "categories": [{"id": key, "name": name} for name, key in self._classes.items()],
            "images": self.images,
            "annotations": self._annotations,
        }
        self._path_for("annotations/instances_default.json").write_text(
            json.dumps(content, indent=1)
        )


class CocoDataset(CocoFiles, Sink):
    def __init__(self, out: Path, card: ModelCard) -> None:
        description = f"model-labelled by {card.name}; correct before use"
        super().__init__(out.joinpath, description, card.classes)
        self.model = card.name
        for directory in DIRECTORIES:
            (out / directory).mkdir(parents=True)

    def on_frame(self, result: FrameResult) -> None:
        detections = result.detections
        rows = zip(
            detections.class_ids.tolist(),
            detections.boxes.tolist(),
            detections.scores.tolist(),
            strict=True,
        )
        # Labelling tools show raw counts as black, so write the model's 8-bit input.
        self.add(
            result.frame,
            result.image,
            ((result.class_names[k], box, {"score": round(score, 4)}) for k, box, score in rows),
        )
