"""A buffer of recent poses, with interpolation."""

import bisect
import math
import threading
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from uav_detector.core.arrays import Array
from uav_detector.geo.problems import Cause, NoPositionError

# A larger backward jump of the stamp restarts the timeline, as when a bag loops.
RESTART_SECONDS = 0.5
MAX_POSE_GAP = 1.1
MAX_SLOW_GAP = 2.2  # allows one lost report at 1 Hz
MAX_EXTRAPOLATION = 0.25
# Assumed acceleration between two poses, in m/s^2 and rad/s^2.
ACCELERATION, ANGULAR_ACCELERATION = 2.0, 0.5
_CAPACITY = 4000
_MAX_COORDINATE = 5e7  # metres


class _Sample(NamedTuple):
    stamp: float
    position: Array
    quaternion: Array


class Pose(NamedTuple):
    position: Array
    rotation: Array  # (3, 3), from the body's axes to the world's
    velocity: Array
    turn_rate: Array  # radians per second about the world's axes
    error_factor: float  # in s^2; times an acceleration, it gives the interpolation error


def create_static_pose(position: Array, quaternion: Array) -> Pose:
    return Pose(position, _to_matrix(quaternion), np.zeros(3), np.zeros(3), 0.0)


def _to_matrix(quaternion: Array) -> Array:
    """SciPy's `Rotation` takes several times as long, and this runs for every frame."""
    x, y, z, w = map(float, quaternion)
    sine = math.hypot(x, y, z)
    scale = 2 * math.atan2(sine, w) / sine if sine else 0.0
    return cv2.Rodrigues(np.array([x * scale, y * scale, z * scale]))[0]


def compose_poses(outer: Pose, inner: Pose) -> Pose:
    """`inner` is measured in the axes of `outer`."""
    rotation = outer.rotation
    return Pose(
        outer.position + rotation @ inner.position,
        rotation @ inner.rotation,
        outer.velocity + rotation @ inner.velocity,
        outer.turn_rate + rotation @ inner.turn_rate,
        max(outer.error_factor, inner.error_factor),
    )


def measure_rotation(first: Array, second: Array) -> float:
    """Return the angle between two rotation matrices, in radians."""
    return math.acos(min(max((float((first * second).sum()) - 1) / 2, -1.0), 1.0))


def is_plausible(position: Array, quaternion: Array) -> bool:
    return bool((np.abs(position) < _MAX_COORDINATE).all() and 0.5 < math.hypot(*quaternion) < 1.5)


class PoseBuffer:
    """One thread may add while another reads."""

    def __init__(self, name: str, capacity: int = _CAPACITY, may_be_slow: bool = False) -> None:
        """If `may_be_slow`, a sample stays usable for `MAX_SLOW_GAP`, with a growing error."""
        self._name, self._capacity, self._may_be_slow = name, capacity, may_be_slow
        self._samples: list[_Sample] = []
        self._lock = threading.Lock()

    def add(self, stamp: float, position: Array, quaternion: Array) -> None:
        """`quaternion` is x, y, z, w."""
        if not is_plausible(position, quaternion):
            return
        with self._lock:
            samples = self._samples
            if samples and stamp < samples[-1].stamp - RESTART_SECONDS:
                samples.clear()
            index = bisect.bisect_left(samples, stamp, key=lambda sample: sample.stamp)
            if index == len(samples) or samples[index].stamp != stamp:
                samples.insert(index, _Sample(stamp, position, quaternion))
            del samples[: -self._capacity]

    @property
    def newest(self) -> float:
        with self._lock:
            return self._samples[-1].stamp if self._samples else -math.inf

    def get_track(self, stamps: Array) -> tuple[Array, Array]:
        """Positions and rotation matrices at rising stamps, held beyond the ends."""
        with self._lock:
            first, last = (
                bisect.bisect(self._samples, s, key=lambda sample: sample.stamp)
                for s in stamps[[0, -1]]
            )
            samples = self._samples[max(first - 1, 0) : last + 1] or [
                _Sample(0, np.zeros(3), np.eye(4)[3])
            ]
        times, positions, quaternions = map(np.array, zip(*samples, strict=True))
        # q and -q are the same rotation, so align signs before interpolating.
        quaternions[1:] *= np.cumprod(
            np.where((quaternions[1:] * quaternions[:-1]).sum(1) < 0, -1, 1)
        )[:, None]
        values = np.column_stack(
            [np.interp(stamps, times, column) for column in np.hstack([positions, quaternions]).T]
        )
        return values[:, :3], Rotation.from_quat(values[:, 3:]).as_matrix()

    def clear(self) -> None:
        with self._lock:
            self._samples.clear()

    def get_pose(self, stamp: float) -> Pose:
        with self._lock:
            samples = self._samples
            if not samples:
                raise NoPositionError(Cause.NO_POSE, f"no {self._name} has arrived")
            index = bisect.bisect_left(samples, stamp, key=lambda sample: sample.stamp)
            index = max(min(index, len(samples) - 1), 1)
            before, after = samples[index - 1], samples[min(index, len(samples) - 1)]
        nearest = min(before, after, key=lambda sample: abs(sample.stamp - stamp))
        distance, gap = abs(nearest.stamp - stamp), after.stamp - before.stamp
        usable = 0 < gap <= (MAX_SLOW_GAP if self._may_be_slow else MAX_POSE_GAP)
        if not usable and distance < 0.005:
            return create_static_pose(nearest.position, nearest.quaternion)
        between = before.stamp <= stamp <= after.stamp
        # Limit extrapolation from closely spaced poses, whose velocity is noisy.
        reach = min(MAX_EXTRAPOLATION, 10 * gap)
        previous = after if stamp > after.stamp else before
        age = stamp - previous.stamp
        if self._may_be_slow and 0 < age <= MAX_SLOW_GAP and not (usable and between):
            if not usable:
                pose = create_static_pose(previous.position, previous.quaternion)
                return pose._replace(error_factor=age**2 / 2)
            pose = _interpolate_pose(before, after, after.stamp + min(age, max(gap, reach)))
            # The rotation may have stopped at any time since the last sample.
            overshoot = float(np.linalg.norm(pose.turn_rate)) * age / 2
            return pose._replace(error_factor=age**2 / 2 + overshoot / ANGULAR_ACCELERATION)
        if not usable or not (between or distance <= reach):
            raise NoPositionError(
                Cause.STALE_POSE,
                f"the {self._name} is stale: the nearest is {distance:.1f} s from the frame",
            )
        pose = _interpolate_pose(before, after, stamp)
        if self._may_be_slow and gap <= MAX_POSE_GAP:
            # Unless it reverses, a gimbal stays between two consecutive reports.
            half_angle = float(np.linalg.norm(pose.turn_rate)) * gap / 2
            return pose._replace(
                error_factor=min(pose.error_factor, half_angle / ANGULAR_ACCELERATION)
            )
        return pose


def _interpolate_pose(before: _Sample, after: _Sample, stamp: float) -> Pose:
    gap, elapsed = after.stamp - before.stamp, stamp - before.stamp
    first, second = _to_matrix(before.quaternion), _to_matrix(after.quaternion)
    turn_rate = cv2.Rodrigues(second @ first.T)[0].ravel() / gap
    velocity = (after.position - before.position) / gap
    return Pose(
        before.position + velocity * elapsed,
        cv2.Rodrigues(turn_rate * elapsed)[0] @ first,
        velocity,
        turn_rate,
        abs(elapsed * (after.stamp - stamp)) / 2,
    )
