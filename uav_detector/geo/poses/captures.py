"""Camera poses from photo tags and video telemetry."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pymap3d

from uav_detector.core.arrays import Array
from uav_detector.geo.capture import CaptureMetadata, CaptureSequence
from uav_detector.geo.poses.base import CameraPose
from uav_detector.geo.poses.buffer import Pose, PoseBuffer, create_static_pose
from uav_detector.geo.problems import Cause, NoPositionError
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.world import Fix, WorldFrame

_SAMPLE_SECONDS = 0.15
_TRAVEL_SECONDS, _MIN_TRAVEL = 1.0, 2.0
# Position noise between neighbouring frames in metres, from the receiver and shutter timing.
_PHOTO_JITTER, _VIDEO_JITTER = 0.7, 0.1


def create_world_frame(latitude: float, longitude: float, is_take_off: bool) -> WorldFrame:
    world = WorldFrame()
    world.add(Fix(0.0, True, latitude, longitude, 0.0, 0.0), np.zeros(3))
    world.begins_at_take_off = is_take_off
    return world


def to_local_positions(captures: Sequence[CaptureMetadata], world: WorldFrame) -> Array:
    """Return (N, 3) positions in `world`, with NaN for missing values."""
    assert world.anchor
    rows = np.array(
        [(capture.latitude, capture.longitude, capture.height) for capture in captures], float
    )
    east, north, _ = pymap3d.geodetic2enu(rows[:, 0], rows[:, 1], 0, *world.anchor[2:5])
    return np.column_stack([east, north, rows[:, 2]])


def apply_overrides(
    capture: CaptureMetadata,
    settings: GeoSettings,
    heading: float | None = None,
    height: float | None = None,
) -> CaptureMetadata:
    """Replace each value for which an option is given."""
    if settings.camera_pitch is not None:
        capture = replace(capture, pitch=-settings.camera_pitch)
    if settings.camera_roll:
        capture = replace(capture, roll=settings.camera_roll)
    if settings.field_of_view:
        capture = replace(capture, field_of_view=settings.field_of_view)
    if height is not None:
        capture = replace(capture, height=height, ground_height=None)
    if heading is not None:
        capture = _apply_heading(capture, heading - settings.camera_yaw)
    return capture


def _apply_heading(capture: CaptureMetadata, heading: float) -> CaptureMetadata:
    """The sign of `relative_yaw` is unconfirmed, so the position error covers the other sign."""
    depression = math.radians(max(-(capture.pitch or 0), 10))
    distance = abs((capture.height or 0) / math.tan(depression))
    error = distance * abs(math.sin(math.radians(capture.relative_yaw)))
    return replace(
        capture,
        yaw=heading + capture.relative_yaw,
        position_error=math.hypot(capture.position_error, error),
    )


def apply_travel_heading(
    captures: Sequence[CaptureMetadata], world: WorldFrame, settings: GeoSettings
) -> list[CaptureMetadata]:
    """Take the direction of travel as the heading, wherever the vehicle is moving."""
    located = [capture for capture in captures if capture.position]
    if len(located) < 2:
        return list(captures)
    times, positions = np.array([c.seconds for c in located]), to_local_positions(located, world)
    centres, errors = np.array([(c.seconds, c.position_error) for c in captures]).T
    east, north = (
        np.interp(centres + _TRAVEL_SECONDS + errors, times, axis)
        - np.interp(centres - _TRAVEL_SECONDS - errors, times, axis)
        for axis in positions.T[:2]
    )
    headings = np.degrees(np.arctan2(east, north)) - settings.camera_yaw
    moving = np.hypot(east, north) > _MIN_TRAVEL + 4 * errors
    return [
        _apply_heading(capture, heading) if is_moving else capture
        for capture, heading, is_moving in zip(captures, headings.tolist(), moving, strict=True)
    ]


class _CapturePoses:
    is_mounted, known_until = True, math.inf

    def __init__(self, world: WorldFrame | None, height_error: float = 0.0) -> None:
        """`height_error` adds to the standard deviation of the unmeasured ground's height."""
        self.world, self.height_error = world or WorldFrame(), height_error

    def _to_camera_pose(self, pose: Pose, capture: CaptureMetadata) -> CameraPose:
        camera_pose = CameraPose(
            pose, "map", capture.position_error, None, height_error=self.height_error
        )
        axis = pose.rotation[:, 0]
        if capture.ground_height is None or axis[2] >= 0:
            return camera_pose
        target = pose.position + axis * (capture.ground_height - pose.position[2]) / axis[2]
        return camera_pose._replace(ground_below=capture.ground_height, ground_at=target[:2])

    @staticmethod
    def _require_complete(capture: CaptureMetadata | None, prefix: str) -> CaptureMetadata:
        """Raise `NoPositionError` with a message that starts with `prefix`."""
        capture = capture or CaptureMetadata(0.0)
        if capture.latitude is None:
            raise NoPositionError(Cause.NO_FIX, f"{prefix} {capture.describe_missing('latitude')}")
        lens = [] if capture.has_lens else [capture.describe_missing("lens")]
        if capture.missing:
            raise NoPositionError(Cause.NO_MOUNT, f"{prefix} {'; '.join(capture.missing + lens)}")
        if lens:
            raise NoPositionError(Cause.NO_INTRINSICS, f"{prefix} {lens[0]}")
        return capture


