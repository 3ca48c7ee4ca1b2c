"""A vehicle's recent telemetry. It persists across changes of the geolocation settings."""

from collections import deque
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.poses.buffer import MAX_POSE_GAP, RESTART_SECONDS, PoseBuffer, is_plausible
from uav_detector.geo.poses.gimbal import GimbalClock, GimbalReports
from uav_detector.geo.poses.transforms import TransformTree
from uav_detector.geo.problems import NoPositionError
from uav_detector.geo.world import Fix, WorldFrame

_STAMP_TOLERANCE, _SAME_CLOCK = 0.001, 2.0  # seconds
_FIX_AHEAD, _FIX_FAR_AHEAD = 0.15, 30.0
_MAX_SPEED, _JUMP_METRES = 30.0, 1.0  # metres per second, unless it has already flown faster
_RESTING_SPEED, _ZERO_METRES, _AIRBORNE_METRES = 0.5, 0.5, 3.0


class _Jump(NamedTuple):
    stamp: float
    total: Array  # the sum of all jumps so far
    take_off_position: Array | None  # where the height was last zeroed on the ground


class Telemetry:
    """One thread may add while another reads."""

    def __init__(self, is_rectified: bool = False) -> None:
        self.is_rectified = is_rectified  # of the camera's images
        self.frame_id, self.camera_frame = "map", ""
        self.poses, self.world, self.transforms = (
            PoseBuffer("vehicle pose"),
            WorldFrame(),
            TransformTree(),
        )
        self.attitudes = PoseBuffer(
            "vehicle attitude"
        )  # if published separately from the positions
        self.gimbals = GimbalReports()
        self.gimbal_clock = GimbalClock()
        self.take_off_position: Array | None = None  # as of `advance_to`
        self.fixes: deque[Fix] = deque(maxlen=200)
        self.has_captures = False  # the frames carry their own pose, as in KLV
        self.fix_is_lost = self.has_had_fixes = False
        self.ranges: deque[tuple[float, float]] = deque(maxlen=200)  # stamp, and metres down
        self.clocks: dict[str, tuple[float, float]] = {}  # by role: its last stamp and arrival
        self.resets: int | None = None  # the autopilot's own count of its frame's jumps
        self._last_pose: tuple[float, Array, Array] | None = None  # stamp, position and velocity
        self._jumps = deque([_Jump(-np.inf, np.zeros(3), None)], maxlen=50)
        self._climb = self._max_climb = 0.0  # metres flown upward, excluding barometer drift
        self._reset_axes: Array | None = None
        self.switch_stamp = -np.inf  # of the last jump whose height was not removed
        self._cameras: deque[tuple[float, CameraModel]] = deque(maxlen=200)

    def expect_jump(self, in_height: bool = True) -> None:
        """Treat the next pose as a reset of the local frame, however small the jump."""
        self._reset_axes = np.array([1, 1, in_height])

    def add_pose(self, stamp: float, position: Array, quaternion: Array) -> None:
        """Add a pose, removing jumps of the autopilot's frame so that the path is continuous."""
        if not is_plausible(position, quaternion):
            return
        is_at_zero, last_jump = abs(position[2]) < _ZERO_METRES, self._jumps[-1]
        position, velocity = position - last_jump.total, np.full(3, np.nan)
        reset_axes, self._reset_axes = self._reset_axes, None
        if reset_axes is not None and not reset_axes[2]:
            self.switch_stamp = stamp
        if self._last_pose and 0 <= (elapsed := stamp - self._last_pose[0]) <= MAX_POSE_GAP:
            _, before, last_velocity = self._last_pose
            velocity = (position - before) / elapsed if elapsed else last_velocity
            jump = position - before - np.nan_to_num(last_velocity) * elapsed
            is_too_fast = elapsed and np.linalg.norm(jump) > _JUMP_METRES + _MAX_SPEED * elapsed
            if reset_axes is not None or (
                is_too_fast and np.linalg.norm(velocity) > 1.5 * np.linalg.norm(last_velocity)
            ):
                jump *= 1 if reset_axes is None else reset_axes
                position, velocity = position - jump, last_velocity
                # ArduPilot zeroes its height at arming, and psdk_ros2 at its first good fix.
                is_take_off = (
                    is_at_zero and abs(jump[2]) > _ZERO_METRES and self._is_landed(last_velocity)
                )
                take_off = position if is_take_off else last_jump.take_off_position
                self._jumps.append(_Jump(stamp, last_jump.total + jump, take_off))
            elif abs(velocity[2]) > _RESTING_SPEED and abs(last_velocity[2]) > _RESTING_SPEED:
                self._climb += (velocity[2] + last_velocity[2]) / 2 * elapsed
                self._max_climb = max(self._max_climb, self._climb)
        self._last_pose = (stamp, position, velocity)
        self.poses.add(stamp, position, quaternion)

    def _is_landed(self, velocity: Array) -> bool:
        """A vehicle at rest is hovering if it has climbed, and has not descended since."""
        has_descended = self._max_climb - self._climb > _AIRBORNE_METRES
        is_hovering = self._climb > _AIRBORNE_METRES and not has_descended
        return not (is_hovering or np.linalg.norm(velocity) > 2 * _RESTING_SPEED)

    def advance_to(self, stamp: float) -> None:
        """Bring `world` up to a frame's stamp. Only the thread that reads may call it."""
        world = self.world
        while self.fixes:
            ahead = self.fixes[0].stamp - stamp
            if (_FIX_AHEAD if world.anchor else _SAME_CLOCK) < ahead < _FIX_FAR_AHEAD:
                break
            fix = self.fixes.popleft()
            self.fix_is_lost, self.has_had_fixes = not fix.valid, True
            if fix.valid and ahead < _FIX_FAR_AHEAD:
                with suppress(NoPositionError):
                    world.add(fix, self.poses.get_pose(fix.stamp).position)
        jumps = self._jumps.copy()
        jump = next((jump for jump in reversed(jumps) if jump.stamp <= stamp), jumps[0])
        world.to_pose_frame = jump.total - world.drift
        self.take_off_position = jump.take_off_position

    def add_intrinsics(self, stamp: float, camera: CameraModel) -> None:
        if self._cameras and stamp < self._cameras[-1][0] - RESTART_SECONDS:
            self._cameras.clear()
        self._cameras.append((stamp, camera))

    def get_intrinsics(self, stamp: float) -> CameraModel | None:
        """The last from before the stamp, since a zoom lens changes them in flight."""
        cameras = self._cameras.copy()
        for camera_stamp, camera in reversed(cameras):
            if camera_stamp <= stamp + _STAMP_TOLERANCE:
                return camera
        return cameras[0 if cameras[0][0] < stamp + _SAME_CLOCK else -1][1] if cameras else None

    def clear_role(self, role: str) -> None:
        """Discard a role's data, when its topic changes."""
        if role == "pose":
            self.poses.clear()
        elif role == "gimbal":
            self.gimbals.clear()
            self.gimbal_clock = GimbalClock()
        elif role == "fix":
            self.fixes.clear()
        elif role == "range":
            self.ranges.clear()
        elif role == "camera_info":
            self._cameras.clear()
