import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_detector import Detector
from uav_detector.core.boxes import compute_ious, from_xywh
from uav_detector.inference.single_pass import Thresholds, pad_predictions
from uav_detector.inference.stages import Stages
from uav_detector.inference.tiling import begin_tiled, compute_spans

from support.fake import FAKE, defer_network
from support.released import RELEASED_MODEL, read_released_frame


@defer_network
def find_blobs(frame, min_score):
    """An exact detector of white rectangles, so that only the merging is under test."""
    stats = cv2.connectedComponentsWithStats((frame[..., 0] > 200).astype(np.uint8))[2][1:]
    return from_xywh(stats[:, :4]).T, np.full((1, len(stats)), 0.9, np.float32)


@given(st.integers(1, 8000), st.sampled_from([320, 640, 1280]), st.sampled_from([0, 4096]))
def test_tiles_cover_the_frame_with_overlap(length, size, max_tile_size):
    tiles = compute_spans(length, size, max_tile_size)
    assert (tiles[0].start, tiles[-1].stop) == (0, length)
    assert all(tile.stop - tile.start <= max(size, max_tile_size) for tile in tiles)
    assert all(tiles[i].stop - tiles[i + 1].start >= 0.15 * size - 1 for i in range(len(tiles) - 1))


@given(st.integers(0, 600), st.integers(0, 400), st.integers(16, 400), st.integers(16, 300))
def test_an_object_has_one_complete_box_at_any_position(x, y, width, height):
    image = np.zeros((700, 1000), np.uint8)
    image[y : y + height, x : x + width] = 255
    stages = Stages(
        pad_predictions(find_blobs), ["vehicle"], 320, Thresholds(0.5), uses_soft_nms=False
    )
    detections = stages.run(image, 0.5)
    assert len(detections) == 1
    assert compute_ious(detections.boxes, from_xywh([x, y, width, height]))[0, 0] > 0.7


def test_work_grows_with_pixels_and_no_pass_exceeds_the_tile_size():
    def measure_pixel_ratio(height, width):
        pixel_counts = []

        @defer_network
        def count_pixels(frame, min_score):
            pixel_counts.append(frame.size)
            return np.zeros((4, 0), np.float32), np.zeros((1, 0), np.float32)

        begin_tiled(
            pad_predictions(count_pixels),
            np.zeros((height, width), np.uint8),
            1280,
            Thresholds(0.5),
        )()
        assert max(pixel_counts) <= 1280**2
        return sum(pixel_counts) / (height * width)

    assert measure_pixel_ratio(2160, 3840) < 1.5 and measure_pixel_ratio(4320, 7680) < 1.5


@pytest.mark.parametrize("x", [560, 640, 700])
@pytest.mark.parametrize("precision", ["auto", "fp32"])  # INT8 does not tile this size
def test_a_trained_model_detects_a_car_on_a_tile_boundary_once(precision, x):
    image = cv2.copyMakeBorder(
        read_released_frame(), 200, 312, x - 320, 1180 - x - 320, cv2.BORDER_REPLICATE
    )
    detections = Detector(RELEASED_MODEL, precision=precision)(image)
    (car,) = detections.boxes[detections.class_ids == 1]
    assert compute_ious(car[None], np.array([[x - 38, 503, x + 38, 537]]))[0, 0] > 0.7


def draw_crowd():
    """1,200 people in a frame of six tiles."""
    image = np.zeros((1280, 1920), np.uint8)
    for y in range(20, 1220, 60):
        for x in range(20, 1820, 30):
            image[y : y + 20, x : x + 10] = 255
    return image


def test_the_default_limit_grows_with_the_tile_count(monkeypatch):
    detector = Detector(FAKE, device="cpu")
    monkeypatch.setattr(detector.forward, "begin_inference", find_blobs)
    assert (len(detector(draw_crowd())), detector.advice) == (1200, [])


def test_reaching_max_detections_gives_a_warning(monkeypatch):
    detector = Detector(FAKE, device="cpu", max_detections=700)
    monkeypatch.setattr(detector.forward, "begin_inference", find_blobs)
    assert len(detector(draw_crowd())) == 700
    assert "max_detections=700" in detector.advice[0]
