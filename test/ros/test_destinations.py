"""The node's destinations, and two real nodes connected as in both.launch.py."""

import itertools
import re
import socket
import urllib.request
from contextlib import ExitStack, suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from sensor_msgs.msg import CompressedImage, NavSatFix
from std_msgs.msg import String

from uav_detector.messages.images import decode_message
from uav_detector.ros.console import load_token
from uav_detector.ros.record_topics import RecordPublisher, RecordSubscriber
from uav_detector.ros.types import ROS_TYPES
from uav_detector.sightings.log import read_sightings

from support import autopilots
from support.alerts import PERSON
from support.fake import CAR, PEOPLE, target_frame
from support.tak import parse_events

MOUNT = {"camera_yaw": -60, "camera_pitch": 45, "stabilised": True, "field_of_view": 60}
NODES = {"infrared": "uav_detector", "visible": "visible/uav_detector"}


def draw_people(*indices):
    image = target_frame().copy()
    for index, (x1, y1, x2, y2) in enumerate([*PEOPLE, CAR]):
        if index not in indices:
            image[y1:y2, x1:x2] = 70
    return image


class Hover:
    def __init__(self, rig):
        self._rig, self._publishers, self._stamps = rig, {}, itertools.count(10**12, 10**8)
        self._cameras = {
            "infrared": rig.create_publisher(),
            "visible": rig.create_publisher(topic="visible/image"),
        }

    def publish_images(self, **images):
        time_ns = next(self._stamps)
        for topic, message in autopilots.build_ardupilot(ROS_TYPES, time_ns):
            if topic not in self._publishers:
                self._publishers[topic] = self._rig.create_publisher(
                    type(message), topic[1:], False
                )
            self._publishers[topic].publish(message)
        for name, image in images.items():
            frame = self._rig.build_frame(self._cameras[name], image)
            frame.header.stamp.sec, frame.header.stamp.nanosec = divmod(time_ns - 10**8, 10**9)
            self._cameras[name].publish(frame)


class UdpListener(socket.socket):
    def __init__(self):
        super().__init__(type=socket.SOCK_DGRAM)
        self.bind(("127.0.0.1", 0))
        self.setblocking(False)
        self.url, self._data = f"udp://127.0.0.1:{self.getsockname()[1]}", b""

    def read_all(self):
        with suppress(BlockingIOError):
            while True:
                self._data += self.recv(1 << 16)
        return self._data


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_restarting_either_node_moves_no_id_and_duplicates_nobody(rig, ros_home):
    with ExitStack() as cleanup:
        tak, mavlink = (cleanup.enter_context(UdpListener()) for _ in range(2))
        port, common = find_free_port(), MOUNT | {"sightings_file": "auto", "threads": 1}
        links = {"tak_url": tak.url, "mavlink_url": mavlink.url, "console_port": port}
        rig.start_node(peer_topic=f"{NODES['visible']}/sighting_records", **common | links)
        rig.wait_for_status(
            "camera"
        )  # one node starts at a time, to stay within the timeout under load
        joint_topic = f"{rig.namespace}/uav_detector/sighting_records"
        rig.start_node(namespace="/visible", joint_topic=joint_topic, **common)
        rig.wait_for_status("camera", node=NODES["visible"])
        hover, empty = Hover(rig), draw_people()
        path = ros_home / f"uav_detector/{rig.namespace[1:]}-sightings.jsonl"
        positions = rig.collect_messages(NavSatFix, f"{NODES['visible']}/sightings", latched=True)

        def wait_for_positions():
            for name in NODES.values():
                rig.wait_for_status("position", "positions are given", publish_empty_images, name)

        def publish_empty_images():
            hover.publish_images(infrared=empty, visible=empty)

        def restart_node(name):
            for label in ("deactivate", "cleanup", "configure", "activate"):
                assert rig.trigger_transition(label, NODES[name])
            wait_for_positions()

        def show_until_alerted(person_id, **images):
            text = b"Person %d at" % person_id
            rig.wait_until(
                lambda: text in mavlink.read_all(), lambda: hover.publish_images(**images)
            )

        wait_for_positions()
        show_until_alerted(1, visible=draw_people(0))
        restart_node("visible")
        show_until_alerted(2, visible=draw_people(1))
        restart_node("infrared")
        rig.wait_until(
            lambda: [len(s.cameras) for s in read_sightings(path)] == [2, 2],
            lambda: hover.publish_images(infrared=draw_people(0, 1), visible=draw_people(0, 1)),
        )

        longitudes = {s.id: s.longitude for s in read_sightings(path)}
        assert list(longitudes) == [1, 2]
        markers = {
            (event.get("uid"), event.find("detail/contact").get("callsign"), nearest_id)
            for event in parse_events(tak.read_all())
            for longitude in [float(event.find("point").get("lon"))]
            for nearest_id in [min(longitudes, key=lambda key: abs(longitudes[key] - longitude))]
        }
        assert sorted(marker[1:] for marker in markers) == [("person 1", 1), ("person 2", 2)]
        assert set(re.findall(rb"Person (\d+)", mavlink.read_all())) == {b"1", b"2"}
        visible_ids = {fix.header.frame_id.split("/")[0] for fix in positions}
        assert {"1", "2"} <= visible_ids
        assert all(len(key) == 7 for key in visible_ids - {"1", "2"})  # provisional
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/") as response:
            assert b"<html" in response.read()

    overlays = rig.collect_messages(CompressedImage, "uav_detector/overlay/compressed")
    for name, value in (("overlay_size", 320), ("overlay_quality", 30), ("overlay_rate", 1e-6)):
        assert rig.set_parameter(name, value).successful
    for _ in range(3):
        rig.wait_until(lambda: overlays, lambda: hover.publish_images(infrared=draw_people(0)))
        rig.detections.clear()
        rig.wait_until(lambda: rig.detections, publish_empty_images)
    (overlay,) = overlays
    image = decode_message(overlay)
    assert image.shape == (256, 320, 3) and len(overlay.data) < 6000
    assert np.ptp(image[55:75, 55:75], axis=2).max() > 50  # the box, at half its coordinates
    assert "unconfigured" in rig.set_parameter("console_port", 1).reason


def test_a_late_subscriber_gets_only_each_sightings_last_record(rig, monkeypatch):
    publisher, batches = RecordPublisher(rig.node, "list-a"), []
    moved = replace(PERSON, latitude=10.0)
    for events in ({1: PERSON}, {2: replace(PERSON, id=2)}, {1: moved}, {2: None}):
        publisher.on_sightings(events)
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr("uav_detector.ros.record_topics.time", clock)
    RecordSubscriber(rig.node, "~/sighting_records", lambda *batch: batches.append(batch))
    records = rig.collect_messages(String, "~/sighting_records", latched=True)
    rig.wait_until(lambda: len(records) == 4)
    rig.spin_for(0.1)
    clock.monotonic = lambda: 10.0
    assert rig.wait_until(lambda: batches) == [("list-a", {1: moved, 2: None})]


def test_the_console_token_is_private_and_persistent(ros_home):
    first, second = load_token(), load_token()
    assert first == second and len(first) >= 16
    assert (ros_home / "uav_detector/console-token").stat().st_mode & 0o077 == 0
