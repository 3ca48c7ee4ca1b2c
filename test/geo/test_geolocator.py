"""Positions against a forward model written here with plain trigonometry."""

import math
from types import SimpleNamespace as Fields

import numpy as np
import pytest

from uav_detector.bags.types import BAG_TYPES
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.gimbal import GimbalReport
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.problems import Cause, NoPositionError
from uav_detector.geo.projection import compute_radii_95
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.world import Fix
from uav_detector.messages.discovery import is_rectified
from uav_detector.messages.telemetry import feed_telemetry

K = np.array([[600.0, 0, 315], [0, 610, 260], [0, 0, 1]])
BARREL = np.array([-0.32, 0.11, 0.001, -0.002, 0.0])
DRONE = np.array([100.0, -40, 60])


def create_quaternion(yaw=0.0, pitch=0.0, roll=0.0):
    (cy, sy), (cp, sp), (cr, sr) = (
        (math.cos(a), math.sin(a)) for a in np.radians([yaw, pitch, roll]) / 2
    )
    return np.array(
        [
            sr * cp * cy - cr * sp * sy,
            cr * sp * cy + sr * cp * sy,
            cr * cp * sy - sr * sp * cy,
            cr * cp * cy + sr * sp * sy,
        ]
    )


def project_to_pixel(target, heading, down, roll=0.0, distortion=(0, 0, 0, 0, 0), drone=DRONE):
    h, d, r = np.radians([heading, down, roll])
    forward = np.array([math.cos(h) * math.cos(d), math.sin(h) * math.cos(d), -math.sin(d)])
    level = np.array([math.sin(h), -math.cos(h), 0])
    right = level * math.cos(r) + np.cross(forward, level) * math.sin(r)
    x, y = (
        np.array([right, np.cross(forward, right)])
        @ (target - drone)
        / (forward @ (target - drone))
    )
    k1, k2, p1, p2, _ = distortion
    s = x * x + y * y
    radial = 1 + k1 * s + k2 * s * s
    bent = (
        x * radial + 2 * p1 * x * y + p2 * (s + 2 * x * x),
        y * radial + p1 * (s + 2 * y * y) + 2 * p2 * x * y,
        1,
    )
    return (K @ bent)[None, :2]


def get_point_ahead(heading, down, forward=9.0, left=-22.0, ground=0.0):
    h, reach = math.radians(heading), (DRONE[2] - ground) / math.tan(math.radians(down)) + forward
    return np.array(
        [
            DRONE[0] + reach * math.cos(h) - left * math.sin(h),
            DRONE[1] + reach * math.sin(h) + left * math.cos(h),
            ground,
        ]
    )


def create_telemetry(attitude=(0,), position=DRONE, **settings):
    """Telemetry, with the lens and settings that `locate_point` takes."""
    telemetry = Telemetry()
    telemetry.lens, telemetry.settings = CameraModel(640, 512, K), GeoSettings(**settings)
    for stamp in (9.95, 10.05):
        telemetry.add_pose(stamp, position, create_quaternion(*attitude))
    return telemetry


def locate_point(telemetry, pixel, stamp=10.0):
    pixels = np.array(pixel, float).reshape(-1, 2)
    return Geolocator.from_telemetry(telemetry, telemetry.settings).locate_pixels(
        pixels, stamp, telemetry.lens, (640, 512)
    )


def test_straight_down_has_the_top_of_the_image_toward_the_nose():
    points = locate_point(
        create_telemetry((90,), camera_pitch=90), [[315, 260 - 61], [315 + 60, 260]]
    ).points
    assert points == pytest.approx(np.array([[100, -34, 0], [106, -40, 0]]))


@pytest.mark.parametrize("heading", [0, 75, 180, -130])
@pytest.mark.parametrize("down", [90, 60, 25])
@pytest.mark.parametrize("distortion", [np.zeros(5), BARREL])
def test_exact_inputs(heading, down, distortion):
    telemetry = create_telemetry(
        (heading, 7), camera_pitch=down - 7, camera_roll=4, ground_height=12
    )
    telemetry.lens, target = (
        CameraModel(640, 512, K, distortion),
        get_point_ahead(heading, down, ground=12),
    )
    assert (
        math.dist(
            locate_point(telemetry, project_to_pixel(target, heading, down, 4, distortion)).points[
                0
            ],
            target,
        )
        < 0.05
    )


def test_fisheye():
    telemetry, angle = create_telemetry(camera_pitch=90), math.atan(0.5)
    telemetry.lens = CameraModel(640, 512, K, np.array([0.05, 0, 0, 0]), "equidistant")
    pixel = [315 + 600 * angle * (1 + 0.05 * angle**2), 260]
    assert locate_point(telemetry, pixel).points[0] == pytest.approx([100, -70, 0], abs=0.02)


