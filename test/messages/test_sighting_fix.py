import math

import pytest

from uav_detector.bags.types import get_ros2_typestore
from uav_detector.messages.sighting_fix import serialize_sighting_fix
from uav_detector.sightings.sighting import Sighting

FIX_TYPE = "sensor_msgs/msg/NavSatFix"


def deserialize_fix(content):
    message = get_ros2_typestore().deserialize_cdr(content, FIX_TYPE)
    assert bytes(get_ros2_typestore().serialize_cdr(message, FIX_TYPE)) == content
    return message


@pytest.mark.parametrize("class_name", ["é" + "x" * length for length in range(8)])
def test_a_fix_is_aligned_after_a_frame_id_of_any_length(class_name):
    sighting = Sighting(7, class_name, 0.9, 1, 2.5, 3, [], [0, 0, 0], 4.896, 46.5, 8.0, True, b"")
    fix = deserialize_fix(serialize_sighting_fix(7, sighting))
    assert fix.header.frame_id == f"7/{class_name}/confirmed/moving"
    assert (fix.header.stamp.sec, fix.header.stamp.nanosec) == (2, 500_000_000)
    assert (fix.status.status, fix.latitude, fix.longitude) == (0, 46.5, 8.0)
    assert fix.position_covariance == pytest.approx([4, 0, 0, 0, 4, 0, 0, 0, 0])
    assert fix.position_covariance_type == 1 and math.isnan(fix.altitude)


def test_a_withdrawn_sighting_has_no_fix():
    fix = deserialize_fix(serialize_sighting_fix(12, None))
    assert (fix.header.frame_id, fix.status.status) == ("12/withdrawn", -1)
    assert math.isnan(fix.latitude) and math.isnan(fix.longitude)
