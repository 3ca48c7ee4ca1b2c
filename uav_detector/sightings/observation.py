"""One frame's tracked detections, with the data that a sighting needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array, Integers
from uav_detector.core.classes import get_person_mask
from uav_detector.core.detections import Detections
from uav_detector.geo.geolocator import GroundProjection
from uav_detector.geo.views import View
from uav_detector.sightings.size_prior import MAX_PERSON_SIZE

_EDGE_PIXELS = 4  # a box that ends this near the frame's edge may be truncated


class Sightline(NamedTuple):
    """The input to `project_rays`, kept so that later corrections apply."""

    view: View
    ray: Array
    plane: Array

    @staticmethod
    def from_projection(projection: GroundProjection, row: int) -> "Sightline":
        return Sightline(projection.view, projection.rays[row], projection.planes[row])


class ObservedFrame(NamedTuple):
    stamp: float  # on the pose's clock
    image: Array
    detections: Detections
    class_names: Sequence[str]
    track_ids: Integers  # one for each detection; unique within a camera
    live_ids: set[int]  # the tracks that may yet be seen again
    projection: GroundProjection | None = None  # with a row for each detection
    linked: bool = True  # the tracks are reliably associated with the previous frame
    is_photo: bool = False  # it is not part of a video, so it shows no motion
    file: str = ""
    number: int = 0  # its index in `file`, or in its camera's stream

    def measure_lengths(self) -> Array:
        """Each box's long side on the ground, in metres. NaN if it is unlocated, or truncated
        unless its visible part is already too long for a person's."""
        boxes, (height, width) = self.detections.boxes, self.image.shape[:2]
        if self.projection is None:
            return np.full(len(boxes), np.nan)
        left, top, right, bottom = boxes.T
        is_truncated = np.minimum(left, top) < _EDGE_PIXELS
        is_truncated |= (right > width - _EDGE_PIXELS) | (bottom > height - _EDGE_PIXELS)
        lengths = geometry.compute_lengths(boxes) * self.projection.ranges_per_pixel
        is_person = get_person_mask(self.class_names)[self.detections.class_ids]
        is_truncated &= ~(is_person & (lengths > MAX_PERSON_SIZE))
        return np.where(is_truncated, np.nan, lengths)