@pytest.mark.parametrize(
    ("body", "settings", "gimbal"),
    [
        ((10,), {"camera_pitch": 50, "camera_yaw": 30}, None),
        ((10,), {"gimbal_topic": "g"}, (30, 50)),
        ((10,), {"gimbal_topic": "g", "camera_yaw": 20, "camera_pitch": 90}, (10, 50)),
        ((40, 10, -8), {"camera_pitch": 50, "stabilised": True}, None),
        ((10, 9, -8), {"gimbal_topic": "g", "gimbal_frame": "heading"}, (30, 50)),
        ((170, 9, -8), {"gimbal_topic": "g", "gimbal_frame": "world"}, (40, 50)),
    ],
)
def test_mount_and_gimbal(body, settings, gimbal):
    telemetry, target = create_telemetry(body, **settings), get_point_ahead(40, 50)
    if gimbal:
        telemetry.gimbals.add(GimbalReport(10.0, create_quaternion(*gimbal)))
    assert (
        math.dist(locate_point(telemetry, project_to_pixel(target, 40, 50)).points[0], target)
        < 0.01
    )


@pytest.mark.parametrize("share", [0.25, 1.3])
def test_the_pose_is_taken_at_the_frames_stamp(share):
    telemetry, step = create_telemetry(camera_pitch=60), np.array([4, 0, 0])
    telemetry.poses.add(3610.0, DRONE, create_quaternion(170))
    telemetry.poses.add(3610.4, DRONE + step, create_quaternion(-170))
    target = get_point_ahead(180, 60)
    pixel = project_to_pixel(target, 170 + 20 * share, 60, drone=DRONE + step * share)
    assert math.dist(locate_point(telemetry, pixel, 3610 + 0.4 * share).points[0], target) < 0.01


@pytest.mark.parametrize(
    ("latitude", "longitude"), [(47.4, 8.5), (-33.9, 151.2), (-54.8, -68.3), (64.1, -21.9)]
)
def test_latitude_and_longitude(latitude, longitude):
    telemetry, target = create_telemetry((30,), camera_pitch=45), get_point_ahead(30, 45)
    telemetry.fixes.append(Fix(10.0, True, latitude, longitude, 60.0, 0.0))
    projection = locate_point(telemetry, project_to_pixel(target, 30, 45))
    offset = np.radians(projection.to_geodetic()[0] - (latitude, longitude))
    w = 1 - 0.00669438 * math.sin(math.radians(latitude)) ** 2
    north = offset[0] * 6378137 * (1 - 0.00669438) / w**1.5
    east = offset[1] * 6378137 / w**0.5 * math.cos(math.radians(latitude))
    assert math.dist((east, north), (target - DRONE)[:2]) < 0.02


@pytest.mark.parametrize("down", [90, 50, 25])
def test_the_error_radius_is_calibrated(down):
    rng, hits = np.random.default_rng(0), []
    for _ in range(400):
        heading = rng.uniform(-180, 180)
        target = get_point_ahead(heading, down, *rng.uniform(-20, 20, 2))
        telemetry = create_telemetry(
            rng.normal((heading, 0, 0), (3, 1, 1)),
            rng.normal(DRONE, (1.5, 1.5, math.hypot(2, 0.03 * 108))),  # 108 m from take-off
            camera_pitch=down,
        )
        projection = locate_point(telemetry, rng.normal(project_to_pixel(target, heading, down), 2))
        hits.append(math.dist(projection.points[0], target) < projection.radii[0])
    assert 0.9 <= np.mean(hits) <= 0.99


@pytest.mark.parametrize("minor", [0, 0.4, 0.7, 1])
def test_radius_of_a_gaussian(minor):
    errors = np.random.default_rng(0).normal(0, (1, minor), (200_000, 2))
    assert compute_radii_95(np.diag([1, minor**2])[None])[0] == pytest.approx(
        np.quantile(np.hypot(*errors.T), 0.95), rel=0.01
    )


@pytest.mark.parametrize(
    ("settings", "change", "stamp", "reason"),
    [
        ({}, {}, 10, "give camera_pitch"),
        ({"camera_pitch": 90}, {}, 11, "stale"),
        ({"camera_pitch": 90}, {}, 5, "stale"),
        ({"camera_pitch": 90}, {"lens": None}, 10, "no CameraInfo"),
        (
            {"camera_pitch": 90},
            {"lens": CameraModel(640, 512, np.zeros((3, 3)))},
            10,
            "empty intrinsics",
        ),
        (
            {"camera_pitch": 90},
            {"lens": CameraModel(1920, 1080, K * [[3], [2], [1]])},
            10,
            "1920 x 1080",
        ),
        (
            {"camera_pitch": 90},
            {"lens": CameraModel(640, 512, K * [[0.5], [0.5], [1]])},
            10,
            "size",
        ),
        (
            {"camera_pitch": 90},
            {"clocks": {"pose": (10, 3610), "image": (3610, 3610)}},
            3610,
            "to -3600.00",
        ),
        ({"gimbal_topic": "g"}, {}, 10, "no gimbal attitude"),
    ],
)
def test_invalid_telemetry_gives_no_position(settings, change, stamp, reason):
    telemetry = create_telemetry(**settings)
    vars(telemetry).update(change)
    with pytest.raises(NoPositionError, match=reason):
        locate_point(telemetry, [320, 256], stamp)


