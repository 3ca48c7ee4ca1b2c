"""COCO's whole bodies, segmented from their keypoints for compositing."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.datasets.public.coco_people import classify_pose, read_annotations
from uav_detector.imaging.conversion import convert_channels
from uav_detector.imaging.files import read_image

_LENGTH, _MARGIN = 80, 5  # pixels, of a cutout's person and of the background around it
_MIN_SOURCE_LENGTH = 130  # in the photo's pixels
_FACE, _BODY, _TORSO = slice(0, 5), slice(5, 17), [5, 6, 12, 11]
_LIMBS = [[5, 7, 9], [6, 8, 10], [11, 13, 15], [12, 14, 16]]
_VISIBLE, _MIN_VISIBLE_JOINTS = 2, 9
_UPRIGHT_INTERVAL = 4  # by image id


def read_cutouts(root: Path) -> Iterator[tuple[Array, Array]]:
    """Yield BGR patches of unoccluded people, most of whom sit, bend or lie, with their masks."""
    for image, people in read_annotations(root):
        boxes = geometry.from_xywh([person["bbox"] for person in people])
        is_isolated = (geometry.compute_containment(boxes, boxes) > 0.1).sum(1) == 1
        for index in np.flatnonzero(is_isolated):
            keypoints = np.reshape(people[index]["keypoints"], (-1, 3))
            if _is_usable(image["id"], boxes[index], keypoints):
                yield _segment_person(root, image, boxes[index], keypoints)


def _is_usable(image_id: int, box: Array, keypoints: Array) -> bool:
    visibility = keypoints[_BODY, 2]
    return bool(
        (box[2:] - box[:2]).max() >= _MIN_SOURCE_LENGTH
        and visibility.all()
        and (visibility == _VISIBLE).sum() >= _MIN_VISIBLE_JOINTS
        and (classify_pose(keypoints) == "bent" or image_id % _UPRIGHT_INTERVAL == 0)
    )


def _segment_person(
    root: Path, image: dict[str, Any], box: Array, keypoints: Array
) -> tuple[Array, Array]:
    """GrabCut (Rother et al. 2004), with the skeleton as foreground."""
    scale = _LENGTH / float((box[2:] - box[:2]).max())
    photo = convert_channels(read_image(root / "train2017" / image["file_name"]), 3)
    size = round(image["width"] * scale), round(image["height"] * scale)
    photo = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
    patch_size = np.ceil((box[2:] - box[:2]) * scale).astype(int) + 2 * _MARGIN
    centre = (box[:2] + box[2:]) * scale / 2
    patch = cv2.getRectSubPix(photo, patch_size.tolist(), (centre - 0.5).tolist())
    points = (keypoints[:, :2] * scale - centre + patch_size / 2).astype(np.int32)

    skeleton, neck = (
        np.zeros(patch.shape[:2], np.uint8),
        points[_TORSO[:2]].mean(0).astype(np.int32),
    )
    necks = [np.array([neck, point]) for point in points[_FACE][keypoints[_FACE, 2] > 0]]
    cv2.polylines(skeleton, [*points[_LIMBS], *necks], False, (1,), 1)
    cv2.fillPoly(skeleton, [points[_TORSO]], (1,))
    distances = cv2.distanceTransform(1 - skeleton, cv2.DIST_L2, 3) / _LENGTH
    regions = np.select(
        [distances == 0, distances < 0.06, distances < 0.16],
        [cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD],
        cv2.GC_BGD,
    )
    mask = np.pad(regions[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN], _MARGIN).astype(np.uint8)
    cv2.setRNGSeed(0)  # for GrabCut's k-means
    background_model, foreground_model = np.zeros((2, 1, 65))
    cv2.grabCut(
        patch, mask, (0, 0, 1, 1), background_model, foreground_model, 1, cv2.GC_INIT_WITH_MASK
    )
    return patch, np.isin(mask, (cv2.GC_FGD, cv2.GC_PR_FGD))
