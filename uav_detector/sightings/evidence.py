"""The evidence that a tracklet belongs to a known target."""

import math
from collections.abc import Sequence

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.projection import IDENTITY_2D
from uav_detector.sightings.coverage import compute_visibility
from uav_detector.sightings.estimate import (
    PositionEstimate,
    Trajectory,
    compute_determinant,
    compute_difference,
    compute_mahalanobis_squared,
)
from uav_detector.sightings.tracklet import Tracklet

# The density of other targets per square metre near a target, and the distance at which it halves.
_NEIGHBOURS, _NEIGHBOURHOOD = 3e-3, 12.0
_MISS_PROBABILITY = 0.1  # that a target in view is never detected
_EDGE_METRES = 1.0
# The probability that a stationary target starts moving, and the timeouts of both motion models.
_START_PROBABILITY, _STANDING_SECONDS, _MOVING_SECONDS = 0.1, 12.0, 60.0
_SAME_BODY_DISTANCE = 1.5  # metres
# A duplicate marker is safer than merging two people, however uncertain their positions are.
_MAX_MERGE_DISTANCE = 15.0


def compute_match_log_odds(
    tracklet: Tracklet, members: Sequence[Tracklet], target_path: Trajectory
) -> float:
    """Return the log odds of one target against two. No member may have been seen apart from
    `tracklet`."""
    tracklet_path = tracklet.path
    assert tracklet_path
    if any(map(tracklet.was_seen_with, members)):
        first_point, second_point = (
            path.find_nearest(tracklet.last_time)[0].point for path in (tracklet_path, target_path)
        )
        return math.inf if math.dist(first_point, second_point) < _SAME_BODY_DISTANCE else -math.inf

    # Take each trajectory's estimate that is nearest in time to the other's.
    reference, velocity = target_path.find_nearest(float(tracklet_path.mean.stamp))
    now, tracklet_velocity = tracklet_path.find_nearest(float(reference.stamp))
    seconds, moving = float(now.stamp - reference.stamp), tracklet_path.moving or target_path.moving
    step, spread = compute_difference(reference, now)
    speed, likelihood = tracklet.class_info.speed_sigma, 0.0
    if moving and abs(seconds) < _MOVING_SECONDS:
        velocity = velocity if target_path.moving else tracklet_velocity
        likelihood = 0.7 * _compute_density(
            step - velocity * seconds, spread, 0.35 * speed * seconds
        )
        likelihood += 0.3 * _compute_density(step, spread, speed * seconds)
    elif not moving:
        reference, now = target_path.mean, tracklet_path.mean
        apart = compute_difference(reference, now)
        likelihood = _compute_density(*apart, 0.0) * (
            np.linalg.norm(apart[0]) < _MAX_MERGE_DISTANCE
        )
        if tracklet.is_photo:
            # Photos cannot distinguish one target that moved from several that were each missed.
            likelihood *= not Trajectory.concatenate([target_path, tracklet_path]).moving
        elif abs(seconds) < _STANDING_SECONDS:
            likelihood += _START_PROBABILITY * _compute_density(step, spread, speed * seconds)
    if likelihood < 1e-9:
        return -math.inf
    # If they are two, each was missed whenever its position showed in the other's frames.
    other = _NEIGHBOURS / (1 + (math.dist(reference.point, now.point) / _NEIGHBOURHOOD) ** 2)
    other *= _compute_miss_probability(reference, [tracklet]) * _compute_miss_probability(
        now, members[-4:]
    )
    return math.log(likelihood / other)


def _compute_density(step: Array, covariance: Array, motion_sigma: float) -> float:
    covariance = covariance + motion_sigma**2 * IDENTITY_2D
    return math.exp(-float(compute_mahalanobis_squared(step, covariance)) / 2) / (
        math.tau * math.sqrt(compute_determinant(covariance))
    )


def _compute_miss_probability(position: PositionEstimate, tracklets: Sequence[Tracklet]) -> float:
    views = (
        line.view
        for tracklet in tracklets
        for line in tracklet.sightlines[:: max(len(tracklet.sightlines) // 3, 1)]
    )
    return (
        _MISS_PROBABILITY
        if compute_visibility(views, position.point[None], _EDGE_METRES).any()
        else 1.0
    )
