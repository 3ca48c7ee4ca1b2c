"""The prior ground model, before refinement from images."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.world import WorldFrame


class Terrain(Protocol):
    @property
    def unknown_slope(self) -> float:
        """The standard deviation of the unmodelled slope."""

    def is_anchored(self, world: WorldFrame) -> bool:
        """Whether its heights are known in the pose's frame, and not only its shape."""

    def get_heights(self, world: WorldFrame, points: Array) -> Array:
        """Its z below (N, 3) points; NaN where it is not known."""

    def compute_planes(self, world: WorldFrame, camera: Array, rays: Array) -> Array:
        """(N, 3) rows a, b, c of the plane z = a + b x + c y that touches it where each ray
        first meets it; NaN for a ray that does not."""


@dataclass(frozen=True)
class LevelGround:
    height: float
    unknown_slope = 0.1

    def is_anchored(self, world: WorldFrame) -> bool:
        return True

    def get_heights(self, world: WorldFrame, points: Array) -> Array:
        return np.full(len(points), self.height)

    def compute_planes(self, world: WorldFrame, camera: Array, rays: Array) -> Array:
        return np.full((len(rays), 3), (self.height, 0.0, 0.0))
