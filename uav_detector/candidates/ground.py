"""A flat map for comparing positions, and the amount of new ground in a flight's frames."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.world import WorldFrame

GEODETIC = "geodetic"
_METRES_PER_DEGREE = 111_320.0
_RASTER_SIDE = 64
_MIN_NEW_FRACTION = 0.05  # a smaller gain is deferred until it has grown
_MAX_AREA_RATIO = 2.0


@dataclass(frozen=True)
class LocalMap:
    """Metres east and north of an origin, in an equal-area (sinusoidal) projection."""

    latitude: float
    longitude: float

    def to_metres(self, degrees: Array) -> Array:
        """From rows of latitude and longitude."""
        east = (degrees[:, 1] - self.longitude + 180) % 360 - 180
        east = east * np.cos(np.radians(degrees[:, 0]))
        return np.column_stack([east, degrees[:, 0] - self.latitude]) * _METRES_PER_DEGREE

    def to_degrees(self, points: Array) -> Array:
        """To rows of latitude and longitude."""
        latitudes = self.latitude + points[:, 1] / _METRES_PER_DEGREE
        east = points[:, 0] / _METRES_PER_DEGREE / np.cos(np.radians(latitudes))
        return np.column_stack([latitudes, (self.longitude + east + 180) % 360 - 180])


def get_map_key(world: WorldFrame) -> Hashable:
    """Positions are comparable only if their keys are equal."""
    return GEODETIC if world.is_geodetic else world


class SeenGround:
    """The footprints that have added new ground on one map."""

    def __init__(self) -> None:
        self.footprints: list[Array] = []
        self._rows = np.zeros((0, 5))  # the bounding box and the area of each

    def add_footprint(self, footprint: Array) -> float:
        """Return the fraction of a polygon in metres that is new. Ground that only a much wider
        view has shown is new too, because this view resolves smaller objects."""
        low, high = footprint.min(0), footprint.max(0)
        area = _compute_area(footprint)
        if not area > 0:
            return 0.0
        rows = self._rows[: len(self.footprints)]
        is_near = (rows[:, :2] < high).all(1) & (rows[:, 2:4] > low).all(1)
        is_near &= rows[:, 4] < _MAX_AREA_RATIO * area
        mask = np.zeros((_RASTER_SIDE, _RASTER_SIDE), np.uint8)

        def fill_polygon(polygon: Array, value: int) -> int:
            corners = ((polygon - low) / (high - low) * (_RASTER_SIDE - 1)).round()
            cv2.fillPoly(mask, [corners.astype(np.int32)], (value,))
            return cv2.countNonZero(mask)

        total = remaining = fill_polygon(footprint, 1)
        for index in np.flatnonzero(is_near)[::-1]:
            if (remaining := fill_polygon(self.footprints[index], 0)) < _MIN_NEW_FRACTION * total:
                return 0.0
        self.restore_footprint(footprint)
        return remaining / total

    def restore_footprint(self, footprint: Array) -> None:
        count = len(self.footprints)
        if count == len(self._rows):
            self._rows = np.resize(self._rows, (2 * count + 16, 5))
        self._rows[count] = (*footprint.min(0), *footprint.max(0), _compute_area(footprint))
        self.footprints.append(footprint)


def _compute_area(polygon: Array) -> float:
    return float(cv2.contourArea((polygon - polygon[0]).astype(np.float32)))


class ImageTravel:
    """Estimates new ground from the image motion, for frames without a position."""

    def __init__(self) -> None:
        self._since_count = np.eye(3)  # the map from the last counted frame to the current one

    def add_frame(self, motion: Array | None, size: tuple[int, ...]) -> float:
        """Return the fraction of a frame of `size` (width, height) that is new."""
        if motion is None:
            self._since_count = np.eye(3)
            return 1.0
        self._since_count = np.vstack([motion, (0, 0, 1)]) @ self._since_count
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size
        moved = corners @ self._since_count[:2, :2].T + self._since_count[:2, 2]
        shared, _ = cv2.intersectConvexConvex(corners.astype(np.float32), moved.astype(np.float32))
        # OpenCV can return no intersection for two equal polygons.
        is_still = np.abs(moved - corners).max() < _MIN_NEW_FRACTION * min(size)
        fraction = 0.0 if is_still else 1 - max(shared, 0) / math.prod(size)
        if fraction < _MIN_NEW_FRACTION:
            return 0.0
        self._since_count = np.eye(3)
        return float(fraction)
