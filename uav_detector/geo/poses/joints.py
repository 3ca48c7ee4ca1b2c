"""The kinematics between a vehicle's body and its camera."""

import math
from typing import Literal, NamedTuple, Protocol

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.poses.buffer import Pose, PoseBuffer, compose_poses

_FOLLOWED_AXES = {"body": (1, 1, 1), "heading": (0, 0, 1), "world": (0, 0, 0), "north": (0, 0, 0)}


class Joint(Protocol):
    """The camera's pose relative to its carrier."""

    @property
    def known_until(self) -> float:
        """The stamp of the newest sample."""

    def get_pose(self, stamp: float) -> Pose: ...

    def get_track(self, stamps: Array) -> tuple[Array, Array]: ...


class FixedJoint(NamedTuple):
    rotation: Array
    known_until: float = math.inf

    def get_pose(self, stamp: float) -> Pose:
        return Pose(np.zeros(3), self.rotation, np.zeros(3), np.zeros(3), 0.0)

    def get_track(self, stamps: Array) -> tuple[Array, Array]:
        return np.zeros(3), self.rotation


class GimbalJoint(NamedTuple):
    attitudes: PoseBuffer
    base: Array  # the rotation by camera_yaw
    roll: Array  # of the camera within the gimbal

    @property
    def known_until(self) -> float:
        return self.attitudes.newest

    def get_pose(self, stamp: float) -> Pose:
        pose = self.attitudes.get_pose(stamp)
        rotation = self.base @ pose.rotation @ self.roll
        return pose._replace(rotation=rotation, turn_rate=self.base @ pose.turn_rate)

    def get_track(self, stamps: Array) -> tuple[Array, Array]:
        return np.zeros(3), self.base @ self.attitudes.get_track(stamps)[1] @ self.roll


class Mount(NamedTuple):
    joint: Joint
    frame: Literal["body", "heading", "world", "north"]  # that the joint is relative to

    def get_pose(self, body: Pose, stamp: float) -> Pose:
        carrier = body._replace(
            rotation=self._get_carrier_rotation(body.rotation),
            turn_rate=body.turn_rate * _FOLLOWED_AXES[self.frame],
        )
        return compose_poses(carrier, self.joint.get_pose(stamp))

    def get_track(self, body_poses: PoseBuffer, stamps: Array) -> tuple[Array, Array]:
        positions, bodies = body_poses.get_track(stamps)
        carriers = self._get_carrier_rotation(bodies)
        offsets, rotations = self.joint.get_track(stamps)
        return positions + (carriers @ offsets[..., None])[..., 0], carriers @ rotations

    def _get_carrier_rotation(self, body: Array) -> Array:
        """For rotations (..., 3, 3) of the body."""
        if self.frame == "body":
            return body
        if self.frame == "heading":
            return extract_heading(body)
        return _build_yaw_rotation(np.full(body.shape[:-2], math.pi / 2 * (self.frame == "north")))


def extract_heading(body: Array) -> Array:
    """Remove roll and pitch from rotations (..., 3, 3)."""
    return _build_yaw_rotation(np.arctan2(body[..., 1, 0], body[..., 0, 0]))


def _build_yaw_rotation(yaw: Array) -> Array:
    rotation = np.zeros((*np.shape(yaw), 3, 3))
    rotation[..., 0, 0] = rotation[..., 1, 1] = np.cos(yaw)
    rotation[..., 1, 0], rotation[..., 0, 1], rotation[..., 2, 2] = np.sin(yaw), -np.sin(yaw), 1
    return rotation
