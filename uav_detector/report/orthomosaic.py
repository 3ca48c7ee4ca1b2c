"""Renders a flight's images as an orthomosaic of each site."""

import sqlite3
from collections import defaultdict
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.geolocator import get_outline_pixels
from uav_detector.geo.projection import project_rays
from uav_detector.geo.views import View
from uav_detector.imaging.files import encode_image
from uav_detector.pipeline import FrameResult
from uav_detector.report.images import limit_image_size
from uav_detector.report.map_layer import MapLayer, MapTile
from uav_detector.report.sites import Origin, label_sites

_BACKGROUND = (236, 232, 229)  # BGR
_MIN_VIEW_SHIFT = 0.12  # fraction of its short side by which a footprint must move to be kept
_IMAGE_SIDE, _TILE_SIDE, _MAX_TILES = 720, 512, 40
_MIN_METRES_PER_PIXEL = 0.05
_COLOUR_WEIGHT = 3.0  # visible images are preferred, as easier to recognise
_TRACK_BREAK_SECONDS = 30.0
_CACHED_IMAGE_COUNT = 32  # neighbouring tiles share most of their images


class _StoredView(NamedTuple):
    view: View
    rays: Array  # of its outline
    planes: Array
    is_colour: bool


class _GroundOutline(NamedTuple):
    row: int
    pixels: Array  # in the stored image
    points: Array  # of `pixels` and then the camera; longitude and latitude if `is_geodetic`
    height: float  # of the camera above the ground
    is_geodetic: bool


class _ProjectedView(NamedTuple):
    row: int
    to_map: Array  # a homography from its image's pixels
    corners: Array
    camera: Array  # with its height above the ground
    weight: float


