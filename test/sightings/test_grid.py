import numpy as np
import pytest

from uav_detector.sightings.grid import Grid


@pytest.mark.parametrize("ring_count", [1, 4])
def test_neighbours_are_returned_nearest_first(ring_count):
    rng, grid = np.random.default_rng(0), Grid(50.0, ring_count)
    positions = rng.uniform(-150, 150, (400, 2))
    for item, position in enumerate(positions):
        grid.put(item, 0, 0)
        grid.put(item, *position)
    for position in rng.uniform(-150, 150, (20, 2)):
        distances = np.linalg.norm(positions - position, axis=1)
        expected = np.argsort(distances)[: (distances <= 50).sum()].tolist()
        assert list(grid.find_near(*position))[: len(expected)] == expected
