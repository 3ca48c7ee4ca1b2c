from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from uav_detector.datasets.labels import Dataset, Provenance, Sample
from uav_detector.datasets.mix import DatasetMix, Part
from uav_detector.imaging.files import encode_image
from uav_detector.training.data.crops import CropSampler
from uav_detector.training.data.frame_store import FrameStore
from uav_detector.training.data.photometric import apply_photometric_augmentation
from uav_detector.training.data.rendering import BatchRenderer, OpenCvRenderer
from uav_detector.training.recipes import G_YOLO, adapt_for_refining

from support.samples import build_labels

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
AUGMENTED_RECIPE = replace(G_YOLO, synthetic_background=0, quarter_turns=0.5, wide_scale_share=0.5)
BOX = [300, 200, 330, 260]


def create_frame_store(directory, images, channels=1, name="a", box=BOX):
    samples = [Sample(directory / f"{i}.png", build_labels(box)) for i in range(len(images))]
    for sample, image in zip(samples, images, strict=True):
        sample.path.write_bytes(encode_image(image, ".png"))
    return FrameStore(
        DatasetMix.from_parts(
            [Part.from_dataset(Dataset(Provenance("", "", ""), "train", (name,), samples))]
        ),
        640,
        channels,
    )


def render_with_both_renderers(frames, recipe, count):
    sampler, rng = CropSampler(frames, recipe), np.random.default_rng(0)
    crops = [sampler.sample_crop(128, rng) for _ in range(count)]
    renderers = OpenCvRenderer(frames, DEVICE), BatchRenderer(frames, DEVICE, seed=0, tiles=2)
    return crops, [
        renderer.render_batch(renderer.prepare_request(crops, 128)).cpu().numpy()
        for renderer in renderers
    ]


@pytest.fixture
def one_white_box(tmp_path):
    image = np.zeros((600, 800), np.uint8)
    image[200:260, 300:330] = 255
    return create_frame_store(tmp_path, [image])


@pytest.mark.parametrize(("mosaic", "synthetic_background"), [(0, 0), (1, 0), (0, 1)])
def test_boxes_align_with_objects_after_augmentation(one_white_box, mosaic, synthetic_background):
    recipe = replace(AUGMENTED_RECIPE, mosaic=mosaic, synthetic_background=synthetic_background)
    crops, batches = render_with_both_renderers(
        one_white_box, recipe, 80 + 160 * synthetic_background
    )
    assert sum(len(crop.labels.boxes) for crop in crops) > (5 if synthetic_background else 40)
    for batch in batches:
        unlabelled_bright = batch[..., 0] > 200
        for crop, pixels, bright in zip(crops, batch, unlabelled_bright, strict=True):
            for x1, y1, x2, y2 in crop.labels.boxes.round().astype(int):
                assert (pixels[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1] > 128).all()
            regions = np.vstack([crop.labels.boxes, crop.labels.ignored])
            for x1, y1, x2, y2 in regions.round().astype(int):
                bright[y1:y2, x1:x2] = False
        assert unlabelled_bright.any() == bool(synthetic_background)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_two_renderers_agree_on_frames_of_any_shape(tmp_path, channels):
    rng = np.random.default_rng(0)
    images = [
        cv2.resize(rng.integers(256, size=(60, 60, 3), dtype=np.uint8), shape)
        for shape in ((800, 600), (500, 900), (1600, 300))
    ]
    _, batches = render_with_both_renderers(
        create_frame_store(tmp_path, images, channels), replace(AUGMENTED_RECIPE, mosaic=0.5), 24
    )
    assert np.abs(batches[0].astype(int) - batches[1]).mean((1, 2, 3)).max() < 1.5


def test_crops_target_hard_examples_and_only_large_objects_get_full_augmentation(one_white_box):
    recipe = replace(
        adapt_for_refining(G_YOLO), near_object=1, synthetic_background=0, hard_examples=0.75
    )
    sampler, rng = (
        CropSampler(one_white_box, recipe, [[0, 560, 400, 9, 1]] * 300),
        np.random.default_rng(0),
    )
    crops = [sampler.sample_crop(128, rng, closing=True) for _ in range(400)]
    weakly_augmented = [crop for crop in crops if crop.augmentation == recipe.augmentation[1]]
    assert len(weakly_augmented) == pytest.approx(300, abs=30)
    assert {crop.augmentation for crop in crops if len(crop.labels.boxes)} == {1}
    points = np.array([crop.windows[0].matrix @ (560, 400, 1) for crop in weakly_augmented])
    assert ((points > 0) & (points < 128)).all()


@pytest.mark.parametrize(
    ("name", "horizontal_fraction", "max_length"), [("pedestrian", 1 / 3, 44), ("car", 0, 20)]
)
def test_only_people_are_rotated_and_enlarged(tmp_path, name, horizontal_fraction, max_length):
    frames = create_frame_store(
        tmp_path, [np.zeros((512, 640), np.uint8)], 1, name, [300, 200, 308, 220]
    )
    base_recipe = replace(
        AUGMENTED_RECIPE, near_object=1, scale=(1, 1), wide_scale_share=0, quarter_turns=0
    )
    sampler, rng = (
        CropSampler(frames, replace(base_recipe, turned_people=0.5)),
        np.random.default_rng(0),
    )
    boxes = np.concatenate([sampler.sample_crop(320, rng).labels.boxes for _ in range(400)])
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    assert (width > height).mean() == pytest.approx(horizontal_fraction, abs=0.06)
    assert np.maximum(width, height).max() == pytest.approx(max_length, rel=0.09)


def test_a_rotated_person_keeps_a_tight_box(tmp_path):
    image = np.zeros((512, 640), np.uint8)
    cv2.ellipse(image, (320, 250), (8, 25), 0, 0, 360, 255, -1)
    frames = create_frame_store(tmp_path, [image], 1, "person", [312, 225, 329, 276])
    recipe = replace(AUGMENTED_RECIPE, near_object=1, turned_people=1, slanted_people=1, mosaic=0)
    sampler = CropSampler(frames, recipe)
    rng, max_aspect_ratio = np.random.default_rng(0), 0
    for crop in (sampler.sample_crop(256, rng) for _ in range(40)):
        pixels = OpenCvRenderer(frames, "cpu").prepare_request([crop], 256)["pixels"][0].numpy()
        x, y, width, height = cv2.boundingRect(np.uint8(pixels > 127))
        assert crop.labels.boxes[0] == pytest.approx([x, y, x + width, y + height], abs=2.5)
        max_aspect_ratio = max(max_aspect_ratio, min(width, height) / max(width, height))
    assert max_aspect_ratio > 0.9


def test_augmentation_strength_scales_the_inversion_probability():
    black, augmentation = torch.zeros((8, 32, 32, 1), dtype=torch.uint8), np.array([0.0, 1.0] * 4)
    images = apply_photometric_augmentation(
        black, replace(G_YOLO, inverted=1), augmentation, seed=0
    )
    assert (images.mean((1, 2, 3)) > 0.5).tolist() == [False, True] * 4
