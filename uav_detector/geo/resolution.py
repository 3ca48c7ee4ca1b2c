"""The ground resolution of a frame, which lets a model scale it.

Too small a value shrinks people below the size that a model detects. So a frame is shrunk by
the coarsest value in view, and the estimate is None if the metadata is incomplete or implausible.
"""

import math
from typing import NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.capture import CaptureMetadata

# In metres. Near take-off level, any drop of the terrain multiplies the true height.
_MIN_HEIGHT, _MAX_HEIGHT = 10.0, 3000.0
# In degrees on the diagonal. A wider one is a fisheye, or a focal length that is not 35 mm.
_MIN_FIELD_OF_VIEW, _MAX_FIELD_OF_VIEW = 4.0, 120.0
_MAX_ASPECT_RATIO = 1.95  # a wider image is a stitched panorama
_MIN_DEPRESSION_DEGREES = 10.0  # a flatter ray counts as the horizon


class ResolutionRange(NamedTuple):
    """Metres of ground per pixel, at the nearest and at the farthest corner of a frame."""

    finest: float
    coarsest: float

    def clamp_target(self, target: float | None) -> float:
        """Return the value to scale the frame by. It is shrunk only if all of it is finer than
        `target`, and enlarged only if all of it is coarser."""
        return min(max(target or math.inf, self.finest), self.coarsest)


def estimate_resolution_range(
    capture: CaptureMetadata, camera_model: CameraModel, ground_height: float = 0.0
) -> ResolutionRange | None:
    """`ground_height` is the height of the lowest ground in view above take-off, in metres."""
    if capture.height is None or capture.pitch is None or not abs(capture.pitch) <= 180:
        return None
    # Cameras differ on whether their focal length already includes the digital zoom.
    if capture.is_zoomed or not _is_plausible_camera(camera_model):
        return None
    height = capture.height - ground_height
    if not _MIN_HEIGHT <= height <= _MAX_HEIGHT:
        return None
    # Each corner, and its neighbours one pixel right and down: (4, 3, 2).
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (camera_model.width, camera_model.height)
    pixels = corners[:, None] + np.array([[0, 0], [1, 0], [0, 1]])
    rays = compute_world_rays(capture, camera_model, pixels.reshape(-1, 2)).reshape(4, 3, 3)
    descent = -rays[..., 2:]
    if not (descent >= math.sin(math.radians(_MIN_DEPRESSION_DEGREES))).all():
        return None
    points = max(height, capture.measured_height or 0) * rays[..., :2] / descent
    jacobians = points[:, 1:] - points[:, :1]
    resolutions = np.linalg.svd(jacobians, compute_uv=False).max(1)
    return ResolutionRange(float(resolutions.min()), float(resolutions.max()))


def compute_world_rays(capture: CaptureMetadata, camera_model: CameraModel, pixels: Array) -> Array:
    """(N, 3) unit vectors, east, north and up, through (N, 2) pixels."""
    rays = capture.get_attitude().apply(camera_model.compute_rays(pixels))
    return np.asarray(rays / np.linalg.norm(rays, axis=1, keepdims=True))


def _is_plausible_camera(camera_model: CameraModel) -> bool:
    size = (camera_model.width, camera_model.height)
    field_of_view = camera_model.diagonal_field_of_view
    is_panorama = max(size) > _MAX_ASPECT_RATIO * min(size)
    return _MIN_FIELD_OF_VIEW <= field_of_view <= _MAX_FIELD_OF_VIEW and not is_panorama
