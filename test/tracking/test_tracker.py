import cv2
import numpy as np
import pytest

from uav_detector.datasets.public.visdrone import CLASS_NAMES
from uav_detector.evaluation.tracking import (
    View,
    compute_identity_score,
    simulate_overflight,
    sum_scores,
)
from uav_detector.imaging.files import read_image
from uav_detector.imaging.scene import draw_probe_frame
from uav_detector.tracking.camera_motion import CameraMotion
from uav_detector.tracking.stamps import StampFilter
from uav_detector.tracking.tracker import NO_TRACK, Tracker

from support.samples import build_detections


def create_detections(x, score=0.9, class_id=0):
    return build_detections([x, 100, x + 12, 120], score, class_id)


def run_tracker(steps):
    """Each step is one detection and the seconds since the last frame."""
    tracker = Tracker(CLASS_NAMES)
    return [
        int(tracker.update(detections, 0.5, elapsed, np.eye(2, 3))[0])
        for detections, elapsed in steps
    ]


@pytest.mark.parametrize(
    ("steps", "ids"),
    [
        (
            [(create_detections(0, class_id=i % 2), 0.1) for i in range(4)],
            [1, 1, 1, 1],
        ),  # pedestrian and people
        (
            [(create_detections(0, class_id=3 + i % 2), 0.1) for i in range(4)],
            [1, 1, 1, 1],
        ),  # car and van
        ([(create_detections(0), 0.1), (create_detections(0, class_id=3), 0.1)], [1, 2]),
        ([(create_detections(0, 0.2), 0.1), (create_detections(0), 0.1)], [NO_TRACK, 1]),
        (
            [(create_detections(5 * i, 0.9 if i in (0, 1, 19) else 0.2), 0.1) for i in range(20)],
            [1] * 20,
        ),
        (
            [
                *((create_detections(8 * i), 0.1) for i in range(12)),
                (create_detections(8 * 17), 0.6),
            ],
            [1] * 13,
        ),  # dropped frames
        (
            [(create_detections(0), 0.1), (create_detections(0), 0.1), (create_detections(0), 30)],
            [1, 1, 2],
        ),
        (
            [(create_detections(0), 0.0), (create_detections(3), 0.0), (create_detections(3), 0.1)],
            [1, 1, 1],
        ),
    ],
)
def test_ids(steps, ids):
    assert run_tracker(steps) == ids


def test_assignment_is_optimal_for_clustered_and_isolated_targets():
    def create_box_row(*lefts):
        return build_detections([[x, 100, x + 12, 120] for x in lefts])

    tracker = Tracker(["a"])
    assert tracker.update(create_box_row(0, 16, 300), 0.5, 0.1).tolist() == [1, 2, 3]
    # The nearest pair, 16 and 10, would leave the box at 42 with no track.
    assert tracker.update(create_box_row(302, 42, 10), 0.5, 0.1).tolist() == [3, 2, 1]


def test_memory_is_bounded():
    tracker, rng = Tracker(["a"]), np.random.default_rng(0)
    for _ in range(8):
        corners = rng.uniform(0, 1e5, (500, 2))
        tracker.update(build_detections(np.hstack([corners, corners + 9])), 0.5, 0.0)
    assert len(tracker.live_ids) == 1000


@pytest.mark.parametrize(("shift", "degrees"), [(0, 0), (9, 3), (70, 5), (150, 0)])
def test_camera_motion_is_recovered(shift, degrees):
    truth = cv2.getRotationMatrix2D((320, 256), degrees, 1)
    truth[0, 2] += shift
    motion = CameraMotion()
    assert motion.update(draw_probe_frame()) is None
    affine = motion.update(
        cv2.warpAffine(draw_probe_frame(), truth, (640, 512), borderMode=cv2.BORDER_REPLICATE)
    )
    assert np.abs((affine - truth) @ (300, 250, 1)).max() < 1.5


def test_composed_motion_spans_several_frames():
    motion = CameraMotion()
    scene = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (600, 800), "u1"), None, 3)
    for index in range(4):
        motion.update(scene[3 * index :, 8 * index :][:512, :640])
    assert motion.compose_motion(1) @ (320, 256, 1) == pytest.approx((296, 247, 1), abs=1)
    assert motion.compose_motion(0) is None


def test_a_blank_frame_gives_no_motion():
    motion, blank = CameraMotion(), np.zeros((512, 640), np.uint8)
    assert motion.update(blank) is None and motion.update(blank) is None


def test_identity_score():
    views = [View(0, None, create_detections(0), np.array([7]))] * 4
    scored = compute_identity_score(
        views, [(create_detections(0).boxes, np.array([track])) for track in (1, 1, 1, 2)]
    )
    assert (scored.idf1, scored.switches) == (0.75, 1)


def test_idf1_on_real_frames_with_jerks(hit_uav):
    rng, scores = np.random.default_rng(1), []
    for sample in [s for s in hit_uav.samples if len(s.labels.boxes) >= 8][::12]:
        views = list(simulate_overflight(read_image(sample.path), sample.labels, rng))
        tracker, motion = Tracker(hit_uav.class_names), CameraMotion()
        elapsed = np.diff([0] + [view.seconds for view in views])
        tracked = [
            (view.truth.boxes, tracker.update(view.truth, 0.5, seconds, motion.update(view.image)))
            for view, seconds in zip(views, elapsed, strict=True)
        ]
        scores.append(compute_identity_score(views, tracked))
    assert sum_scores(scores).idf1 >= 0.9


@pytest.mark.parametrize("jump", [0.9, -0.6])
def test_transient_stamp_jumps_are_corrected(jump):
    stamps, times = StampFilter(), 100 + np.arange(30) / 10
    faulty_stamps = times + jump * (np.arange(30) % 10 >= 7)
    corrected = [
        stamps.correct_stamp(stamp, time + 0.05)
        for stamp, time in zip(faulty_stamps, times, strict=True)
    ]
    assert corrected == pytest.approx(times)


def test_a_delayed_frame_keeps_its_stamp():
    stamps, times = StampFilter(), 100 + np.arange(12) / 10
    assert [stamps.correct_stamp(t, max(t, 101.3 * (t > 100.6))) for t in times] == list(times)


def test_camera_motion_stays_accurate_after_its_first_corners_leave_the_frame():
    motion = CameraMotion()
    noise = np.random.default_rng(0).integers(0, 255, (256, 900), "u1")
    scene = cv2.GaussianBlur(noise, None, 3)
    affines = [motion.update(scene[:, 8 * index :][:, :320]) for index in range(70)]
    for affine in affines[1:]:
        assert affine @ (0, 0, 1) == pytest.approx((-8, 0), abs=0.3)
