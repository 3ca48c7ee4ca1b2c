"""The `simulated_camera` executable: publishes the demo's survey on ROS topics, in a loop."""

import itertools
import sys
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from uav_detector.ros.executor import spin_until_signal
from uav_detector.ros.types import ROS_TYPES
from uav_detector.sim.messages import build_messages
from uav_detector.sim.survey import FRAME_RATE, Survey

# Without a pause between flights, the return to the start would look like a telemetry fault.
_PAUSE_FRAME_COUNT = 2 * FRAME_RATE


class SimulatedCamera(Node):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("simulated_camera")
        self._survey = Survey()
        self._indices = itertools.cycle(range(self._survey.frame_count + _PAUSE_FRAME_COUNT))
        self._topic_publishers: dict[str, Any] = {}
        self.create_timer(1 / FRAME_RATE, self._publish_frame)

    def _publish_frame(self) -> None:
        if (index := next(self._indices)) >= self._survey.frame_count:
            return
        sample, now = self._survey.render_sample(index), self.get_clock().now().nanoseconds
        for topic, message in build_messages(sample, now, ROS_TYPES, compressed=False).items():
            if topic not in self._topic_publishers:
                self._topic_publishers[topic] = self.create_publisher(type(message), topic, 5)
            self._topic_publishers[topic].publish(message)


def main() -> int:
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    spin_until_signal(SimulatedCamera())
    rclpy.shutdown()
    return 0


if __name__ == "__main__":
    sys.exit(main())
