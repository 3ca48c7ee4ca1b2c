"""How the image moved between two frames, from sparse optical flow."""

from collections import deque
from functools import reduce
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.imaging.resizing import rescale_image

_WORKING_SIZE = 320
_MIN_INLIERS = 8
# Inliers are tracked on into the next frame, while this fraction of the detected corners remains.
_MIN_REMAINING_FRACTION = 0.8
_MAX_STATIC_PIXELS = 0.5  # pixels at the working size
_HISTORY_FRAMES = 150


class _AffineFit(NamedTuple):
    motion: Array | None
    inliers: Array  # (N, 2) points in the later frame


class CameraMotion:
    def __init__(self) -> None:
        self._previous: Array | None = None
        self._keyframe: Array | None = None
        self._since_keyframe: Array | None = None  # the affine map, as 3 x 3
        self._scale = 1.0
        self._points: Array | None = None  # in `_previous`; None if corners must be detected
        self._corner_count = 0  # at the last detection
        self.is_still, self._accumulated_motion = False, np.zeros((2, 3))
        self.frame_count = 0
        self._history: deque[Array] = deque(maxlen=_HISTORY_FRAMES)  # the newest map first

    def update(self, image: Array) -> Array | None:
        """Return the (2, 3) affine map from the previous frame to this one, or None."""
        small = rescale_image(image, min(_WORKING_SIZE / max(image.shape[:2]), 1))
        small = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY) if small.ndim == 3 else small.copy()
        previous, self._previous, self._scale = (
            self._previous,
            small,
            image.shape[1] / small.shape[1],
        )
        usable = previous is not None and previous.shape == small.shape and min(small.shape) >= 32
        points, self._points = self._points, None
        motion = None
        if usable and previous is not None:
            motion = self._estimate_motion(previous, small, points)
        self.frame_count += 1
        if motion is None:
            self._history.clear()
            self._since_keyframe, self.is_still = None, False
            return None
        # Summed, since a high and slow camera's image moves by very little from frame to frame.
        self._accumulated_motion += (motion - np.eye(2, 3)) * (*small.shape[::-1], 1)
        self.is_still = bool(np.abs(self._accumulated_motion).sum(1).max() < _MAX_STATIC_PIXELS)
        self._accumulated_motion *= self.is_still
        if self._since_keyframe is not None:
            self._since_keyframe = np.vstack([motion, (0, 0, 1)]) @ self._since_keyframe
        self._history.appendleft(np.vstack([motion * (1, 1, self._scale), (0, 0, 1)]))
        return self._history[0][:2]

    def _estimate_motion(
        self, previous: Array, current: Array, points: Array | None
    ) -> Array | None:
        if points is None:
            if (points := _find_corners(previous)) is None:
                return None
            self._corner_count = len(points)
        motion, inliers = _estimate_affine(previous, current, points)
        if len(inliers) >= max(_MIN_REMAINING_FRACTION * self._corner_count, 2 * _MIN_INLIERS):
            self._points = inliers
        return motion if len(inliers) >= _MIN_INLIERS else None

    def compose_motion(self, frame_count: int) -> Array | None:
        """Return the (3, 3) affine map from the frame at `frame_count` to the newest, or None."""
        steps = self.frame_count - frame_count
        if steps > len(self._history):
            return None
        return reduce(np.matmul, islice(self._history, steps), np.eye(3))

    def advance_keyframe(self) -> tuple[Array, Array] | None:
        """Points in the last keyframe and in the last frame, which becomes the next one. An affine
        map cannot represent perspective or terrain relief."""
        before, motion, after = self._keyframe, self._since_keyframe, self._previous
        self._keyframe, self._since_keyframe = after, np.eye(3)
        if (
            before is None
            or motion is None
            or after is None
            or (points := _find_corners(before)) is None
        ):
            return None
        moved, tracked = _compute_flow(
            before, after, points, cv2.transform(points[None], motion[:2])[0]
        )
        # Forward-backward check: discard a point that does not return to its start.
        back, tracked_back = _compute_flow(after, before, moved, points)
        kept = tracked & tracked_back & (np.abs(back - points).max(1) < 0.5)
        kept &= ((moved > 4) & (moved < np.array(after.shape[::-1]) - 4)).all(1)
        return (
            ((points[kept] + 0.5) * self._scale, (moved[kept] + 0.5) * self._scale)
            if kept.any()
            else None
        )

    def reset(self) -> None:
        self._previous = self._keyframe = self._since_keyframe = None


def _find_corners(image: Array) -> Array | None:
    corners = cv2.goodFeaturesToTrack(
        cv2.pyrDown(image), maxCorners=60, qualityLevel=0.003, minDistance=10
    )
    return None if corners is None or len(corners) < _MIN_INLIERS else corners.reshape(-1, 2) * 2


def _estimate_affine(previous: Array, current: Array, corners: Array) -> _AffineFit:
    fit = _track_points(previous, current, corners, corners)
    if len(fit.inliers) < 0.4 * len(corners):
        # Sudden motion exceeds the range of optical flow, so fall back to phase correlation.
        before, after = (cv2.pyrDown(image).astype(np.float32) for image in (previous, current))
        shift, _ = cv2.phaseCorrelate(
            before, after, cv2.createHanningWindow(before.shape[::-1], cv2.CV_32F)
        )
        retry = _track_points(previous, current, corners, corners + 2 * np.array(shift, np.float32))
        if len(retry.inliers) > len(fit.inliers):
            return retry
    return fit


def _compute_flow(
    previous: Array, current: Array, points: Array, initial_points: Array
) -> tuple[Array, Array]:
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        previous,
        current,
        points,
        initial_points.copy(),
        winSize=(16, 16),
        maxLevel=3,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.05),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        minEigThreshold=1e-5,
    )
    return moved, status.ravel() == 1


def _track_points(
    previous: Array, current: Array, points: Array, initial_points: Array
) -> _AffineFit:
    moved, tracked = _compute_flow(previous, current, points, initial_points)
    if tracked.sum() < _MIN_INLIERS:
        return _AffineFit(None, points[:0])
    motion, inliers = cv2.estimateAffine2D(
        points[tracked], moved[tracked], ransacReprojThreshold=1.5, maxIters=150, refineIters=3
    )
    # Reject a reflection or a large change of scale as a spurious fit.
    if motion is None or not 0.6 < np.linalg.det(motion[:, :2]) < 1.7:
        return _AffineFit(None, points[:0])
    return _AffineFit(motion, moved[tracked][inliers.ravel() > 0])
