"""Moves the terrain to the height at which the autopilot last zeroed its altitude on the ground."""

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.terrain.base import Terrain
from uav_detector.geo.world import WorldFrame


class TakeOffTerrain:
    """A `Terrain` that is another one, shifted vertically to pass through the take-off point."""

    def __init__(self, terrain: Terrain, ground_height: float) -> None:
        self._terrain, self._ground_height = terrain, ground_height
        self.take_off_position, self._offset = np.zeros(3), 0.0

    @property
    def unknown_slope(self) -> float:
        return self._terrain.unknown_slope

    def move_take_off(self, world: WorldFrame, position: Array) -> None:
        height = self._terrain.get_heights(world, position[None])[0]
        self._offset = float(np.nan_to_num(position[2] + self._ground_height - height))
        self.take_off_position = position

    def is_anchored(self, world: WorldFrame) -> bool:
        return self._terrain.is_anchored(world)

    def get_heights(self, world: WorldFrame, points: Array) -> Array:
        return self._terrain.get_heights(world, points) + self._offset

    def compute_planes(self, world: WorldFrame, camera: Array, rays: Array) -> Array:
        planes = self._terrain.compute_planes(world, camera - (0, 0, self._offset), rays)
        return np.asarray(planes + np.array([self._offset, 0, 0]))
