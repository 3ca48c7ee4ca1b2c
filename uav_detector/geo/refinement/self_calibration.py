"""Estimates a pitch, focal length or height that two overlapping photos' tags do not give.

One of pitch and focal length is estimated at most. The estimate must reproduce the tagged heading,
and a pitch also the tagged height, neither of which it is fitted to.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import minimize_scalar

from uav_detector.core.arrays import Array
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.refinement import overlap
from uav_detector.geo.refinement.visual_check import Matches

_MIN_MATCHES = 30
_MATCH_TOLERANCE = 0.004  # in image widths
_PITCH_RANGE = (-100.0, -25.0)
_MIN_PITCH_ERROR, _MAX_PITCH_ERROR = 3.0, 6.0  # degrees
_MAX_HEIGHT_RATIO = 1.3  # between the measured height and the tagged one
_MAX_PITCH_FOR_LENS = -75.0  # steeper than this, a wrong height cancels out of the focal length
_FIELD_OF_VIEW_RANGE, _LENS_ITERATIONS = (2.0, 110.0), 4
_BASELINE_ERROR = 1.0  # metres, of the distance between two fixes


def complete_captures(
    matches: Matches,
    captures: Sequence[CaptureMetadata],
    size: tuple[int, int],
    move: Array,
) -> list[CaptureMetadata] | None:
    """Return both captures with the missing values filled in, and `position_error` raised to cover
    the estimate. `move` is the second position minus the first, and `size` both images'."""
    lacks_pitch = any(capture.pitch is None for capture in captures)
    lacks_lens = not all(capture.has_lens for capture in captures)
    lacks_height = any(capture.height is None for capture in captures)
    if lacks_pitch + lacks_lens + lacks_height != 1 or any(c.yaw is None for c in captures):
        return None
    if (inliers := _select_coplanar_matches(matches, size)) is None:
        return None
    if lacks_pitch:
        return _estimate_pitch(inliers, captures, size, move)
    if lacks_lens:
        return _estimate_field_of_view(inliers, captures, size, move)
    return _estimate_heights(inliers, captures, size, move)


def merge_estimates(
    first: CaptureMetadata, second: CaptureMetadata, size: tuple[int, int]
) -> CaptureMetadata:
    """Return the first of two estimates for one photo, with an error that covers the second."""
    pixels = np.array([[0.25, 0.25], [0.75, 0.75]]) * size
    first_points, second_points = (
        (capture.height or 0) * overlap.project_to_level_ground(pixels, capture, model)
        for capture, model in zip(
            (first, second), _build_camera_models([first, second], size), strict=True
        )
    )
    distance = np.nan_to_num(np.linalg.norm(first_points - second_points, axis=1)).max()
    return replace(first, position_error=max(first.position_error, float(distance)))


def _select_coplanar_matches(matches: Matches, size: tuple[int, int]) -> Matches | None:
    if len(matches[0]) < _MIN_MATCHES:
        return None
    _, inliers = cv2.findHomography(*matches, cv2.RANSAC, _MATCH_TOLERANCE * size[0])
    if inliers is None or inliers.sum() < _MIN_MATCHES:
        return None
    rows = inliers.ravel() > 0
    return matches[0][rows], matches[1][rows]


def _measure_heights(
    matches: Matches, captures: Sequence[CaptureMetadata], size: tuple[int, int], move: Array
) -> tuple[float, float] | None:
    """Return the heights above the ground, if the overlap confirms the tagged headings."""
    fit = overlap.fit_overlap(matches, captures, _build_camera_models(captures, size), move)
    if fit is None or fit.yaws is None:
        return None
    yaws = zip(captures, fit.yaws, strict=True)
    return fit.heights if all(overlap.is_near(c.yaw or 0, yaw) for c, yaw in yaws) else None


def _build_camera_models(
    captures: Sequence[CaptureMetadata], size: tuple[int, int]
) -> list[CameraModel]:
    return [model for capture in captures if (model := capture.build_camera_model(*size))]


