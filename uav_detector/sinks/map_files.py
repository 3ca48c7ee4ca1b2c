"""Sightings for other programs: GeoJSON, CalTopo's GeoJSON, KML, KMZ, GPX and CSV."""

import csv
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pymap3d
from jinja2 import Environment, PackageLoader, StrictUndefined

from uav_detector.core.arrays import Array
from uav_detector.core.classes import get_class_info
from uav_detector.core.text import sanitize_text
from uav_detector.geo.grid_reference import format_mgrs
from uav_detector.sightings.review import CONFIRMED, CONFLICT, REJECTED, REOPENED, Decision
from uav_detector.sightings.sighting import Sighting
from uav_detector.sightings.times import format_known_time
from uav_detector.sinks.search_shapes import Search

CALTOPO_FILE = "caltopo.geojson"
FILES = (
    *("sightings.geojson", "sightings.kml", "sightings.csv"),
    *("sightings.kmz", "sightings.gpx", CALTOPO_FILE),
)
_COLUMNS = (
    *("id", "class", "best_score", "first_time", "last_time", "frames", "latitude", "longitude"),
    *("x", "y", "error_radius_m", "moving", "confirmed", "views", "cameras"),
    *("mgrs", "source", "frame", "review", "note"),
    *("size_m", "flight", "related_ids", "former_ids"),
)
_SEARCH_TARGET_COLOUR, _DEFAULT_COLOUR = "E02020", "2070E0"
_REVIEW_TEXTS = {
    CONFIRMED: "confirmed on review",
    REJECTED: "rejected on review",
    CONFLICT: "reviewers disagree",
    REOPENED: "rejected on review, and reopened by new evidence",
}


class Marker(NamedTuple):
    """A sighting as a map shows it."""

    sighting: Sighting
    decision: Decision = Decision()

    @property
    def title(self) -> str:
        sighting, verdict = self.sighting, self.decision.verdict
        status = verdict if verdict in (CONFLICT, REOPENED) else ""
        status = "weak evidence" if not (sighting.confirmed or verdict) else status
        return sanitize_text(sighting.label) + f" ({status})" * bool(status)

    @property
    def grid(self) -> str:
        s = self.sighting
        return (
            ""
            if s.latitude is None or s.longitude is None
            else format_mgrs(s.latitude, s.longitude)
        )

    @property
    def description(self) -> str:
        s, (status, note) = self.sighting, self.decision
        facts = ["marked by a reviewer" if s.is_manual else f"score {s.best_score:.2f}"]
        facts += [f"within {s.error_radius} m"] * (s.error_radius is not None) + [self.grid]
        time = format_known_time(s.last_time)
        facts += ["moving"] * s.moving + [f"last seen {time}" if time else "time unknown", s.source]
        facts += [f"{s.size:.1f} m long"] if s.size else []
        facts += [f"formerly {key}" for key in s.former_ids]
        facts += [f"near sighting {key} of another time" for key in s.related_ids]
        facts += [_REVIEW_TEXTS.get(status, ""), note]
        return sanitize_text(", ".join(filter(None, facts)))

    @property
    def colour(self) -> str:
        return (
            _SEARCH_TARGET_COLOUR
            if get_class_info(self.sighting.class_name).is_search_target
            else _DEFAULT_COLOUR
        )

    def compute_error_circle(self) -> Array:
        s, angles = self.sighting, np.linspace(0, 2 * np.pi, 25)
        east, north = (s.error_radius or 0) * np.array([np.cos(angles), np.sin(angles)])
        latitudes, longitudes, _ = pymap3d.enu2geodetic(east, north, 0, s.latitude, s.longitude, 0)
        return np.column_stack([longitudes, latitudes])


