import array
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection2DArray, LabelInfo, VisionInfo

from uav_detector import Detector
from uav_detector.core.boxes import compute_centres, compute_sizes
from uav_detector.core.machine import count_usable_cores
from uav_detector.imaging.files import read_image
from uav_detector.messages.images import decode_message
from uav_detector.ros.parameters import list_declarations
from uav_detector.sightings.log import read_sightings

from support.fake import FAKE, FAKE_VISIBLE, target_frame
from support.ros import get_class_names, get_status_values

TARGETS = ["person", "person", "vehicle"]
SMALL = np.ascontiguousarray(target_frame()[::2, ::2])


@pytest.mark.parametrize(("model", "step"), [("infrared", 40), ("search-infrared", 150)])
def test_real_frames_give_the_detectors_boxes(rig, hit_uav, model, step):
    rig.start_node(device="cpu", model=model, confidence=0.1)
    camera, infrared = rig.create_publisher(), Detector(model, 0.1, device="cpu")
    for sample in hit_uav.samples[::step]:
        image = read_image(sample.path)
        message, expected = (
            rig.detect_image(camera, image, "mono8" if image.ndim == 2 else "bgr8"),
            infrared(image),
        )
        boxes = [
            (d.bbox.center.position.x, d.bbox.center.position.y, d.bbox.size_x, d.bbox.size_y)
            for d in message.detections
        ]
        assert np.reshape(boxes, (-1, 4)) == pytest.approx(
            np.hstack([compute_centres(expected.boxes), compute_sizes(expected.boxes)]), abs=0.01
        )
        assert [d.results[0].hypothesis.score for d in message.detections] == pytest.approx(
            expected.scores, abs=1e-4
        )
        assert get_class_names(message) == sorted(
            infrared.class_names[i] for i in expected.class_ids
        )
    assert any(message.detections for message in rig.detections)


def test_outputs(rig, fake):
    rig.start_node()
    camera = rig.create_publisher()
    first, second = (rig.detect_image(camera, target_frame()) for _ in range(2))
    assert get_class_names(first) == TARGETS and all(
        d.header == first.header for d in first.detections
    )
    assert [d.id for d in first.detections] == [d.id for d in second.detections] == ["1", "2", "3"]
    assert not rig.detect_image(camera, np.zeros((64, 64), np.uint8)).detections

    candidates, image = (
        rig.collect_messages(Detection2DArray, "uav_detector/candidates"),
        target_frame().copy(),
    )
    image[400:412, 500:508] = 150  # warmer than the ground, and too dark for the model
    best = rig.detect_image(camera, image, responses=candidates).detections[0]
    assert best.results[0].hypothesis.class_id == "thermal-anomaly"
    centre = best.bbox.center.position
    assert (centre.x, centre.y) == pytest.approx((504, 406), abs=3)
    assert best.bbox.size_x < 24 and best.bbox.size_y < 30
    assert rig.set_parameter("candidates", 1).successful
    assert len(rig.detect_image(camera, image, responses=candidates).detections) == 1
    assert "target_colour" in rig.set_parameter("target_colour", "nothing").reason

    for message_type, topic in ((Image, "overlay"), (CompressedImage, "overlay/compressed")):
        overlay = decode_message(
            rig.detect_image(
                camera,
                target_frame(),
                responses=rig.collect_messages(message_type, f"uav_detector/{topic}"),
            )
        )
        assert overlay.shape == (512, 640, 3) and np.ptp(overlay, axis=2).max() > 100
    labels = rig.collect_messages(LabelInfo, "uav_detector/label_info", latched=True)
    identity = rig.collect_messages(VisionInfo, "uav_detector/vision_info", latched=True)
    rig.wait_until(lambda: labels and identity)
    assert [label.class_name for label in labels[0].class_map] == ["person", "vehicle", "bicycle"]
    assert "fake" in identity[0].method

    request = DescribeParameters.Request(names=[name for name, *_ in list_declarations()])
    described = {
        d.name: d
        for d in rig.call_service(DescribeParameters, "describe_parameters", request).descriptors
    }
    assert all(d.description for d in described.values())
    assert described["confidence"].floating_point_range[0].to_value == 1


