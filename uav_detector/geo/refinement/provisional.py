"""Views whose gimbal attitude is extrapolated, because its reports are slower than the frames."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.poses.base import Hypothesis, PoseCandidate
from uav_detector.geo.poses.buffer import ANGULAR_ACCELERATION, MAX_SLOW_GAP, measure_rotation
from uav_detector.geo.problems import NoPositionError
from uav_detector.geo.views import DELAYS, View

_PROBES = np.array([[0.2, 0.2], [0.8, 0.2], [0.2, 0.8], [0.8, 0.8]])  # shares of the image's size
_SIGNIFICANT_ANGLE = math.radians(1)
_MAX_VIEWS = 150


@runtime_checkable
class MotionHistory(Protocol):
    @property
    def frame_count(self) -> int: ...

    def compose_motion(self, frame_count: int) -> Array | None:
        """Return the (3, 3) affine map from the frame at `frame_count` to the newest, or None."""


class ProvisionalViews:
    """Bounds each view's error from image motion, and corrects it when the next report arrives."""

    def __init__(self) -> None:
        self._pending: deque[tuple[View, Mapping[Hypothesis, PoseCandidate]]] = deque(
            maxlen=_MAX_VIEWS
        )
        self._history: deque[tuple[View, int]] = deque(maxlen=_MAX_VIEWS)  # with its frame count

    def add(
        self, view: View, candidates: Mapping[Hypothesis, PoseCandidate], motion: object
    ) -> None:
        """Take every view, in order."""
        if any(candidate.refine_pose for candidate in candidates.values()):
            self._pending.append((view, candidates))
        if not isinstance(motion, MotionHistory):
            return
        if (candidate := candidates[view.hypothesis]).refine_pose:
            self._bound_error(view, candidate.known_until, motion)
        self._history.append((view, motion.frame_count))

    def refine_views(self, stamp: float) -> None:
        """Replace the extrapolated poses that later reports now enclose."""
        revised_since, calibration = math.inf, None
        while self._pending:
            view, candidates = self._pending[0]
            try:
                poses = {h: c.refine_pose() for h, c in candidates.items() if c.refine_pose}
            except NoPositionError:  # the next report came too late for interpolation
                poses = {}
            if None in poses.values() and abs(stamp - view.stamp) < MAX_SLOW_GAP:
                break
            self._pending.popleft()
            before, calibration = view.pose, view.calibration
            view.poses.update((hypothesis, pose) for hypothesis, pose in poses.items() if pose)
            change = measure_rotation(before.rotation, view.pose.rotation)
            if (
                max(change, (before.error_factor - view.pose.error_factor) * ANGULAR_ACCELERATION)
                > _SIGNIFICANT_ANGLE
            ):
                revised_since = min(revised_since, view.stamp)
            calibration.version += 1
        if calibration and revised_since < math.inf:
            calibration.emit_revision(revised_since)

    def _bound_error(self, view: View, known_until: float, motion: MotionHistory) -> None:
        """Replace the assumed error by the measured one, relative to the last view before the
        newest report."""
        for reference, frame_count in reversed(self._history):
            if reference.stamp - DELAYS[reference.delay] <= known_until:
                affine = motion.compose_motion(frame_count)
                error = math.nan if affine is None else _measure_error(reference, view, affine)
                if math.isfinite(error):
                    error_factor = error / ANGULAR_ACCELERATION
                    view.poses = {
                        h: pose._replace(error_factor=error_factor)
                        for h, pose in view.poses.items()
                    }
                return


def _measure_error(reference: View, view: View, affine: Array) -> float:
    """Return the largest angle between a probe's observed ray and its predicted one."""
    (start, first_rotation), (end, rotation) = reference.get_world_pose(), view.get_world_pose()
    pixels = _PROBES * reference.size
    rays = reference.camera_model.compute_rays(pixels) @ first_rotation.T
    calibration, ground = view.calibration, view.keyframe.ground
    height = start[2] - calibration.terrain.get_heights(calibration.world, start[None])[0]
    height = max(height - (ground.plane[0] if ground else 0), 1.0)
    # A ray above the horizon has an inverse depth of 0, as for a point at infinity.
    predicted = rays - (end - start) * (-rays[:, 2:]).clip(0) / height
    observed = (
        view.camera_model.compute_rays(pixels @ affine[:2, :2].T + affine[:2, 2]) @ rotation.T
    )
    sines = np.linalg.norm(np.cross(predicted, observed), axis=1)
    return float(np.arctan2(sines, (predicted * observed).sum(1)).max())
