import tracemalloc

import numpy as np
import pytest

from uav_detector.core.boxes import compute_ious
from uav_detector.datasets.public.visdrone import CLASS_NAMES
from uav_detector.inference.nms import (
    MAX_SUPPRESSED_SCORE,
    SAME_BOX_IOU,
    SAME_OBJECT_IOU,
    nms,
    soft_nms,
)

from support.samples import build_detections

BOX, NEAR, APART = [0, 0, 20, 20], [1, 0, 21, 20], [15, 0, 35, 20]


def apply_nms(candidates, limit=500):
    return soft_nms(nms(candidates, SAME_BOX_IOU, limit), CLASS_NAMES, limit)


def make_box_row(shifts, scores):
    return build_detections([[x, 0, x + 20, 20] for x in shifts], scores, [0] * len(shifts))


def test_suppression_is_by_class_and_sorted():
    candidates = build_detections([NEAR, BOX, APART, BOX], [0.6, 0.9, 0.3, 0.5], [0, 0, 0, 1])
    assert nms(candidates, SAME_BOX_IOU, 500).scores == pytest.approx([0.9, 0.5, 0.3])


@pytest.mark.parametrize(
    ("shift", "scores"),
    [(15, [0.7]), (10, [2 / 3]), (7, [14 / 27]), (5, [0.097]), (3, [])],
    ids=["IoU 0.14", "IoU 0.33", "IoU 0.48", "IoU 0.6", "IoU 0.74"],
)
def test_a_neighbours_score_decays_with_its_overlap(shift, scores):
    kept = apply_nms(make_box_row([0, shift], [0.9, 0.7]))
    assert kept.scores == pytest.approx([0.9, *scores], abs=1e-3)


def test_a_box_between_two_people_suppresses_neither():
    kept = apply_nms(make_box_row([0, 5.5, 11], [0.9, 0.8, 0.7]))
    assert kept.boxes[:2, 0].tolist() == [0, 11] and kept.scores[:2] == pytest.approx([0.9, 0.7])


def test_a_duplicate_of_a_capped_box_is_also_capped():
    car, van = CLASS_NAMES.index("car"), CLASS_NAMES.index("van")
    kept = apply_nms(
        build_detections([BOX, NEAR, [6, 0, 26, 20]], [0.9, 0.8, 0.7], [car, van, van])
    )
    assert kept.class_ids[kept.scores >= MAX_SUPPRESSED_SCORE].tolist() == [car]


def test_capped_boxes_do_not_displace_others_at_the_limit():
    kept = apply_nms(make_box_row([0, 5, -5, 100, 200], [0.9, 0.8, 0.7, 0.6, 0.5]), limit=2)
    assert kept.boxes[:, 0].tolist() == [0, 100]


def test_memory_grows_with_the_boxes_and_not_with_their_pairs():
    shifts = np.repeat(100.0 * np.arange(2000), 2) + np.tile([0, 10], 2000)
    candidates = make_box_row(shifts, np.linspace(0.9, 0.8, 4000))
    tracemalloc.start()
    result = soft_nms(candidates, CLASS_NAMES, 4000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # one table of all pairs takes 64 MB
    assert result.scores.sum() == pytest.approx(2000 * 0.85 * (1 + 20 / 21), rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_a_crowd_has_no_duplicates_and_is_the_same_at_any_threshold(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 60, (200, 2))
    cells = build_detections(np.c_[corners, corners + 20], rng.random(200), rng.integers(0, 4, 200))
    unfiltered = apply_nms(cells)
    for threshold in (MAX_SUPPRESSED_SCORE, 0.5):
        kept, expected = (
            result[result.scores >= threshold]
            for result in (apply_nms(cells[cells.scores >= threshold]), unfiltered)
        )
        assert len(kept) and np.array_equal(kept.scores, expected.scores)
        overlaps = np.triu(compute_ious(kept.boxes, kept.boxes), 1)
        assert overlaps[kept.class_ids[:, None] == kept.class_ids].max() <= SAME_OBJECT_IOU


@pytest.mark.parametrize(
    ("first", "second", "box", "demoted"),
    [
        ("car", "van", NEAR, True),
        ("pedestrian", "people", NEAR, True),
        ("car", "van", APART, False),
        ("motor", "people", NEAR, False),
    ],
)
def test_an_object_has_one_box_above_the_ceiling(first, second, box, demoted):
    class_ids = [CLASS_NAMES.index(first), CLASS_NAMES.index(second)]
    scores = apply_nms(build_detections([BOX, box], [0.9, 0.8], class_ids)).scores
    assert scores[0] == pytest.approx(0.9) and (scores[1] < MAX_SUPPRESSED_SCORE) == demoted
