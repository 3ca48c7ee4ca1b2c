"""COCO's people in every pose (Lin et al. 2014), downscaled to aerial sizes and tiled.

A single downscaled photo would fill only a corner of a training crop.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.datasets.labels import Labels, Sample
from uav_detector.imaging.conversion import convert_channels
from uav_detector.imaging.files import read_image

_SHEET_WIDTH, _SHEET_HEIGHT, _TILE_HEIGHT = 1280, 960, 160
_MIN_LENGTH = 12  # in a sheet's pixels; a shorter person is an ignored region
_SHOULDERS, _HIPS, _KNEES = [5, 6], [11, 12], [13, 14]
# Sampling intervals, by image id, of photos with only upright people and with no people.
_UPRIGHT_INTERVAL, _NEGATIVE_INTERVAL = 3, 10


class Tile(NamedTuple):
    path: Path
    width: int
    labels: Labels


def read_sheets(root: Path) -> list[Sample]:
    """`root` has `train2017/` and `annotations/person_keypoints_train2017.json`."""
    sheets: list[list[tuple[Tile, int, int]]] = []
    left, top = 0, _SHEET_HEIGHT
    for tile in select_tiles(root):
        if top == _SHEET_HEIGHT:
            sheets.append([])
            top = 0
        sheets[-1].append((tile, left, top))
        left += tile.width
        if left >= _SHEET_WIDTH:
            left, top = 0, top + _TILE_HEIGHT
    return [
        Sample(sheet[0][0].path, _merge_labels(sheet), partial(_render_sheet, sheet))
        for sheet in sheets
    ]


def read_annotations(root: Path) -> list[tuple[dict[str, Any], list[dict[str, Any]]]]:
    """Each image's record with those of its people, by id."""
    content = json.loads((root / "annotations" / "person_keypoints_train2017.json").read_bytes())
    annotations = defaultdict(list)
    for annotation in content["annotations"]:
        annotations[annotation["image_id"]].append(annotation)
    images = sorted(content["images"], key=lambda image: image["id"])
    return [(image, annotations[image["id"]]) for image in images]


def select_tiles(root: Path) -> Iterator[Tile]:
    """Every photo with a full body in a non-upright pose, and a sample of the others."""
    for image, people in read_annotations(root):
        if _is_selected(image["id"], people):
            scale = _TILE_HEIGHT / image["height"]
            boxes = geometry.from_xywh([person["bbox"] for person in people]) * np.float32(scale)
            labels = Labels(boxes, np.zeros(len(boxes), np.int64), boxes[:0])
            is_crowd = np.array([person["iscrowd"] for person in people], bool)
            labels = labels.keep_objects(
                ~is_crowd & (geometry.compute_sizes(boxes).max(1) >= _MIN_LENGTH)
            )
            path = root / "train2017" / image["file_name"]
            yield Tile(path, round(image["width"] * scale), labels)


def _is_selected(image_id: int, people: Sequence[dict[str, Any]]) -> bool:
    if not people:
        return image_id % _NEGATIVE_INTERVAL == 0
    poses = {classify_pose(np.reshape(person["keypoints"], (-1, 3))) for person in people}
    return "bent" in poses or ("upright" in poses and image_id % _UPRIGHT_INTERVAL == 0)


def classify_pose(keypoints: Array) -> str:
    """`partial` unless a shoulder, a hip and a knee are labelled; then `upright` or `bent`."""
    joints = [keypoints[rows][keypoints[rows, 2] > 0, :2] for rows in (_SHOULDERS, _HIPS, _KNEES)]
    if not all(map(len, joints)):
        return "partial"
    dx, dy = np.diff([points.mean(0) for points in joints], axis=0).T
    return "upright" if (dy > np.abs(dx)).all() else "bent"


def _merge_labels(sheet: Sequence[tuple[Tile, int, int]]) -> Labels:
    shifts = geometry.as_boxes([(left, top) * 2 for _, left, top in sheet])
    labels = Labels.concatenate_shifted([tile.labels for tile, _, _ in sheet], shifts)
    return labels.transform_boxes(
        np.eye(2), np.zeros(2), np.array([_SHEET_WIDTH, _SHEET_HEIGHT]), 0.5
    )


def _render_sheet(sheet: Sequence[tuple[Tile, int, int]], _: Path) -> Array:
    canvas = np.zeros((_SHEET_HEIGHT, _SHEET_WIDTH, 3), np.uint8)
    for tile, left, top in sheet:
        image = convert_channels(read_image(tile.path), 3)
        image = cv2.resize(image, (tile.width, _TILE_HEIGHT), interpolation=cv2.INTER_AREA)
        canvas[top : top + _TILE_HEIGHT, left : left + tile.width] = image[:, : _SHEET_WIDTH - left]
    return canvas
