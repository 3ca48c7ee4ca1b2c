"""Block adjustment of a survey's overlapping photos.

Tag errors offset neighbouring strips by metres, which would duplicate sightings. In complex numbers
a photo maps its view to the ground as `position + gain * view`, so the problem is linear.
"""

import sqlite3
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from uav_detector.core.arrays import Array
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.refinement import overlap
from uav_detector.geo.views import Adjustment

_NEIGHBOURS, _POINTS_PER_TIE = 3, 6
# Standard deviations: tagged position and tie point in metres, and relative gain.
_POSITION_ERROR, _TIE_ERROR, _GAIN_ERROR = 2.0, 0.6, 0.1


class _Member(NamedTuple):
    capture: CaptureMetadata
    camera_model: CameraModel
    position: Array


class PhotoBlock:
    def __init__(self) -> None:
        self._members: list[_Member] = []
        self._view_centres: list[complex] = []  # of their views, on the ground
        self._heights: list[list[float]] = []  # as the photos before and after each one show it
        self._ties: list[tuple[int, int, Array, Array]] = []
        self._features = sqlite3.connect("")  # on disk
        self._features.execute("CREATE TABLE photos (row INTEGER PRIMARY KEY, pixels, descriptors)")

    def add_photo(
        self,
        capture: CaptureMetadata,
        camera_model: CameraModel,
        position: Array,
        features: overlap.Features,
        behind: overlap.Overlap | None,
    ) -> None:
        """`behind` is its overlap with the photo that was added last."""
        row, member = len(self._members), _Member(capture, camera_model, position)
        if features.descriptors is None or position[2] < 1:
            return
        view = _project_pixels(
            member,
            np.array([[camera_model.width / 2, camera_model.height / 2], [0, camera_model.height]]),
        )
        view_centre, reach = (
            complex(*position[:2]) + position[2] * view[0],
            position[2] * abs(view[1] - view[0]),
        )
        distances = np.abs(np.array(self._view_centres[:-2], complex) - view_centre)
        overlaps = {row - 1: behind} if row else {}
        for other in np.argsort(distances)[:_NEIGHBOURS].tolist():
            if distances[other] < 1.4 * reach:
                neighbour = self._members[other]
                pair = (
                    [self._load_features(other), features],
                    [neighbour.capture, capture],
                    [neighbour.camera_model, camera_model],
                )
                overlaps[other] = overlap.match_photos(*pair, position - neighbour.position)
        for other, match in overlaps.items():
            if match:
                rows = np.linspace(0, len(match.matches[0]) - 1, _POINTS_PER_TIE).astype(int)
                other_pixels, new_pixels = (pixels[rows] for pixels in match.matches)
                self._ties.append(
                    (
                        other,
                        row,
                        _project_pixels(self._members[other], other_pixels),
                        _project_pixels(member, new_pixels),
                    )
                )
        self._heights.append([])
        for samples, height in zip(
            self._heights[-2:], (row and behind and behind.heights) or (), strict=False
        ):
            samples.append(height)
        self._members.append(member)
        self._view_centres.append(view_centre)
        stored = (row, features.pixels.tobytes(), features.descriptors.tobytes())
        self._features.execute("INSERT INTO photos VALUES (?, ?, ?)", stored)

    def solve_adjustments(self) -> dict[float, Adjustment]:
        """Return the adjustments by capture time, for photos that have tie points."""
        self._features.close()
        if not self._ties:
            return {}
        count, positions = (
            len(self._members),
            np.array([member.position for member in self._members]),
        )
        # The tags' height is above take-off, and the ground may be anywhere.
        positions[:, 2] = [
            np.mean(measured or z)
            for measured, z in zip(self._heights, positions[:, 2], strict=True)
        ]
        tagged = np.r_[positions[:, :2] @ (1, 1j), positions[:, 2]]
        prior = np.r_[np.full(count, _POSITION_ERROR), _GAIN_ERROR * positions[:, 2]] ** -2.0
        first, second, first_points, second_points = map(np.array, zip(*self._ties, strict=True))
        first, second = (np.repeat(indices, _POINTS_PER_TIE) for indices in (first, second))
        ones = np.ones(len(first))
        values = np.r_[ones, -ones, first_points.ravel(), -second_points.ravel()]
        columns = np.r_[first, second, count + first, count + second]
        design = sparse.csr_matrix(
            (values, (np.tile(np.arange(len(ones)), 4), columns)), (len(ones), 2 * count)
        )
        # Iteratively reweighted least squares suppresses treetops and false matches.
        solution = tagged
        for tolerance in (8.0, 3.0, 1.5, 1.0):
            weights = _TIE_ERROR**-2 / (1 + np.abs(design @ solution / tolerance) ** 2) ** 2
            normal = design.conj().T @ sparse.diags(weights) @ design + sparse.diags(prior)
            solution = spsolve(normal.tocsc(), prior * tagged)
        shifts, gains = solution[:count] - tagged[:count], solution[count:]
        return {
            self._members[row].capture.seconds: Adjustment(
                np.array([shifts[row].real, shifts[row].imag, 0]),
                float(np.angle(gains[row])),
                abs(gains[row]),
            )
            for row in {*first.tolist(), *second.tolist()}
        }

    def _load_features(self, row: int) -> overlap.Features:
        query = "SELECT pixels, descriptors FROM photos WHERE row = ?"
        pixels, descriptors = self._features.execute(query, (row,)).fetchone()
        points = np.frombuffer(pixels).reshape(-1, 2)
        return overlap.Features(
            points, np.frombuffer(descriptors, np.uint8).reshape(len(points), -1)
        )


def _project_pixels(member: _Member, pixels: Array) -> Array:
    """Return east and north ground offsets, in units of the camera's height."""
    rays = member.capture.get_attitude().apply(member.camera_model.compute_rays(pixels))
    return np.asarray(rays[:, :2] @ (1, 1j) / np.maximum(-rays[:, 2], 0.25))
