"""The colour of the subject's clothing, and the pixels that match it in sun or shade."""

import re
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ImageColor

from uav_detector.core.arrays import Array
from uav_detector.core.errors import SettingError, UavDetectorError
from uav_detector.imaging.conversion import to_model_input
from uav_detector.imaging.files import read_image

# Hue is in OpenCV's units of 2 degrees; saturation and value are from 0 to 255.
_HUE_PERIOD, _HUE_TOLERANCE = 180, 10
_MIN_SATURATION = 50  # below this, a colour is white, grey or black
_MIN_VALUE = 40  # below this, a hue is noise
_VALUE_TOLERANCE = 55
_SAMPLE_SIDE = 64
# CSS defines these as pure primaries, whose hue differs from that of dyed cloth.
_CLOTHING_COLOURS = {"blue": "#1e50c8", "orange": "#ff7814", "pink": "#f064aa", "purple": "#7832a0"}


class TargetColour(NamedTuple):
    hue: int
    saturation: int
    value: int

    def match_pixels(self, image: Array) -> Array:
        """Return a uint8 mask of a BGR image: 255 where the colour matches."""
        hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)
        if self.saturation < _MIN_SATURATION or self.value < _MIN_VALUE:
            max_saturation = 255 if self.value < _MIN_VALUE else _MIN_SATURATION
            low = (0, 0, self.value - _VALUE_TOLERANCE)
            high = (_HUE_PERIOD, max_saturation, self.value + _VALUE_TOLERANCE)
            return cv2.inRange(hsv, np.array(low), np.array(high))
        # Shade lowers the value and haze the saturation, but neither changes the hue much.
        min_saturation = max(0.4 * self.saturation, 0.8 * _MIN_SATURATION)
        mask = np.zeros(image.shape[:2], np.uint8)
        for hue in (self.hue - _HUE_PERIOD, self.hue, self.hue + _HUE_PERIOD):
            if -_HUE_TOLERANCE <= hue < _HUE_PERIOD + _HUE_TOLERANCE:
                low = (hue - _HUE_TOLERANCE, round(min_saturation), _MIN_VALUE)
                high = (hue + _HUE_TOLERANCE, 255, 255)
                mask[cv2.inRange(hsv, np.array(low), np.array(high)) > 0] = 255
        return mask


def parse_target_colour(text: str) -> TargetColour:
    """`text` is a CSS colour name, a hex value with or without `#`, or the path of an image."""
    name = re.sub(r"[\s_-]", "", text).casefold()
    name = _CLOTHING_COLOURS.get(name, f"#{name}" if re.fullmatch("[0-9a-f]{6}", name) else name)
    try:
        bgr = np.array(ImageColor.getrgb(name)[2::-1])
    except ValueError:
        bgr = _read_dominant_colour(text)
    hsv = cv2.cvtColor(bgr.astype(np.uint8).reshape(1, 1, 3), cv2.COLOR_BGR2HSV)
    return TargetColour(*map(int, hsv.ravel()))


def _read_dominant_colour(text: str) -> Array:
    """The median BGR of the most common hue in the central half of a sample image, or of its
    neutral pixels if those are the majority."""
    try:
        image = to_model_input(read_image(Path(text).expanduser()), 3)
    except (UavDetectorError, OSError, ValueError, RuntimeError) as error:
        raise SettingError(
            "target_colour must be a colour name, a hex value such as '#d02020' or a readable "
            f"image, got '{text}'"
        ) from error
    image = cv2.resize(image, (_SAMPLE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    margin = _SAMPLE_SIDE // 4
    centre = np.ascontiguousarray(image[margin:-margin, margin:-margin])
    hues, saturations, values = cv2.cvtColor(centre, cv2.COLOR_BGR2HSV).reshape(-1, 3).T
    is_neutral = (saturations < _MIN_SATURATION) | (values < _MIN_VALUE)
    distances = (np.arange(_HUE_PERIOD)[:, None] - hues + _HUE_TOLERANCE) % _HUE_PERIOD
    groups = (distances <= 2 * _HUE_TOLERANCE) & ~is_neutral
    selected = is_neutral if is_neutral.mean() > 2 / 3 else groups[groups.sum(1).argmax()]
    return np.asarray(np.median(centre.reshape(-1, 3)[selected], axis=0))
