"""A slope in files of several projections, against rays worked out by hand."""

import numpy as np
import pymap3d
import pytest
import rasterio
from rasterio import warp

from uav_detector.core.errors import SettingError
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.captures import PhotoPoses, create_world_frame
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.problems import Cause, NoPositionError
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.world import Fix

from support.observations import LENS

ALPS, ANDES = (46.5, 8.0), (-33.4, -70.2)


def write_terrain(path, position, crs, height, cells=300, **options):
    """`height` takes metres east and north of the position."""
    step = 3e-5 if crs == "EPSG:4326" else 3.0
    (x,), (y,) = warp.transform("EPSG:4326", crs, [position[1]], [position[0]])
    transform = rasterio.Affine(step, 0, x - step * cells / 2, 0, -step, y + step * cells / 2)
    rows, columns = np.indices((cells, cells)).reshape(2, -1) + 0.5
    xs, ys = transform.c + step * columns, transform.f - step * rows
    longitudes, latitudes = map(np.array, warp.transform(crs, "EPSG:4326", xs, ys))
    values = height(*pymap3d.geodetic2enu(latitudes, longitudes, 0, *position, 0)[:2])
    shape = {"width": cells, "height": cells, "count": 1, "dtype": "float32"}
    with rasterio.open(
        path, "w", "GTiff", crs=crs, transform=transform, **shape, **options
    ) as file:
        file.write(values.reshape(1, cells, cells))
    return path


def locate_east_ray(path, position, at):
    """Along a ray 45 degrees down. The fix's altitude is 80 m from the file's datum."""
    telemetry = Telemetry()
    telemetry.add_pose(1.0, np.array(at, float), np.eye(4)[3])
    telemetry.fixes.append(Fix(1.0, True, *pymap3d.enu2geodetic(*at, *position, 980), 0))
    geolocator = Geolocator.from_telemetry(telemetry, GeoSettings(45, terrain=str(path)))
    return geolocator.locate_pixels(np.array([[320.0, 256]]), 1.0, LENS, (640, 512))


@pytest.mark.parametrize(
    ("position", "crs"),
    [(ALPS, "EPSG:4326"), (ALPS, "EPSG:2056"), (ALPS, "EPSG:3857"), (ANDES, "EPSG:32719")],
)
@pytest.mark.parametrize(("rise", "z"), [(0.25, 100), (-0.4, -10)])  # the second below take-off
def test_a_ray_meets_the_slope(tmp_path, position, crs, rise, z):
    path = write_terrain(tmp_path / "a.tif", position, crs, lambda east, _: 900 + rise * east)
    east = (150 + z) / (1 + rise)
    point = locate_east_ray(path, position, (150, 20, z)).points[0]
    assert point == pytest.approx([east, 20, rise * east], abs=0.2)


def test_ground_that_falls_away_widens_the_radius(tmp_path):
    radii = []
    for rise in (0.4, 0, -0.4):
        path = write_terrain(
            tmp_path / f"{rise}.tif", ALPS, "EPSG:32632", lambda e, _, r=rise: r * e
        )
        radii.append(locate_east_ray(path, ALPS, (-50, 0, 50)).radii[0])
    assert radii[0] < radii[1] < radii[2]


def test_a_ridge_hides_what_lies_behind_it(tmp_path):
    path = write_terrain(
        tmp_path / "a.tif", ALPS, "EPSG:32632", lambda e, _: 60.0 * (abs(e - 60) < 10)
    )
    assert locate_east_ray(path, ALPS, (0, 0, 100)).points[0] == pytest.approx([50, 0, 50], abs=2.5)


@pytest.mark.parametrize(("hole", "declared"), [(-9999, True), (-32768, False), (np.nan, False)])
def test_no_data_gives_no_position(tmp_path, hole, declared):
    def height(east, _):
        return np.where(abs(east - 100) < 20, hole, 500.0)

    options = {"nodata": hole} if declared else {}
    path = write_terrain(tmp_path / "a.tif", ALPS, "EPSG:32632", height, **options)
    projection = locate_east_ray(path, ALPS, (0, 0, 100))
    assert np.isnan(projection.points).all() and projection.problem.cause is Cause.OFF_TERRAIN
    with pytest.raises(NoPositionError, match="no data for this place"):
        locate_east_ray(path, ANDES, (0, 0, 100))


def test_an_invalid_terrain_file_is_rejected(tmp_path):
    (tmp_path / "a.tif").write_text("<VRTDataset/>")
    with pytest.raises(SettingError, match="not a GeoTIFF"):
        locate_east_ray(tmp_path / "a.tif", ALPS, (0, 0, 100))


@pytest.mark.parametrize(
    ("east", "is_take_off", "expected"),
    [
        # The east edge's ray runs 256 / 500 m out for each metre down, over a slope of -0.2.
        (100, True, pytest.approx(50 - 70 / (1 - 0.2 * 256 / 500), abs=0.3)),
        (100, False, None),
        (2000, True, None),
    ],
)
def test_the_lowest_ground_in_view_follows_the_terrain(tmp_path, east, is_take_off, expected):
    path = write_terrain(tmp_path / "a.tif", ALPS, "EPSG:2056", lambda x, _: 900 - 0.2 * x)
    poses = PhotoPoses(create_world_frame(*ALPS, is_take_off))
    geolocator = Geolocator.from_poses(poses, GeoSettings(terrain=str(path)))
    latitude, longitude, _ = pymap3d.enu2geodetic(east, 0, 0, *ALPS, 0)
    capture = CaptureMetadata(0.0, latitude, longitude, 50.0, 90.0, -90.0)
    assert geolocator.find_lowest_ground(capture, LENS) == expected
