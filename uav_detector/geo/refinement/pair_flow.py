"""The optical flow between two keyframes, with the telemetry's rotation removed.

A ground point's horizontal offset from the camera, divided by its depth below the camera, changes
by the camera's translation divided by that depth. Arrays have one row for each of `DELAYS`.
"""

import math
from typing import NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.poses.base import Hypothesis
from uav_detector.geo.views import View

Matches = tuple[Array, Array]  # (N, 2) pixels in the last keyframe, and in this one
ANGLE_ERROR = 0.003  # radians, of an attitude relative to the previous keyframe's
MIN_PARALLAX = 0.03
_MIN_POINTS, _MIN_TRAVEL_OVER_JITTER = 8, 6
_MIN_DEPRESSION_SINE = 0.25


class PairFlow(NamedTuple):
    pixels: Array  # (N, 2) in the first keyframe
    start: Array  # (delays, 3): the camera's first position
    translation: Array  # (delays, 3)
    first_slopes: Array  # (delays, N, 2): each ray's horizontal offset per metre of depth
    second_slopes: Array
    flow: Array  # (delays, N, 2)
    baseline: Array  # the flow of a point that is 1 m below the camera
    scale: Array  # (delays, N): the flow per radian of attitude error
    inverse_depths: Array  # (delays, N): the least-squares fit of each point
    parallax: Array  # (delays,): the median flow, in radians

    def estimate_depth(self, delay: int) -> float:
        """Return the median depth of the points below the camera, in metres."""
        return 1 / float(np.median(self.inverse_depths[delay]).clip(1 / 2000, 1 / 2))

    def compute_residuals(self, inverse_depths: Array) -> Array:
        """Return each delay's median residual, in radians."""
        residuals = np.linalg.norm(self.flow - inverse_depths[..., None] * self.baseline, axis=2)
        return np.asarray(np.nan_to_num(np.median(residuals / self.scale, axis=1), nan=1.0))

    def compute_ground_residuals(self, height: float, max_ratio: float) -> Array:
        """Return the residuals if the median depth is within a factor of `max_ratio` of `height`,
        and each point is within 30% of the median."""
        median = np.median(self.inverse_depths, axis=1, keepdims=True)
        median = np.nan_to_num(median, nan=1 / height)
        bounded = median.clip(1 / (height * max_ratio), max_ratio / height)
        inverse_depths = self.inverse_depths - median + bounded
        return self.compute_residuals(inverse_depths.clip(0.7 * bounded, 1.3 * bounded))

    def estimate_tilt_error(self, delay: int) -> float | None:
        """Return the angle between the climb that the flow's divergence implies and the pose's, in
        radians. Terrain cannot cause one, but an attitude error along the track does."""
        horizontal, climb = complex(*self.translation[delay, :2]), self.translation[delay, 2]
        flows, slopes = self.flow[delay] @ (1, 1j), self.second_slopes[delay] @ (1, 1j)
        distance = abs(horizontal)
        if distance < max(abs(climb), 1.0):
            return None
        directions = flows.conj() / (np.abs(flows) + 1e-9)
        expected = directions * (horizontal + climb * slopes)
        design = np.column_stack([(directions * slopes).imag, expected.real])
        errors, inliers = -expected.imag, np.ones(len(flows), bool)
        for _ in range(2):  # the second pass excludes outliers
            fit = np.linalg.lstsq(design[inliers], errors[inliers], rcond=None)[0]
            residuals = np.abs(errors - design @ fit)
            inliers = residuals <= 3 * np.median(residuals)
        if np.median(residuals) > 0.05 * distance * design[:, 0].std() * math.sqrt(len(errors)):
            return None  # the field of view is too narrow for an estimate
        return math.atan2(climb + fit[0], distance) - math.atan2(climb, distance)


def compute_pair_flow(
    first: View, second: View, matches: Matches, hypothesis: Hypothesis
) -> PairFlow | None:
    """Return None if too few rays point at the ground, or the poses' jitter hides the travel."""
    if not all(hypothesis in view.keyframe.tracks for view in (first, second)):
        return None
    start, first_slopes = _compute_ray_slopes(first, matches[0], hypothesis)
    end, second_slopes = _compute_ray_slopes(second, matches[1], hypothesis)
    calibration, delay = second.calibration, second.calibration.delay
    usable = np.isfinite(first_slopes[delay] + second_slopes[delay]).all(1)
    travel = math.dist(start[delay], end[delay])
    if usable.sum() < _MIN_POINTS or travel < _MIN_TRAVEL_OVER_JITTER * calibration.jitter:
        return None
    first_slopes, second_slopes = first_slopes[:, usable], second_slopes[:, usable]
    flow, translation = first_slopes - second_slopes, end - start
    baselines = (translation[:, None, :2] + translation[:, None, 2:] * second_slopes) @ (1, 1j)
    # A compass error rotates all flow vectors equally, so remove it.
    max_yaw_error = 2 * math.radians(calibration.settings.heading_error)
    yaw_error = np.angle(np.nansum(flow @ (1, 1j) * baselines.conj(), axis=1, keepdims=True))
    baselines *= np.exp(1j * yaw_error.clip(-max_yaw_error, max_yaw_error))
    baseline = np.stack([baselines.real, baselines.imag], 2)
    scale = 1 + (first_slopes**2).sum(2)
    return PairFlow(
        matches[0][usable],
        start,
        translation,
        first_slopes,
        second_slopes,
        flow,
        baseline,
        scale,
        (flow * baseline).sum(2) / np.maximum((baseline**2).sum(2), 1e-9),
        np.nan_to_num(np.median(np.linalg.norm(flow, axis=2) / scale, axis=1)),
    )


def summarise_tilts(tilts: Array) -> tuple[float, float]:
    """Return the median of tilt estimates, and its standard error."""
    median = float(np.median(tilts))
    return median, 2 * float(np.median(np.abs(tilts - median))) / math.sqrt(len(tilts))


def _compute_ray_slopes(view: View, pixels: Array, hypothesis: Hypothesis) -> tuple[Array, Array]:
    """For each delay, return the camera's position and the rays' slopes."""
    positions, rotations = view.keyframe.tracks[hypothesis]
    rays = view.camera_model.compute_rays(pixels)
    rays = (rays / np.linalg.norm(rays, axis=1, keepdims=True)) @ rotations.transpose(0, 2, 1)
    descent = -rays[..., 2:]
    is_steep = descent[view.calibration.delay] > _MIN_DEPRESSION_SINE
    return positions, rays[..., :2] / np.where(is_steep, np.maximum(descent, 0.02), np.nan)
