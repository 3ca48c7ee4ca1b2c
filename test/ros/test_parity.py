"""What is scored on the ground is what flies."""

import json
import signal
from dataclasses import replace

import pytest
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image

from uav_detector.bags.reader import Bag
from uav_detector.bags.types import BAG_TYPES
from uav_detector.bags.writer import START_NS, BagWriter
from uav_detector.ros.types import get_message_class
from uav_detector.sightings.log import read_sightings
from uav_detector.sim import messages
from uav_detector.sim.survey import SurveySample

from support.bags import create_drifting_frame
from support.fake import FAKE

TOPICS = (messages.POSE_TOPIC, messages.FIX_TOPIC, messages.CAMERA_INFO_TOPIC, messages.IMAGE_TOPIC)


def test_the_node_and_replay_agree_on_one_bag(rig, tmp_path, run):
    with BagWriter(tmp_path / "bag") as bag:
        for index in range(12):
            time_ns, position = START_NS + index * 10**8, [46.0 + 2.3e-6 * index, 8.0, 50.0]
            sample = SurveySample(
                create_drifting_frame(index),
                [0.0, 0.26 * index, 50.0],
                [0.0, 0.0, 0.0, 1.0],
                position,
            )
            for topic, message in messages.build_messages(
                sample, time_ns, BAG_TYPES, False
            ).items():
                bag.write(topic, time_ns, message)
    run(
        "replay", tmp_path / "bag", "--out", tmp_path / "out", "--model", FAKE, "--camera-pitch", 90
    )
    lines = map(json.loads, (tmp_path / "out" / "detections.jsonl").read_text().splitlines())

    pose, fix, info, _ = (f"{rig.namespace}{topic}" for topic in TOPICS)
    settings = {"pose_topic": pose, "fix_topic": fix, "camera_info_topic": info}
    node = rig.start_node(camera_pitch=90, sightings_file=tmp_path / "live.jsonl", **settings)
    with Bag(tmp_path / "bag") as bag:
        played = {
            topic.name: [
                deserialize_message(r.data, get_message_class(topic.type_name))
                for r in bag.read_records(topic)
            ]
            for topic in bag.counts
        }
    camera = rig.create_publisher(Image)
    for topic in TOPICS[:3]:
        outlet = rig.create_publisher(type(played[topic][0]), topic[1:])
        rig.wait_until(outlet.get_subscription_count)
        rig.spin_for(0.3)
        for message in played[topic]:
            outlet.publish(message)
            rig.spin_for(0.02)
    rig.wait_until(camera.get_subscription_count)
    rig.spin_for(0.3)
    for count, (frame, line) in enumerate(zip(played[messages.IMAGE_TOPIC], lines, strict=True), 1):
        camera.publish(frame)
        rig.wait_until(lambda count=count: len(rig.detections) == count, interval=0.02)
        live = [
            (int(d.id), d.results[0].hypothesis.class_id, d.bbox.center.position.x, d.bbox.size_y)
            for d in rig.detections[-1].detections
        ]
        boxes = [(d["id"], d["class"], *d["box"]) for d in line["detections"]]
        assert live == [(i, name, (x1 + x2) / 2, y2 - y1) for i, name, x1, y1, x2, y2 in boxes]
    node.send_signal(signal.SIGINT)
    assert node.wait(10) == 0

    flown, replayed = (
        list(read_sightings(p))
        for p in (tmp_path / "live.jsonl", tmp_path / "out" / "sightings.jsonl")
    )
    assert len(flown) == 3 and all(sighting.latitude for sighting in flown)
    # A live frame has no number, and belongs to no flight of an incident.
    names = {"latitude": 0, "cameras": [], "source": "", "frame": 0, "flight": 0, "origin": ""}
    for live_sighting, replayed_sighting in zip(flown, replayed, strict=True):
        assert live_sighting.latitude == pytest.approx(replayed_sighting.latitude, abs=1e-7)
        assert replace(live_sighting, **names) == replace(replayed_sighting, **names)
