"""The tracks and coverage areas in map files. Every array has rows of longitude and latitude."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uav_detector.candidates.coverage import Coverage
from uav_detector.core.arrays import Array
from uav_detector.core.errors import UavDetectorError
from uav_detector.core.text_files import read_json

_COVERED_COLOUR, _UNKNOWN_COLOUR, _HOLE_COLOUR = "20A040", "808080", "F08000"
_MAX_OPACITY = 0.5


class Area(NamedTuple):
    title: str
    description: str
    polygons: Sequence[Sequence[Array]]  # each an outline, and then its inner rings
    colour: str = _COVERED_COLOUR  # RRGGBB
    opacity: float = _MAX_OPACITY / 2


class Search(NamedTuple):
    tracks: Sequence[Array] = ()
    areas: Sequence[Area] = ()


def build_coverage_areas(coverage: Coverage | None) -> list[Area]:
    """An area for each probability band, and one for the holes."""
    if coverage is None or not coverage.is_geodetic:
        return []
    areas, assumptions = [], " ".join(coverage.assumptions)
    for band in coverage.bands:
        if band.low is None or band.high is None:
            title = "seen, probability of detection unknown"
            areas.append(Area(title, assumptions, band.polygons, _UNKNOWN_COLOUR))
        else:
            title = f"probability of detection {100 * band.low:.0f}-{band.high:.0%}"
            opacity = round(_MAX_OPACITY * band.high, 2)
            areas.append(Area(title, assumptions, band.polygons, opacity=opacity))
    holes = [hole.polygon for hole in coverage.holes]
    areas.append(Area("needs another pass", assumptions, holes, _HOLE_COLOUR))
    return [area for area in areas if area.polygons]


def read_caltopo_shapes(path: Path) -> Search:
    tracks, polygons = [], []
    try:
        for geometry in (feature["geometry"] for feature in read_json(path)["features"]):
            if geometry["type"] == "LineString":
                tracks.append(np.array(geometry["coordinates"], float).reshape(-1, 2))
            elif geometry["type"] == "Polygon":
                polygons.append(
                    [np.array(r, float).reshape(-1, 2) for r in geometry["coordinates"]]
                )
    except (LookupError, TypeError, ValueError) as error:
        raise UavDetectorError(f"{path} is not a replay's CalTopo file: {error!r}") from error
    description = "Seen at 10 cm a pixel or finer, with no estimated probability of detection."
    return Search(tracks, [Area("searched", description, polygons)] * bool(polygons))
