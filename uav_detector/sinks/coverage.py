"""A sink that records the views from which coverage is estimated."""

from typing import NamedTuple

import numpy as np

from uav_detector.candidates.coverage_views import CoverageView
from uav_detector.core.arrays import Array
from uav_detector.core.card import RecallCurve
from uav_detector.geo.projection import project_rays
from uav_detector.geo.views import Calibration, View
from uav_detector.pipeline import FrameResult
from uav_detector.sinks.base import Sink

_MIN_SHIFT = 0.12  # of a footprint's short side, between two recorded views
_MIN_GREY_RANGE = 8  # a frame with less is blank, as at night or behind a lens cap


class _RecordedView(NamedTuple):
    view: View
    rays: Array  # of its outline
    planes: Array
    scale: float  # at which the network saw the frame
    recall_curve: RecallCurve | None


class CoverageRecorder(Sink):
    """The cameras of one flight may share it."""

    def __init__(self) -> None:
        self._views: list[_RecordedView] = []
        self._last_footprints: dict[Calibration, Array] = {}  # one for each camera

    def on_frame(self, result: FrameResult) -> None:
        projection = result.projection
        if projection is None or len(footprint := projection.footprint[:, :2]) < 4:
            return
        last = self._last_footprints.get(projection.view.calibration)
        if last is not None and last.shape == footprint.shape:
            shift = np.median(np.linalg.norm(footprint - last, axis=1))
            if shift < _MIN_SHIFT * np.ptp(footprint, axis=0).min():
                return
        if np.ptp(np.percentile(result.image[::16, ::16], [2, 98])) < _MIN_GREY_RANGE:
            return
        self._last_footprints[projection.view.calibration] = footprint
        rays, planes = (array.copy() for array in projection.outline)
        # Enlarging a frame adds no detail.
        scale = min(result.scale, 1)
        self._views.append(_RecordedView(projection.view, rays, planes, scale, result.recall_curve))

    def list_views(self) -> list[CoverageView]:
        """With the poses as corrected so far."""
        cameras, views = list(self._last_footprints), []
        for view, rays, planes, scale, recall_curve in self._views:
            corners = project_rays([view], rays, planes).points
            corners = corners[np.isfinite(corners[:, 0])]
            if len(corners) < 4:
                continue
            world, points = view.calibration.world, np.vstack([view.get_world_pose()[0], corners])
            flat = (
                world.to_geodetic(points)[:, ::-1]
                if world.is_geodetic
                else (points + world.to_pose_frame)[:, :2]
            )
            views.append(
                CoverageView(
                    cameras.index(view.calibration),
                    float(view.stamp),
                    world.is_geodetic,
                    (float(flat[0, 0]), float(flat[0, 1])),
                    max(float(points[0, 2] - np.median(corners[:, 2])), 1.0),
                    flat[1:],
                    float(view.camera_model.matrix[0, 0] * scale),
                    recall_curve,
                )
            )
        return views
