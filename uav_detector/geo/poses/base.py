"""The interface of a source of camera poses."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from uav_detector.core.arrays import Array
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.poses.buffer import Pose
from uav_detector.geo.problems import Problem
from uav_detector.geo.world import WorldFrame


class Hypothesis(NamedTuple):
    """One interpretation of telemetry that does not determine the camera's attitude."""

    mount_index: int = 0  # among the mounts that share a topic
    convention: str = "default"


DEFAULT_HYPOTHESIS = Hypothesis()


class PoseCandidate(NamedTuple):
    """The camera's pose under one hypothesis."""

    pose: Pose
    get_track: Callable[[Array], tuple[Array, Array]]  # as `PoseSource.get_camera_track`
    frame: str = "world"  # that the mount's angles are relative to
    known_until: float = math.inf  # the stamp of the mount's newest report
    # Set if `pose` is extrapolated. It returns None until a later report has arrived.
    refine_pose: Callable[[], Pose | None] | None = None


class CameraPose(NamedTuple):
    pose: Pose  # of the lens: x along it, y left, z up; before the world's drift is added
    frame_id: str
    position_error: float  # as the source declares it, or 0
    problem: Problem | None  # why it has no latitude and longitude
    ground_below: float | None = None  # the z of the ground, where a rangefinder measured it
    ground_at: Array | None = None  # x and y of `ground_below`, if it is not below the camera
    height_error: float = 0.0  # in addition to the setting
    candidates: Mapping[Hypothesis, PoseCandidate] | None = None  # None if `pose` is the only one
    take_off_position: Array | None = None  # if the autopilot has zeroed its height there
    switch_stamp: float = -math.inf  # of the last change of source, at which the height may step


class PoseSource(Protocol):
    @property
    def world(self) -> WorldFrame: ...

    @property
    def is_mounted(self) -> bool:
        """Whether the camera's orientation is known. If not, geolocation is disabled."""

    @property
    def is_continuous(self) -> bool:
        """False for photos, with nothing known between them."""

    @property
    def jitter(self) -> float:
        """The position noise between consecutive poses, in metres."""

    @property
    def known_until(self) -> float:
        """The stamp of the newest pose."""

    def add_capture(self, capture: CaptureMetadata) -> None:
        """Take the metadata of the frame that is located next."""

    def get_camera_pose(self, stamp: float) -> CameraPose:
        """Raises `NoPositionError` with the cause."""

    def get_camera_track(self, stamps: Array) -> tuple[Array, Array]:
        """Positions (N, 3) and rotations (N, 3, 3) at rising stamps, held beyond the known ends."""
