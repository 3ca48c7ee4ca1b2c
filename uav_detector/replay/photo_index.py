"""The index of a flight's photos: each one's boxes, and a grid that maps its pixels to the ground.

The grid is computed from the adjusted poses, so locating a pixel later needs neither the
recording nor its settings.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.errors import UavDetectorError
from uav_detector.core.files import replace_atomically
from uav_detector.geo.geolocator import Geolocator, GroundProjection
from uav_detector.pipeline import FrameResult
from uav_detector.sinks.base import Sink

FORMAT_VERSION, SUFFIX = 1, ".photos"
# Each node holds x, y, z, error radius, latitude and longitude; NaN where they are unknown.
_GRID_SIDE, _GRID_DTYPE = 17, "<f8"


class Photo(NamedTuple):
    source: str  # relative to the card, with forward slashes
    page: int  # within a multi-page TIFF
    number: int  # as in `Sighting.frame`
    camera: str
    time: float
    width: int
    height: int
    boxes: list[list[float]]  # of its detections


class GroundPosition(NamedTuple):
    position: list[float]
    error_radius: float
    latitude: float | None
    longitude: float | None


class _Entry(NamedTuple):
    photo: Photo
    geolocator: Geolocator | None
    projection: GroundProjection | None


class PhotoIndexRecorder:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def create_sink(self, geolocator: Geolocator | None) -> Sink:
        """For a stream of still images only."""
        return _PhotoSink(self._entries, geolocator)

    def save_index(self, path: Path) -> None:
        """Call it after the geolocators have finished. Without photos, it writes no file."""
        if not self._entries:
            return
        rows = ((json.dumps(entry.photo), _compute_grid(entry)) for entry in self._entries)
        with (
            replace_atomically(path) as temporary_path,
            closing(sqlite3.connect(temporary_path)) as database,
            database,
        ):
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.execute("CREATE TABLE photos (metadata, grid)")
            database.executemany("INSERT INTO photos VALUES (?, ?)", rows)


class _PhotoSink(Sink):
    def __init__(self, entries: list[_Entry], geolocator: Geolocator | None) -> None:
        self._entries, self._geolocator = entries, geolocator

    def on_frame(self, result: FrameResult) -> None:
        frame, (height, width) = result.frame, result.image.shape[:2]
        source = frame.file.as_posix() if frame.file else ""
        previous = self._entries[-1].photo if self._entries else None
        page = previous.page + 1 if previous and previous.source == source else 0
        boxes = result.detections.boxes.astype(float).round(1).tolist()
        photo = Photo(source, page, frame.number, frame.camera, result.stamp, width, height, boxes)
        self._entries.append(_Entry(photo, self._geolocator, result.projection))


class PhotoIndex:
    """A missing file is an empty index. It holds no open file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.photos: list[Photo] = []
        if path.exists():
            with self._open_database() as database:
                rows = database.execute("SELECT metadata FROM photos ORDER BY rowid")
                self.photos = [Photo(*json.loads(metadata)) for (metadata,) in rows]

    def locate_pixel(self, index: int, x: float, y: float) -> GroundPosition | None:
        """Return None if the photo has no pose, or if the pixel is near the horizon."""
        with self._open_database() as database:
            ((content,),) = database.execute("SELECT grid FROM photos WHERE rowid = ?", [index + 1])
        if content is None:
            return None
        photo = self.photos[index]
        grid = np.frombuffer(content, _GRID_DTYPE).reshape(_GRID_SIDE, _GRID_SIDE, -1)
        return _interpolate_grid(grid, x / photo.width, y / photo.height)

    @contextmanager
    def _open_database(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.stat()  # SQLite would create a missing file
            with closing(sqlite3.connect(self._path)) as database:
                ((version,),) = database.execute("PRAGMA user_version")
                if version > FORMAT_VERSION:
                    raise ValueError(f"its format_version is {version}: upgrade to read it")
                yield database
        except (sqlite3.Error, OSError, ValueError, TypeError) as error:
            raise UavDetectorError(f"photo index {self._path} is unreadable: {error}") from error


def _compute_grid(entry: _Entry) -> bytes | None:
    photo, geolocator, projection = entry
    if geolocator is None or projection is None:
        return None
    steps = np.linspace(0, 1, _GRID_SIDE)
    pixels = np.dstack(np.meshgrid(steps * photo.width, steps * photo.height)).reshape(-1, 2)
    ground = geolocator.locate_more_pixels(projection, pixels)
    geodetic = ground.to_geodetic()
    columns = [ground.points, ground.radii, pixels * np.nan if geodetic is None else geodetic]
    return np.column_stack(columns).astype(_GRID_DTYPE).tobytes()


def _interpolate_grid(grid: Array, x_fraction: float, y_fraction: float) -> GroundPosition | None:
    x, y = x_fraction * (_GRID_SIDE - 1), y_fraction * (_GRID_SIDE - 1)
    column, row = (min(int(value), _GRID_SIDE - 2) for value in (x, y))
    cell = grid[row : row + 2, column : column + 2].reshape(4, -1).copy()
    if np.isnan(cell[:, :4]).any():
        return None
    cell[:, 5] = np.unwrap(cell[:, 5], period=360)
    weights = np.outer([row + 1 - y, y - row], [column + 1 - x, x - column]).ravel()
    *position, radius, latitude, longitude = (weights @ cell).tolist()
    # Perspective and terrain bend the mapping. Half of its second difference on each axis bounds
    # the interpolation error, even across a step in the terrain.
    points = grid[max(row - 1, 0) : row + 3, max(column - 1, 0) : column + 3, :2]
    for axis in (0, 1):
        radius += np.nan_to_num(np.linalg.norm(np.diff(points, 2, axis), axis=2)).max() / 2
    is_geodetic = not np.isnan(latitude)
    return GroundPosition(
        [round(value, 3) for value in position],
        round(float(radius), 2),
        round(latitude, 8) if is_geodetic else None,
        round((longitude + 180) % 360 - 180, 8) if is_geodetic else None,
    )
