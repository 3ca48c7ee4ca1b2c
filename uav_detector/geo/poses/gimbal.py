"""Recent attitude reports from one gimbal topic, which may interleave several mounts."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.poses.buffer import RESTART_SECONDS, PoseBuffer, is_plausible

# What an attitude is relative to. "north" is "world" with yaw from north. "servo" is "body" at each
# report and stabilised between reports. "configured" is the `gimbal_frame` setting.
ReferenceFrame = Literal["body", "heading", "world", "north", "servo", "configured"]
# The frames that a report may be in, by the name of the convention. The first is the default.
Conventions = tuple[tuple[str, ReferenceFrame], ...]

_MAX_MOUNTS = 4
_BURST_SECONDS = 0.005  # an autopilot reports all of its mounts within this interval
_EXPIRY_SECONDS = 3.0
_DISTINCT_ANGLE = math.radians(2)
_SKEW_SAMPLES = 100  # more than a subscription's queue holds


class GimbalReport(NamedTuple):
    stamp: float
    quaternion: Array  # x, y, z, w; x along the lens, y left, z up
    conventions: Conventions = (("default", "configured"),)
    device_id: int = 0
    servo_quaternion: Array | None = None  # `quaternion` taken from the body to the heading's frame


class AttitudeSeries(NamedTuple):
    """One mount's reports that have the same conventions."""

    mount_index: int
    conventions: Conventions
    reported: PoseBuffer
    servo: PoseBuffer


class GimbalReports:
    """One thread may add while another reads."""

    def __init__(self) -> None:
        self._series: dict[tuple[int, Conventions], AttitudeSeries] = {}
        self._recent: dict[int, deque[GimbalReport]] = {}  # by mount index

    def __iter__(self) -> Iterator[AttitudeSeries]:
        return iter(list(self._series.values()))

    def clear(self) -> None:
        self._series, self._recent = {}, {}

    def add(self, report: GimbalReport) -> None:
        if is_plausible(np.zeros(3), report.quaternion):
            mount_index = self._identify_mount(report)
            if mount_index is not None:
                self._store_report(mount_index, report)

    def _identify_mount(self, report: GimbalReport) -> int | None:
        """MAVROS drops the device id, so mounts are separated by timing and continuity. Return None
        for a redundant report."""
        latest = {
            index: reports[-1]
            for index, reports in self._recent.items()
            if reports[-1].device_id == report.device_id
            and abs(report.stamp - reports[-1].stamp) < _EXPIRY_SECONDS
        }
        angles = {index: _measure_angle(report, last) for index, last in latest.items()}
        pending = [i for i in latest if abs(report.stamp - latest[i].stamp) >= _BURST_SECONDS]
        if not pending:
            is_redundant = any(angle < _DISTINCT_ANGLE for angle in angles.values())
            return None if is_redundant else self._allocate_index(report)
        if len(latest) == 1 and _is_alternating([*self._recent[pending[0]], report]):
            return self._split_mount(pending[0], report)
        return min(pending, key=lambda index: (max(angles[index], _DISTINCT_ANGLE), index))

    def _allocate_index(self, report: GimbalReport) -> int | None:
        """Prefer the index of the same device's expired mount, so that an outage keeps it."""
        for index in range(_MAX_MOUNTS):
            last = self._recent[index][-1] if index in self._recent else None
            if last is None or (
                last.device_id == report.device_id
                and abs(report.stamp - last.stamp) >= _EXPIRY_SECONDS
            ):
                return index
        return None

    def _split_mount(self, index: int, report: GimbalReport) -> int | None:
        """Separate the last reports of `index`, and return the index of the other mount."""
        other_index = self._allocate_index(report)
        if other_index is not None:
            reports = self._recent.pop(index)
            self._series = {key: value for key, value in self._series.items() if key[0] != index}
            for mount_index, earlier in zip((index, other_index, index), reports, strict=True):
                self._store_report(mount_index, earlier)
        return other_index

    def _store_report(self, mount_index: int, report: GimbalReport) -> None:
        self._recent.setdefault(mount_index, deque(maxlen=3)).append(report)
        key = (mount_index, report.conventions)
        series = self._series.get(key) or AttitudeSeries(
            *key, *(PoseBuffer("gimbal attitude", may_be_slow=True) for _ in range(2))
        )
        series.reported.add(report.stamp, np.zeros(3), report.quaternion)
        if report.servo_quaternion is not None:
            series.servo.add(report.stamp, np.zeros(3), report.servo_quaternion)
        self._series[key] = series


class GimbalClock:
    """Maps a gimbal's stamps to the pose's clock. A MAVLink gimbal counts from its own boot."""

    def __init__(self) -> None:
        self._skews: deque[float] = deque(maxlen=_SKEW_SAMPLES)
        self._last_stamp = self._last_arrival = self._offset = 0.0

    def correct_stamp(
        self, stamp: float, arrival: float, pose_clock: tuple[float, float] | None
    ) -> float:
        """`pose_clock` is the stamp and arrival time of the newest pose."""
        elapsed, waited = stamp - self._last_stamp, arrival - self._last_arrival
        if elapsed < -RESTART_SECONDS or elapsed - waited > _EXPIRY_SECONDS:
            self._skews.clear()
        elif elapsed < _BURST_SECONDS:
            return stamp - self._offset  # keep the reports of a burst together
        self._last_stamp, self._last_arrival = stamp, arrival
        if pose_clock:
            self._skews.append(stamp - arrival - (pose_clock[0] - pose_clock[1]))
            # A stalled link delays some reports, whereas another clock shifts all of them.
            is_skewed = min(map(abs, self._skews)) > RESTART_SECONDS
            self._offset = sorted(self._skews)[len(self._skews) // 2] if is_skewed else 0.0
        return stamp - self._offset


def _is_alternating(reports: list[GimbalReport]) -> bool:
    """Whether four reports have the pattern A, B, A, B."""
    if len(reports) < 4:
        return False
    first, second, third, fourth = reports
    drift = max(_measure_angle(first, third), _measure_angle(second, fourth))
    return _measure_angle(third, fourth) > 2 * _DISTINCT_ANGLE + 4 * drift


def _measure_angle(first: GimbalReport, second: GimbalReport) -> float:
    a, b = first.quaternion, second.quaternion
    return 2 * math.acos(min(abs(float(a @ b)) / math.hypot(*a) / math.hypot(*b), 1.0))