def test_a_camera_below_the_ground_has_no_position():
    projection = locate_point(create_telemetry(camera_pitch=90, ground_height=400), [320, 256])
    assert np.isnan(projection.points).all() and "ground_height" in projection.problem.message


def test_a_lost_fix_leaves_local_positions():
    telemetry = create_telemetry(camera_pitch=90)
    telemetry.fixes.append(Fix(10, False, 0, 0, 0, 0))
    projection = locate_point(telemetry, [315, 260])
    assert projection.points[0] == pytest.approx([100, -40, 0])
    assert projection.to_geodetic() is None and projection.problem.cause is Cause.LOST_FIX


def test_a_rangefinder_gives_the_height():
    telemetry = create_telemetry((0, 10), camera_pitch=35)
    telemetry.ranges.append((10.0, 85 / math.cos(math.radians(10))))
    target = get_point_ahead(0, 45, ground=-25)
    assert (
        math.dist(locate_point(telemetry, project_to_pixel(target, 0, 45)).points[0], target) < 0.1
    )


def test_a_ray_near_the_horizon_has_no_position():
    projection = locate_point(
        create_telemetry(camera_pitch=5), [[315, 100], [315, 260], [315, 500]]
    )
    assert np.isfinite(projection.radii).tolist() == [False, False, True]
    assert projection.problem.cause is Cause.NEAR_HORIZON


def test_field_of_view_serves_an_uncalibrated_camera():
    telemetry = create_telemetry(camera_pitch=90, field_of_view=90)
    telemetry.lens = CameraModel(640, 512, np.zeros((3, 3)))
    assert locate_point(telemetry, [0, 256]).points[0] == pytest.approx([100, 20, 0])


def test_a_resized_stream_uses_scaled_intrinsics():
    telemetry = create_telemetry(camera_pitch=90)
    telemetry.lens = CameraModel(1280, 1024, np.diag([2, 2, 1]) @ K)
    assert locate_point(telemetry, [375, 260]).points[0] == pytest.approx([100, -46, 0])


@pytest.mark.parametrize(
    ("status", "latitude", "valid"),
    [(0, 47.0, True), (-2, 47.0, True), (-1, 47.0, False), (0, 0.0, False), (0, math.nan, False)],
)
def test_fix_validation(status, latitude, valid):
    telemetry, header = create_telemetry(), Fields(stamp=Fields(sec=0, nanosec=0))
    position_fields = {"latitude": latitude, "longitude": 0.0, "altitude": math.nan}
    message = Fields(
        header=header,
        status=Fields(status=status),
        position_covariance=[9] * 9,
        position_covariance_type=1,
        **position_fields,
    )
    feed_telemetry(telemetry, "fix", "sensor_msgs/msg/NavSatFix", message, 5 * 10**9)
    assert (telemetry.fixes[0].stamp, telemetry.fixes[0].valid, telemetry.fixes[0].error) == (
        5,
        valid,
        3,
    )


def test_a_frame_has_the_intrinsics_of_its_own_stamp():
    telemetry, wide_angle, zoomed = (
        Telemetry(),
        CameraModel(640, 512, K),
        CameraModel(640, 512, 2 * K),
    )
    telemetry.add_intrinsics(100.0, wide_angle)
    telemetry.add_intrinsics(101.0, zoomed)
    stamps = (99.9, 100.9, 101.0, 500.0, 3.0)  # the last is on another clock
    assert [telemetry.get_intrinsics(stamp) for stamp in stamps] == [
        wide_angle,
        wide_angle,
        zoomed,
        zoomed,
        zoomed,
    ]


@pytest.mark.parametrize(("topic", "focal"), [("/a/image_rect_color", 500), ("/direct/raw", 600)])
def test_a_rectified_image_uses_the_projection_matrix(topic, focal):
    telemetry, message = (
        Telemetry(is_rectified(topic)),
        BAG_TYPES.create_message("sensor_msgs/CameraInfo"),
    )
    message.k, message.d, message.p[[0, 2, 5, 6, 10]] = K.ravel(), BARREL, (500, 320, 500, 256, 1)
    feed_telemetry(telemetry, "camera_info", "sensor_msgs/msg/CameraInfo", message, 10**9)
    camera_model = telemetry.get_intrinsics(1.0)
    assert (camera_model.matrix[0, 0], camera_model.distortion.any()) == (focal, focal == 600)
