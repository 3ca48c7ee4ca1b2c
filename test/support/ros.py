"""Publishers and subscribers in this process, and the real node in another."""

import array
import itertools
import os
import subprocess
import sys
import time

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from uav_detector.imaging.files import encode_image
from uav_detector.messages import building
from uav_detector.ros.types import ROS_TYPES

from support.fake import FAKE

_NAMESPACES = itertools.count()


class Rig:
    def __init__(self, directory):
        self.namespace = f"/rig{os.getpid()}_{next(_NAMESPACES)}"
        self._log, self._processes, self._stamps = directory / "node.log", [], itertools.count(1)
        self._context = rclpy.Context()
        self._context.init()
        self.node = rclpy.create_node("probe", namespace=self.namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self.detections = self.collect_messages(Detection2DArray, "uav_detector/detections")
        self._diagnostics = self.collect_messages(DiagnosticArray, "/diagnostics")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.send_signal(2)
        for process in self._processes:
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()

    @property
    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def start_process(self, command, env=None):
        env = env and env | {"ROS_HOME": os.environ["ROS_HOME"]}
        with self._log.open("a") as log:
            self._processes.append(subprocess.Popen(command, stdout=log, stderr=log, env=env))
        return self._processes[-1]

    def start_node(self, *remappings, namespace="", **parameters):
        command = [sys.executable, "-m", "uav_detector.ros.detector_node", "--ros-args"]
        for remapping in (f"__ns:={self.namespace}{namespace}", *remappings):
            command += ["-r", remapping]
        for name, value in ({"model": FAKE} | parameters).items():
            command += ["-p", f"{name}:={value}"]
        return self.start_process(command)

    def collect_messages(self, message_type, topic, latched=False):
        messages = []
        durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
        self.node.create_subscription(
            message_type, topic, messages.append, QoSProfile(depth=100, durability=durability)
        )
        return messages

    def create_publisher(self, message_type=Image, topic="image", reliable=True):
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        return self.node.create_publisher(
            message_type, topic, QoSProfile(depth=5, reliability=reliability)
        )

    def build_frame(self, camera, pixels, encoding="mono8"):
        header = Header(frame_id="optical")
        header.stamp.sec, header.stamp.nanosec = divmod(
            10**12 + next(self._stamps) * 50_000_001, 10**9
        )
        if camera.msg_type is CompressedImage:
            return CompressedImage(
                header=header, format="jpg", data=array.array("B", encode_image(pixels, ".png"))
            )
        message = building.build_image(ROS_TYPES, pixels, header)
        message.encoding = encoding
        return message

    def spin_for(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=left)

    def wait_until(self, condition, action=lambda: None, interval=0.1, timeout=60):
        end = time.monotonic() + timeout
        while not (result := condition()):
            assert time.monotonic() < end, f"timed out; node log:\n{self.log}"
            action()
            self.spin_for(interval)
        return result

    def detect_image(self, camera, pixels, encoding="mono8", responses=None):
        """Publish a frame until its detections arrive."""
        return self.wait_for_response(camera, self.build_frame(camera, pixels, encoding), responses)

    def wait_for_response(self, camera, frame, responses=None):
        responses = self.detections if responses is None else responses
        return self.wait_until(
            lambda: next((m for m in responses if m.header == frame.header), None),
            lambda: camera.publish(frame),
            0.25,
        )

    def wait_for_status(self, part, substring="", action=lambda: None, node="uav_detector"):
        """The next diagnostic status of `part` whose message holds `substring`."""
        self._diagnostics.clear()
        name = f"{self.namespace[1:]}/{node}: {part}"
        statuses = lambda: (s for array in self._diagnostics for s in array.status)  # noqa: E731
        return self.wait_until(
            lambda: next(
                (s for s in statuses() if s.name == name and substring in s.message), None
            ),
            action,
        )

    def call_service(self, service_type, service, request, node="uav_detector"):
        client = self.node.create_client(service_type, f"{node}/{service}")
        self.wait_until(client.service_is_ready)
        future = client.call_async(request)
        self.wait_until(future.done, interval=0.02)
        return future.result()

    def set_parameter(self, name, value):
        request = SetParameters.Request(
            parameters=[Parameter(name, value=value).to_parameter_msg()]
        )
        return self.call_service(SetParameters, "set_parameters", request).results[0]

    def trigger_transition(self, label, node="uav_detector"):
        request = ChangeState.Request()
        request.transition.label = label
        return self.call_service(ChangeState, "change_state", request, node).success


def get_class_names(message):
    return sorted(detection.results[0].hypothesis.class_id for detection in message.detections)


def get_status_values(status):
    return {pair.key: pair.value for pair in status.values}
