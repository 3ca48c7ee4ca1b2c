"""East and north on the plane that is tangent to WGS 84 at one point.

The results equal pymap3d's, whose general conversions are too slow to call on every frame.
"""

import math

import numpy as np
import pymap3d

from uav_detector.core.arrays import Array

_WGS84 = pymap3d.Ellipsoid.from_name("wgs84")
_A, _B = _WGS84.semimajor_axis, _WGS84.semiminor_axis


class TangentPlane:
    def __init__(self, latitude: float, longitude: float, altitude: float) -> None:
        self._altitude = altitude
        self._origin = _to_ecef(latitude, longitude, altitude)
        east_and_north = (pymap3d.enu2uvw(*axis, latitude, longitude) for axis in np.eye(2, 3))
        self._axes = np.array(list(east_and_north))

    def to_metres(self, latitude: float, longitude: float) -> Array:
        """East and north of a point at the origin's altitude."""
        return np.asarray(
            self._axes @ (_to_ecef(latitude, longitude, self._altitude) - self._origin)
        )

    def to_degrees(self, points: Array) -> Array:
        """From (N, 2) east and north to (N, 2) latitude and longitude, by Bowring's formula."""
        x, y, z = (points @ self._axes + self._origin).T
        axis_distance = np.hypot(x, y)
        reduced_latitude = np.arctan2(z * _A, axis_distance * _B)
        latitude = np.arctan2(
            z + (_A**2 - _B**2) / _B * np.sin(reduced_latitude) ** 3,
            axis_distance - (_A**2 - _B**2) / _A * np.cos(reduced_latitude) ** 3,
        )
        return np.asarray(np.degrees([latitude, np.arctan2(y, x)]).T)


def _to_ecef(latitude: float, longitude: float, altitude: float) -> Array:
    sine, cosine = math.sin(math.radians(latitude)), math.cos(math.radians(latitude))
    normal_radius = _A**2 / math.hypot(_A * cosine, _B * sine)
    axis_distance, angle = (normal_radius + altitude) * cosine, math.radians(longitude)
    z = (normal_radius * (_B / _A) ** 2 + altitude) * sine
    return np.array([axis_distance * math.cos(angle), axis_distance * math.sin(angle), z])
