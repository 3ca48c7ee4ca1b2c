"""The probability of detecting a person in each ground cell, from the views that cover it."""

import math

import cv2
import numpy as np

from uav_detector.candidates.coverage_views import CoverageView
from uav_detector.core.arrays import Array
from uav_detector.core.card import RecallCurve

BODY_LENGTH, BODY_WIDTH = 1.7, 0.5  # metres
# A look at a cell is independent of the last if the camera, the direction or the pass differs.
INDEPENDENT_DEGREES, INDEPENDENT_SECONDS, MAX_LOOK_COUNT = 15.0, 30.0, 8


def compute_look_recall(curve: RecallCurve, resolution: Array, sine_off_nadir: Array) -> Array:
    """The recall in one frame at `resolution` metres per pixel: the mean for a standing person,
    and one who lies along or across the line of sight. Each is foreshortened differently."""
    cosine = np.sqrt(1 - sine_off_nadir**2)
    standing = BODY_LENGTH * sine_off_nadir + BODY_WIDTH * cosine
    along = BODY_LENGTH * cosine + BODY_WIDTH * sine_off_nadir
    # Nothing is measured below the first length, so the recall falls to 0 at half of it.
    lengths, recalls = (curve.lengths[0] / 2, *curve.lengths), (0, *curve.recalls)
    standing, along, across = (
        np.interp(np.minimum(metres, BODY_LENGTH) / resolution, lengths, recalls)
        for metres in (standing, along, BODY_LENGTH)
    )
    return np.asarray(standing / 2 + (along + across) / 4)


class LookGrid:
    """Accumulates the views of one site, which must be added in time order for each camera. Rows
    run along y, and all lengths are in metres."""

    def __init__(self, corner: Array, shape: tuple[int, int], cell_size: float) -> None:
        self.corner, self.cell_size = corner, cell_size
        self.is_seen = np.zeros(shape, bool)
        self.is_unknown = np.zeros(shape, bool)  # seen by a model without a recall curve
        self.look_counts = np.zeros(shape, np.int16)  # by models with a recall curve
        self._best_recalls, self._recall_sums = np.zeros((2, *shape), np.float32)
        self._look_recalls = np.zeros(shape, np.float32)  # the best in the current look
        self._directions = np.zeros((3, *shape), np.float32)  # at the start of the current look
        self._stamps = np.full(shape, -np.inf)
        self._camera, self._correlation = 0, 0.0

    def add_view(self, view: CoverageView, footprint: Array, camera_position: Array) -> None:
        outline = (footprint - self.corner) / self.cell_size - 0.5
        (left, top), (right, bottom) = outline.min(0).astype(int), outline.max(0).astype(int) + 2
        window = np.s_[top:bottom, left:right]
        mask = np.zeros(self.is_seen[window].shape, np.uint8)
        cv2.fillPoly(mask, [(outline - (left, top)).round().astype(np.int32)], (1,))
        self.is_seen[window] |= mask > 0
        if (curve := view.recall_curve) is None:
            self.is_unknown[window] |= mask > 0
            return
        if view.camera != self._camera:
            self._camera, self._stamps[:] = view.camera, -np.inf
        self._correlation = max(self._correlation, curve.correlation)
        rows, columns = np.argwhere(mask).T
        rows, columns = rows + top, columns + left
        x, y = self.corner + 0.5 * self.cell_size - camera_position
        offsets = np.array(
            [x + columns * self.cell_size, y + rows * self.cell_size, 0 * rows + view.height]
        )
        ranges = np.linalg.norm(offsets, axis=0)
        directions = offsets / ranges
        sines = np.hypot(*directions[:2]).clip(0, 1)
        recalls = compute_look_recall(curve, ranges / view.focal_length, sines)
        kept = recalls > 0
        self._add_looks(rows[kept], columns[kept], recalls[kept], directions[:, kept], view.stamp)

    def _add_looks(
        self, rows: Array, columns: Array, recalls: Array, directions: Array, stamp: float
    ) -> None:
        cells = (rows, columns)
        cosines = (self._directions[:, rows, columns] * directions).sum(0)
        is_new = cosines < math.cos(math.radians(INDEPENDENT_DEGREES))
        is_new |= np.abs(stamp - self._stamps[cells]) > INDEPENDENT_SECONDS
        previous = self._look_recalls[cells] * ~is_new
        self._look_recalls[cells] = current = np.maximum(previous, recalls)
        self._recall_sums[cells] += current - previous
        self._best_recalls[cells] = np.maximum(self._best_recalls[cells], recalls)
        self.look_counts[cells] += is_new
        self._directions[:, rows[is_new], columns[is_new]] = directions[:, is_new]
        self._stamps[cells] = stamp

    def compute_probabilities(self) -> Array:
        """A person who was missed once is likely to be missed again, so each further look counts
        for less. The weights are those of a beta-binomial with the curve's correlation."""
        counts, correlation = self.look_counts, self._correlation
        other_recalls = (self._recall_sums - self._best_recalls) / np.maximum(counts - 1, 1)
        miss_probabilities = 1 - self._best_recalls
        for index in range(1, min(int(counts.max()), MAX_LOOK_COUNT)):
            weight = (1 - correlation) / (1 - correlation + index * correlation)
            miss_probabilities *= 1 - weight * other_recalls * (counts > index)
        return np.asarray(1 - miss_probabilities)
