"""How far the real ground in view lies from the assumed one, as a tilted plane."""

import math
from typing import NamedTuple

import numpy as np

from uav_detector.core.arrays import Array

_UNKNOWN_HEIGHT = 60.0
_GATE, _MAX_REJECTIONS = 4.0, 3  # in standard deviations; consecutive, before a reset
_SLOPE_MEMORY = 150.0  # metres over which hills change their slope
_BUMPS = 0.01  # variance of height for each metre
# The measured surface may be a tree canopy above the target.
_MAX_TREE_HEIGHT, _TREE_ERROR_RATIO = 30.0, 0.12


class GroundEstimate(NamedTuple):
    centre: Array  # x and y
    plane: Array  # height at the centre, and slopes
    covariance: Array
    roughness: float

    def as_plane(self) -> Array:
        """a, b, c of z = a + b x + c y."""
        return np.array([self.plane[0] - self.plane[1:] @ self.centre, *self.plane[1:]])

    @property
    def floor(self) -> float:
        """The error that no number of measurements removes."""
        return math.hypot(
            self.roughness, _TREE_ERROR_RATIO * min(max(self.plane[0], 0), _MAX_TREE_HEIGHT)
        )


class GroundFilter:
    """A Kalman filter that moves along with the view."""

    def __init__(self, unknown_slope: float) -> None:
        self._slope, self._rejection_count = unknown_slope, 0
        self.estimate: GroundEstimate | None = None

    def update(self, points: Array, errors: Array, shared_error: float, roughness: float) -> bool:
        """`points` are x, y and the height above the assumed ground. Returns whether they fit."""
        centre = points[:, :2].mean(0)
        fresh = np.diag([_UNKNOWN_HEIGHT, self._slope, self._slope]) ** 2
        known = self.estimate if self._rejection_count < _MAX_REJECTIONS else None
        plane, covariance = self._predict_at(known, centre) if known else (np.zeros(3), fresh)
        rows = np.column_stack([np.ones(len(points)), points[:, :2] - centre])
        surprise = points[:, 2] - rows @ plane
        spread = rows @ covariance @ rows.T + np.diag(errors**2) + shared_error**2
        if known and abs(surprise.mean()) > _GATE * math.sqrt(spread.mean()):
            self._rejection_count += 1
            return False
        gain = covariance @ rows.T @ np.linalg.inv(spread)
        roughness = 0.7 * known.roughness + 0.3 * roughness if known else roughness
        self.estimate = GroundEstimate(
            centre, plane + gain @ surprise, covariance - gain @ rows @ covariance, roughness
        )
        self._rejection_count = 0
        return True

    def _predict_at(self, known: GroundEstimate, centre: Array) -> tuple[Array, Array]:
        step = centre - known.centre
        distance = float(np.linalg.norm(step))
        kept = math.exp(-distance / _SLOPE_MEMORY)
        moving = np.diag([1, kept, kept])
        moving[0, 1:] = step * (1 + kept) / 2
        change = self._slope**2 * (1 - kept**2)
        noise = np.diag([_BUMPS * distance + change * distance**2 / 3, change, change])
        return moving @ known.plane, moving @ known.covariance @ moving.T + noise
