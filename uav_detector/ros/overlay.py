"""The overlay topics. A frame is drawn only while they have subscribers."""

import math
import time
from dataclasses import dataclass, replace

import cv2
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

from uav_detector.core.arrays import Array
from uav_detector.core.options import check_options, define_option
from uav_detector.imaging.files import encode_image
from uav_detector.messages import building
from uav_detector.pipeline import FrameResult
from uav_detector.ros.types import ROS_TYPES
from uav_detector.sinks.base import Sink


@dataclass(frozen=True)
class OverlaySettings:
    overlay_rate: float = define_option(0.0, "Most overlays a second; 0 is no cap.", (0, 1000))
    overlay_size: int | None = define_option(
        None, "Longest side of the overlay, in pixels; 0 is the frame's.", (64, 16384)
    )
    overlay_quality: int = define_option(80, "JPEG quality of overlay/compressed.", (1, 100))

    def __post_init__(self) -> None:
        check_options(self)


def draw_overlay(result: FrameResult, max_size: int | None) -> Array:
    """Scale before drawing, so that lines and labels stay legible."""
    height, width = result.image.shape[:2]
    if max_size is None or max_size >= max(height, width):
        return result.annotated
    scale = max_size / max(height, width)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    image = cv2.resize(result.image, size, interpolation=cv2.INTER_AREA)
    detections = replace(result.detections, boxes=result.detections.boxes * scale)
    return replace(result, image=image, detections=detections).annotated


class OverlayTopics(Sink):
    def __init__(self, node: Node, settings: OverlaySettings) -> None:
        self._node = node
        self.settings = settings  # another thread may replace it
        # Both are reliable: rviz subscribes that way, and best-effort subscribers match too.
        self._raw = node.create_publisher(Image, "~/overlay", 1)
        self._compressed = node.create_publisher(CompressedImage, "~/overlay/compressed", 1)
        self._scheduled_time = -math.inf  # of the previous overlay

    def on_frame(self, result: FrameResult) -> None:
        settings, now = self.settings, time.monotonic()
        period = 1 / settings.overlay_rate if settings.overlay_rate else 0.0
        needs_raw = self._raw.get_subscription_count()
        needs_compressed = self._compressed.get_subscription_count()
        if not (needs_raw or needs_compressed) or now < self._scheduled_time + period:
            return
        # Counting from the schedule, and not from now, keeps the rate when frames arrive late.
        self._scheduled_time = max(self._scheduled_time + period, now - period / 2)
        image = draw_overlay(result, settings.overlay_size)
        header = building.build_header(ROS_TYPES, result.frame.stamp_ns, result.frame.camera)
        if needs_raw:
            self._raw.publish(building.build_image(ROS_TYPES, image, header))
        if needs_compressed:
            jpeg = encode_image(image, quality=settings.overlay_quality)
            self._compressed.publish(
                building.build_compressed_image(
                    ROS_TYPES, jpeg, "bgr8; jpeg compressed bgr8", header
                )
            )

    def close(self) -> None:
        for publisher in (self._raw, self._compressed):
            self._node.destroy_publisher(publisher)
