import numpy as np
import pymap3d
import pytest

from uav_detector.geo.tangent_plane import TangentPlane


@pytest.mark.parametrize(
    "origin", [(46.5, 8.0, 600.0), (0, 0, 0), (-33, 179.999, -400), (89.99, -70, 8800), (5, 350, 9)]
)
def test_conversions_match_pymap3d_within_a_millimetre(origin):
    plane, points = TangentPlane(*origin), np.random.default_rng(0).uniform(-5e4, 5e4, (20, 2))
    expected = np.column_stack(pymap3d.enu2geodetic(*points.T, 0, *origin)[:2])
    assert plane.to_degrees(points) == pytest.approx(expected, abs=1e-8)
    for degrees in expected:
        expected_metres = pymap3d.geodetic2enu(*degrees, origin[2], *origin)[:2]
        assert plane.to_metres(*degrees) == pytest.approx(expected_metres, abs=1e-3)
