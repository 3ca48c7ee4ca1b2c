"""Reads the file that holds what the report needs of one flight."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.errors import UavDetectorError
from uav_detector.report.images import IMAGE_TABLES
from uav_detector.report.map_layer import MapLayer, MapTile
from uav_detector.report.sites import Origin
from uav_detector.report.timeline import Timeline

FORMAT_VERSION = 1
SCHEMA = f"""
CREATE TABLE flight (format_version, metadata, timeline);
CREATE TABLE layers (id INTEGER PRIMARY KEY, geometry);
CREATE TABLE tiles (layer_id, west, north, jpeg);
{IMAGE_TABLES}
"""


class ImageRecord(NamedTuple):
    """The origin of a crop."""

    flight: "FlightRecord"
    source: str
    box: list[float]
    region: list[int]  # the detail's corners
    size: tuple[int, int]  # width and height of the original frame
    detail_id: int
    frame_id: int
    number: int
    time: float | None


class FlightRecord:
    """An immutable SQLite file, opened for each read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open_database() as database:
            ((version, text),) = database.execute("SELECT format_version, metadata FROM flight")
            if version > FORMAT_VERSION:
                raise UavDetectorError(
                    f"{path} has format_version {version}, and this uav_detector reads up to "
                    f"{FORMAT_VERSION}: upgrade to read it"
                )
            metadata = json.loads(text)
        self.name: str = metadata["name"]
        self.summary: dict[str, Any] = metadata["summary"]
        self.assessments: list[dict[str, Any]] = metadata["assessments"]
        self.start_time: float | None = metadata["start_time"]
        self.end_time: float | None = metadata["end_time"]

    @property
    def tracks(self) -> list[Array]:
        """Rows of longitude and latitude."""
        return [
            layer.origin.to_degrees(track)
            for layer in self.layers
            for track in layer.tracks
            if layer.origin and len(track) > 1
        ]

    @cached_property
    def layers(self) -> list[MapLayer]:
        with self._open_database() as database:
            layers = {
                layer_id: _parse_layer(json.loads(geometry))
                for layer_id, geometry in database.execute("SELECT * FROM layers")
            }
            for layer_id, *tile in database.execute("SELECT * FROM tiles"):
                layers[layer_id].tiles.append(MapTile(*tile))
        return list(layers.values())

    def read_timeline(self) -> Timeline:
        with self._open_database() as database:
            ((content,),) = database.execute("SELECT timeline FROM flight")
            return Timeline.from_bytes(content)

    def list_images(self) -> list[tuple[bytes, ImageRecord]]:
        """Return each record with the hash of its crop."""
        query = """SELECT crop_hash, source, box, region, width, height, details.id, frame_id,
            number, time FROM details JOIN frames ON frames.id = frame_id"""
        records = []
        with self._open_database() as database:
            for crop_hash, source, box, region, width, height, *scalars in database.execute(query):
                source, box, region = map(json.loads, (source, box, region))
                record = ImageRecord(self, source, box, region, (width, height), *scalars)
                records.append((crop_hash, record))
        return records

    def read_jpeg(self, table: str, row_id: int) -> bytes:
        """`table` is "frames" or "details"."""
        with self._open_database() as database:
            ((jpeg,),) = database.execute(f"SELECT jpeg FROM {table} WHERE id = ?", (row_id,))
        return bytes(jpeg)

    @contextmanager
    def _open_database(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.stat()  # SQLite would create a missing file
            with closing(sqlite3.connect(self.path)) as database:
                yield database
        except (sqlite3.Error, OSError, ValueError) as error:
            raise UavDetectorError(f"flight record {self.path} is unreadable: {error}") from error


def _parse_layer(geometry: dict[str, Any]) -> MapLayer:
    return MapLayer(
        geometry["origin"] and Origin(*geometry["origin"]),
        geometry["tile_metres"],
        [np.array(track) for track in geometry["tracks"]],
        [np.array(ring) for ring in geometry["outlines"]],
    )
