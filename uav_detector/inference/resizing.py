"""Fitting a frame to the network."""

import math

import cv2

from uav_detector.core.arrays import Array
from uav_detector.core.card import STRIDE
from uav_detector.imaging.limits import MAX_PIXELS

# Enlarging brings a low-resolution camera's targets toward the sizes seen in training, up to a
# point.
_MAX_ENLARGEMENT = 2.0
# How many times the working size a frame must be before it is tiled.
_TILED_ABOVE = {"auto": 1.6, "always": 1.0, "never": float("inf")}


def is_tiled(shape: tuple[int, ...], size: int, tiling: str) -> bool:
    return max(shape[:2]) > _TILED_ABOVE[tiling] * size


def compute_working_scale(shape: tuple[int, ...], size: int, tiling: str = "auto") -> float:
    """The scale at which the network sees a frame's small objects, in flight and in training."""
    if is_tiled(shape, size, tiling):
        return 1.0
    return min(size / max(shape[:2]), _MAX_ENLARGEMENT)


def scale_to_ground_resolution(
    shape: tuple[int, ...], size: int, resolution: float, target_resolution: float
) -> float:
    """The scale that takes a frame from `resolution` to `target_resolution`, both in metres per
    pixel. It is never below the scale that makes the long side `size`."""
    max_scale = min(_MAX_ENLARGEMENT, math.sqrt(MAX_PIXELS / math.prod(shape[:2])))
    return min(max(resolution / target_resolution, size / max(shape[:2])), max_scale)


def pad_to_stride(image: Array) -> Array:
    """Return contiguous (H, W, C), padded right and below only as far as the strides need."""
    below, right = -image.shape[0] % STRIDE, -image.shape[1] % STRIDE
    if below or right or not image.flags.c_contiguous:
        # A fixed grey would draw an edge beside a dark or bright frame, and its corner looks like a
        # vehicle's.
        tone = cv2.mean(image[::8])
        image = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=tone)
    return image.reshape(*image.shape[:2], -1)
