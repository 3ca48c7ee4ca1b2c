"""COCO JSON, as CVAT, Label Studio and Roboflow export it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uav_detector.core.errors import DatasetError
from uav_detector.core.text_files import read_json
from uav_detector.datasets.collecting import (
    BoxList,
    Collector,
    ImageIndex,
    create_validated_sample,
    enclose_rotated_box,
    infer_split,
)
from uav_detector.datasets.labels import Labels
from uav_detector.datasets.problems import LineLocator, Problems


class ImageRecord(NamedTuple):
    file_name: str
    size: tuple[float, float]  # width and height; infinite if the file omits them
    labels: Labels


def find_label_files(files: Sequence[Path], problems: Problems) -> list[Path]:
    label_files = []
    for path in (path for path in files if path.suffix.lower() == ".json"):
        content = path.read_bytes()
        if path.name.startswith(("person_keypoints_", "captions_", "panoptic_", "stuff_")):
            problems.notes.append(f"{path} is for a COCO task other than detection, and is skipped")
        # notes.json is part of Label Studio's YOLO export.
        elif b'"categories"' in content and path.name != "notes.json":
            label_files.append(path)
    return label_files


def read_dataset(
    paths: Sequence[Path], index: ImageIndex, collector: Collector, problems: Problems
) -> None:
    for path in paths:
        names, records = read_file(path, problems)
        class_id_map = np.array([collector.register_class(name) for name in names], np.int64)
        locator = LineLocator(path, b'"file_name"')
        for position, record in enumerate(records):
            labels = replace(record.labels, class_ids=class_id_map[record.labels.class_ids])
            image = index.find_image(
                record.file_name, path, partial(locator.locate, position), problems
            )
            if image and (
                sample := create_validated_sample(image, labels, record.size, path, problems)
            ):
                collector.add_sample(infer_split(path.stem, path.parent.name), sample, path)


def read_file(path: Path, problems: Problems) -> tuple[tuple[str, ...], list[ImageRecord]]:
    content = read_json(path)
    try:
        return _parse_annotations(content, LineLocator(path, b'"image_id"'), problems)
    except KeyError as error:
        raise DatasetError(f"{path} is not a COCO file: the key {error} is missing") from error
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise DatasetError(f"{path} is not a COCO file: {error}") from error


def _parse_annotations(
    content: Any, locator: LineLocator, problems: Problems
) -> tuple[tuple[str, ...], list[ImageRecord]]:
    annotations = content.get("annotations") or []
    used_category_ids = {str(annotation.get("category_id")) for annotation in annotations}
    supercategories = {category.get("supercategory") for category in content["categories"]}
    categories = {
        str(category["id"]): str(category["name"]).strip()
        for category in sorted(content["categories"], key=lambda category: int(category["id"]))
        # Roboflow adds a parent category that no annotation uses.
        if str(category["id"]) in used_category_ids
        or category["name"] not in supercategories
        or category.get("supercategory") != "none"
    }
    names = tuple(dict.fromkeys(categories.values()))
    if not all(names):
        raise ValueError(f"a category has no name: {categories}")
    images = {str(image["id"]): image for image in content["images"]}
    if len(images) < len(content["images"]):
        raise ValueError(
            f"`images` has {len(content['images'])} entries but {len(images)} distinct ids"
        )
    sizes = {
        key: (float(image.get("width") or math.inf), float(image.get("height") or math.inf))
        for key, image in images.items()
    }
    boxes = {key: BoxList(*size, problems) for key, size in sizes.items()}

    def format_location(position: int) -> str:
        return (
            f"{locator.locate(position)} (annotation {annotations[position].get('id', position)})"
        )

    for position, annotation in enumerate(annotations):
        image, category = str(annotation.get("image_id")), str(annotation.get("category_id"))
        try:
            x, y, width, height = map(float, annotation["bbox"])
            rotation_degrees = float((annotation.get("attributes") or {}).get("rotation") or 0)
        except (KeyError, TypeError, ValueError):
            problems.errors.append(
                f"{format_location(position)}: bbox must be four numbers, got "
                f"{annotation.get('bbox')!r:.60}"
            )
            continue
        if image not in images or category not in categories:
            missing_reference = f"image {image}" if image not in images else f"category {category}"
            problems.errors.append(
                f"{format_location(position)}: {missing_reference} is not defined"
            )
            continue
        class_id = (
            None if int(annotation.get("iscrowd") or 0) else names.index(categories[category])
        )
        boxes[image].add_box(
            enclose_rotated_box((x, y, x + width, y + height), rotation_degrees),
            class_id,
            partial(format_location, position),
        )
    return names, [
        ImageRecord(str(images[key]["file_name"]), sizes[key], boxes[key].to_labels())
        for key in images
    ]
