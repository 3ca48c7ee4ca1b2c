import numpy as np
import pytest

from uav_detector.bags.types import BAG_TYPES
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.settings import GeoSettings
from uav_detector.messages.autopilots import read_mavros_gimbal

from support import autopilots
from support.observations import LENS

CENTRE = np.array([[320.0, 256]])


class Hover:
    is_still = False

    def advance_keyframe(self):
        pixels = np.random.default_rng(0).uniform(0, (640, 512), (100, 2))
        return pixels, pixels


@pytest.mark.parametrize("switch_tick", [3, 11, 12, 13])
def test_a_step_in_height_between_pose_sources_does_not_move_a_target(switch_tick):
    telemetry, motion = Telemetry(), Hover()
    geolocator = Geolocator.from_telemetry(telemetry, GeoSettings())
    for tick in range(45):
        stamp, height = 1000 + tick / 10, 58 if tick < switch_tick else 50
        if tick == switch_tick:
            telemetry.expect_jump(in_height=False)
        telemetry.add_pose(stamp, np.array([30.0, 40, height]), autopilots.BODY.as_quat())
        ((_, status),) = autopilots.build_mavros_gimbal(44)(BAG_TYPES, round(stamp * 1e9))
        read_mavros_gimbal(telemetry, status, stamp)
        if tick < 10:  # as when the first reports precede their poses
            next(iter(telemetry.gimbals)).servo.clear()
        if tick:
            projection = geolocator.locate_pixels(CENTRE, stamp - 0.1, LENS, (640, 512), motion)
    assert projection.points[0, :2] == pytest.approx((80, 40), abs=0.3)
