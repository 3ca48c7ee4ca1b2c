from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from uav_detector.core.boxes import compute_areas, compute_ious, from_xywh
from uav_detector.inference.single_pass import Thresholds, pad_predictions
from uav_detector.inference.stages import Stages
from uav_detector.inference.tiling import begin_tiled

from support.fake import defer_network

NAMES = ("person", "vehicle")


def make_network(*rules):
    """An exact rectangle detector. A rule is (grey level range, length range, class id, score)."""

    def forward(frame, min_score):
        boxes, scores = [np.zeros((0, 4))], [np.zeros((0, 2))]
        for (min_level, max_level), (min_length, max_length), class_id, score in rules:
            mask = cv2.inRange(frame, min_level, max_level)
            rows = cv2.connectedComponentsWithStats(mask)[2][1:]
            length = rows[:, 2:4].max(1)
            solid = rows[:, 4] > 0.6 * rows[:, 2] * rows[:, 3]
            rows = rows[(length >= min_length) & (length <= max_length) & solid]
            boxes.append(from_xywh(rows[:, :4]))
            scores.append(np.tile(np.eye(2)[class_id] * score, (len(rows), 1)))
        return tuple(np.concatenate(parts).T.astype(np.float32) for parts in (boxes, scores))

    return defer_network(forward)


def run_pyramid(forward, image, scale=1.0):
    return Stages(forward, NAMES, 640, Thresholds(0.3), scale).run(image, 0.3)


@pytest.mark.parametrize(("shape", "scale"), [((512, 640), 1), ((256, 320), 2), ((900, 1500), 1)])
@given(length=st.integers(8, 250), lying=st.booleans())
@example(length=153, lying=False)
def test_a_person_of_any_size_has_one_box(shape, scale, length, lying):
    image = np.zeros(shape, np.uint8)
    width, height = (length, length // 2) if lying else (length // 2, length)
    left, top = (shape[1] - width) // 2, (shape[0] - height) // 2
    image[top : top + height, left : left + width] = 255
    detections = run_pyramid(make_network(((128, 255), (7, 52), 0, 0.8)), image, scale)
    assert (
        len(detections) == 1
        and compute_ious(detections.boxes, from_xywh([left, top, width, height])) > 0.6
    )


@pytest.mark.parametrize(
    ("whole", "part", "part_score", "classes"),
    [
        (1, 1, 0.6, [1]),
        (0, 0, 0.6, [0]),
        (0, 1, 0.6, [0]),
        (1, 0, 0.6, [1, 0]),
        (0, 0, 0.9, [0, 0]),
    ],
    ids=[
        "a wheel",
        "a head",
        "a limb",
        "a person by a car",
        "a confident person before a larger one",
    ],
)
def test_a_part_is_suppressed_by_its_enclosing_object(whole, part, part_score, classes):
    image = np.zeros((512, 640), np.uint8)
    image[100:220, 200:440], image[180:210, 220:250] = 150, 255
    forward = make_network(
        ((100, 255), (30, 100), whole, 0.8), ((250, 255), (20, 48), part, part_score)
    )
    assert run_pyramid(forward, image).class_ids.tolist() == classes


def test_a_large_box_with_a_lowered_score_suppresses_no_person():
    image = np.zeros((512, 640), np.uint8)
    image[100:220, 200:440], image[180:210, 220:250] = 150, 255
    forward = make_network(((100, 255), (30, 100), 0, 0.8), ((250, 255), (20, 48), 0, 0.6))

    def lower_large_box_scores(detections):
        return replace(
            detections,
            scores=np.where(compute_areas(detections.boxes) > 9000, 0.2, detections.scores),
        )

    stages = Stages(forward, NAMES, 640, Thresholds(0.1), rescorer=lower_large_box_scores)
    assert stages.run(image, 0.3).boxes.tolist() == [[220, 180, 250, 210]]


@pytest.mark.parametrize("shape", [(512, 640), (2160, 3840)])
def test_three_passes_are_in_flight_at_once(shape):
    running, peaks = [], []

    def begin_forward(frame, min_score):
        running.append(frame.shape)
        peaks.append(len(running))
        return lambda: running.remove(frame.shape) or np.split(np.zeros((6, 0), np.float32), [4])

    run_pyramid(begin_forward, np.zeros(shape, np.uint8))
    assert max(peaks) == 3 and not running


@pytest.mark.parametrize("shape", [(512, 640), (2160, 3840), (4320, 7680)])
def test_pyramid_levels_add_a_fifth_of_the_work(shape):
    pixel_counts = []

    @defer_network
    def count_pixels(frame, min_score):
        pixel_counts.append(frame.size)
        return np.zeros((4, 0), np.float32), np.zeros((2, 0), np.float32)

    begin_tiled(pad_predictions(count_pixels), np.zeros(shape, np.uint8), 640, Thresholds(0.3))()
    base_pixel_count = sum(pixel_counts)
    pixel_counts.clear()
    run_pyramid(count_pixels, np.zeros(shape, np.uint8))
    assert sum(pixel_counts) < 1.22 * base_pixel_count


def keep_scores(detections):
    return detections


@pytest.mark.parametrize(
    ("length", "coarse", "gains"),
    [(40, (0, 0.4), True), (20, (0, 0.4), False), (40, (0, 0.15), False), (40, (1, 0.4), False)],
    ids=["agreed", "too short", "score too low", "another class"],
)
def test_a_pyramid_level_raises_the_score_of_a_box_that_it_could_not_report_alone(
    length, coarse, gains
):
    image = np.zeros((512, 640), np.uint8)
    image[100 : 100 + length, 200 : 200 + length // 2] = 255

    def compute_scores(*rules):
        forward = make_network(((128, 255), (7, 17), *coarse), *rules)
        stages = Stages(
            forward, NAMES, 640, Thresholds(0.1), rescorer=keep_scores, uses_soft_nms=False
        )
        detections = stages.run(image, 0)
        assert (
            compute_ious(detections.boxes, from_xywh([200, 100, length // 2, length])) > 0.9
        ).all()
        return detections.scores.tolist()

    assert compute_scores() == []
    assert compute_scores(((128, 255), (18, 52), 0, 0.25)) == pytest.approx(
        [0.4 if gains else 0.25]
    )