class Orthomosaic:
    """Rendered after the flight, with the final poses and ground estimates. Images are stored on
    disk, and tiles are drawn one at a time."""

    def __init__(self) -> None:
        self._views: list[_StoredView] = []
        self._footprint = np.zeros((0, 2))
        self._database = sqlite3.connect("")  # a temporary on-disk database
        self._database.execute("CREATE TABLE images (row INTEGER PRIMARY KEY, jpeg)")
        self._get_image = lru_cache(_CACHED_IMAGE_COUNT)(self._read_image)

    def add_frame(self, result: FrameResult) -> None:
        if not result.projection or len(footprint := result.projection.footprint[:, :2]) < 4:
            return
        if footprint.shape == self._footprint.shape:
            shift = np.median(np.linalg.norm(footprint - self._footprint, axis=1))
            if shift < _MIN_VIEW_SHIFT * np.ptp(footprint, axis=0).min():
                return
        image = limit_image_size(result.image, _IMAGE_SIDE)
        row = (len(self._views), encode_image(image, quality=80))
        self._database.execute("INSERT INTO images VALUES (?, ?)", row)
        rays, planes = (array.copy() for array in result.projection.outline)
        is_colour = image.ndim == 3 and bool(np.ptp(image[::32, ::32], axis=2).mean() > 5)
        self._views.append(_StoredView(result.projection.view, rays, planes, is_colour))
        self._footprint = footprint

    def close(self) -> None:
        self._get_image.cache_clear()
        self._database.close()

    def render_layers(self) -> list[MapLayer]:
        outlines = list(filter(None, map(self._project_outline, range(len(self._views)))))
        geodetic = [outline for outline in outlines if outline.is_geodetic]
        labels = label_sites(np.array([outline.points[-1] for outline in geodetic]))
        sites: dict[int | None, list[_GroundOutline]] = defaultdict(list)
        for label, outline in zip(labels, geodetic, strict=True):
            sites[label].append(outline)
        sites[None] = [outline for outline in outlines if not outline.is_geodetic]
        return list(filter(None, map(self._render_layer, filter(None, sites.values()))))

    def _project_outline(self, row: int) -> _GroundOutline | None:
        view, rays, planes, _ = self._views[row]
        world, points = view.calibration.world, project_rays([view], rays, planes).points
        is_on_ground = np.isfinite(points[:, 0])
        if is_on_ground.sum() < 4:
            return None
        points = np.vstack([points[is_on_ground], view.get_world_pose()[0]])
        return _GroundOutline(
            row,
            get_outline_pixels(*view.size)[is_on_ground] * min(_IMAGE_SIDE / max(view.size), 1),
            world.to_geodetic(points)[:, ::-1]
            if world.is_geodetic
            else (points + world.to_pose_frame)[:, :2],
            float(points[-1, 2] - np.median(points[:-1, 2])),
            world.is_geodetic,
        )

    def _render_layer(self, outlines: list[_GroundOutline]) -> MapLayer | None:
        origin = Origin(*outlines[0].points[-1].tolist()) if outlines[0].is_geodetic else None
        views = [view for outline in outlines if (view := self._fit_homography(outline, origin))]
        if not views:
            return None
        tile_metres = _TILE_SIDE * _MIN_METRES_PER_PIXEL
        while (tiles := _assign_tiles(views, tile_metres)) is None:
            tile_metres *= 1.3
        layer = MapLayer(origin, tile_metres, self._split_tracks(views))
        for (column, row), tile_views in tiles.items():
            self._draw_tile(layer, np.array([column, row + 1]) * tile_metres, tile_views)
        return layer

    def _fit_homography(
        self, outline: _GroundOutline, origin: Origin | None
    ) -> _ProjectedView | None:
        points = origin.to_metres(outline.points) if origin else outline.points
        corners, (x, y) = points[:-1], points[-1]
        to_local, _ = cv2.findHomography(outline.pixels, corners - (x, y))
        if to_local is None:
            return None
        return _ProjectedView(
            outline.row,
            np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) @ to_local,
            corners,
            np.array([x, y, outline.height]),
            _COLOUR_WEIGHT if self._views[outline.row].is_colour else 1.0,
        )

    def _split_tracks(self, views: list[_ProjectedView]) -> list[Array]:
        steps = np.diff([self._views[view.row].view.stamp for view in views])
        breaks = np.flatnonzero((steps < 0) | (steps > _TRACK_BREAK_SECONDS)) + 1
        return np.split(np.array([view.camera[:2] for view in views]), breaks)

    def _draw_tile(self, layer: MapLayer, corner: Array, views: list[_ProjectedView]) -> None:
        cell = layer.tile_metres / _TILE_SIDE
        to_tile = np.array([[1, 0, -corner[0]], [0, -1, corner[1]], [0, 0, cell]]) / cell
        canvas = np.full((_TILE_SIDE, _TILE_SIDE, 3), _BACKGROUND, np.uint8)
        best_weights = np.zeros((_TILE_SIDE, _TILE_SIDE), np.float32)
        for view in views:
            outline = (view.corners - corner) / (cell, -cell)
            (left, top), (right, bottom) = (
                edge.clip(0, _TILE_SIDE).astype(int).tolist()
                for edge in (outline.min(0), outline.max(0) + 1)
            )
            if right <= left or bottom <= top:
                continue
            region, size = np.s_[top:bottom, left:right], (right - left, bottom - top)
            mask = np.zeros(size[::-1], np.uint8)
            cv2.fillPoly(mask, [(outline - (left, top)).round().astype(np.int32)], (1,))
            x, y = (view.camera[:2] - corner) / (cell, -cell)
            columns = np.arange(left, right, dtype=np.float32)
            rows = np.arange(top, bottom, dtype=np.float32)
            squared_range = (
                np.add.outer((rows - y) ** 2, (columns - x) ** 2) * cell**2 + view.camera[2] ** 2
            )
            weights = mask * view.weight / squared_range  # prefer the nearest, least oblique view
            if (is_better := weights > best_weights[region]).any():
                shift = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]])
                warped = self._warp_image(view, shift @ to_tile @ view.to_map, size)
                cv2.copyTo(warped, is_better.view(np.uint8), canvas[region])
                np.maximum(
                    best_weights[region], weights, out=best_weights[region], casting="unsafe"
                )
        if best_weights.any():
            west, north = corner.tolist()
            layer.tiles.append(MapTile(west, north, encode_image(canvas, quality=70)))
            layer.outlines += [
                ring * (cell, -cell) + corner for ring in _trace_rings(best_weights > 0)
            ]

    def _read_image(self, row: int) -> Array:
        (jpeg,) = self._database.execute("SELECT jpeg FROM images WHERE row = ?", (row,)).fetchone()
        image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
        assert image is not None
        return image

    def _warp_image(self, view: _ProjectedView, matrix: Array, size: tuple[int, int]) -> Array:
        image = self._get_image(view.row)
        centre = np.array([[[0.5, 0.5], [0.5, 0.51]]]) * image.shape[1::-1]
        step = np.linalg.norm(np.diff(cv2.perspectiveTransform(centre, matrix)[0], axis=0))
        if (reduction := 0.01 * len(image) / max(float(step), 1e-6)) > 1.5:
            image = cv2.blur(image, (min(round(reduction), 31),) * 2)
        return cv2.warpPerspective(image, matrix, size, borderMode=cv2.BORDER_REPLICATE)


def _assign_tiles(
    views: list[_ProjectedView], tile_metres: float
) -> dict[tuple[int, int], list[_ProjectedView]] | None:
    """Return the views for each tile, or None if more than `_MAX_TILES` are needed."""
    tiles: dict[tuple[int, int], list[_ProjectedView]] = defaultdict(list)
    for view in views:
        low, high = (
            np.floor(edge / tile_metres).astype(int)
            for edge in (view.corners.min(0), view.corners.max(0))
        )
        if np.prod(high - low + 1.0) > _MAX_TILES:
            return None
        for key in product(range(low[0], high[0] + 1), range(low[1], high[1] + 1)):
            tiles[key].append(view)
        if len(tiles) > _MAX_TILES:
            return None
    return tiles


def _trace_rings(mask: Array) -> list[Array]:
    # Pad two sides, so that the outlines of adjacent tiles overlap.
    padded = np.pad(mask.astype(np.uint8), (0, 3), mode="edge")
    contours, _ = cv2.findContours(padded, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rings = (cv2.approxPolyDP(contour, 1.0, True).reshape(-1, 2) for contour in contours)
    return [ring for ring in rings if len(ring) > 2]
