"""Builds result messages, in rclpy's classes or in a bag's."""

from typing import Any, Protocol

import numpy as np

from uav_detector.core.arrays import Array

_ENCODINGS = {"uint8": ("mono8", "bgr8"), "uint16": ("mono16", "bgr16")}


class MessageTypes(Protocol):
    def create_message(self, name: str, **fields: Any) -> Any:
        """A message by a name such as geometry_msgs/Point. Other fields take their defaults."""

    def data(self, content: bytes) -> Any:
        """The value of a uint8[] field."""


def build_header(types: MessageTypes, stamp_ns: int, frame_id: str) -> Any:
    header = types.create_message("std_msgs/Header", frame_id=frame_id)
    header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, 10**9)
    return header


def build_image(types: MessageTypes, pixels: Array, header: Any) -> Any:
    if pixels.dtype.name not in _ENCODINGS:
        pixels = pixels.astype(np.float32)
    height, width = pixels.shape[:2]
    return types.create_message(
        "sensor_msgs/Image",
        header=header,
        height=height,
        width=width,
        encoding=_ENCODINGS.get(pixels.dtype.name, ("32FC1", "32FC3"))[pixels.ndim == 3],
        step=pixels.nbytes // height,
        data=types.data(pixels.tobytes()),
    )


def build_compressed_image(
    types: MessageTypes, content: bytes, format_name: str, header: Any
) -> Any:
    data = types.data(content)
    return types.create_message(
        "sensor_msgs/CompressedImage", header=header, format=format_name, data=data
    )
