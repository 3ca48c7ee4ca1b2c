"""A fixed frame for a whole flight, georeferenced by GNSS fixes.

It is the pose's initial frame. Fixes slowly correct the pose's drift, so neither an outlier fix nor
a reset of the pose's frame moves points in it.
"""

import cmath
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.tangent_plane import TangentPlane

_DRIFT_VARIANCE = 0.1  # square metres per second
_MIN_FIX_ERROR = 0.5
_GLITCH_METRES, _MAX_GLITCH_SECONDS = 4.0, 5.0  # a longer-lasting offset is accepted
_SEGMENT_METRES, _MIN_TRAVEL = 5.0, 15.0  # metres, for comparing the two tracks' directions
_MIN_YAW_OFFSET = math.radians(8)
_create_plane = lru_cache(maxsize=8)(TangentPlane)


class Fix(NamedTuple):
    stamp: float
    valid: bool
    latitude: float
    longitude: float
    altitude: float
    error: float  # standard deviation in metres, or 0 if the receiver gives none

    @staticmethod
    def from_receiver(
        stamp: float, valid: bool, latitude: float, longitude: float, altitude: float, error: float
    ) -> "Fix":
        # Receivers report 0, 0 until they have a fix, whatever their status says.
        is_in_range = (
            abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude, longitude) != (0, 0)
        )
        altitude, error = (
            altitude if abs(altitude) < 1e5 else 0.0,
            min(error, 1e6) if error > 0 else 0.0,
        )
        return Fix(stamp, valid and is_in_range, latitude, longitude, altitude, error)


class WorldFrame:
    def __init__(self) -> None:
        self.anchor: Fix | None = None
        self.drift = np.zeros(3)  # add it to a position from the pose buffer
        self.to_pose_frame = np.zeros(3)  # add it to a position in this frame
        self.turn = 0.0  # radians from this frame's x to east, anticlockwise
        self.turns = 0  # counts changes of `turn`, each of which invalidates earlier drifts
        self.last_fix = -math.inf  # the stamp of the last that was valid
        self.begins_at_take_off = True
        self.has_true_heading, self._turn_is_known = True, False
        self._anchor_at = np.zeros(3)
        self._variance, self._accepted_stamp, self._declared_error = 0.0, 0.0, 0.0
        self._segment_start: tuple[complex, complex] | None = None
        self._correlation, self._travel = 0j, 0.0

    @property
    def is_geodetic(self) -> bool:
        return self.anchor is not None and (self.has_true_heading or self._turn_is_known)

    @property
    def error(self) -> float:
        """The standard deviation of east and north that the fixes declare."""
        return max(math.sqrt(self._variance), self._declared_error)

    def add(self, fix: Fix, position: Array) -> None:
        """A valid fix, with the pose buffer's position at its stamp."""
        if self.anchor is None:
            self.anchor, self._anchor_at = fix, position
            self._variance, self._accepted_stamp, self._declared_error = (
                fix.error**2,
                fix.stamp,
                fix.error,
            )
        elapsed, self.last_fix = min(max(fix.stamp - self.last_fix, 0), 1e4), fix.stamp
        east, north = self._plane.to_metres(fix.latitude, fix.longitude).tolist()
        self._compare_directions(complex(*position[:2]), complex(east, north))
        measured = complex(east, north) * cmath.rect(1, -self.turn)
        innovation = (
            np.array([measured.real, measured.imag, 0])
            + (self._anchor_at - position) * (1, 1, 0)
            - self.drift
        )
        noise = max(fix.error, _MIN_FIX_ERROR) ** 2
        self._variance += _DRIFT_VARIANCE * elapsed * (fix is not self.anchor)
        # A receiver's error is correlated between fixes, so averaging does not reduce it.
        self._declared_error = min(fix.error, self._declared_error + 0.3 * elapsed)
        distance = float(np.linalg.norm(innovation))
        if distance > _GLITCH_METRES + 3 * math.sqrt(self._variance + noise):
            if 0 <= fix.stamp - self._accepted_stamp < _MAX_GLITCH_SECONDS:
                return
            self._variance = distance**2
        gain = self._variance / (self._variance + noise)
        self.drift, self._variance = self.drift + gain * innovation, self._variance * (1 - gain)
        self._accepted_stamp = fix.stamp

    def to_geodetic(self, points: Array) -> Array:
        """(N, 3) in this frame to (N, 2) latitude and longitude."""
        cosine, sine = math.cos(self.turn), math.sin(self.turn)
        # The pose's z follows the curve of the Earth, where a tangent plane does not.
        offsets = (points - self._anchor_at)[:, :2]
        return self._plane.to_degrees(offsets @ [[cosine, sine], [-sine, cosine]])

    @property
    def _plane(self) -> TangentPlane:
        assert self.anchor
        return _create_plane(*self.anchor[2:5])

    def _compare_directions(self, pose_position: complex, fix_position: complex) -> None:
        """A pose from vision, or in a frame that began at the vehicle's heading, is not in east
        and north."""
        start = self._segment_start or (pose_position, fix_position)
        pose_step, fix_step = pose_position - start[0], fix_position - start[1]
        if self._segment_start and abs(pose_step) < _SEGMENT_METRES:
            return
        self._segment_start = (pose_position, fix_position)
        if not abs(abs(fix_step) - abs(pose_step)) < 0.25 * abs(pose_step):
            return
        self._correlation += fix_step * pose_step.conjugate() / abs(fix_step)
        self._travel += abs(pose_step)
        turn = cmath.phase(self._correlation)
        turn = turn if abs(turn) > _MIN_YAW_OFFSET else 0.0
        is_consistent = self._travel >= _MIN_TRAVEL and abs(self._correlation) > 0.9 * self._travel
        self._turn_is_known |= is_consistent
        if is_consistent and abs(math.remainder(turn - self.turn, math.tau)) > _MIN_YAW_OFFSET / 4:
            self.turn, self.turns = turn, self.turns + 1
            self.drift, self._variance = np.zeros(3), self._variance + _GLITCH_METRES**2
