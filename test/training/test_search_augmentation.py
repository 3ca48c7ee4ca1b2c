"""Augmentation for search scenes: posed cutouts and shade."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from uav_detector.datasets.entry import load_entry, parse_entry
from uav_detector.datasets.mix import DatasetMix, Part
from uav_detector.training.data.frame_store import FrameStore
from uav_detector.training.data.photometric import apply_photometric_augmentation
from uav_detector.training.data.sprites import extract_person_sprites
from uav_detector.training.recipes import NANO_VISIBLE

# COCO's order, from the shoulders: left and right of shoulder, elbow, wrist, hip, knee and ankle.
LYING_JOINTS = [(x, y) for x in (130, 150, 170, 200, 240, 280) for y in (110, 130)]


@pytest.mark.parametrize("channels", [1, 3])
def test_coco_cutouts_are_whole_isolated_bodies(tmp_path, channels):
    photo = np.random.default_rng(0).integers(40, 80, (480, 640, 3), np.uint8)
    photo[100:140, 100:300] = (30, 30, 220)
    whole = [0] * 12 + [110, 120, 2] + [value for joint in LYING_JOINTS for value in (*joint, 2)]
    without_ankles = whole[:-6] + [0] * 6
    annotations = [
        {"image_id": image_id, "iscrowd": 0, "bbox": [100, 90, 200, 60], "keypoints": keypoints}
        for image_id, keypoints in [(1, whole), (2, without_ankles), (3, whole), (3, whole)]
    ]
    images = [{"id": i, "file_name": "a.png", "width": 640, "height": 480} for i in (1, 2, 3)]
    for name in ("annotations", "train2017"):
        (tmp_path / "coco" / name).mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "coco/train2017/a.png"), photo)
    (tmp_path / "coco/annotations/person_keypoints_train2017.json").write_text(
        json.dumps({"images": images, "annotations": annotations})
    )
    entry = parse_entry("coco", {"cutouts": True}, tmp_path, tmp_path)
    mix = DatasetMix.from_parts([Part(entry, load_entry(entry, "training"))], ())

    (sprite,) = extract_person_sprites(FrameStore(mix, 640, channels))
    assert sprite.colour.shape == (*sprite.alpha.shape, channels)
    # The body is 200 x 40 pixels, and is scaled to a length of 80.
    assert cv2.boundingRect(np.uint8(sprite.alpha > 0.3))[2:] == pytest.approx((80, 16), abs=3)


def test_shade_darkens_its_fraction_of_the_crops():
    pixels = torch.full((200, 64, 64, 3), 150, dtype=torch.uint8)
    plain, shaded = (
        apply_photometric_augmentation(
            pixels, replace(NANO_VISIBLE, shade=shade, other_camera=0), np.ones(200), 0
        ).mean((1, 2, 3))
        for shade in (0, 0.5)
    )
    ratios = shaded / plain
    assert (ratios < 0.99).float().mean() == pytest.approx(0.5, abs=0.1)
    assert ratios.max() <= 1 and 0.15 <= ratios.min() < 0.3
