"""The camera model: intrinsics, distortion and pixel rays."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.problems import Cause, NoPositionError

_MAX_OFF_CENTRE = 0.15
_FISHEYE = ("equidistant", "fisheye")
_PINHOLE = ("", "plumb_bob", "rational_polynomial")


@dataclass(frozen=True, eq=False)
class CameraModel:
    width: int  # of the frames that `matrix` is for; 0 if unknown
    height: int
    matrix: Array
    distortion: Array = field(default_factory=lambda: np.zeros(0))
    model: str = "plumb_bob"
    is_cropped: bool = False

    @staticmethod
    def from_field_of_view(width: int, height: int, horizontal_degrees: float) -> "CameraModel":
        focal = width / 2 / math.tan(math.radians(horizontal_degrees) / 2)
        return CameraModel.from_focal_length(width, height, focal)

    @staticmethod
    def from_focal_length(width: int, height: int, pixels: float) -> "CameraModel":
        return CameraModel(
            width, height, np.array([[pixels, 0, width / 2], [0, pixels, height / 2], [0, 0, 1]])
        )

    @property
    def diagonal_field_of_view(self) -> float:
        """In degrees, ignoring distortion."""
        half_diagonal = math.hypot(self.width, self.height) / 2
        return 2 * math.degrees(math.atan2(half_diagonal, self.matrix[0, 0]))

    def resize(self, width: int, height: int, zoom: float = 1.0) -> "CameraModel":
        """Return the model for the image scaled to `width` times `zoom`, and cropped centrally."""
        scale = zoom * width / self.width
        matrix = np.diag([scale, scale, 1]) @ self.matrix
        matrix[:2, 2] += (width - scale * self.width) / 2, (height - scale * self.height) / 2
        return CameraModel(width, height, matrix, self.distortion, self.model)

    @property
    def is_calibrated(self) -> bool:
        # An uncalibrated driver leaves the matrix zero, or sometimes the identity.
        return bool(
            (np.abs(self.matrix) < 1e9).all()
            and (np.abs(self.distortion) < 1e9).all()
            and min(self.matrix[0, 0], self.matrix[1, 1]) > 1
        )

    def scale_to_frame(self, width: int, height: int) -> "CameraModel":
        """Return the intrinsics for a stream that was resized after calibration."""
        centre = self.matrix[:2, 2] / (self.width or width, self.height or height)
        if not self.is_cropped and np.abs(centre - 0.5).max() > _MAX_OFF_CENTRE:
            raise NoPositionError(
                Cause.WRONG_INTRINSICS,
                "CameraInfo's centre is far from the image's, so it is for another size: "
                "calibrate the camera, or give field_of_view",
            )
        if (width, height) == (self.width, self.height) or not (self.width and self.height):
            return self
        across, down = width / self.width, height / self.height
        if not math.isclose(across, down, rel_tol=0.01):
            raise NoPositionError(
                Cause.WRONG_INTRINSICS,
                f"CameraInfo is for {self.width} x {self.height}, "
                f"and frames are {width} x {height}",
            )
        matrix = np.diag([across, down, 1]) @ self.matrix
        return CameraModel(width, height, matrix, self.distortion, self.model)

    def compute_rays(self, pixels: Array) -> Array:
        """(N, 2) pixels to (N, 3) rays: x forward, y left, z up. NaN where the lens model folds."""
        focal, centre = self.matrix.diagonal()[:2], self.matrix[:2, 2]
        points = (pixels - centre) / focal
        if self.model in _FISHEYE or self.distortion.any():
            points = self._undistort_points(points, tolerance=0.5 / focal[0])
        return np.concatenate([np.ones((len(points), 1)), -points], 1)

    def _undistort_points(self, points: Array, tolerance: float) -> Array:
        fisheye = self.model in _FISHEYE
        counts = (4,) if fisheye else (4, 5, 8, 12, 14) if self.model in _PINHOLE else ()
        if len(self.distortion) not in counts:
            raise NoPositionError(
                Cause.WRONG_INTRINSICS,
                f"the distortion model '{self.model}' with {len(self.distortion)} terms is unknown",
            )
        camera_model, zero = (np.eye(3), self.distortion), np.zeros(3)
        if fisheye:
            guess = cv2.fisheye.undistortPoints(points[:, None], *camera_model).reshape(-1, 2)
        else:
            guess = cv2.undistortPoints(points[:, None], *camera_model).reshape(-1, 2)
        project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
        # OpenCV stops after five iterations, which leaves pixels of error in a wide lens's corners.
        for _ in range(30):
            rays = np.column_stack([guess, np.ones(len(guess))])[:, None]
            error = points - project(rays, zero, zero, *camera_model)[0].reshape(-1, 2)
            if np.abs(error).max() < tolerance / 10:
                break
            guess = (guess + error).clip(-100, 100)
        return np.where(np.abs(error).max(1, keepdims=True) < tolerance, guess, np.nan)
