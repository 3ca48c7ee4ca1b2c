"""PX4's, MAVLink's and DJI's conventions, turned into ROS's: ENU for the world, FLU for a body."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from uav_detector.core.arrays import Array
from uav_detector.geo.poses.buffer import is_plausible
from uav_detector.geo.poses.gimbal import Conventions, GimbalReport, ReferenceFrame
from uav_detector.geo.poses.joints import extract_heading
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.problems import NoPositionError
from uav_detector.geo.world import Fix
from uav_detector.messages.fields import read_quaternion, read_vector

DJI_POSITION = "psdk_interfaces/msg/PositionFused"
_PX4_NED = 1
_YAW_LOCK, _YAW_FROM_HEADING, _YAW_FROM_NORTH = 16, 32, 64
_PX4_1_14_SERVO_FLAGS = 30  # constant: neutral, and all three locks


def read_px4_odometry(telemetry: Telemetry, message: Any, stamp: float) -> None:
    if telemetry.resets not in (None, message.reset_counter):
        telemetry.expect_jump()
    telemetry.resets = message.reset_counter
    telemetry.world.has_true_heading = message.pose_frame == _PX4_NED
    north, east, down = map(float, message.position)
    telemetry.add_pose(stamp, np.array([east, north, -down]), _from_ned(np.roll(message.q, -1)))


def read_px4_fix(telemetry: Telemetry, message: Any, stamp: float) -> None:
    valid = getattr(message, "lat_lon_valid", True)  # since 1.16
    position = (message.lat, message.lon, message.alt_ellipsoid)
    telemetry.fixes.append(Fix.from_receiver(stamp, valid, *position, message.eph))


def read_px4_gimbal(telemetry: Telemetry, message: Any, stamp: float) -> None:
    flags, device_id = message.device_flags, getattr(message, "gimbal_device_id", 0)  # since 1.16
    conventions: Conventions = (("default", _get_standard_frame(flags)),)
    if not message.received_from_mavlink:
        conventions = _list_conventions(flags, is_servo=True)
    _add_mavlink_gimbal(telemetry, stamp, np.roll(message.q, -1), conventions, device_id)


def read_mavros_gimbal(telemetry: Telemetry, message: Any, stamp: float) -> None:
    conventions = _list_conventions(message.flags, is_servo=False)
    _add_mavlink_gimbal(telemetry, stamp, read_quaternion(message.q), conventions)


def read_dji_attitude(telemetry: Telemetry, message: Any, stamp: float) -> None:
    telemetry.attitudes.add(stamp, np.zeros(3), read_quaternion(message.quaternion))


def read_dji_position(telemetry: Telemetry, message: Any, stamp: float) -> None:
    with suppress(NoPositionError):
        attitude = Rotation.from_matrix(telemetry.attitudes.get_pose(stamp).rotation).as_quat()
        telemetry.add_pose(stamp, read_vector(message.position), attitude)


def read_dji_gimbal(telemetry: Telemetry, message: Any, stamp: float) -> None:
    if np.isfinite(angles := read_vector(message.vector)).all():
        attitude = Rotation.from_euler("xyz", angles).as_quat()
        telemetry.gimbals.add(GimbalReport(stamp, attitude, (("default", "world"),)))


def _get_standard_frame(flags: int) -> ReferenceFrame:
    """By MAVLink's rule: the yaw lock gives the frame only if neither frame flag is set."""
    is_locked = flags & _YAW_LOCK and not flags & _YAW_FROM_HEADING
    is_from_north = flags & _YAW_FROM_NORTH or (is_locked and flags != _PX4_1_14_SERVO_FLAGS)
    return "north" if is_from_north else "heading"


def _list_conventions(flags: int, is_servo: bool) -> Conventions:
    """Autopilots report a servo mount's joint angles with flags that claim other frames. Its yaw is
    always from the nose. Its roll and pitch are from the body, unless it stabilises itself."""
    frames: list[ReferenceFrame] = [_get_standard_frame(flags), "heading", "servo", "body"]
    if flags & _YAW_FROM_NORTH:  # no servo driver sets it
        frames = ["north"] * len(frames)
    elif is_servo:
        frames[:2] = frames[1::-1]
    return tuple(zip(("default", "other yaw", "servo", "body"), frames, strict=True))


def _add_mavlink_gimbal(
    telemetry: Telemetry, stamp: float, q: Array, conventions: Conventions, device_id: int = 0
) -> None:
    """`q` is x, y, z, w in FRD axes."""
    quaternion, servo_quaternion = q * np.array([1.0, -1, -1, 1]), None
    if ("servo", "servo") in conventions and is_plausible(np.zeros(3), quaternion):
        with suppress(NoPositionError):
            body = telemetry.poses.get_pose(stamp).rotation
            tilt = Rotation.from_matrix(extract_heading(body).T @ body)
            servo_quaternion = (tilt * Rotation.from_quat(quaternion)).as_quat()
    telemetry.gimbals.add(GimbalReport(stamp, quaternion, conventions, device_id, servo_quaternion))


def _from_ned(q: Array) -> Array:
    """An attitude of an FRD body in NED, as x, y, z, w."""
    x, y, z, w = map(float, q)
    return np.divide([x + y, x - y, w - z, w + z], np.sqrt(2))
