"""A flight with a gimbal, each firmware's messages for it, and its image motion."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from uav_detector.bags.types import BAG_TYPES

from support.autopilots import build_transform, create_stamped, fill_fields
from support.bags import START
from support.observations import LENS

SIZE = (640, 512)
TO_OPTICAL = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
FLU_TO_FRD = Rotation.from_euler("X", np.pi)
MAVROS_GIMBAL = "/mavros/gimbal_control/device/attitude_status"


def create_attitude(yaw=0.0, pitch=0.0, roll=0.0):
    """Degrees in ENU and FLU, so a positive pitch is downward."""
    return Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True)


def to_nanoseconds(seconds):
    return START + round(seconds * 1e9)


@dataclass(frozen=True)
class Flight:
    """50 m above level ground. The camera is 45 degrees down, and 20 degrees left of the nose."""

    speed: float = 8.0  # along the heading
    heading: float = 60.0
    lean: float = 10.0
    bank: float = 0.0
    sway: float = 1.5  # the amplitude of roll and pitch, in degrees
    is_stabilised: bool = True
    get_pan: Callable = lambda seconds: 20.0
    pitch: float = 45.0

    def get_position(self, seconds):
        return create_attitude(self.heading).apply([self.speed * seconds, 0, 50])

    def get_body(self, seconds):
        pitch, roll = self.sway * np.sin(np.array([2.1, 1.3]) * seconds + 1)
        return create_attitude(self.heading, self.lean + pitch, self.bank + roll)

    def get_camera(self, seconds):
        carrier = create_attitude(self.heading) if self.is_stabilised else self.get_body(seconds)
        return carrier * create_attitude(self.get_pan(seconds), self.pitch)

    def get_joint(self, seconds, frame):
        """The camera's attitude relative to the body, the heading or north."""
        yaws = {"heading": self.heading, "north": 90}
        carrier = create_attitude(yaws[frame]) if frame in yaws else self.get_body(seconds)
        return carrier.inv() * self.get_camera(seconds)

    def get_homography(self, seconds):
        """From east and north on the ground to pixels."""
        plane = np.column_stack([np.eye(3)[:, :2], -self.get_position(seconds)])
        return LENS.matrix @ TO_OPTICAL @ self.get_camera(seconds).as_matrix().T @ plane

    def intersect_ground(self, pixels, seconds):
        return cv2.perspectiveTransform(pixels[None], np.linalg.inv(self.get_homography(seconds)))[
            0
        ]


class GeometricMotion:
    """An `ImageMotion` whose matches come from the flight's geometry, with 0.5 pixels of noise."""

    is_still = False

    def __init__(self, flight):
        self._flight, self._rng = flight, np.random.default_rng(0)
        self.frame_times, self._keyframe_time = [], None

    @property
    def frame_count(self):
        return len(self.frame_times)

    def compose_motion(self, frame_count):
        before, after = self._generate_matches(self.frame_times[frame_count - 1])
        affine = np.linalg.lstsq(np.c_[before, np.ones(len(before))], after, rcond=None)[0]
        return np.vstack([affine.T, (0, 0, 1)])

    def advance_keyframe(self):
        previous, self._keyframe_time = self._keyframe_time, self.frame_times[-1]
        return None if previous is None else self._generate_matches(previous)

    def _generate_matches(self, start_time):
        first, second = map(self._flight.get_homography, (start_time, self.frame_times[-1]))
        before = self._rng.random((40, 2)) * SIZE
        after = cv2.perspectiveTransform(before[None], second @ np.linalg.inv(first))[0]
        return before, after + self._rng.normal(0, 0.5, after.shape)


def build_pose(flight, seconds, types=BAG_TYPES):
    """With 0.09 degrees of noise, and 1 degree of compass error."""
    noise = np.random.default_rng(abs(round(seconds * 100))).normal((1, 0, 0), 0.09)
    body = create_attitude(*noise) * flight.get_body(seconds)
    message = create_stamped(types, "geometry_msgs/PoseStamped", to_nanoseconds(seconds))
    fill_fields(message.pose.position, flight.get_position(seconds))
    fill_fields(message.pose.orientation, body.as_quat())
    return "/mavros/local_position/pose", message


def build_mavros_status(joint, seconds, flags, types=BAG_TYPES):
    type_name = "mavros_msgs/GimbalDeviceAttitudeStatus"
    message = create_stamped(types, type_name, to_nanoseconds(seconds), flags=flags)
    fill_fields(message.q, (FLU_TO_FRD * joint * FLU_TO_FRD).as_quat())
    return MAVROS_GIMBAL, message


def build_px4_status(joint, seconds, flags, **fields):
    q = np.roll((FLU_TO_FRD * joint * FLU_TO_FRD).as_quat(), 1).astype("f4")
    fields |= {"timestamp": to_nanoseconds(seconds) // 1000, "device_flags": flags, "q": q}
    message = BAG_TYPES.create_message("px4_msgs/GimbalDeviceAttitudeStatus", **fields)
    return "/fmu/out/gimbal_device_attitude_status", message


def build_dji_angles(flight, seconds):
    message = create_stamped(BAG_TYPES, "geometry_msgs/Vector3Stamped", to_nanoseconds(seconds))
    fill_fields(message.vector, flight.get_camera(seconds).as_euler("xyz"))
    return "/wrapper/psdk_ros2/gimbal_angles", message


def build_gimbal_transforms(flight, seconds, link):
    """As psdk_ros2 publishes them: angles from the horizon, as a transform from the body."""
    time_ns, joint = to_nanoseconds(seconds), flight.get_joint(seconds, "heading")
    optical = Rotation.from_matrix(TO_OPTICAL.T)
    yield "/tf", build_transform(BAG_TYPES, time_ns, "psdk_base_link", link, (0, 0, 0), joint)
    yield "/tf_static", build_transform(BAG_TYPES, time_ns, link, "eye", (0, 0, 0), optical)