def export_sightings(
    sightings: Callable[[], Iterable[Sighting]],
    path_for: Callable[[str], Path],
    search: Search | None = None,
    decisions: Mapping[int, Decision] | None = None,
) -> int:
    """Write every file, a sighting at a time, without the rejected ones. Return their number."""
    decisions, search = decisions or {}, search or Search()

    def iterate_markers(needs_position: bool = True) -> Iterator[Marker]:
        for sighting in sightings():
            marker = Marker(sighting, decisions.get(sighting.id, Decision()))
            if marker.decision.verdict != REJECTED and not (
                needs_position and sighting.latitude is None
            ):
                yield marker

    geojson, kml, table, kmz, gpx, caltopo = map(path_for, FILES)
    _write_features(geojson, map(_build_marker_feature, iterate_markers(needs_position=False)))
    _write_features(caltopo, _build_caltopo_features(iterate_markers(), search))
    with kml.open("wb") as pins, gpx.open("wb") as waypoints:
        _render_template(
            "sightings.kml", pins, markers=iterate_markers(), search=Search(), is_kmz=False
        )
        _render_template("sightings.gpx", waypoints, markers=iterate_markers(), search=search)
    with zipfile.ZipFile(kmz, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("doc.kml", "w") as document:
            _render_template(
                "sightings.kml", document, markers=iterate_markers(), search=search, is_kmz=True
            )
        for s, _ in iterate_markers():
            for number, crop in enumerate([s.crop, *s.other_crops]):
                archive.writestr(f"pictures/{s.id}-{number}.jpg", crop, zipfile.ZIP_STORED)
    with table.open("w", encoding="utf-8", newline="") as file:
        rows, count = csv.writer(file), 0
        rows.writerow(_COLUMNS)
        for marker in iterate_markers(needs_position=False):
            rows.writerow(map(_escape_csv_formula, _build_properties(marker).values()))
            count += 1
    return count


def build_caltopo_marker(marker: Marker) -> dict[str, Any]:
    """CalTopo reserves the `class` property, so it needs its own GeoJSON."""
    s, style = marker.sighting, {"marker-symbol": "point", "marker-color": marker.colour}
    texts = {"title": marker.title, "description": marker.description}
    return _build_geojson_feature(
        "Point", [s.longitude, s.latitude], {"class": "Marker", **texts, **style}
    )


def _build_caltopo_features(markers: Iterable[Marker], search: Search) -> Iterator[dict[str, Any]]:
    yield from map(build_caltopo_marker, markers)
    for track in search.tracks:
        style = {"class": "Shape", "title": "flight", "stroke": "#27548F"}
        yield _build_geojson_feature("LineString", track.round(7).tolist(), style)
    for area in search.areas:
        texts = {"class": "Shape", "title": area.title, "description": area.description}
        fill = {"fill": f"#{area.colour}", "fill-opacity": area.opacity, "stroke-opacity": 0}
        for rings in area.polygons:
            coordinates = [ring.round(7).tolist() for ring in rings]
            yield _build_geojson_feature("Polygon", coordinates, texts | fill)


def _build_geojson_feature(
    geometry_type: str, coordinates: Any, properties: Mapping[str, Any]
) -> dict[str, Any]:
    geometry = {"type": geometry_type, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _build_properties(marker: Marker) -> dict[str, Any]:
    s = marker.sighting
    x, y, _ = s.position or (None, None, None)
    values = (
        *(
            s.id,
            s.class_name,
            s.best_score,
            format_known_time(s.first_time),
            format_known_time(s.last_time),
            s.frames,
        ),
        *(s.latitude, s.longitude, x, y, s.error_radius, s.moving, s.confirmed, s.views),
        *(" ".join(s.cameras), marker.grid, s.source, s.frame, *marker.decision),
        *(s.size, s.flight or None),
        *(" ".join(map(str, ids)) for ids in (s.related_ids, s.former_ids)),
    )
    return dict(zip(_COLUMNS, values, strict=True))


def _build_marker_feature(marker: Marker) -> dict[str, Any]:
    s = marker.sighting
    feature = _build_geojson_feature(
        "Point", [s.longitude, s.latitude], _build_properties(marker)
    ) | {"id": s.id}
    return feature | ({"geometry": None} if s.latitude is None else {})


def _write_features(path: Path, features: Iterable[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, feature in enumerate(features):
            file.write("," * bool(index) + "\n" + json.dumps(feature))
        file.write("\n]}\n")


def _render_template(template: str, file: IO[bytes], **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(
        utc=format_known_time,
        coordinates=lambda rows: " ".join(f"{x:.7f},{y:.7f}" for x, y in rows.tolist()),
    )
    environment.get_template(template).stream(values).dump(file, "utf-8", "replace")


def _escape_csv_formula(cell: Any) -> Any:
    """Prefix a cell that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return cell
    return "'" * sanitize_text(cell).lstrip().startswith(("=", "+", "-", "@")) + sanitize_text(cell)