def _estimate_heights(
    matches: Matches, captures: Sequence[CaptureMetadata], size: tuple[int, int], move: Array
) -> list[CaptureMetadata] | None:
    if (heights := _measure_heights(matches, captures, size, move)) is None:
        return None
    pairs = zip(captures, heights, strict=True)
    return [_add_scale_error(replace(c, height=height), size, move) for c, height in pairs]


def _estimate_field_of_view(
    matches: Matches, captures: Sequence[CaptureMetadata], size: tuple[int, int], move: Array
) -> list[CaptureMetadata] | None:
    """Looking down, the measured height is proportional to the assumed focal length."""
    if any((capture.pitch or 0) > _MAX_PITCH_FOR_LENS for capture in captures):
        return None
    degrees, tagged_height = 45.0, captures[0].height or 0
    for _ in range(_LENS_ITERATIONS):
        captures = [replace(capture, field_of_view=degrees) for capture in captures]
        if tagged_height < 1 or not (heights := _measure_heights(matches, captures, size, move)):
            return None
        half_width = math.tan(math.radians(degrees) / 2) * heights[0] / tagged_height
        degrees = 2 * math.degrees(math.atan(half_width))
    if not _FIELD_OF_VIEW_RANGE[0] < degrees < _FIELD_OF_VIEW_RANGE[1]:
        return None
    return [_add_scale_error(capture, size, move) for capture in captures]


def _add_scale_error(
    capture: CaptureMetadata, size: tuple[int, int], move: Array
) -> CaptureMetadata:
    """The error of the baseline scales every distance from the point below the camera."""
    (camera_model,) = _build_camera_models([capture], size)
    off_nadir = abs(90 + (capture.pitch or 0)) + camera_model.diagonal_field_of_view / 3
    distance = (capture.height or 0) * math.tan(math.radians(min(off_nadir, 80)))
    return _add_error(capture, distance * _BASELINE_ERROR / math.hypot(*move[:2]))


def _add_error(capture: CaptureMetadata, metres: float) -> CaptureMetadata:
    return replace(capture, position_error=math.hypot(capture.position_error, metres))


def _estimate_pitch(
    matches: Matches, captures: Sequence[CaptureMetadata], size: tuple[int, int], move: Array
) -> list[CaptureMetadata] | None:
    """At the right pitch, both photos' points have the same shape and size on level ground."""
    camera_models, heights = _build_camera_models(captures, size), [c.height or 0 for c in captures]
    if min(heights) < 1:
        return None

    def compute_residual(pitch: float) -> float:
        """The RMS distance after the best rigid fit, relative to the points' spread."""
        first, second = (
            height
            * overlap.project_to_level_ground(pixels, replace(c, pitch=pitch), model)
            @ (1, 1j)
            for pixels, c, model, height in zip(
                matches, captures, camera_models, heights, strict=True
            )
        )
        if (is_finite := np.isfinite(first + second)).mean() < 0.8:
            return 1.0
        first, second = (points[is_finite] - points[is_finite].mean() for points in (first, second))
        rotation = np.exp(1j * np.angle(np.vdot(second, first)))
        return float(np.linalg.norm(first - rotation * second) / (np.linalg.norm(first) + 1e-9))

    start = min(np.linspace(*_PITCH_RANGE, 16), key=compute_residual)
    pitch = float(
        minimize_scalar(compute_residual, bounds=(start - 5, start + 5), method="bounded").x
    )
    # The error is the change of pitch that would add as much residual again as remains.
    residual = compute_residual(pitch)
    added = math.sqrt(max(compute_residual(pitch - 5) ** 2 - residual**2, 1e-12))
    error = max(5 * residual / added, _MIN_PITCH_ERROR)
    captures = [replace(capture, pitch=pitch) for capture in captures]
    measured = _measure_heights(matches, captures, size, move)
    if error > _MAX_PITCH_ERROR or measured is None:
        return None
    if not 1 / _MAX_HEIGHT_RATIO < measured[0] / heights[0] < _MAX_HEIGHT_RATIO:
        return None
    metres_per_height = math.radians(error) / math.sin(math.radians(pitch)) ** 2
    return [_add_error(c, (c.height or 0) * metres_per_height) for c in captures]
