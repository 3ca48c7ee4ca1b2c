from dataclasses import replace

import cv2
import numpy as np
import pytest

from uav_detector import Detector
from uav_detector.core.errors import SettingError
from uav_detector.inference.backends.base import Backend

from support.fake import CAR, PEOPLE, target_frame


class RecordingBackend(Backend):
    def __init__(self, inner):
        self._inner, self.identity, self.shapes = inner, inner.identity, []

    def run_batch(self, frames, min_score=0.0):
        self.shapes.append(frames.shape[1:3])
        return self._inner.run_batch(frames, min_score)


def build_detector(fake, **options):
    card = replace(fake.card, pyramid=False, ground_resolution=0.04)
    return Detector.from_backend(RecordingBackend(fake.forward), card, **options)


def test_a_large_frame_is_shrunk_to_the_cards_resolution_and_runs_once(fake):
    detector = build_detector(fake)
    image = cv2.resize(target_frame(), None, fx=4, fy=4, interpolation=cv2.INTER_NEAREST)
    boxes = detector(image, ground_resolution=0.01).boxes
    assert detector.forward.shapes == [(512, 640)]
    assert sorted(boxes.tolist()) == sorted((4 * np.array([*PEOPLE, CAR])).tolist())


@pytest.mark.parametrize(
    ("width", "resolution", "tiling", "expected"),
    [
        (4000, None, "auto", 1),
        (4000, 0.02, "auto", 0.5),
        (4000, 0.001, "auto", 0.16),
        (4000, 0.2, "auto", 1),
        (4000, 0.02, "always", 1),
        (320, 0.001, "auto", 2),
    ],
)
def test_a_thermal_scale_stays_between_the_working_size_and_full_resolution(
    fake, width, resolution, tiling, expected
):
    image = np.empty((width // 2, width), np.uint8)
    assert build_detector(fake, tiling=tiling).get_working_scale(image, resolution) == expected


@pytest.mark.parametrize(
    ("width", "resolution", "expected"),
    [(4000, 0.06, 1.5), (4000, 0.2, 2), (640, 0.06, 1.5), (16_000, 0.2, 1)],
)
def test_a_visible_frame_is_enlarged_at_most_twofold_and_within_the_pixel_limit(
    fake, width, resolution, expected
):
    card = replace(fake.card, channels=3, ground_resolution=0.04)
    image = np.broadcast_to(np.uint8(0), (width // 2, width))
    assert (
        Detector.from_backend(fake.forward, card).get_working_scale(image, resolution) == expected
    )


@pytest.mark.parametrize("resolution", [0, -1, float("nan")])
def test_an_invalid_resolution_is_refused(fake, resolution):
    with pytest.raises(SettingError, match="ground_resolution must be positive"):
        build_detector(fake)(target_frame(), resolution)
