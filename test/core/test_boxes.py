import numpy as np
import pytest

from uav_detector.core.boxes import (
    compute_intersections,
    compute_ious,
    find_close_pairs,
    find_overlapping_pairs,
    from_xywh,
)


@pytest.mark.parametrize("count", [0, 1, 40, 1500])
@pytest.mark.parametrize("margin", [0, 1])
def test_overlapping_pairs_match_the_full_matrix(count, margin):
    rng = np.random.default_rng(count)
    boxes = from_xywh(
        np.hstack([rng.integers(0, 300, (count, 2)), rng.integers(1, 40, (count, 2))])
    )
    table = compute_intersections(boxes + np.array([-1, -1, 1, 1]) * margin, boxes)
    earlier, later, overlaps = find_overlapping_pairs(boxes, margin)
    assert np.array_equal([earlier, later], np.triu(table, 1).nonzero())
    assert np.array_equal(overlaps.ious, compute_ious(boxes, boxes)[earlier, later])


@pytest.mark.parametrize(("first_count", "second_count"), [(0, 5), (5, 0), (80, 60)])
def test_close_pairs_match_the_distance_matrix(first_count, second_count):
    rng = np.random.default_rng(0)
    first, second = rng.uniform(0, 99, (first_count, 2)), rng.uniform(0, 99, (second_count, 2))
    radii = rng.uniform(0, 20, first_count)
    expected = np.linalg.norm(first[:, None] - second, axis=2)
    rows, columns, distances = find_close_pairs(first, second, radii)
    assert sorted(np.c_[rows, columns].tolist()) == np.argwhere(expected < radii[:, None]).tolist()
    assert distances == pytest.approx(expected[rows, columns])
