"""A spatial index of the views that cover each ground position."""

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import product

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.geolocator import GroundProjection
from uav_detector.geo.views import Column, View

_CELL, _MAX_CELLS_ACROSS, _MAX_VIEWS_PER_CELL = 100.0, 8, 400


class ViewIndex:
    def __init__(self) -> None:
        self._cells: dict[tuple[int, int], deque[View]] = defaultdict(
            lambda: deque(maxlen=_MAX_VIEWS_PER_CELL)
        )
        self._last: View | None = None

    def add(self, ground: GroundProjection) -> None:
        if (self._last and self._last.keyframe is ground.view.keyframe) or not len(
            ground.footprint
        ):
            return
        self._last, corners = ground.view, (ground.footprint - ground.to_pose_frame)[:, :2] // _CELL
        below = (ground.camera - ground.to_pose_frame)[:2] // _CELL
        low, high = (
            corner.clip(below - _MAX_CELLS_ACROSS, below + _MAX_CELLS_ACROSS).astype(int)
            for corner in (corners.min(0), corners.max(0))
        )
        for cell in product(range(low[0], high[0] + 1), range(low[1], high[1] + 1)):
            self._cells[cell].append(ground.view)

    def count_frames_showing(self, points: Array) -> Array:
        cells = [(x, y) for x, y in (points[:, :2] // _CELL).astype(int).tolist()]
        frames = np.zeros(len(points), int)
        for cell in set(cells):
            rows, views = [point_cell == cell for point_cell in cells], self._cells.get(cell, ())
            frames[rows] = compute_visibility(views, points[rows]) @ [
                view.keyframe.frames for view in views
            ]
        return frames


def compute_visibility(views: Iterable[View], points: Array, margin: float = 0.0) -> Array:
    """(points, views): whether each view holds each point, `margin` metres inside its edges."""
    rows = np.array([view.get_camera_row() for view in views]).reshape(-1, Column.CAMERA_COUNT)
    rotations = rows[:, Column.ROTATION].reshape(-1, 3, 3)
    in_camera = ((points - rows[:, None, Column.POSITION]) @ rotations).swapaxes(0, 1)
    scale = rows[:, Column.FOCAL_LENGTHS] / np.maximum(in_camera[..., :1], 1e-6)
    pixels, border = rows[:, Column.PRINCIPAL_POINT] - in_camera[..., 1:] * scale, margin * scale
    return np.asarray(((pixels > border) & (pixels < rows[:, Column.IMAGE_SIZE] - border)).all(2))
