"""Decoding sensor_msgs images, from rclpy or from a bag, without cv_bridge."""

import re
from typing import Any, NamedTuple

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.errors import FrameError
from uav_detector.imaging.compressed import decode_compressed
from uav_detector.imaging.limits import check_size
from uav_detector.imaging.yuv import extract_mono_plane, has_swapped_bytes

_LUMA_BYTE = {cv2.COLOR_YUV2BGR_YUY2: 0, cv2.COLOR_YUV2BGR_UYVY: 1}


class _Layout(NamedTuple):
    dtype: str
    channels: int
    conversion: int | None = None
    rows_per_line: float = 1.0  # NV12 and NV21 follow the luma with half as many rows of chroma
    even_width: bool = False


def _build_encoding_table() -> dict[str, _Layout]:
    table = {}
    colours = {
        "mono": (1, None),
        "bgr": (3, None),
        "rgb": (3, cv2.COLOR_RGB2BGR),
        "bgra": (4, cv2.COLOR_BGRA2BGR),
        "rgba": (4, cv2.COLOR_RGBA2BGR),
        # ROS names a pattern by its first row, and OpenCV by the middle of its second.
        "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR),
        "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
        "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR),
        "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
    }
    for name, (channels, conversion) in colours.items():
        table[f"{name}8"] = _Layout("u1", channels, conversion)
        table[f"{name}16"] = _Layout("u2", channels, conversion)
    depths = {
        "8u": "u1",
        "8s": "i1",
        "16u": "u2",
        "16s": "i2",
        "32s": "i4",
        "32f": "f4",
        "64f": "f8",
    }
    for depth, dtype in depths.items():
        for suffix, channels in (("", 1), ("1", 1), ("3", 3), ("4", 4)):
            table[f"{depth}c{suffix}"] = _Layout(dtype, channels)
    for name in ("yuv422", "uyvy"):
        table[name] = _Layout("u1", 2, cv2.COLOR_YUV2BGR_UYVY, even_width=True)
    for name in ("yuv422_yuy2", "yuyv", "yuy2"):
        table[name] = _Layout("u1", 2, cv2.COLOR_YUV2BGR_YUY2, even_width=True)
    table["nv12"] = _Layout("u1", 1, cv2.COLOR_YUV2BGR_NV12, 1.5, even_width=True)
    table["nv21"] = _Layout("u1", 1, cv2.COLOR_YUV2BGR_NV21, 1.5, even_width=True)
    return table


ENCODINGS = _build_encoding_table()


def decode_message(message: Any) -> Array:
    """An Image or CompressedImage as grey (H, W) or BGR (H, W, 3), at its own depth."""
    if hasattr(message, "encoding"):
        return decode_raw(
            message.data,
            message.encoding,
            message.width,
            message.height,
            message.step,
            bool(message.is_bigendian),
        )
    return _decode_transported(bytes(message.data), message.format)


def decode_video_frame(video_frame: Any, label: str) -> Array:
    """Convert a PyAV frame. ffmpeg_image_transport sends mono and Bayer images as luma alone, and
    names the camera's encoding in `label`."""
    from uav_detector.imaging.video import convert_to_array  # PyAV is only for video

    luma = extract_mono_plane(video_frame)
    return convert_to_array(video_frame) if luma is None else _demosaic_by_label(luma, label)


def get_encoding(message: Any) -> str:
    return str(message.encoding if hasattr(message, "encoding") else message.format)


def decode_raw(
    data: Any, encoding: str, width: int, height: int, step: int, big_endian: bool = False
) -> Array:
    name = encoding.strip().lower()
    if name in ("jpeg", "jpg", "mjpeg", "mjpg", "png"):
        return decode_compressed(bytes(data))
    if name not in ENCODINGS:
        raise FrameError(f"the encoding '{encoding[:40]}' is not supported")
    check_size(width, height)
    layout = ENCODINGS[name]
    if (layout.even_width and width % 2) or (layout.rows_per_line != 1 and height % 2):
        raise FrameError(f"{encoding} needs an even width and height, got {width} x {height}")
    dtype = np.dtype(layout.dtype).newbyteorder(">" if big_endian else "<")
    rows, row_bytes = int(height * layout.rows_per_line), width * layout.channels * dtype.itemsize
    buffer = np.frombuffer(data, np.uint8)
    # Some drivers give no step, give it in pixels, or count NV12's chroma into it. A buffer of
    # exactly the packed size is unambiguous.
    if len(buffer) == rows * row_bytes:
        step = row_bytes
    if step < row_bytes or len(buffer) < step * (rows - 1) + row_bytes:
        raise FrameError(
            f"a {width} x {height} {encoding} frame with step {step} needs "
            f"{max(step, row_bytes) * rows} bytes in rows of {row_bytes}, "
            f"and this has {len(buffer)}"
        )
    packed = np.ascontiguousarray(
        np.ndarray((rows, row_bytes), np.uint8, buffer.data, 0, (step, 1))
    )
    pixels: Array = packed.view(dtype).astype(dtype.newbyteorder("="), copy=False)
    if layout.channels > 1:
        pixels = pixels.reshape(rows, width, layout.channels)
    if layout.conversion in _LUMA_BYTE:
        luma_byte = _LUMA_BYTE[layout.conversion]
        if has_swapped_bytes(pixels[..., luma_byte], pixels[..., 1 - luma_byte]):
            pixels = pixels[..., ::-1].copy()
    if layout.conversion is not None:
        return cv2.cvtColor(pixels, layout.conversion)
    return pixels[..., :3] if layout.channels == 4 else pixels


def _decode_transported(data: bytes, description: str) -> Array:
    image = decode_compressed(data)
    # compressed_image_transport sends a Bayer mosaic as one channel, named only in `description`.
    # For JPEG it first converts the mosaic to greyscale.
    return image if data.startswith(b"\xff\xd8") else _demosaic_by_label(image, description)


def _demosaic_by_label(image: Array, label: str) -> Array:
    source = re.search(r"bayer_\w+", label)
    if source and source[0] in ENCODINGS and image.ndim == 2 and image.dtype.kind == "u":
        return cv2.cvtColor(image, ENCODINGS[source[0]].conversion or 0)
    return image
