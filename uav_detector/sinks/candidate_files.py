"""Candidates and coverage as GeoJSON."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from uav_detector.candidates.candidate import Candidate
from uav_detector.candidates.coverage import Coverage, Polygon
from uav_detector.core.files import write_atomically
from uav_detector.core.text import format_utc, sanitize_text
from uav_detector.geo.grid_reference import format_mgrs
from uav_detector.sightings.times import is_known_time

CANDIDATES_FILE, COVERAGE_FILE = "candidates.geojson", "coverage.geojson"
# By a band's lower limit. `fill` and `title` are simplestyle keys, which map programs read.
BAND_COLOURS = {0.0: "#d7301f", 0.25: "#fdae61", 0.5: "#abd9e9", 0.75: "#2c7bb6", None: "#999999"}


def write_candidates_geojson(path: Path, candidates: Iterable[Candidate]) -> None:
    """In rank order. A candidate without a latitude has a null geometry."""
    features = []
    for rank, candidate in enumerate(candidates, 1):
        position = [candidate.longitude, candidate.latitude]
        times = {"first_time": candidate.first_time, "last_time": candidate.last_time}
        properties = {
            "id": f"C{candidate.id}",
            "title": f"candidate C{candidate.id}",
            "rank": rank,
            "class": candidate.class_name,
            "score": candidate.score,
            "size_m": candidate.size,
            "error_radius_m": candidate.error_radius,
            **{
                key: format_utc(time) if is_known_time(time) else None
                for key, time in times.items()
            },
            "frames": candidate.frames,
            "views": candidate.views,
            "has_target_colour": candidate.has_target_colour,
            "promoted": candidate.promoted,
            "source": sanitize_text(candidate.source),
            "frame": candidate.frame,
            "box": candidate.box,
        }
        features.append(_build_feature("Point", None if None in position else position, properties))
    _write_collection(path, features)


def write_coverage_geojson(path: Path, coverage: Coverage | None) -> None:
    """A feature for each band and each hole. There are none without latitudes."""
    features = []
    for band in coverage.bands if coverage and coverage.is_geodetic else ():
        label = "unknown" if band.low is None else f"{band.low:.0%} to {band.high:.0%}"
        properties = {
            "type": "band",
            "title": f"probability of detection on open ground: {label}",
            "low": band.low,
            "high": band.high,
            "area_m2": round(band.area),
            "fill": BAND_COLOURS[band.low],
        }
        polygons = list(map(_orient_rings, band.polygons))
        features.append(_build_feature("MultiPolygon", polygons, properties))
    for number, hole in enumerate(coverage.holes if coverage and coverage.is_geodetic else (), 1):
        longitude, latitude = hole.centre
        properties = {
            "type": "hole",
            "title": f"hole {number}: {'low probability' if hole.is_seen else 'not seen'}",
            "probability": hole.probability,
            "area_m2": round(hole.area),
            "latitude": round(latitude, 7),
            "longitude": round(longitude, 7),
            "mgrs": format_mgrs(latitude, longitude),
            "fill": BAND_COLOURS[0.0],
        }
        features.append(_build_feature("Polygon", _orient_rings(hole.polygon), properties))
    _write_collection(path, features, assumptions=coverage.assumptions if coverage else [])


def _orient_rings(polygon: Polygon) -> list[Any]:
    """RFC 7946 has outlines anticlockwise, and inner rings clockwise."""
    rings = []
    for index, ring in enumerate(polygon):
        is_anticlockwise = cv2.contourArea((ring - ring[0]).astype(np.float32), True) > 0
        rings.append((ring if is_anticlockwise == (index == 0) else ring[::-1]).round(7).tolist())
    return rings


def _build_feature(
    geometry_type: str, coordinates: object, properties: dict[str, Any]
) -> dict[str, Any]:
    geometry = None if coordinates is None else {"type": geometry_type, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _write_collection(path: Path, features: list[dict[str, Any]], **members: object) -> None:
    collection = {"type": "FeatureCollection", **members, "features": features}
    write_atomically(path, json.dumps(collection).encode())
