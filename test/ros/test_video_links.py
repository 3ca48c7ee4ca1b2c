"""Video on topics, from a real RTSP server, and over UDP. All of it stays on loopback."""

import shutil

import numpy as np
import pytest
from rcl_interfaces.msg import ParameterEvent
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection3DArray

from uav_detector.ros.types import ROS_TYPES

from support.ros import get_class_names, get_status_values
from support.video import (
    build_packet_message,
    create_klv_sender,
    create_sender,
    encode_packets,
    find_free_port,
)

TARGETS = ["person", "person", "vehicle"]
SERVER = """
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
authInternalUsers:
- {{user: any, permissions: [{{action: publish}}]}}
- {{user: pilot, pass: hunter2, permissions: [{{action: read}}]}}
paths: {{main: {{}}}}
"""


def wait_for_targets(rig, send):
    rig.detections.clear()
    return rig.wait_until(
        lambda: any(get_class_names(message) == TARGETS for message in rig.detections), send, 0.05
    )


@pytest.mark.parametrize(
    ("message_type", "encoder"), [(Image, "libx264"), (CompressedImage, "libx265")]
)
def test_the_decoder_sees_every_packet_while_inference_skips(rig, message_type, encoder):
    rig.start_node(max_rate=3)
    camera = rig.create_publisher(message_type)
    rig.wait_until(camera.get_subscription_count)
    rig.spin_for(0.3)
    for packet in encode_packets(encoder, 40)[4:]:
        name, stamp = f"sensor_msgs/{message_type.__name__}", 10**12 + packet.pts
        camera.publish(build_packet_message(ROS_TYPES, name, bytes(packet), encoder, stamp))
        rig.spin_for(0.04)
    rig.wait_until(lambda: rig.detections and rig.detections[-1].header.stamp.nanosec >= 38)
    assert len(rig.detections) < 15
    for detection in rig.detections:
        (car,) = (d for d in detection.detections if d.results[0].hypothesis.class_id == "vehicle")
        assert car.bbox.center.position.x == pytest.approx(
            320 + 4 * detection.header.stamp.nanosec, abs=3
        )


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="mediamtx is not installed")
def test_rtsp_reconnects_and_redacts_its_password(rig, tmp_path):
    address = f"127.0.0.1:{(port := find_free_port())}"
    (tmp_path / "server.yml").write_text(SERVER.format(port=port))
    events = rig.collect_messages(ParameterEvent, "/parameter_events")
    rig.start_node(stream=f"rtsp://pilot:hunter2@{address}/main")
    statuses = [rig.wait_for_status("camera", "refused")]
    for start in (1, 2):
        server = rig.start_process(["mediamtx", tmp_path / "server.yml"])
        rig.wait_until(lambda start=start: rig.log.count("listener opened") == start)
        container, send = create_sender(
            f"rtsp://{address}/main", "rtsp", "libx264", rtsp_transport="tcp"
        )
        assert wait_for_targets(rig, send)
        statuses.append(rig.wait_for_status("camera", "arriving", send))
        container.close()
        server.kill()
        statuses.append(rig.wait_for_status("camera", "cannot read"))
    assert get_status_values(statuses[1])["topic"] == f"rtsp://{address}"
    assert not rig.set_parameter("stream", "http://pilot:hunter2@127.0.0.1").successful

    def get_stream_parameter():
        request = GetParameters.Request(names=["stream"])
        return rig.call_service(GetParameters, "get_parameters", request).values[0].string_value

    assert get_stream_parameter() == f"rtsp://{address}/REDACTED"
    assert rig.set_parameter(
        "stream", get_stream_parameter()
    ).successful  # as `ros2 param load` does
    assert "full URL" in rig.set_parameter("stream", "rtsp://127.0.0.1:1/REDACTED").reason
    assert rig.set_parameter("stream", f"rtsp://{address}/user=pilot&password=hunter2").successful
    assert get_stream_parameter() == f"rtsp://{address}/REDACTED"
    rig.wait_until(lambda: sum("REDACTED" in str(e.changed_parameters) for e in events) == 2)
    assert "hunter2" not in f"{statuses}{events}{rig.log}"


@pytest.mark.parametrize(
    ("scheme", "format_name", "encoder"),
    [("rtp", "rtp", "libx264"), ("rtp", "rtp", "libx265"), ("udp", "mpegts", "libx264")],
)
def test_udp_needs_no_description(rig, scheme, format_name, encoder):
    address = f"127.0.0.1:{find_free_port()}"
    rig.start_node(stream=f"udp://{address}")
    container, send = create_sender(f"{scheme}://{address}?pkt_size=1316", format_name, encoder)
    with container:
        assert wait_for_targets(rig, send)


def test_klv_gives_positions_with_no_other_setting(rig):
    rig.start_node(stream=f"udp://127.0.0.1:{(port := find_free_port())}")
    messages = rig.collect_messages(Detection3DArray, "uav_detector/detections_3d")
    send_clip = create_klv_sender(port)
    # The node can join inside a key frame, which then decodes with a part of the target missing.
    rig.wait_until(lambda: sum(bool(m.detections) for m in messages) > 10, send_clip)
    centres = [d.bbox.center.position for m in list(messages) for d in m.detections]
    assert np.median([(c.x, c.y) for c in centres], 0) == pytest.approx((12.93, 0), abs=0.5)
    assert "KLV" in get_status_values(rig.wait_for_status("telemetry", "", send_clip))["pose"]
