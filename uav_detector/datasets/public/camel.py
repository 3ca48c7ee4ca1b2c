"""CAMEL's thermal sequences (Gebhardt and Wolf, 2018)."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from uav_detector.core.boxes import clip_boxes, compute_sizes, from_xywh
from uav_detector.core.errors import DatasetError
from uav_detector.datasets.labels import Labels, Sample
from uav_detector.datasets.problems import read_lines
from uav_detector.imaging.files import list_image_files

# Most bicycles are unlabelled, so the labelled ones become ignored regions.
CLASS_NAMES = ("person", "vehicle")
_CLASS_IDS = {1: 0, 3: 1}
_SIZE = (336, 256)
# Sequence 20 duplicates 17. Sequences 2, 11 and 13 have more labels than frames, so their labels
# may be misaligned.
_SEQUENCES = sorted(set(range(1, 22)) - {2, 11, 13, 20})


def read_samples(root: Path) -> list[Sample]:
    samples = []
    for sequence in _SEQUENCES:
        rows = _read_rows_by_frame(root / "labels" / f"Seq{sequence}-IR.txt")
        for path in list_image_files(root / "images" / f"Sequence-{sequence}"):
            table = np.array(rows[int(path.stem)]).reshape(-1, 5)
            boxes = clip_boxes(from_xywh(table[:, 1:]), *_SIZE)
            class_ids = np.array(
                [_CLASS_IDS.get(int(category), -1) for category in table[:, 0]], np.int64
            )
            kept = (class_ids >= 0) & (compute_sizes(boxes).min(1) > 0)
            samples.append(Sample(path, Labels(boxes[kept], class_ids[kept], boxes[class_ids < 0])))
    return samples


def _read_rows_by_frame(path: Path) -> dict[int, list[list[float]]]:
    rows = defaultdict(list)
    for line_number, line in enumerate(read_lines(path), 1):
        if line.strip():
            try:
                frame, _, category, x, y, width, height = map(float, line.split())
                rows[int(frame)].append([category, x, y, width, height])
            except (ValueError, OverflowError) as error:
                raise DatasetError(
                    f"{path}:{line_number}: expected frame, track, class, x, y, width and height, "
                    f"got {line[:60]!r}"
                ) from error
    return rows
