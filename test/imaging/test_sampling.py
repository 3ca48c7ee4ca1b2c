import math

import pytest

from uav_detector.imaging.sampling import SamplePlan

RATE = 10


def plan_video(interval, group_size, group_count):
    """Return the sampled frame numbers, and the number of packets that are decoded."""
    plan = SamplePlan(
        lambda previous: (0, 0) if previous is None else (previous + 1 / RATE, previous + interval),
        RATE,
    )
    assert plan.take_sample(0.0)  # the first frame is decoded before any planning
    numbers, packet_count = [0], 0
    for start in range(0, group_size * group_count, group_size):
        group = range(start, start + group_size)
        stop = plan.add_group([number / RATE for number in group], True, group.stop / RATE)
        numbers += [number for number in group[:stop] if plan.take_sample(number / RATE)]
        packet_count += len(group[:stop])
    return numbers, packet_count


@pytest.mark.parametrize(
    ("interval", "group_size", "expected_numbers", "expected_packet_count"),
    [
        (1.2, 10, [0, 10, 20, 30], 3),
        (1.2, 5, [0, 10], 1),
        (0.7, 10, [0, 7, 10, 17, 20, 27, 30, 37], 32),
        (0.2, 1, [0, 2], 1),
    ],
)
def test_key_frames_are_preferred_and_later_packets_are_skipped(
    interval, group_size, expected_numbers, expected_packet_count
):
    assert plan_video(interval, group_size, 4) == (expected_numbers, expected_packet_count)


def test_a_sample_before_the_next_key_frame_may_be_in_the_next_group():
    plan = SamplePlan(lambda previous: (0.4, 0.4) if previous is None else (math.inf,) * 2, RATE)
    assert plan.add_group([0.0, 0.3, 0.1, 0.2], True, 0.5) is None
    assert plan.add_group([0.5, 0.4, 0.6], True, math.inf) == 2
    assert [plan.take_sample(time) for time in (0.3, 0.4, 0.5)] == [False, True, False]


def test_the_next_frame_replaces_a_damaged_one():
    plan = SamplePlan(lambda previous: (0.1, 0.1) if previous is None else (9, 9), RATE)
    plan.add_group([0.0, 0.1, 0.2], True, math.inf)
    assert [plan.take_sample(time) for time in (0.0, 0.2)] == [False, True]
