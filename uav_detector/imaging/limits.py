"""The largest frame that is accepted."""

from uav_detector.core.errors import FrameError

MAX_PIXELS = 128_000_000
MAX_SIDE = 32_000  # OpenCV's filters and JPEG stop not far above


def check_size(width: int, height: int) -> None:
    if width <= 0 or height <= 0:
        raise FrameError(f"the frame is empty ({width} x {height})")
    if width * height > MAX_PIXELS:
        raise FrameError(
            f"the frame is {width} x {height}, above the limit of {MAX_PIXELS // 10**6} megapixels"
        )
    if max(width, height) > MAX_SIDE:
        raise FrameError(f"the frame is {width} x {height}, above the limit of {MAX_SIDE} a side")
