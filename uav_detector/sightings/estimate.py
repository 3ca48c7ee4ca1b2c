"""Ground trajectories and their uncertainty."""

import math
from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.projection import CORRELATION_SECONDS, IDENTITY_2D, project_rays
from uav_detector.sightings.observation import Sightline

_JITTER = 0.4  # the standard deviation of a box's centre on a stationary target, in metres
_MOVED, _MIN_MOVE = 18.0, 2.5  # in variances, and in metres


class PositionEstimate(NamedTuple):
    """Rows of these broadcast against each other."""

    stamp: Array
    point: Array
    effects: Array
    noise: Array

    def select_rows(self, rows: int | Array | slice | tuple[slice, None]) -> "PositionEstimate":
        stamp, point, effects, noise = self
        return PositionEstimate(stamp[rows], point[rows], effects[rows], noise[rows])


def _compute_means(estimates: PositionEstimate, bounds: Array) -> PositionEstimate:
    """The error-weighted mean of the rows between each two `bounds`. Errors are correlated between
    frames, so averaging reduces them little unless the viewpoints differ."""
    (stamp, point, effects, noise), starts = estimates, bounds[:-1]
    # Steeper than by inverse variance, which is right only for errors that are independent.
    weights = 1 / (np.einsum("ijk,ijk->i", effects, effects) + 2 * noise) ** 8
    weights /= np.add.reduceat(weights, starts).repeat(bounds[1:] - starts)
    return PositionEstimate(
        np.add.reduceat(weights * stamp, starts),
        np.add.reduceat(weights[:, None] * point, starts),
        np.add.reduceat(weights[:, None, None] * effects, starts),
        np.add.reduceat(weights**2 * noise, starts),
    )


def compute_difference(first: PositionEstimate, second: PositionEstimate) -> tuple[Array, Array]:
    """Return the displacement, and its covariance for a stationary target. Shared errors cancel, so
    it is much smaller than either estimate's covariance."""
    shared = np.exp(-np.abs(second.stamp - first.stamp)[..., None] / CORRELATION_SECONDS)[
        ..., None, :
    ]
    a, b = first.effects, second.effects
    across = (a * shared) @ b.swapaxes(-1, -2)
    correlated = a @ a.swapaxes(-1, -2) + b @ b.swapaxes(-1, -2) - across - across.swapaxes(-1, -2)
    noise = (first.noise + second.noise + 2 * _JITTER**2)[..., None, None]
    return (second.point - first.point)[..., :2], correlated + noise * IDENTITY_2D


def compute_mahalanobis_squared(step: Array, covariance: Array) -> Array:
    """Return the squared Mahalanobis length of `step`."""
    x, y, c = step[..., 0], step[..., 1], covariance
    return np.asarray(
        (c[..., 1, 1] * x * x - 2 * c[..., 0, 1] * x * y + c[..., 0, 0] * y * y)
        / compute_determinant(c)
    )


def compute_determinant(c: Array) -> Array:
    return np.asarray(c[..., 0, 0] * c[..., 1, 1] - c[..., 0, 1] ** 2)


class Trajectory:
    """Position estimates in stamp order."""

    def __init__(self, estimates: PositionEstimate, mean: PositionEstimate, extent: float) -> None:
        """`mean` includes any outliers. `extent` is the diagonal of the points' bounding box."""
        self.estimates = estimates
        self.mean = self.latest = mean  # a moving target's `latest` is its last estimate
        self.moving = False
        if extent > _MIN_MOVE:
            self._detect_motion()

    @staticmethod
    def _split_estimates(estimates: PositionEstimate, bounds: Array) -> list["Trajectory"]:
        """Return a trajectory for the rows between each two `bounds`, which must be increasing."""
        means, points, starts = _compute_means(estimates, bounds), estimates.point, bounds[:-1]
        spans = np.maximum.reduceat(points, starts) - np.minimum.reduceat(points, starts)
        extents = np.hypot(spans[:, 0], spans[:, 1]).tolist()
        return [
            Trajectory(
                estimates.select_rows(slice(*rows)), means.select_rows(index), extents[index]
            )
            for index, rows in enumerate(pairwise(bounds.tolist()))
        ]

    @staticmethod
    def from_tracks(tracks: Sequence[Sequence[Sightline]]) -> list["Trajectory | None"]:
        """None for a track that has no ground position."""
        if not any(tracks):
            return [None] * len(tracks)
        views, rays, planes = zip(*chain(*tracks), strict=True)
        ground = project_rays(views, np.array(rays), np.array(planes))
        positions = PositionEstimate(np.array([view.stamp for view in views]), *ground[:3])
        valid_rows = np.flatnonzero(np.isfinite(ground.noise))
        bounds = valid_rows.searchsorted([0, *accumulate(map(len, tracks))]).tolist()
        distinct_bounds = np.array(list(dict.fromkeys(bounds)))
        paths = iter(
            Trajectory._split_estimates(positions.select_rows(valid_rows), distinct_bounds)
        )
        return [next(paths) if end > start else None for start, end in pairwise(bounds)]

    @staticmethod
    def concatenate(paths: Sequence["Trajectory"], limit: int = 24) -> "Trajectory":
        if len(paths) == 1:
            return paths[0]
        positions = PositionEstimate(
            *map(np.concatenate, zip(*(path.estimates for path in paths), strict=True))
        )
        order = np.argsort(positions.stamp, kind="stable")
        spread = np.linspace(0, len(order) - 1, min(len(order), limit)).round().astype(int)
        bounds = np.array([0, len(spread)])
        return Trajectory._split_estimates(positions.select_rows(order[spread]), bounds)[0]

    def _detect_motion(self) -> None:
        """Set `moving` and `latest`, and exclude outliers from `mean`."""
        step, covariance = compute_difference(
            self.estimates.select_rows(np.s_[:, None]), self.estimates
        )
        is_apart = compute_mahalanobis_squared(step, covariance) > _MOVED
        is_apart &= (step**2).sum(2) > _MIN_MOVE**2
        if not is_apart.any():
            return
        rows = np.flatnonzero(~_find_outliers(is_apart))
        means = _compute_means(self.estimates.select_rows(rows), np.array([0, len(rows)]))
        self.moving, self.mean = bool(is_apart[rows][:, rows].any()), means.select_rows(0)
        self.latest = self.estimates.select_rows(int(rows[-1])) if self.moving else self.mean

    def find_nearest(self, stamp: float) -> tuple[PositionEstimate, Array]:
        """The position that is nearest in time, and the velocity around then."""
        order = np.argsort(np.abs(self.estimates.stamp - stamp), kind="stable")[:5]
        stamps, points = self.estimates.stamp[order], self.estimates.point[order, :2]
        offsets = stamps - stamps.mean()
        spread = float(offsets @ offsets)
        velocity = (
            offsets @ points / spread
            if self.moving and not math.isclose(spread, 0)
            else np.zeros(2)
        )
        return self.estimates.select_rows(int(order[0])), velocity


def _find_outliers(is_apart: Array) -> Array:
    """A position that is far from both its neighbours, which agree, is a telemetry error.
    `is_apart` is (N, N): whether two positions are too far apart for a stationary target."""
    is_outlier, is_step = np.zeros(len(is_apart), bool), is_apart.diagonal(1)
    is_outlier[1:-1] = is_step[:-1] & is_step[1:] & ~is_apart.diagonal(2)
    if len(is_apart) > 3:
        for end, inner in ((0, slice(1, None)), (-1, slice(None, -1))):
            is_outlier[end] = is_apart[end, inner].all() and not is_apart[inner, inner].any()
    return is_outlier