def test_resubscribes_to_a_camera_that_starts_late_or_changes_format(rig):
    rig.start_node()
    other_camera = rig.create_publisher(topic="thermal/image_raw")
    assert (
        "no publisher"
        in rig.wait_for_status("camera", f"{rig.namespace}/thermal/image_raw").message
    )
    rig.node.destroy_publisher(other_camera)
    for options, pixels, encoding in [
        ({"reliable": False}, SMALL.astype(np.uint16) * 20 + 7000, "mono16"),
        ({"message_type": CompressedImage}, target_frame(), ""),
        ({}, np.dstack([target_frame()] * 3), "rgb8"),
        (
            {"message_type": CompressedImage, "topic": "image/compressed", "reliable": False},
            SMALL,
            "",
        ),
    ]:
        camera = rig.create_publisher(**options)
        assert "vehicle" in get_class_names(rig.detect_image(camera, pixels, encoding))
        rig.node.destroy_publisher(camera)


def test_invalid_frames_are_skipped(rig):
    rig.start_node(use_sim_time=True)
    camera = rig.create_publisher()
    rig.detect_image(camera, SMALL)
    for change in (
        {"data": array.array("B", bytes(30))},
        {"width": 0},
        {"encoding": "what"},
        {"width": 10**6},
        {"encoding": "nv16"},
    ):
        frame = rig.build_frame(camera, SMALL)
        for field, value in change.items():
            setattr(frame, field, value)
        camera.publish(frame)
        rig.spin_for(0.2)
    assert (
        get_status_values(rig.wait_for_status("camera", "'nv16' is not supported"))[
            "refused_frames"
        ]
        == "5"
    )
    assert rig.log.count("skipped a frame") <= 2
    for seconds in (0, 5):  # a zero stamp, then one far back in time
        frame = rig.build_frame(camera, target_frame())
        frame.header.stamp.sec = frame.header.stamp.nanosec = seconds
        assert get_class_names(rig.wait_for_response(camera, frame)) == TARGETS


@pytest.mark.skipif(count_usable_cores() < 2, reason="needs a core to spare")
def test_frames_decoded_ahead_stay_in_order_and_are_all_counted(rig):
    rig.start_node(threads=1, device="cpu")
    camera = rig.create_publisher(CompressedImage)
    assert get_class_names(rig.detect_image(camera, target_frame())) == TARGETS
    rig.spin_for(0.5)
    camera.publish(CompressedImage(format="jpg", data=array.array("B", bytes(30))))
    rig.wait_for_status("camera", "not a readable")
    rig.detections.clear()
    frames = [rig.build_frame(camera, target_frame()) for _ in range(30)]
    for frame in frames:
        camera.publish(frame)
        rig.spin_for(0.002)
    rig.wait_for_response(camera, frames[-1])
    stamps = [
        (detection.header.stamp.sec, detection.header.stamp.nanosec) for detection in rig.detections
    ]
    assert stamps == sorted(stamps)

    def count_unaccounted_frames():
        counts = get_status_values(rig.wait_for_status("camera")) | get_status_values(
            rig.wait_for_status("inference")
        )
        counted = sum(
            int(counts[f"{outcome}_frames"]) for outcome in ("processed", "dropped", "refused")
        )
        return int(counts["received_frames"]) - counted

    rig.wait_until(lambda: count_unaccounted_frames() == 0)


