"""A GeoTIFF elevation model, read one window at a time.

Its vertical datum may be the geoid or the ellipsoid, which differ by up to 100 m. So its heights
are taken relative to the take-off point, where the pose's z is known.
"""

import warnings
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.ndimage import map_coordinates

from uav_detector.core.arrays import Array
from uav_detector.core.errors import SettingError, get_first_line
from uav_detector.geo.problems import Cause, NoPositionError
from uav_detector.geo.world import WorldFrame

# It is resampled onto square tiles of the world frame.
_TILE_METRES, _TILE_CELLS, _TILES_KEPT = 256.0, 128, 128
_MAX_WINDOW = 512  # pixels a side; a finer model is averaged down
_RANGES = np.geomspace(1, 1500, 200)  # at which a ray is tested, in metres
_SLOPE_OVER = 3.0
_FEET = {"ft": 0.3048, "foot": 0.3048, "feet": 0.3048, "us survey foot": 1200 / 3937}


class ElevationModel:
    unknown_slope = 0.02

    def __init__(self, path: Path, take_off_z: float) -> None:
        try:
            import rasterio
        except ImportError as error:
            raise SettingError("terrain needs rasterio: pip install rasterio") from error
        if not path.is_file():
            raise SettingError(f"the terrain file {path} does not exist")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._file = rasterio.open(path.absolute(), driver="GTiff")
        except rasterio.RasterioIOError as error:
            raise SettingError(f"{path} is not a GeoTIFF: {get_first_line(error)}") from error
        if not self._file.crs or self._file.count > 2:
            raise SettingError(
                f"{path} is not an elevation model: it needs a projection, and one band"
            )
        self._path, self._take_off_z = path, take_off_z
        self._metres = self._file.scales[0] * _FEET.get(str(self._file.units[0]).lower(), 1.0)
        self._tile = lru_cache(_TILES_KEPT)(self._read_tile)
        self._datums: dict[tuple[WorldFrame, int], tuple[float, bool]] = {}

    def is_anchored(self, world: WorldFrame) -> bool:
        return self._get_datum(world, np.zeros(3))[1]

    def get_heights(self, world: WorldFrame, points: Array) -> Array:
        return self._sample_elevations(world, points) - self._get_datum(world, points[0])[0]

    def compute_planes(self, world: WorldFrame, camera: Array, rays: Array) -> Array:
        self._get_datum(world, camera)
        rays = np.nan_to_num(rays / np.linalg.norm(rays, axis=1, keepdims=True))
        rows, ranges = np.arange(len(rays)), np.full(len(rays), np.nan)
        # Near ranges first, so that far tiles are read only for rays that get there.
        for start in range(0, len(_RANGES) - 1, 25):
            steps = _RANGES[start : start + 26]
            points = camera + rays[rows, None] * steps[:, None]
            above = points[..., 2] - self.get_heights(world, points.reshape(-1, 3)).reshape(
                len(rows), -1
            )
            first, hit = (above <= 0).argmax(1), (above <= 0).any(1)
            at, indices = np.maximum(first, 1), np.arange(len(rows))
            before, after = above[indices, at - 1], above[indices, at]
            # A ray that comes out of a gap in the data already underground gives NaN here.
            share = (before / np.maximum(before - after, 1e-9)).clip(0, 1)
            ranges[rows[hit]] = (steps[at - 1] + share * (steps[at] - steps[at - 1]))[hit]
            if not len(rows := rows[~hit]):
                break
        hits = camera + rays * np.nan_to_num(ranges)[:, None]
        around = _SLOPE_OVER * np.array([[0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
        z = self.get_heights(world, (hits + around[:, None]).reshape(-1, 3)).reshape(5, -1)
        slopes = np.nan_to_num(np.column_stack([z[1] - z[2], z[3] - z[4]]) / (2 * _SLOPE_OVER))
        return np.column_stack([z[0] - (slopes * hits[:, :2]).sum(1) + 0 * ranges, slopes])

    def _get_datum(self, world: WorldFrame, near: Array) -> tuple[float, bool]:
        """Its height where z is 0, and whether that is known."""
        if world.anchor is None:
            raise NoPositionError(
                Cause.NO_FIX, "the terrain needs a satellite fix, and there is none"
            )
        key = (world, world.turns)
        if key not in self._datums:
            at_take_off, at_camera = self._sample_elevations(world, np.array([np.zeros(3), near]))
            if np.isnan(at_take_off) and np.isnan(at_camera):
                raise NoPositionError(
                    Cause.OFF_TERRAIN, f"{self._path.name} has no data for this place"
                )
            known = not np.isnan(at_take_off)
            # Otherwise use an initial guess, which images or a rangefinder correct.
            self._datums[key] = (
                at_take_off - self._take_off_z if known else at_camera - near[2] + 50,
                known and world.begins_at_take_off,
            )
        return self._datums[key]

    def _sample_elevations(self, world: WorldFrame, points: Array) -> Array:
        corners, inside = np.divmod(points[:, :2], _TILE_METRES)
        keys, heights = corners[:, 0] + 1j * corners[:, 1], np.empty(len(points))
        for key in np.unique(keys):
            tile, rows = self._tile(world, world.turns, key), keys == key
            heights[rows] = map_coordinates(
                tile, inside[rows].T * (_TILE_CELLS / _TILE_METRES), order=1, mode="nearest"
            )
        return heights

    def _read_tile(self, world: WorldFrame, _: int, corner: complex) -> Array:
        from rasterio import RasterioIOError, warp, windows
        from rasterio.enums import Resampling

        # Over one tile the map from the world to the file's pixels is as good as linear.
        unit = np.array([[0, 0, 1], [1, 0, 1], [0, 1, 1.0]])
        latitudes, longitudes = world.to_geodetic(
            (unit + np.array([corner.real, corner.imag, 0])) * _TILE_METRES
        ).T
        shape, file = (_TILE_CELLS + 1,) * 2, self._file
        try:
            projected = np.array(warp.transform("EPSG:4326", file.crs, longitudes, latitudes))
        except Exception:  # GDAL's own, for a position far outside the projection's zone
            return np.full(shape, np.nan)
        pixels = np.linalg.inv(np.reshape(tuple(file.transform), (3, 3)))[:2] @ np.vstack(
            [projected, np.ones(3)]
        )
        grid = np.vstack([np.indices(shape).reshape(2, -1) / _TILE_CELLS, np.ones(shape[0] ** 2)])
        positions = pixels @ np.linalg.inv(unit.T) @ grid  # columns and rows
        low = np.floor(positions.min(1) - 1).clip(0)
        size = np.minimum(np.ceil(positions.max(1) + 1), (file.width, file.height)) - low
        if not (size >= 1).all():
            return np.full(shape, np.nan)
        read = np.minimum(size, _MAX_WINDOW).astype(int)
        try:
            values = file.read(
                1,
                window=windows.Window(*low, *size),
                out_shape=tuple(read[::-1]),
                masked=True,
                resampling=Resampling.average,
            )
        except RasterioIOError as error:
            raise NoPositionError(
                Cause.OFF_TERRAIN, f"{self._path.name} is damaged here"
            ) from error
        values = values.astype(np.float64).filled(np.nan) * self._metres
        values[~((values > -500) & (values < 9000))] = (
            np.nan
        )  # no-data that the file did not declare
        within = (positions - low[:, None]) * (read / size)[:, None]
        heights = map_coordinates(values, within[::-1] - 0.5, order=1, mode="nearest")
        inside = ((within >= 0) & (within <= read[:, None])).all(0)
        return np.asarray(np.where(inside, heights, np.nan).reshape(shape))
