"""Image scaling."""

from collections.abc import Callable

import cv2

from uav_detector.core.arrays import Array

Resize = Callable[[Array, tuple[int, int]], Array]  # to a width and a height


def resize_bilinear(image: Array, size: tuple[int, int]) -> Array:
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def rescale_image(image: Array, scale: float, resize: Resize = resize_bilinear) -> Array:
    height, width = image.shape[:2]
    target = (max(round(width * scale), 1), max(round(height * scale), 1))
    # Bilinear sampling skips pixels below half size, and general area averaging is slow.
    while min(image.shape[1] // target[0], image.shape[0] // target[1]) >= 2:
        image = resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if image.shape[1::-1] == target else resize(image, target)
