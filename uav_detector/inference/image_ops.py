"""The pixel operations of inference, in OpenCV. A GPU backend substitutes its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.card import VERIFIER_CROP_SIZE
from uav_detector.imaging.resizing import resize_bilinear
from uav_detector.inference.resizing import pad_to_stride

DeviceImage = Any  # uint8 pixels from `ImageOps.upload_image`: an array or a GPU tensor
CROP_CONTRAST = 55.0  # the standard deviation of a normalised crop, in grey levels
CROP_NOISE = 4.0  # added to a crop's deviation, which limits the gain of a flat one


class CropTransform(NamedTuple):
    source: DeviceImage
    matrix: Array  # (2, 3), from the crop's pixel centres to those of `source`


@dataclass(frozen=True)
class ImageOps:
    """Instances are equal if they can use each other's images."""

    def upload_image(self, image: Array) -> DeviceImage:
        return image

    def resize_image(self, image: DeviceImage, size: tuple[int, int]) -> DeviceImage:
        """Resample bilinearly to `size`, which is (width, height)."""
        return resize_bilinear(image, size)

    def pad_image(self, image: DeviceImage) -> DeviceImage:
        return pad_to_stride(image)

    def extract_crops(self, transforms: Sequence[CropTransform]) -> DeviceImage:
        """Return a verifier's input batch, with normalised contrast."""
        return np.array([normalize_contrast(warp_crop(*transform)) for transform in transforms])


HOST_OPS = ImageOps()


def warp_crop(source: Array, matrix: Array) -> Array:
    return cv2.warpAffine(
        source,
        matrix,
        (VERIFIER_CROP_SIZE, VERIFIER_CROP_SIZE),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def normalize_contrast(crop: Array) -> Array:
    """uint8 (H, W, C) of one brightness and contrast, whatever the camera's gain."""
    mean, deviation = (value.item() for value in cv2.meanStdDev(crop.reshape(len(crop), -1)))
    gain = CROP_CONTRAST / (deviation + CROP_NOISE)
    stretched = cv2.addWeighted(crop, gain, crop, 0, 128 - gain * mean, dtype=cv2.CV_8U)
    return stretched.reshape(*crop.shape[:2], -1)
