import numpy as np
import pytest

from uav_detector.imaging.conversion import to_8_bit
from uav_detector.imaging.texture import generate_fractal_noise
from uav_detector.imaging.thermal import TemporalAgc, Window

PERSON, GROUND = np.s_[400:416, 300:308], np.s_[420:500, 100:500]


def create_scene(warmth=600, texture=40):
    """Counts of 0.01 K: a person with a warmer head, on textured ground."""
    rng = np.random.default_rng(0)
    counts = (
        28_000
        + texture * generate_fractal_noise((512, 640), rng, 64)
        + rng.normal(0, 4, (512, 640))
    )
    counts[PERSON] = 28_000 + warmth
    counts[400:404, 302:306] += warmth / 4
    return counts.astype(np.float32)


def corrupt_frame(counts, trouble):
    rng = np.random.default_rng(1)
    if trouble == "stuck":
        counts.flat[rng.integers(380 * 640, size=400)] = rng.choice([0, 65535], 400)
    if trouble == "nan":
        counts[:60], counts[100::37, ::41] = np.nan, np.inf
    if trouble in ("fire", "fire and sky"):
        counts[230:330, 400:600] = rng.uniform(40_000, 65_000, (100, 200))
    if trouble == "spark":
        counts[230:236, 400:406] = 65_000
    if trouble in ("sky", "fire and sky"):
        counts[:220] = np.linspace(21_000, 24_000, 220)[:, None]
    if trouble == "mostly sky":
        counts[:330] = 23_000 + rng.normal(0, 4, (330, 640))
    return counts


@pytest.mark.parametrize(("warmth", "texture"), [(200, 40), (600, 40), (1500, 40), (800, 0)])
def test_a_warm_person_is_bright_and_keeps_a_shape(warmth, texture):
    image = to_8_bit(create_scene(warmth, texture).astype(np.uint16), 1)
    body, head = int(image[410, 304]), int(image[402, 304])
    assert np.median(image[GROUND]) + 60 < body < head < 255


@pytest.mark.parametrize(
    "trouble", ["stuck", "nan", "fire", "spark", "sky", "mostly sky", "fire and sky"]
)
def test_outlier_regions_preserve_ground_contrast(trouble):
    clean, spoiled = (
        to_8_bit(create_scene(), 1),
        to_8_bit(corrupt_frame(create_scene(), trouble), 1),
    )
    assert np.abs(clean[380:].astype(int) - spoiled[380:]).mean() < 12
    assert spoiled[GROUND].std() > 0.8 * clean[GROUND].std()


def test_stuck_pixels_do_not_show():
    assert to_8_bit(corrupt_frame(create_scene(), "stuck"), 1)[:380].max() < 200


@pytest.mark.parametrize(
    "express",
    [
        lambda c: c.astype(np.uint16),
        lambda c: (c - 29_000).astype(np.int16),
        lambda c: c / 100 - 273.15,
        lambda c: c.astype(">u2"),
    ],
)
def test_units_and_types_do_not_matter(express):
    counts = create_scene().round()
    assert np.abs(to_8_bit(express(counts), 1).astype(int) - to_8_bit(counts, 1)).max() <= 1


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_black_hot_is_converted_to_white_hot(dtype):
    white = ((create_scene() - 27_800) / 5).clip(0, 255).round().astype(dtype)
    assert (
        np.abs(to_8_bit(255 - white, 1, black_hot=True).astype(int) - to_8_bit(white, 1)).max() <= 1
    )


@pytest.mark.parametrize("value", [0, 7, np.nan, np.inf, 3e38])
@pytest.mark.parametrize("shape", [(1, 1), (2, 50), (48, 64)])
def test_featureless_frames_are_flat(shape, value):
    assert np.ptp(to_8_bit(np.full(shape, value, np.float32), 1)) == 0


@pytest.mark.parametrize("full", [1.0, 1023, 4095, 65535])
def test_deep_colour_matches_8_bit(full):
    colour = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    deep = (colour / 255 * full).astype(np.float32 if full == 1 else np.uint16)
    assert np.abs(to_8_bit(deep, 3).astype(int) - colour).max() <= 1


def test_the_window_is_smoothed_and_resets_on_large_changes():
    steady = TemporalAgc()
    steady.update(Window(1000, 100))
    assert steady.update(Window(1010, 120)) == pytest.approx((1002, 104))
    assert steady.update(Window(5000, 100)) == (5000, 100)
    assert steady.update(Window(5000, 400)) == (5000, 400)
