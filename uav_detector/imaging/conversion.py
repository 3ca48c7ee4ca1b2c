"""From any accepted array to the 8-bit grey or BGR that a model takes."""

from collections.abc import Callable

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.errors import FrameError
from uav_detector.imaging.limits import check_size
from uav_detector.imaging.palettes import restore_thermal_image
from uav_detector.imaging.thermal import RawFrame, TemporalAgc


def to_8_bit(
    image: Array,
    channels: int,
    black_hot: bool = False,
    agc: TemporalAgc | None = None,
    advise: Callable[[str], None] = lambda _: None,
) -> Array:
    """Return uint8 (H, W) or BGR (H, W, 3), white-hot, for a model with `channels` inputs."""
    image = _validate_image(image)
    if image.dtype != np.uint8:
        if image.ndim == 3 and channels == 3:
            image = _scale_colour_to_8_bit(image)
        else:
            raw = RawFrame(image if image.ndim == 2 else image.mean(2, dtype=np.float32), black_hot)
            return raw.to_8_bit(agc.update(raw.window) if agc else raw.window)
    elif channels == 1:
        image, advice = restore_thermal_image(image)
        if advice:
            advise(advice)
    return cv2.bitwise_not(image) if black_hot else image


def to_model_input(image: Array, channels: int) -> Array:
    """Return uint8 (H, W) for one channel, or (H, W, 3) for three."""
    return convert_channels(to_8_bit(image, channels), channels)


def convert_channels(image: Array, channels: int) -> Array:
    if image.ndim == 3 and channels == 1:
        return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    if image.ndim == 2 and channels == 3:
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    return image


def _validate_image(image: object) -> Array:
    if not isinstance(image, np.ndarray):
        raise FrameError(f"a frame must be a numpy array, not {type(image).__name__}")
    if image.ndim != 2 and not (image.ndim == 3 and image.shape[2] in (1, 3, 4)):
        raise FrameError(f"a frame must be H x W or H x W x 3, not {image.shape}")
    if image.dtype.kind not in "uif":
        raise FrameError(f"a frame must hold uint8, uint16 or float32, not {image.dtype}")
    check_size(image.shape[1], image.shape[0])
    if image.ndim == 3:
        image = image[..., 0] if image.shape[2] == 1 else image[..., :3]
    return np.ascontiguousarray(image, image.dtype.newbyteorder("="))


def _scale_colour_to_8_bit(image: Array) -> Array:
    """Scale by the depth in use: cameras put 10, 12 or 14 bits in 16, and floats end at 1 or
    255."""
    values = np.nan_to_num(image.astype(np.float32), copy=False, posinf=0).clip(0)
    peak = float(np.quantile(values[::4, ::4], 0.999))
    depths = (1.0, 255.0, 1023.0, 4095.0, 16383.0, 65535.0)
    full = next((depth for depth in depths if peak <= depth * 1.001), peak)
    return cv2.convertScaleAbs(values, alpha=255 / full)
