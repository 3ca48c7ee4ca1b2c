"""`MessageTypes` in rclpy's classes."""

import array
from functools import cache
from importlib import import_module
from typing import Any


@cache
def get_message_class(name: str) -> Any:
    """Return the class for a name such as geometry_msgs/Point, or geometry_msgs/msg/Point."""
    package, *_, class_name = name.split("/")
    return getattr(import_module(f"{package}.msg"), class_name)


class _RosTypes:
    def create_message(self, name: str, **fields: Any) -> Any:
        return get_message_class(name)(**fields)

    def data(self, content: bytes) -> Any:
        # rclpy does not validate an array.array, but checks any other sequence byte by byte.
        return array.array("B", content)


ROS_TYPES = _RosTypes()
