"""Composes one map for each site from the flights' layers, the items and the coverage."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

from uav_detector.candidates.coverage import Coverage, estimate_coverage
from uav_detector.candidates.coverage_views import CoverageView
from uav_detector.core.arrays import Array
from uav_detector.imaging.files import encode_image
from uav_detector.imaging.resizing import rescale_image
from uav_detector.report.coordinates import format_coordinates
from uav_detector.report.flight_record import FlightRecord
from uav_detector.report.items import Item
from uav_detector.report.map_layer import MapLayer, MapTile
from uav_detector.report.sites import Origin, label_sites

_MAX_TILE_BYTES = 4 << 20  # in one page
_MIN_MARGIN_METRES = 10.0


class FlightLayer(NamedTuple):
    flight: FlightRecord
    layer: MapLayer


@dataclass
class SiteMap:
    """Coordinates are metres east and north of `origin`, or x and y in one flight's pose frame
    if that is None."""

    origin: Origin | None = None
    layers: list[FlightLayer] = field(default_factory=list)  # oldest first
    items: list[Item] = field(default_factory=list)
    views: list[CoverageView] = field(default_factory=list)
    coverage: Coverage | None = None

    def to_metres(self, points: Array) -> Array:
        """Convert rows of longitude and latitude, or of x and y if there is no origin."""
        return self.origin.to_metres(np.asarray(points)) if self.origin else np.asarray(points)

    def project_polygons(self, polygons: Sequence[Sequence[Array]]) -> list[Array]:
        return [self.to_metres(ring) for rings in polygons for ring in rings]

    def format_position(self, point: Sequence[float]) -> dict[str, str]:
        x, y = point
        return format_coordinates(y, x) if self.origin else {"x, y": f"{x:.1f}, {y:.1f}"}

    def compute_svg_transform(self, layer: MapLayer) -> str:
        scale, offset = self._compute_transform(layer)
        return f"matrix({scale[0]:.7f} 0 0 {scale[1]:.7f} {offset[0]:.2f} {-offset[1]:.2f})"

    def compute_view_box(self) -> list[float]:
        points = [np.reshape([item.point for item in self.items], (-1, 2)) * (1, -1)]
        for _, layer in self.layers:
            scale, offset = self._compute_transform(layer)
            points += [line * scale + offset for line in (*layer.outlines, *layer.tracks)]
        for band in self.coverage.bands if self.coverage else ():
            points += self.project_polygons(band.polygons)
        return compute_view_box(points)

    def _compute_transform(self, layer: MapLayer) -> tuple[Array, Array]:
        if self.origin is None or layer.origin is None:
            return np.ones(2), np.zeros(2)
        scale = self.origin.metres_per_degree / layer.origin.metres_per_degree
        return scale, self.origin.to_metres(np.array(layer.origin))


def compute_view_box(lines: Sequence[Array]) -> list[float]:
    """Return the bounds of `lines` with a margin, in SVG coordinates, where y points south."""
    points = np.concatenate(lines) * (1, -1)
    points = points if len(points) else np.zeros((1, 2))
    low, size = points.min(0), np.ptp(points, axis=0)
    margin = max(0.04 * size.max(), _MIN_MARGIN_METRES)
    return list(np.r_[low - margin, size + 2 * margin].round(2).tolist())


def build_site_maps(
    flights: Sequence[FlightRecord], items: Sequence[Item], views: Sequence[CoverageView]
) -> list[SiteMap]:
    """Also sets `site` and `point` of each item that has a position."""
    layers = _limit_tile_bytes(
        [FlightLayer(flight, layer) for flight in flights for layer in flight.layers]
    )
    sites = _build_geodetic_sites(layers, items, views) + _build_local_sites(layers, items, views)
    for index, site in enumerate(sites):
        site.coverage = estimate_coverage(site.views)
        for item in site.items:
            sighting = item.sighting
            position = [sighting.longitude, sighting.latitude] if site.origin else sighting.position
            point = site.to_metres(np.array(position)[:2]) * (1, -1)
            item.site, item.point = index, point.round(2).tolist()
    return sites


def _build_geodetic_sites(
    layers: Sequence[FlightLayer], items: Sequence[Item], views: Sequence[CoverageView]
) -> list[SiteMap]:
    members: list[tuple[FlightLayer | Item | CoverageView, Array]] = []
    for member in layers:
        if origin := member.layer.origin:
            members.append((member, origin.to_degrees(np.concatenate(member.layer.tracks))))
    for item in items:
        if item.sighting.latitude is not None:
            members.append((item, np.array([[item.sighting.longitude, item.sighting.latitude]])))
    members += [(view, np.array([view.camera_position[:2]])) for view in views if view.is_geodetic]
    if not members:
        return []
    labels = label_sites(np.concatenate([points for _, points in members]))
    sites: dict[int, SiteMap] = {}
    row = 0
    for content, points in members:
        site = sites.setdefault(labels[row], SiteMap(Origin(*points[0].tolist())))
        row += len(points)
        if isinstance(content, FlightLayer):
            site.layers.append(content)
        elif isinstance(content, Item):
            site.items.append(content)
        else:
            site.views.append(content)
    return list(sites.values())


def _build_local_sites(
    layers: Sequence[FlightLayer], items: Sequence[Item], views: Sequence[CoverageView]
) -> list[SiteMap]:
    """Without GNSS, each flight's pose frame is unrelated to the others, and gets its own map."""
    sites: dict[FlightRecord | None, SiteMap] = defaultdict(SiteMap)
    for member in layers:
        if member.layer.origin is None:
            sites[member.flight].layers.append(member)
    only_flight = next(iter(sites)) if len(sites) == 1 else None
    for item in items:
        if item.sighting.latitude is None and item.sighting.position:
            sites[item.flight or only_flight].items.append(item)
    if only_flight:  # a view does not name its flight
        sites[only_flight].views = [view for view in views if not view.is_geodetic]
    return list(sites.values())


def _limit_tile_bytes(layers: list[FlightLayer]) -> list[FlightLayer]:
    """Reduce the resolution of all tiles alike, if they exceed `_MAX_TILE_BYTES`."""
    byte_count = sum(len(tile.jpeg) for _, layer in layers for tile in layer.tiles)
    if byte_count <= _MAX_TILE_BYTES:
        return layers
    scale = (_MAX_TILE_BYTES / byte_count) ** 0.5
    return [
        FlightLayer(flight, replace(layer, tiles=[_rescale_tile(t, scale) for t in layer.tiles]))
        for flight, layer in layers
    ]


def _rescale_tile(tile: MapTile, scale: float) -> MapTile:
    image = cv2.imdecode(np.frombuffer(tile.jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert image is not None
    return tile._replace(jpeg=encode_image(rescale_image(image, scale), quality=60))
