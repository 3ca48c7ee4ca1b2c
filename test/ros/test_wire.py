import os
import sys
from pathlib import Path

import numpy as np
from rclpy.serialization import deserialize_message
from vision_msgs.msg import Detection2DArray

from uav_detector.bags import writer
from uav_detector.bags.reader import Bag

from support import builders
from support.samples import build_detections

PROFILE = Path(__file__).parents[2] / "config" / "fastdds_large_frames.xml"
CAMERA = """
import time, numpy, rclpy
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from rclpy.qos import qos_profile_sensor_data
from uav_detector.messages.building import build_image
from uav_detector.ros.types import ROS_TYPES
rclpy.init(args=[])
camera = rclpy.create_node("camera").create_publisher(Image, "{topic}", qos_profile_sensor_data)
frame = build_image(ROS_TYPES, numpy.zeros((1080, 1920, 3), "uint8"), Header())
while rclpy.ok():
    try:
        camera.publish(frame)
        time.sleep(0.1)
    except (KeyboardInterrupt, RuntimeError):
        break
"""


def test_rclpy_reads_what_replay_writes(tmp_path):
    boxes = build_detections([[1, 2, 11, 22], [5, 5, 6, 6]], 0.5, [1, 0])
    with writer.BagWriter(tmp_path / "bag") as bag:
        bag.write(
            "/d",
            5,
            builders.build_detection_array(
                boxes, ["é", "car"], builders.build_header(10**9 + 7, "cam"), np.array([3, 4])
            ),
        )
    with Bag(tmp_path / "bag") as bag:
        (record,) = bag.read_records(*bag.counts)
    first, second = deserialize_message(record.data, Detection2DArray).detections
    assert (first.header.stamp.sec, first.header.stamp.nanosec, first.header.frame_id) == (
        1,
        7,
        "cam",
    )
    assert (first.id, first.bbox.center.position.y, first.bbox.size_x) == ("3", 12, 10)
    assert (second.results[0].hypothesis.class_id, second.results[0].hypothesis.score) == ("é", 0.5)


def test_the_profile_lets_best_effort_1080p_through(rig):
    rig.start_node(tiling="never")
    profile = dict.fromkeys(
        ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"), str(PROFILE)
    )
    rig.start_process(
        [sys.executable, "-c", CAMERA.format(topic=f"{rig.namespace}/image")], os.environ | profile
    )
    rig.wait_until(lambda: rig.detections)
    assert rig.wait_until(lambda: len(rig.detections) >= 15, timeout=8)
