"""One YOLO label file."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from uav_detector.core.errors import DatasetError
from uav_detector.datasets.collecting import BoxList
from uav_detector.datasets.labels import Labels
from uav_detector.datasets.problems import Problems, read_lines


class LabelSchema(NamedTuple):
    class_ids: list[int]  # maps the file's class ids to the dataset's
    has_keypoints: bool  # data.yaml declares `kpt_shape`


def read_labels(
    path: Path | None, width: int, height: int, schema: LabelSchema, problems: Problems
) -> Labels:
    boxes = BoxList(width, height, problems)
    for line_number, line in enumerate(read_lines(path) if path else [], 1):
        if not line.strip():
            continue
        format_location = partial("{}:{}".format, path, line_number)
        try:
            class_id, (x1, y1, x2, y2) = _parse_row(line, schema)
        except ValueError as error:
            problems.errors.append(f"{format_location()}: {error}")
            continue
        boxes.add_box((x1 * width, y1 * height, x2 * width, y2 * height), class_id, format_location)
    return boxes.to_labels()


def has_label_rows(path: Path) -> bool:
    try:
        tokens = next((line.split() for line in read_lines(path) if line.strip()), [])
        return len([float(token) for token in tokens]) >= 5
    except (DatasetError, ValueError):
        return False


def _parse_row(line: str, schema: LabelSchema) -> tuple[int, tuple[float, float, float, float]]:
    try:
        class_id, *values = map(float, line.split())
    except ValueError:
        raise ValueError(f"expected numbers separated by spaces, got {line[:60]!r}") from None
    if class_id not in range(len(schema.class_ids)):
        raise ValueError(
            f"the class id must be in [0, {len(schema.class_ids) - 1}], got {class_id:g}"
        )
    # Keypoints are (x, y, visibility) triples with a visibility of 0, 1 or 2, unlike polygons.
    has_visibility_flags = (
        len(values) >= 7 and len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2}
    )
    if len(values) in (4, 5) or has_visibility_flags or (schema.has_keypoints and len(values) > 4):
        x, y, box_width, box_height = values = values[:4]  # a fifth value is a score or a track id
        box = (x - box_width / 2, y - box_height / 2, x + box_width / 2, y + box_height / 2)
    elif len(values) >= 6 and len(values) % 2 == 0:  # a polygon or a rotated box
        box = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    else:
        raise ValueError(f"expected class, x, y, width and height, got {len(values) + 1} numbers")
    if max(values) > 1.5:
        raise ValueError(f"coordinates must be normalised to [0, 1], got {max(values):g}")
    return schema.class_ids[int(class_id)], box
