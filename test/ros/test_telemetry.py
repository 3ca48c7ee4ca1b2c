"""The live node with each autopilot's real message types, and its diagnostics when they fail."""

import itertools

import numpy as np
import pymap3d
import pytest
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import Imu, NavSatFix
from std_msgs.msg import String
from vision_msgs.msg import Detection3DArray

from uav_detector.ros import health
from uav_detector.ros.statistics import Statistics
from uav_detector.ros.types import ROS_TYPES

from support import autopilots
from support.fake import target_frame
from support.ros import get_status_values

CENTRED = np.roll(target_frame(), -63, 0)  # the car is in the middle


def publish_hover(rig, reports, cameras):
    """Return a function that publishes the next time step."""
    publishers, stamps = {}, itertools.count(10**12, 10**8)

    def publish_tick():
        time_ns = next(stamps)
        for topic, message in (pair for report in reports for pair in report(ROS_TYPES, time_ns)):
            if topic not in publishers:
                publishers[topic] = rig.create_publisher(type(message), topic[1:], reliable=False)
            publishers[topic].publish(message)
        for camera in cameras:
            frame = rig.build_frame(camera, CENTRED)
            frame.header.stamp.sec, frame.header.stamp.nanosec = divmod(time_ns - 10**8, 10**9)
            camera.publish(frame)

    return publish_tick


@pytest.mark.parametrize(
    "reports",
    [
        [autopilots.build_px4, autopilots.build_px4_gimbal(76)],
        [autopilots.build_mavros, autopilots.build_mavros_gimbal(44)],
    ],
    ids=["px4", "mavros"],
)
def test_pose_fix_and_gimbal_are_found_with_no_setting(rig, reports):
    pytest.importorskip("px4_msgs")
    rig.start_node(field_of_view=60)
    messages = rig.collect_messages(Detection3DArray, "uav_detector/detections_3d")
    publish = publish_hover(rig, reports, [rig.create_publisher()])
    rig.wait_for_status("position", "positions are given", publish)
    assert {"pose", "fix", "gimbal"} <= get_status_values(
        rig.wait_for_status("telemetry", "followed", publish)
    ).keys()
    messages.clear()
    message = rig.wait_until(lambda: messages, publish)[-1]
    (car,) = (d for d in message.detections if d.results[0].hypothesis.class_id == "vehicle")
    centre = car.bbox.center.position
    assert (centre.x, centre.y, message.header.frame_id) == (
        pytest.approx(80, abs=0.3),
        pytest.approx(40, abs=0.3),
        "map",
    )


def test_two_nodes_merge_their_sightings(rig):
    mount = {"camera_yaw": -60, "camera_pitch": 45, "stabilised": True, "field_of_view": 60}
    rig.start_node(peer_topic="other/uav_detector/sighting_records", **mount)
    rig.start_node(namespace="/other", **mount)
    records = rig.collect_messages(String, "uav_detector/sighting_records")
    publish = publish_hover(
        rig,
        [autopilots.build_ardupilot],
        [rig.create_publisher(), rig.create_publisher(topic="other/image")],
    )
    rig.wait_until(
        lambda: sum('"other_crops": ["' in record.data for record in records) >= 3, publish
    )
    rig.wait_until(lambda: "within" in rig.log, publish)

    fixes = rig.collect_messages(
        NavSatFix, "uav_detector/sightings", latched=True
    )  # a map opened late
    rig.spin_for(1.5)
    latest = {fix.header.frame_id.split("/")[0]: fix for fix in fixes}.values()
    shown = {fix.header.frame_id: fix for fix in latest if fix.status.status == 0}
    (car,) = (fix for name, fix in shown.items() if name.endswith("/vehicle/confirmed"))
    assert len(shown) == 3 and car.position_covariance[0] > 2
    truth = pymap3d.enu2geodetic(80, 40, 0, *autopilots.HOME)[:2]
    assert (car.latitude, car.longitude) == pytest.approx(truth, abs=5e-6)


def test_diagnostics_include_the_remediation(rig):
    rig.start_node(camera_pitch=90, field_of_view=60)
    rig.wait_for_status("telemetry", "no pose topic was found")
    poses = rig.create_publisher(PoseStamped, "mavros/local_position/pose")
    assert (
        f"{rig.namespace}/mavros/set_stream_rate"
        in rig.wait_for_status("telemetry", "silent").message
    )

    camera = rig.create_publisher()

    def on_two_clocks():
        frame, pose = rig.build_frame(camera, CENTRED), PoseStamped()
        pose.header.stamp.sec = frame.header.stamp.sec + 500
        poses.publish(pose)
        camera.publish(frame)

    rig.wait_for_status("position", "different clocks", on_two_clocks)
    rig.create_publisher(Imu, "imu")
    rig.set_parameter("pose_topic", "imu")
    assert "Odometry" in rig.wait_for_status("telemetry", "carries sensor_msgs/msg/Imu").message


@pytest.mark.parametrize(
    ("middleware", "remediation"),
    [("rmw_fastrtps_cpp", "profile"), ("rmw_cyclonedds_cpp", "Cyclone")],
)
def test_lost_frames_get_the_advice_for_their_middleware(middleware, remediation):
    statistics = Statistics()
    statistics.count_arrival(statistics.started + 1)
    statistics.count_lost(20)
    facts = health.CameraState("/image", statistics.started, [], [], False, "", middleware)
    message = health.diagnose_camera(facts, statistics, statistics.started + 1).message
    assert "most frames are lost" in message and remediation in message and "rmem_max" in message
