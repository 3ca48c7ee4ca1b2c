"""One flight's rendered mosaic of one site."""

from dataclasses import dataclass, field
from typing import NamedTuple

from uav_detector.core.arrays import Array
from uav_detector.report.sites import Origin


class MapTile(NamedTuple):
    west: float
    north: float
    jpeg: bytes


@dataclass
class MapLayer:
    """Coordinates are metres east and north of `origin`, or x and y in the pose's frame if that
    is None."""

    origin: Origin | None
    tile_metres: float
    tracks: list[Array]  # camera positions; a track may have one row
    outlines: list[Array] = field(default_factory=list)  # of the imaged ground; nonzero fill rule
    tiles: list[MapTile] = field(default_factory=list)
