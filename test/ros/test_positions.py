import math
import sys
from pathlib import Path

import pytest
import yaml
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from uav_detector.sightings.log import read_sightings
from uav_detector.sim import survey as simulation
from uav_detector.sim.messages import IMAGE_TOPIC

from support import survey
from support.fake import FAKE, target_frame

CONFIG = Path(__file__).parents[2] / "config"


def test_odometry_gives_ground_positions(rig):
    rig.start_node(camera_pitch=90, pose_topic="odom")
    camera, messages = (
        rig.create_publisher(),
        rig.collect_messages(Detection3DArray, "uav_detector/detections_3d"),
    )
    poses, camera_model = (
        rig.create_publisher(Odometry, "odom", reliable=False),
        rig.create_publisher(CameraInfo, "camera_info", reliable=False),
    )
    info = CameraInfo(width=640, height=512)

    def publish_sample(with_pose=True):
        frame, odometry = rig.build_frame(camera, target_frame()), Odometry()
        odometry.header.stamp, odometry.header.frame_id = frame.header.stamp, "field"
        odometry.pose.pose.position.z, odometry.pose.pose.orientation.w = 50.0, 1.0
        if with_pose:
            poses.publish(odometry)
        camera_model.publish(info)
        rig.spin_for(0.03)
        camera.publish(frame)

    rig.wait_for_status("position", "empty intrinsics", publish_sample)
    assert not messages
    info.k = [800.0, 0.0, 320.0, 0.0, 800.0, 256.0, 0.0, 0.0, 1.0]
    rig.wait_until(lambda: messages, publish_sample)
    (car,) = (d for d in messages[0].detections if d.results[0].hypothesis.class_id == "vehicle")
    centre = car.bbox.center.position
    assert messages[0].header.frame_id == "field" and car.id
    assert (
        math.dist((centre.x, centre.y, centre.z), (-4, 0, 0)) < 0.25
    )  # 64 pixels below the middle
    assert car.results[0].pose.covariance[0] > 1.5**2
    # A new mount is used at once, with the poses and intrinsics that have already arrived.
    publish_sample()
    assert rig.set_parameter("camera_yaw", 180).successful
    rig.spin_for(0.3)
    again = rig.build_frame(camera, target_frame())
    rig.wait_for_response(camera, again)
    turned = rig.wait_until(
        lambda: next((m for m in messages if m.header.stamp == again.header.stamp), None)
    )
    assert turned.detections[0].bbox.center.position.x == pytest.approx(4, abs=0.25)
    rig.wait_for_status("position", "stale", lambda: publish_sample(with_pose=False))


@pytest.mark.parametrize("layout", sorted(CONFIG.glob("*.rviz")), ids=lambda path: path.name)
def test_the_simulated_flight_feeds_the_rviz_layout(rig, tmp_path, layout):
    settings = yaml.safe_load((CONFIG / "demo.yaml").read_text())["/**"]["ros__parameters"]
    node = rig.start_node(
        f"image:={IMAGE_TOPIC}",
        sightings_file=tmp_path / "seen.jsonl",
        **settings | {"model": FAKE},
    )
    rig.start_process([sys.executable, survey.__file__])
    view = yaml.safe_load(layout.read_text())["Visualization Manager"]
    message_types, messages = {"Image": Image, "MarkerArray": MarkerArray}, {}
    for display in (display for display in view["Displays"] if "Topic" in display):
        type_name, topic = display["Class"].rpartition("/")[2], display["Topic"]
        messages[type_name] = rig.collect_messages(message_types[type_name], topic["Value"])
        rig.wait_until(messages[type_name].__len__)
        (publisher,) = rig.node.get_publishers_info_by_topic(f"{rig.namespace}/{topic['Value']}")
        assert (
            publisher.qos_profile.reliability
            == ReliabilityPolicy[topic["Reliability Policy"].upper()]
        )
        assert (
            publisher.qos_profile.durability == DurabilityPolicy[topic["Durability Policy"].upper()]
        )
    markers = rig.wait_until(
        lambda: (
            (m := messages["MarkerArray"][-1].markers) and any(x.ns == "labels" for x in m) and m
        )
    )
    assert {marker.header.frame_id for marker in markers} == {view["Global Options"]["Fixed Frame"]}
    assert {"targets", "footprint", "path"} < {marker.ns for marker in markers}

    node.kill()  # as a power cut would
    node.wait()
    assert simulation.Survey().score_sightings(read_sightings(tmp_path / "seen.jsonl")).errors


def test_rviz_follows_a_vehicle_that_has_no_tf_and_no_map_frame(rig):
    tf = pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs is not installed")
    view = yaml.safe_load((CONFIG / "uav_detector.rviz").read_text())["Visualization Manager"]
    fixed, followed = (
        view["Global Options"]["Fixed Frame"],
        view["Views"]["Current"]["Target Frame"],
    )
    rig.start_node(camera_pitch=90, pose_topic="odom", field_of_view=60)
    camera, poses = rig.create_publisher(), rig.node.create_publisher(Odometry, "odom", 10)
    messages = rig.collect_messages(tf.TFMessage, "uav_detector/view")

    def get_transforms(with_pose):
        frame, odometry = rig.build_frame(camera, target_frame()), Odometry()
        odometry.header.stamp, odometry.header.frame_id = frame.header.stamp, "odom"
        odometry.pose.pose.position.x, odometry.pose.pose.position.z = 700.0, 40.0
        if with_pose:
            poses.publish(odometry)
        rig.spin_for(0.05)
        rig.wait_for_response(camera, frame)
        return {
            (transform.header.frame_id, transform.child_frame_id): transform.transform.translation.x
            for message in messages[-1:]
            for transform in message.transforms
        }

    assert rig.wait_until(lambda: get_transforms(False)) == {(fixed, followed): 0}
    rig.wait_until(lambda: get_transforms(True) == {(fixed, followed): 700, (fixed, "odom"): 0})
    assert not rig.node.count_publishers("/tf")
