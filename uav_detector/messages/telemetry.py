"""Feeding `Telemetry` with messages, from rclpy or from a bag."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from uav_detector.geo.camera import CameraModel
from uav_detector.geo.poses.buffer import compose_poses
from uav_detector.geo.poses.gimbal import GimbalReport
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.poses.transforms import BODY
from uav_detector.geo.world import Fix
from uav_detector.messages import autopilots
from uav_detector.messages.fields import get_stamp_seconds, read_quaternion, read_vector

_NO_FIX = -1  # a status that was never set is 0 on Humble, and -2 from Jazzy on
TF = "tf2_msgs/msg/TFMessage"


def feed_telemetry(
    telemetry: Telemetry, role: str, type_name: str, message: Any, arrival_ns: int
) -> None:
    stamp = get_stamp_seconds(message, arrival_ns)
    arrival = arrival_ns / 1e9
    if role == "gimbal":
        stamp = telemetry.gimbal_clock.correct_stamp(stamp, arrival, telemetry.clocks.get("pose"))
    telemetry.clocks[role] = (stamp, arrival)
    ROLES[role][type_name](telemetry, message, stamp)


def _read_pose(telemetry: Telemetry, message: Any, stamp: float) -> None:
    pose = getattr(message.pose, "pose", message.pose)  # Odometry wraps it with a covariance
    telemetry.add_pose(stamp, read_vector(pose.position), read_quaternion(pose.orientation))
    frame = message.header.frame_id  # ArduPilot gives the body's
    telemetry.frame_id = frame if frame and not BODY.search(frame) else "map"


def _read_transforms(
    telemetry: Telemetry, message: Any, stamp: float, static: bool = False, as_pose: bool = False
) -> None:
    tree, added = telemetry.transforms, {}
    for transform in message.transforms:
        transform_stamp, motion = (
            get_stamp_seconds(transform, round(stamp * 1e9)),
            transform.transform,
        )
        position = (read_vector(motion.translation), read_quaternion(motion.rotation))
        frames = (transform.header.frame_id, transform.child_frame_id)
        added[tree.add(*frames, None if static else transform_stamp, *position)] = transform_stamp
    if as_pose and (
        chain := tree.find_chain(telemetry.camera_frame) or tree.find_chain("base_link")
    ):
        # The innermost moving link has the highest rate. The outer ones only correct its drift.
        moving = [link for link in chain.vehicle if link.history]
        if moving and moving[-1] in added:
            pose = reduce(compose_poses, (link.newest for link in chain.vehicle))
            attitude = Rotation.from_matrix(pose.rotation).as_quat()
            telemetry.add_pose(added[moving[-1]], pose.position, attitude)
            telemetry.frame_id = chain.vehicle[0].parent


def _read_gimbal(telemetry: Telemetry, message: Any, stamp: float) -> None:
    telemetry.gimbals.add(GimbalReport(stamp, read_quaternion(message.quaternion)))


def _read_range(telemetry: Telemetry, message: Any, stamp: float) -> None:
    if max(message.min_range, 0) < message.range < (message.max_range or 1e4):
        telemetry.ranges.append((stamp, float(message.range)))


def _read_fix(telemetry: Telemetry, message: Any, stamp: float) -> None:
    variance = max(message.position_covariance[0], message.position_covariance[4])
    error = math.sqrt(variance) if message.position_covariance_type and variance > 0 else 0.0
    position = (message.latitude, message.longitude, message.altitude)
    telemetry.fixes.append(
        Fix.from_receiver(stamp, message.status.status != _NO_FIX, *position, error)
    )


def _read_camera_info(telemetry: Telemetry, message: Any, stamp: float) -> None:
    ros1 = hasattr(message, "K")
    matrix = np.array(message.K if ros1 else message.k, np.float64).reshape(3, 3)
    distortion = np.array(message.D if ros1 else message.d, np.float64)
    projection = np.array(message.P if ros1 else message.p, np.float64).reshape(3, 4)[:, :3]
    model = message.distortion_model
    if telemetry.is_rectified:
        matrix, distortion, model = projection if projection.any() else matrix, np.zeros(0), ""
    width, height, roi = message.width, message.height, message.roi
    if roi.width and roi.height:
        matrix[:2, 2] -= (roi.x_offset, roi.y_offset)
        width, height = roi.width, roi.height
    camera = CameraModel(width, height, matrix, distortion, model, bool(roi.width))
    telemetry.add_intrinsics(stamp, camera)


# The message types that can play each role, with their readers.
ROLES: dict[str, dict[str, Callable[[Telemetry, Any, float], None]]] = {
    "pose": {
        "geometry_msgs/msg/PoseStamped": _read_pose,
        "nav_msgs/msg/Odometry": _read_pose,
        "px4_msgs/msg/VehicleOdometry": autopilots.read_px4_odometry,
        autopilots.DJI_POSITION: autopilots.read_dji_position,
        TF: partial(_read_transforms, as_pose=True),
    },
    "attitude": {"geometry_msgs/msg/QuaternionStamped": autopilots.read_dji_attitude},
    "fix": {
        "sensor_msgs/msg/NavSatFix": _read_fix,
        "px4_msgs/msg/VehicleGlobalPosition": autopilots.read_px4_fix,
    },
    "camera_info": {"sensor_msgs/msg/CameraInfo": _read_camera_info},
    "gimbal": {
        "geometry_msgs/msg/QuaternionStamped": _read_gimbal,
        "mavros_msgs/msg/GimbalDeviceAttitudeStatus": autopilots.read_mavros_gimbal,
        "px4_msgs/msg/GimbalDeviceAttitudeStatus": autopilots.read_px4_gimbal,
        "geometry_msgs/msg/Vector3Stamped": autopilots.read_dji_gimbal,
    },
    "range": {"sensor_msgs/msg/Range": _read_range},
    "tf": {TF: _read_transforms},
    "tf_static": {TF: partial(_read_transforms, static=True)},
}
