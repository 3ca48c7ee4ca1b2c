"""Map coordinates, and the grouping of positions into sites that are too far apart for one map."""

import math
from typing import NamedTuple

import numpy as np
import pymap3d
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from uav_detector.core.arrays import Array

SITE_GAP_METRES = 2000.0
_CELL_METRES = SITE_GAP_METRES / 4  # bounds the number of pairs, however dense the positions


class Origin(NamedTuple):
    """The geodetic origin of a map whose axes are metres east and north."""

    longitude: float
    latitude: float

    @property
    def metres_per_degree(self) -> Array:
        radians = math.radians(1)
        return radians * np.array(
            [pymap3d.rcurve.parallel(self.latitude), pymap3d.rcurve.meridian(self.latitude)]
        )

    def to_metres(self, degrees: Array) -> Array:
        """Convert rows of longitude and latitude."""
        return np.asarray(((degrees - np.array(self) + 180) % 360 - 180) * self.metres_per_degree)

    def to_degrees(self, metres: Array) -> Array:
        return np.asarray((metres / self.metres_per_degree + np.array(self) + 180) % 360 - 180)


def label_sites(degrees: Array) -> list[int]:
    """Return a site index for each row of longitude and latitude, by single-linkage clustering
    at about `SITE_GAP_METRES`."""
    if not len(degrees):
        return []
    points = np.column_stack(pymap3d.geodetic2ecef(degrees[:, 1], degrees[:, 0], 0))
    cells, cell_indices = np.unique((points / _CELL_METRES).round(), axis=0, return_inverse=True)
    pairs = cKDTree(cells).query_pairs(SITE_GAP_METRES / _CELL_METRES, output_type="ndarray")
    graph = coo_matrix((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(cells), len(cells)))
    return list(connected_components(graph, directed=False)[1][cell_indices.ravel()].tolist())
