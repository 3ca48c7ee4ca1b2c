"""Publishes each frame's detections and candidates, and the model's description."""

import time

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo, VisionInfo

from uav_detector.candidates.frame_candidates import CANDIDATE_CLASSES
from uav_detector.inference.detector import Detector
from uav_detector.messages.detection_arrays import serialize_detections_2d, serialize_detections_3d
from uav_detector.pipeline import FrameResult
from uav_detector.ros import status_messages
from uav_detector.sinks.base import Sink


class Outputs(Sink):
    def __init__(self, node: Node) -> None:
        self._node = node
        self.published_at = 0.0  # monotonic time of the last detections message
        # All are reliable: rviz subscribes that way, and best-effort subscribers match too.
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._publishers = {
            name: node.create_publisher(message_type, f"~/{name}", qos)
            for name, message_type, qos in (
                ("detections", Detection2DArray, 10),
                ("detections_3d", Detection3DArray, 10),
                ("candidates", Detection2DArray, 10),
                ("label_info", LabelInfo, latched),
                ("vision_info", VisionInfo, latched),
            )
        }
        self._model_version = 0

    def publish_model_info(self, detector: Detector) -> None:
        stamp, labels = self._node.get_clock().now().to_msg(), self._publishers["label_info"]
        self._model_version += 1
        labels.publish(status_messages.build_label_info(detector, stamp))
        info = status_messages.build_vision_info(
            detector, stamp, labels.topic_name, self._model_version
        )
        self._publishers["vision_info"].publish(info)

    def on_detections(self, result: FrameResult) -> None:
        publishers, frame, names = self._publishers, result.frame, result.class_names
        boxes = serialize_detections_2d(
            result.detections, names, frame.stamp_ns, frame.camera, result.track_ids
        )
        publishers["detections"].publish(boxes)
        self.published_at = time.monotonic()

        if result.candidates:
            publishers["candidates"].publish(
                serialize_detections_2d(
                    result.candidates.detections,
                    CANDIDATE_CLASSES,
                    frame.stamp_ns,
                    frame.camera,
                    None,
                )
            )
        if result.projection and publishers["detections_3d"].get_subscription_count():
            publishers["detections_3d"].publish(serialize_detections_3d(result))

    def close(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)