def test_diagnoses_a_silent_or_frozen_camera(rig):
    rig.start_node(device="cpu")
    camera = rig.create_publisher(reliable=False)
    rig.wait_for_status("camera", "do not arrive")
    rig.wait_for_status(
        "camera", "repeats one image", lambda: camera.publish(rig.build_frame(camera, SMALL))
    )
    status = rig.wait_for_status("inference", "CPU")
    assert status.level == b"\1" and get_status_values(status)["device"] == "cpu"
    assert get_status_values(status)["backend"] == "onnxruntime"
    assert (
        0
        < float(get_status_values(status)["latency_p50_ms"])
        <= float(get_status_values(status)["latency_p99_ms"])
    )
    rig.wait_for_status("camera", "no frame for")
    assert rig.set_parameter("reliability", "reliable").successful
    rig.wait_for_status("camera", "set reliability to auto")
    assert rig.set_parameter("image_type", "compressed").successful
    rig.wait_for_status("camera", "carries sensor_msgs/msg/Image")


def test_processes_the_newest_frame_within_the_rate_cap(rig):
    rig.start_node()
    camera = rig.create_publisher()
    rig.detect_image(camera, SMALL)
    assert rig.set_parameter("max_rate", 2).successful
    rig.spin_for(0.6)
    rig.detections.clear()
    began = time.monotonic()
    for _ in range(40):
        last = rig.build_frame(camera, SMALL)
        camera.publish(last)
        rig.spin_for(0.03)
    rig.wait_until(lambda: rig.detections and rig.detections[-1].header == last.header)
    assert len(rig.detections) <= 2 * (time.monotonic() - began) + 1
    assert int(get_status_values(rig.wait_for_status("inference"))["dropped_frames"]) >= 20


def test_parameters_change_in_flight(rig, tmp_path):
    rig.start_node()
    camera, labels = (
        rig.create_publisher(),
        rig.collect_messages(LabelInfo, "uav_detector/label_info", latched=True),
    )
    assert rig.set_parameter("classes", ["vehicle"]).successful
    (tmp_path / "cut.onnx").write_bytes(FAKE.read_bytes()[:999])
    for name, value, reason in [
        ("confidence", 1.5, "confidence"),
        ("confidence", "high", "type float"),
        ("classes", "dog", "no class 'dog'"),
        ("model", str(tmp_path / "cut.onnx"), "truncated"),
        ("pose_topic", "no spaces", "valid topic"),
        ("pose_topic", "/a//b", "valid topic"),
        ("fix_topic", "{what}/b", "valid topic"),
    ]:
        result = rig.set_parameter(name, value)
        assert not result.successful and reason in result.reason
    assert get_class_names(rig.detect_image(camera, target_frame())) == ["vehicle"]
    assert rig.set_parameter("confidence", 1).successful
    assert get_class_names(rig.detect_image(camera, target_frame())) == []
    assert rig.set_parameter("model", str(FAKE_VISIBLE)).successful
    rig.detect_image(camera, SMALL)
    rig.wait_until(lambda: labels and labels[-1].class_map[0].class_name == "pedestrian")


def test_lifecycle(rig):
    threads = Path(f"/proc/{rig.start_node(autostart=False, device='cpu', threads=6).pid}/task")
    camera = rig.create_publisher()
    rig.wait_for_status("inference", "not configured")
    for _ in range(2):
        assert rig.trigger_transition("configure") and rig.trigger_transition("activate")
        assert get_class_names(rig.detect_image(camera, target_frame())) == TARGETS
        assert rig.trigger_transition("deactivate")
        rig.wait_until(lambda: camera.get_subscription_count() == 0)
        with_model = len(list(threads.iterdir()))
        assert rig.trigger_transition("cleanup")
        assert len(list(threads.iterdir())) <= with_model - 5  # the model's thread pool is freed
        rig.wait_until(
            lambda: rig.node.count_publishers(f"{rig.namespace}/uav_detector/detections") == 0
        )


