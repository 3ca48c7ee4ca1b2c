"""The fields that many messages have."""

from typing import Any

import numpy as np

from uav_detector.core.arrays import Array


def get_stamp_ns(message: Any) -> int:
    """Zero, as for an unstamped message, if it is one that ROS 2 cannot hold."""
    if hasattr(message, "transforms"):
        return get_stamp_ns(message.transforms[0]) if message.transforms else 0
    time = message.header.stamp if hasattr(message, "header") else message.timestamp
    if hasattr(time, "sec"):
        stamp = int(time.sec) * 10**9 + int(time.nanosec)
    else:  # PX4 counts microseconds
        stamp = 1000 * int(getattr(message, "timestamp_sample", 0) or time)
    return stamp if 0 <= stamp < 2**31 * 10**9 else 0


def get_stamp_seconds(message: Any, arrival_ns: int) -> float:
    """A message's stamp, or its arrival where the driver left the stamp zero."""
    return (get_stamp_ns(message) or arrival_ns) / 1e9


def get_frame_id(message: Any) -> str:
    return str(getattr(message, "header", message).frame_id)


def read_vector(v: Any) -> Array:
    return np.array([v.x, v.y, v.z])


def read_quaternion(q: Any) -> Array:
    return np.array([q.x, q.y, q.z, q.w])
