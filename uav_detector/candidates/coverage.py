"""Coverage: bands of the probability of detection, and the holes that need another pass."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from uav_detector.candidates import detection_probability as model
from uav_detector.candidates.coverage_views import CoverageView
from uav_detector.candidates.ground import LocalMap
from uav_detector.core.arrays import Array

Polygon = list[Array]  # closed rings: an outline, then its inner rings

BAND_EDGES = (0.0, 0.25, 0.5, 0.75, 1.0)
HOLE_PROBABILITY = BAND_EDGES[1]  # seen ground below this needs another pass
_MIN_HOLE_AREA = 25.0  # square metres
_SITE_CELL_SIZE = 1000.0  # metres; views in neighbouring cells are one site
_MAX_CELL_COUNT, _CELLS_ACROSS_VIEW = 1_500_000, 64


class CoverageBand(NamedTuple):
    low: float | None  # both None where the probability is unknown
    high: float | None
    area: float  # square metres
    polygons: list[Polygon]


class CoverageHole(NamedTuple):
    area: float
    centre: tuple[float, float]  # its innermost point
    probability: float
    is_seen: bool  # False for a gap between passes
    polygon: Polygon


@dataclass(frozen=True, eq=False)
class Coverage:
    """Positions are longitude and latitude if `is_geodetic`; else x and y in the pose's frame."""

    is_geodetic: bool
    bands: list[CoverageBand]  # disjoint
    holes: list[CoverageHole]  # largest first
    seen_area: float
    mean_probability: float | None  # over the seen ground whose probability is known
    assumptions: list[str]

    def get_summary(self) -> dict[str, Any]:
        mean = self.mean_probability
        return {
            "seen_area_m2": round(self.seen_area),
            "mean_probability_of_detection": None if mean is None else round(mean, 2),
            "bands": [
                {"low": band.low, "high": band.high, "area_m2": round(band.area)}
                for band in self.bands
            ],
            "hole_count": len(self.holes),
            "hole_area_m2": round(sum(hole.area for hole in self.holes)),
            "assumptions": self.assumptions,
        }


class _Site(NamedTuple):
    grid: model.LookGrid
    to_output: Callable[[Array], Array]  # from the grid's metres
    view_width: float  # the typical short side of a footprint, in metres


def estimate_coverage(views: Sequence[CoverageView]) -> Coverage | None:
    """If any view has a latitude, those without are left out."""
    is_geodetic = any(view.is_geodetic for view in views)
    views = [view for view in views if view.is_geodetic == is_geodetic]
    if not views:
        return None
    areas: dict[tuple[float | None, float | None], float] = defaultdict(float)
    polygons: dict[tuple[float | None, float | None], list[Polygon]] = defaultdict(list)
    holes, expected_area = list[CoverageHole](), 0.0
    limits = [*pairwise(BAND_EDGES), (None, None)]
    for site_views in _split_sites(views):
        site = _build_site(site_views)
        grid, probabilities = site.grid, site.grid.compute_probabilities()
        band_indices = np.digitize(probabilities, BAND_EDGES[1:-1])
        is_unknown = grid.is_unknown & (probabilities == 0)
        band_indices[is_unknown] = len(limits) - 1
        for index, key in enumerate(limits):
            mask = grid.is_seen & (band_indices == index)
            areas[key] += float(mask.sum()) * grid.cell_size**2
            polygons[key] += _trace_polygons(mask, site)
        expected_area += float(probabilities.sum()) * grid.cell_size**2
        is_low = grid.is_seen & ~grid.is_unknown & (probabilities < HOLE_PROBABILITY)
        holes += _find_holes(is_low, probabilities, site)
        holes += _find_holes(_find_gaps(site), probabilities, site)
    seen_area = sum(areas.values())
    known_area = sum(area for (low, _), area in areas.items() if low is not None)
    return Coverage(
        is_geodetic,
        [CoverageBand(*key, areas[key], polygons[key]) for key in limits if areas[key]],
        sorted(holes, key=lambda hole: -hole.area),
        seen_area,
        expected_area / known_area if known_area else None,
        _list_assumptions(views),
    )