def test_an_invalid_transition_leaves_the_node_running(rig):
    rig.start_node()
    camera = rig.create_publisher()
    rig.detect_image(camera, SMALL)
    client, request = (
        rig.node.create_client(ChangeState, "uav_detector/change_state"),
        ChangeState.Request(),
    )
    request.transition.id = Transition.TRANSITION_CONFIGURE
    rig.wait_until(client.service_is_ready)
    client.call_async(request)
    rig.spin_for(0.5)
    assert get_class_names(rig.detect_image(camera, target_frame())) == TARGETS


def test_processing_continues_while_a_model_loads(rig, tmp_path):
    # Loading blocks until the test creates the file "go".
    program = f"""
import sys, time, pathlib
from uav_detector import Detector
from uav_detector.ros.detector_node import main
load, gate = Detector.from_settings, pathlib.Path({str(tmp_path)!r})
def load_after_gate(settings):
    if settings.size:
        (gate / "loading").touch()
        while not (gate / "go").exists():
            time.sleep(0.01)
    return load(settings)
Detector.from_settings = load_after_gate
sys.exit(main())
"""
    rig.start_process(
        [
            sys.executable,
            "-c",
            program,
            "--ros-args",
            "-r",
            f"__ns:={rig.namespace}",
            "-p",
            f"model:={FAKE}",
        ]
    )
    camera, client = (
        rig.create_publisher(),
        rig.node.create_client(SetParameters, "uav_detector/set_parameters"),
    )
    rig.detect_image(camera, SMALL)
    rig.wait_until(client.service_is_ready)
    answer = client.call_async(
        SetParameters.Request(parameters=[Parameter("size", value=320).to_parameter_msg()])
    )
    rig.wait_until((tmp_path / "loading").exists)
    assert all(
        get_class_names(rig.detect_image(camera, target_frame())) == TARGETS for _ in range(3)
    )
    assert rig.wait_for_status("camera", "arriving") and not answer.done()
    (tmp_path / "go").touch()
    rig.wait_until(answer.done)
    assert answer.result().results[0].successful


def test_a_very_low_rate_cap_can_be_removed(rig):
    rig.start_node(max_rate="0.000000000001")
    camera = rig.create_publisher()
    rig.detect_image(camera, SMALL)
    camera.publish(rig.build_frame(camera, SMALL))
    rig.spin_for(0.3)
    assert rig.set_parameter("max_rate", 0).successful
    rig.detect_image(camera, SMALL)


def test_two_nodes_share_a_sightings_file(rig, tmp_path):
    path = tmp_path / "seen.jsonl"
    for class_name in ("person", "vehicle"):
        rig.start_node(namespace=f"/{class_name}", classes=class_name, sightings_file=path)
    for class_name in ("person", "vehicle"):
        messages, camera = (
            rig.collect_messages(Detection2DArray, f"{class_name}/uav_detector/detections"),
            rig.create_publisher(topic=f"{class_name}/image"),
        )
        for _ in range(3):
            assert set(
                get_class_names(rig.detect_image(camera, target_frame(), responses=messages))
            ) == {class_name}
    rig.wait_until(
        lambda: sorted(sighting.class_name for sighting in read_sightings(path)) == TARGETS
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_node_even_during_a_stalled_inference(rig, number):
    stalled = number == signal.SIGTERM
    process = rig.start_node(model="l-yolo", size=1280 if stalled else 320, threads=1, device="cpu")
    camera = rig.create_publisher(CompressedImage)
    rig.detect_image(camera, SMALL[:64, :64])
    if stalled:
        camera.publish(rig.build_frame(camera, np.zeros((7900, 7900), np.uint8)))
        assert rig.wait_for_status("inference", "stalled").level == b"\2"
    process.send_signal(number)
    assert process.wait(2) == 0


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [({"model": "nothing.onnx"}, "no model file"), ({"confidence": 7.0}, "confidence")],
)
def test_a_startup_failure_prints_one_error_line(rig, parameters, cause):
    assert rig.start_node(**parameters).wait(60) == 1
    (line,) = rig.log.splitlines()
    assert cause in line
