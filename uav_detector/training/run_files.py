"""A run's diagnostic outputs: the log, the curves and a sample batch."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from uav_detector.core.detections import Detections
from uav_detector.core.files import write_atomically
from uav_detector.imaging.drawing import draw_detections
from uav_detector.imaging.files import encode_image
from uav_detector.training.data.batches import Targets


def write_log(path: Path, rows: Sequence[dict[str, float]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(path, text.getvalue().encode())


def write_curves(path: Path, rows: Sequence[dict[str, float]]) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    for title, prefix, subplot_index in (("Training loss", "loss_", 1), ("Validation", "val_", 2)):
        axes = figure.add_subplot(1, 2, subplot_index, title=title, xlabel="step")
        for key in (key for key in rows[-1] if key.startswith(prefix)):
            points = np.array([(row["step"], row[key]) for row in rows if key in row])
            axes.plot(
                *points.T, marker="." if subplot_index == 2 else "", label=key.removeprefix(prefix)
            )
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=110)


def write_batch_image(
    path: Path, images: Tensor, targets: Targets, class_names: Sequence[str]
) -> None:
    """Draw the augmented batch with its boxes, in rows of four crops."""
    pixels = (images * 255).byte().permute(0, 2, 3, 1).squeeze(3).contiguous().cpu().numpy()
    tiles = []
    for index, crop in enumerate(pixels):
        in_image = targets.image_indices == index
        boxes, class_ids = targets.boxes[in_image].numpy(), targets.class_ids[in_image].numpy()
        detections = Detections(boxes, np.ones(len(boxes), np.float32), class_ids)
        tiles.append(
            np.pad(draw_detections(crop, detections, class_names), ((2, 2), (2, 2), (0, 0)))
        )
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % 4)
    rows = [np.hstack(tiles[start : start + 4]) for start in range(0, len(tiles), 4)]
    path.write_bytes(encode_image(np.vstack(rows)))
