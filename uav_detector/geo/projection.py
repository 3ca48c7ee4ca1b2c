"""Where rays meet the ground, and how each source of error moves them there."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.views import Column, View

# Below this incidence angle, one degree of tilt moves a point by a tenth of its range.
MIN_INCIDENCE_DEGREES = 10.0
MIN_HEIGHT = 1.0
# The columns of `effects`, and their correlation times.
POSITION, HEIGHT, ATTITUDE, DELAY, AMBIGUITY = slice(0, 2), 2, slice(3, 6), 6, 7
CORRELATION_SECONDS = np.array([120.0, 120, 30, 20, 20, 60, 1000, math.inf])
_MIN_INCIDENCE_SINE = math.sin(math.radians(MIN_INCIDENCE_DEGREES))
_LINE_RADIUS_95 = 1.96  # in standard deviations
IDENTITY_2D = np.eye(2)
# Maps an offset to the flattened (3, 3) matrix of its displacements per radian about each axis.
_ROTATION_JACOBIAN = np.cross(np.eye(3), np.eye(3)[:, None]).swapaxes(1, 2).reshape(3, 9)
_NO_ROTATION = np.full((3, 3), np.nan)


class GroundPoints(NamedTuple):
    """A ray that misses the ground has NaN rows."""

    points: Array  # (N, 3) in the world frame
    effects: Array  # (N, 2, 8): the shift per standard deviation of each correlated error
    noise: Array  # (N,): the variance of the independent per-frame noise
    ranges: Array  # (N,)

    @property
    def covariances(self) -> Array:
        return compute_covariances(self.effects, self.noise)


def compute_covariances(effects: Array, noise: Array) -> Array:
    """(N, 2, 2), from the fields of `GroundPoints`."""
    return np.asarray(effects @ effects.transpose(0, 2, 1) + noise[:, None, None] * IDENTITY_2D)


def project_rays(views: Sequence[View], rays: Array, planes: Array) -> GroundPoints:
    """For (N, 3) rays in their cameras' axes, and the terrain's plane for each. There is one view
    for all, or one for each."""
    view_indices: dict[View, int] = {}
    indices = np.array([view_indices.setdefault(view, len(view_indices)) for view in views])
    rows, alternatives = zip(*(view.get_geometry() for view in view_indices), strict=True)
    geometry = np.array(rows)[indices]
    planes = planes + geometry[:, Column.GROUND_PLANE]
    for view, index in view_indices.items():
        # A ray meets the terrain elsewhere once its view's hypothesis has changed.
        if view.hypothesis != view.initial_hypothesis:
            is_in_view = np.broadcast_to(indices == index, len(rays))
            planes[is_in_view] = view.find_terrain_planes(rays[is_in_view])
            planes[is_in_view] += rows[index][Column.GROUND_PLANE]

    camera_rays, rays = rays, _apply_matrices(geometry[:, Column.ROTATION].reshape(-1, 3, 3), rays)
    cameras, normals = geometry[:, Column.POSITION], np.ones_like(planes)
    normals[:, :2] = -planes[:, 1:]
    heights, descent = _dot_rows(normals, cameras) - planes[:, 0], -_dot_rows(normals, rays)
    lengths = np.sqrt(_dot_rows(rays, rays))
    min_descent = _MIN_INCIDENCE_SINE * lengths
    is_usable = descent >= min_descent * np.sqrt(_dot_rows(normals, normals))
    is_usable &= (heights >= MIN_HEIGHT) & (geometry[:, Column.IS_TRUSTED] > 0)
    descent[~is_usable] = np.nan
    offsets, stretch = rays * (heights / descent)[:, None], lengths / descent
    points, ranges = cameras + offsets, heights * stretch

    # Project each displacement along the ray, back onto the ground plane.
    projectors = rays[:, :2, None] * (normals / descent[:, None])[:, None] + np.eye(2, 3)
    effects = projectors @ _compute_displacements(geometry, offsets, points, heights)
    noise = (ranges * geometry[:, Column.ANGULAR_NOISE]) ** 2 * stretch
    projected = GroundPoints(
        points, effects, noise + geometry[:, Column.POSITION_NOISE] ** 2, ranges
    )
    if any(alternatives):
        shifts = np.zeros((len(rays), 2))  # to the farthest position under another hypothesis
        for rotations in zip_longest(*alternatives, fillvalue=_NO_ROTATION):
            other_rays = _apply_matrices(np.array(rotations)[indices], camera_rays)
            other_descent = np.maximum(-_dot_rows(normals, other_rays), min_descent)
            other = other_rays[:, :2] * (heights / other_descent)[:, None] - offsets[:, :2]
            is_larger = _dot_rows(other, other) > _dot_rows(shifts, shifts)
            np.copyto(shifts, other, where=is_larger[:, None])
        effects[..., AMBIGUITY] = _scale_to_cover(shifts, projected.covariances)
    return projected


def _dot_rows(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", first, second))


def _apply_matrices(matrices: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("ijk,ik->ij", matrices, vectors))


def _compute_displacements(geometry: Array, offsets: Array, points: Array, heights: Array) -> Array:
    """(N, 3, 8): how far one standard deviation of each error moves the end of each ray."""
    displacements = np.zeros((len(offsets), 3, len(CORRELATION_SECONDS)))
    displacements[:, 0, 0] = displacements[:, 1, 1] = geometry[:, Column.POSITION_ERROR]
    jacobians = (offsets @ _ROTATION_JACOBIAN).reshape(-1, 3, 3)
    displacements[..., ATTITUDE] = jacobians * geometry[:, None, Column.ATTITUDE_ERRORS]
    displacements[..., DELAY] = geometry[:, Column.DELAY_SHIFT] + _apply_matrices(
        jacobians, geometry[:, Column.DELAY_ROTATION]
    )
    design = np.ones_like(points)
    design[:, 1:] = points[:, :2] - geometry[:, Column.GROUND_CENTRE]
    covariances = geometry[:, Column.GROUND_COVARIANCE].reshape(-1, 3, 3)
    displacements[:, 2, HEIGHT] = np.sqrt(
        _dot_rows(design, _apply_matrices(covariances, design))
        + geometry[:, Column.MIN_HEIGHT_ERROR] ** 2
        + (geometry[:, Column.SCALE_ERROR] * heights) ** 2
    )
    return displacements


def _scale_to_cover(shifts: Array, covariances: Array) -> Array:
    """Return the standard deviations, as vectors, at which the 95% radius also holds 95% of the
    positions under the shifted hypothesis."""
    distances, radii = np.hypot(*shifts.T), compute_radii_95(covariances)
    # The first term is exact for a short shift. The second gives a radius of distance + radius.
    sigmas = np.minimum(distances, (distances + radii) / _LINE_RADIUS_95)
    return np.asarray(shifts * (sigmas / np.maximum(distances, 1e-9))[:, None])


def compute_radii_95(covariance: Array) -> Array:
    """The radius of the circle that holds 95% of each Gaussian, to within 1%."""
    middle = (covariance[:, 0, 0] + covariance[:, 1, 1]) / 2
    spread = np.hypot(covariance[:, 0, 0] - middle, covariance[:, 0, 1])
    major, minor = np.sqrt(middle + spread), np.sqrt(np.maximum(middle - spread, 0))
    # 1.96 for a line and 2.45 for a circle; the cube fits the ellipses between.
    return np.asarray(major * (_LINE_RADIUS_95 + 0.488 * (minor / np.maximum(major, 1e-12)) ** 2.8))