def _split_sites(views: Sequence[CoverageView]) -> Iterator[list[CoverageView]]:
    """Distant sites get separate grids, so that the cells stay small."""
    points = np.array([view.camera_position for view in views])
    if views[0].is_geodetic:
        points = LocalMap(*views[0].camera_position[::-1]).to_metres(points[:, ::-1])
    cells, indices = np.unique(points // _SITE_CELL_SIZE, axis=0, return_inverse=True)
    first, second = cKDTree(cells).query_pairs(2.9, output_type="ndarray").T
    graph = coo_matrix((np.ones(len(first)), (first, second)), (len(cells),) * 2)
    count, labels = connected_components(graph, directed=False)
    for label in range(count):
        yield [views[row] for row in np.flatnonzero(labels[indices.ravel()] == label).tolist()]


def _build_site(views: list[CoverageView]) -> _Site:
    local_map = LocalMap(*views[0].camera_position[::-1]) if views[0].is_geodetic else None

    def to_metres(points: Array) -> Array:
        return local_map.to_metres(points[:, ::-1]) if local_map else points

    def to_output(points: Array) -> Array:
        return local_map.to_degrees(points)[:, ::-1] if local_map else points

    footprints = [to_metres(view.footprint) for view in views]
    cameras = to_metres(np.array([view.camera_position for view in views]))
    widths = [min(cv2.minAreaRect((f - f[0]).astype(np.float32))[1]) for f in footprints]
    view_width, corners = max(float(np.median(widths)), 1.0), np.vstack(footprints)
    extent = np.ptp(corners, axis=0) + 2 * view_width
    cell_size = max(view_width / _CELLS_ACROSS_VIEW, math.sqrt(extent.prod() / _MAX_CELL_COUNT))
    width, height = (extent / cell_size).astype(int) + 5
    grid = model.LookGrid(corners.min(0) - view_width - 2 * cell_size, (height, width), cell_size)
    for row in sorted(range(len(views)), key=lambda row: views[row].camera):
        grid.add_view(views[row], footprints[row], cameras[row])
    return _Site(grid, to_output, view_width)


def _find_gaps(site: _Site) -> Array:
    """Unseen ground that seen ground encloses, or that lies between passes less than two
    footprints apart."""
    is_seen, side = site.grid.is_seen, 2 * int(site.view_width / site.grid.cell_size) + 1
    kernel = np.ones((side, side), np.uint8)
    closed = cv2.morphologyEx(is_seen.view(np.uint8), cv2.MORPH_CLOSE, kernel)
    return np.asarray(ndimage.binary_fill_holes(closed) & ~is_seen)


def _find_holes(mask: Array, probabilities: Array, site: _Site) -> Iterator[CoverageHole]:
    grid = site.grid
    labels, _ = ndimage.label(mask)
    for label, window in enumerate(ndimage.find_objects(labels), 1):
        is_hole = labels[window] == label
        depths = ndimage.distance_transform_edt(np.pad(is_hole, 1))[1:-1, 1:-1]
        area = float(is_hole.sum()) * grid.cell_size**2
        if area < _MIN_HOLE_AREA or depths.max() <= 1:  # a line of single cells is rounding
            continue
        offset = (window[1].start, window[0].start)
        cell = np.add(np.unravel_index(depths.argmax(), depths.shape)[::-1], offset)
        x, y = site.to_output(grid.corner + (cell[None] + 0.5) * grid.cell_size)[0].tolist()
        probability = round(float(probabilities[window][is_hole].mean()), 2)
        is_seen = bool(grid.is_seen[cell[1], cell[0]])
        for polygon in _trace_polygons(is_hole, site, offset):
            yield CoverageHole(area, (x, y), probability, is_seen, polygon)


def _trace_polygons(mask: Array, site: _Site, offset: tuple[int, int] = (0, 0)) -> list[Polygon]:
    # The contours follow the cells' corners, so that neighbouring bands meet.
    corners = cv2.dilate(np.pad(mask, (0, 1)).view(np.uint8), np.ones((2, 2), np.uint8))
    contours, hierarchy = cv2.findContours(corners, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = []
    for contour in contours:
        simplified = cv2.approxPolyDP(contour, 0.8, True)
        ring = (simplified if len(simplified) > 2 else contour).reshape(-1, 2) + offset
        rings.append(
            site.to_output(site.grid.corner + np.vstack([ring, ring[0]]) * site.grid.cell_size)
        )
    parents = hierarchy[0, :, 3].tolist() if rings else []
    polygons = {index: [rings[index]] for index, parent in enumerate(parents) if parent < 0}
    for ring, parent in zip(rings, parents, strict=True):
        if parent >= 0 and len(ring) > 3:
            polygons[parent].append(ring)
    return list(polygons.values())


def _list_assumptions(views: Sequence[CoverageView]) -> list[str]:
    curves = dict.fromkeys(view.recall_curve for view in views)
    assumptions = [
        "The ground is open. Under trees, in buildings or in water, the probability is far lower, "
        "and may be 0."
    ]
    if None in curves:
        assumptions.append(
            "A model has no recall curve for these settings, so the probability in its views is "
            "unknown."
        )
    if sets := dict.fromkeys(name for curve in curves if curve for name in curve.sets):
        assumptions += [
            f"Light, contrast and clutter are like in the validation sets: {', '.join(sets)}.",
            f"The subject is a stationary adult, {model.BODY_LENGTH:g} m long, and is as likely to "
            "lie as to stand.",
            "Every sighting is reviewed, including those with weak evidence. Candidates are not "
            "counted.",
            f"Another look counts if it is from another camera, pass or direction (by "
            f"{model.INDEPENDENT_DEGREES:g} degrees), and for less than the first.",
        ]
    return assumptions
