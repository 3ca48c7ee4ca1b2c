"""HIT-UAV in its published layout, reduced to the G-YOLO paper's three classes."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from uav_detector.core.boxes import as_boxes, from_xywh
from uav_detector.core.errors import DatasetError
from uav_detector.core.text_files import read_json
from uav_detector.datasets.labels import Dataset, Labels, Provenance, Sample

PROVENANCE = Provenance(
    name="HIT-UAV",
    credit="Suo et al., Scientific Data 10, 227 (2023); labelled by its authors",
    licence="CC-BY-4.0",
)
CLASS_NAMES = ("person", "vehicle", "bicycle")
_OFFICIAL_SPLITS = ("train", "val", "test")
# The official splits share flights. These share no recording day, and each has all three classes.
_DAY_SPLITS = {
    "day-train": ("20201217", "20210114", "20210116", "20210118", "20210119", "20210120"),
    "day-val": ("20210123",),
    "day-test": ("20210115", "20210121"),
}
_CLASS_IDS = {"Person": 0, "Car": 1, "OtherVehicle": 1, "Bicycle": 2}


def find_root(directory: Path) -> Path | None:
    """The `normal_json` directory, which is `directory` or its child; None if there is none."""
    for root in (directory / "normal_json", directory):
        files = [_get_annotation_path(root, split) for split in list_splits(root)]
        # COCO uses the same file names, but the key `file_name` instead of `filename`.
        if files and (root.name == "normal_json" or b'"filename"' in files[0].read_bytes()):
            return root
    return None


def list_splits(root: Path) -> tuple[str, ...]:
    return tuple(split for split in _OFFICIAL_SPLITS if _get_annotation_path(root, split).is_file())


def read_split(root: Path, split: str) -> Dataset:
    sources = _OFFICIAL_SPLITS if split in _DAY_SPLITS else (split,)
    existing_splits = list_splits(root)
    if not set(sources) <= set(existing_splits):
        available_splits = (
            *existing_splits,
            *(_DAY_SPLITS if existing_splits == _OFFICIAL_SPLITS else ()),
        )
        raise DatasetError(f"{root} has no '{split}' split; it has: {', '.join(available_splits)}")
    samples = []
    for source in sources:
        path = _get_annotation_path(root, source)
        content = read_json(path)
        try:
            samples += _parse_samples(content, root / source, _DAY_SPLITS.get(split))
        except KeyError as error:
            raise DatasetError(
                f"{path} is not HIT-UAV's annotation file: the key {error} is missing"
            ) from error
        except (ValueError, TypeError) as error:
            raise DatasetError(f"{path} is not HIT-UAV's annotation file: {error}") from error
    return Dataset(
        PROVENANCE, split, CLASS_NAMES, sorted(samples, key=lambda sample: sample.path.name)
    )


def _get_annotation_path(root: Path, split: str) -> Path:
    return root / "annotations" / f"{split}.json"


def _parse_samples(content: Any, directory: Path, days: Collection[str] | None) -> list[Sample]:
    names = {category["id"]: category["name"] for category in content["categories"]}
    objects = defaultdict(list)
    for annotation in content["annotation"]:
        name = names[annotation["category_id"]]
        if name != "DontCare":
            objects[annotation["image_id"]].append((annotation["bbox"], _CLASS_IDS[name]))
    samples = []
    for image in content["images"]:
        # The paper's split omits frames with no object of its three classes.
        if image["id"] in objects and (days is None or image["date_captured"] in days):
            boxes, class_ids = zip(*objects[image["id"]], strict=True)
            labels = Labels(from_xywh(boxes), np.array(class_ids, np.int64), as_boxes([]))
            if not np.isfinite(labels.boxes).all():
                raise ValueError(f"a bbox of {image['filename']} is not finite: {boxes}")
            samples.append(Sample(directory / image["filename"], labels))
    return samples