class PhotoPoses(_CapturePoses):
    """A `PoseSource` for photos, each of which carries its own pose."""

    is_continuous, jitter = False, _PHOTO_JITTER

    def __init__(self, world: WorldFrame | None, height_error: float = 0.0) -> None:
        super().__init__(world, height_error)
        self._capture: CaptureMetadata | None = None

    def add_capture(self, capture: CaptureMetadata) -> None:
        self._capture = capture

    def get_camera_pose(self, stamp: float) -> CameraPose:
        capture = self._require_complete(self._capture, "the photo's tags give")
        return self._to_camera_pose(self._compute_pose(), capture)

    def get_camera_track(self, stamps: Array) -> tuple[Array, Array]:
        pose = self._compute_pose()
        return np.tile(pose.position, (len(stamps), 1)), np.tile(pose.rotation, (len(stamps), 1, 1))

    def _compute_pose(self) -> Pose:
        assert self._capture
        position = to_local_positions([self._capture], self.world)[0]
        return create_static_pose(position, self._capture.get_attitude().as_quat())


class VideoPoses(_CapturePoses):
    """A `PoseSource` for one video."""

    is_continuous = True

    def __init__(self, captures: Sequence[CaptureMetadata], world: WorldFrame | None) -> None:
        super().__init__(world)
        self.captures = CaptureSequence(captures)
        self._buffer = PoseBuffer("telemetry", len(captures) + 1)
        complete = [capture for capture in captures if not capture.missing]
        rounding_error = min((capture.position_error for capture in complete), default=0.0)
        self.jitter = max(rounding_error, _VIDEO_JITTER)
        if complete:
            self._fill_buffer(complete)

    def add_capture(self, capture: CaptureMetadata) -> None:
        """Every capture is already known."""

    def get_camera_pose(self, stamp: float) -> CameraPose:
        capture = self.captures.find_latest(stamp)
        prefix = "the video's telemetry gives" if capture else "a video with no telemetry has"
        capture = self._require_complete(capture, prefix)
        return self._to_camera_pose(self._buffer.get_pose(stamp), capture)

    def get_camera_track(self, stamps: Array) -> tuple[Array, Array]:
        return self._buffer.get_track(stamps)

    def _fill_buffer(self, captures: Sequence[CaptureMetadata]) -> None:
        times, points = (
            np.array([capture.seconds for capture in captures]),
            to_local_positions(captures, self.world),
        )
        # Subtitles repeat the last fix, so interpolate between the times at which it changes.
        fresh = np.r_[True, np.diff(points[:, :2], axis=0).any(1)]
        points[:, :2] = np.column_stack(
            [np.interp(times, times[fresh], axis) for axis in points[fresh, :2].T]
        )
        _, kept = np.unique((times - times[0]) // _SAMPLE_SECONDS, return_index=True)
        for row in dict.fromkeys([*kept.tolist(), len(captures) - 1]):
            self._buffer.add(float(times[row]), points[row], captures[row].get_attitude().as_quat())


class StreamPoses(_CapturePoses):
    """A `PoseSource` for a live stream whose frames carry `capture`. The first fix anchors the
    world frame."""

    is_continuous, jitter = True, _VIDEO_JITTER

    def __init__(self) -> None:
        super().__init__(None)
        self.known_until, self.world.begins_at_take_off = -math.inf, False
        self._buffer = PoseBuffer("telemetry", may_be_slow=True)
        self._capture: CaptureMetadata | None = None

    def add_capture(self, capture: CaptureMetadata) -> None:
        self._capture = capture
        if capture.missing or capture.position is None:
            return
        if self.world.anchor is None:
            self.world.add(Fix(0.0, True, *capture.position, 0, 0), np.zeros(3))
        position = to_local_positions([capture], self.world)[0]
        self._buffer.add(capture.seconds, position, capture.get_attitude().as_quat())
        self.known_until = self._buffer.newest

    def get_camera_pose(self, stamp: float) -> CameraPose:
        capture = self._require_complete(self._capture, "the stream's telemetry gives")
        return self._to_camera_pose(self._buffer.get_pose(stamp), capture)

    def get_camera_track(self, stamps: Array) -> tuple[Array, Array]:
        return self._buffer.get_track(stamps)
