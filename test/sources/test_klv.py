import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from uav_detector.geo.poses.captures import StreamPoses
from uav_detector.sources.media.klv import KlvDecoder

from support.klv import KEY, NADIR, encode_packet


def decode_capture(**changes):
    (capture,) = KlvDecoder().decode(encode_packet(**NADIR | changes), 0.0)
    return capture


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, (90, -90, 0)),
        ({"azimuth": 330, "elevation": -30}, (60, -30, 0)),
        ({"platform_pitch": -10, "elevation": -50}, (90, -60, 0)),
        ({"platform_roll": 20, "azimuth": 90, "elevation": -10}, (180, -30, 0)),
        ({"platform_roll": 20, "elevation": 0}, (90, 0, 20)),
        ({"platform_roll": 10}, (0, -80, 90)),  # right wing down: the camera looks north
    ],
)
def test_sensor_angles_are_relative_to_the_platform(changes, expected):
    yaw, pitch, roll = expected
    rotation = Rotation.from_euler("ZYX", [90 - yaw, -pitch, roll], degrees=True)
    assert (decode_capture(**changes).get_attitude() * rotation.inv()).magnitude() < 1e-3


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"ground_elevation": None, "slant_range": 100, "elevation": -30},
        {"ground_elevation": -900, "slant_range": 50},
        {"ground_elevation": None, "extra_items": b"\x71\x03" + (950 * 128).to_bytes(3, "big")},
        {"extra_items": b"\x81\x0f\x02\xff\xff"},  # tag 143 is not tag 15
    ],
)
def test_height_above_the_ground(changes):
    assert decode_capture(**changes).height == pytest.approx(50, abs=0.4)


def test_an_absent_value_names_its_tags_and_option():
    (message,) = decode_capture(ground_elevation=None).missing
    assert "KLV tags 21, 25" in message and "--height" in message
    assert decode_capture(latitude=None, extra_items=b"\x0d\x04\x80\0\0\0").latitude is None


def test_heights_keep_one_datum_and_omitted_values_persist_for_30_seconds():
    decoder = KlvDecoder()
    decoder.decode(encode_packet(**NADIR), 0.0)
    (capture,) = decoder.decode(encode_packet(altitude=360, ground_elevation=280), 1.0)
    assert (capture.height, capture.ground_height) == pytest.approx((60, -20), abs=0.4)
    assert capture.latitude == pytest.approx(-41.3)
    assert decoder.decode(encode_packet(altitude=360), 40.0)[0].latitude is None


@pytest.mark.parametrize("chunk_size", [1, 7, 1000])
def test_packets_may_be_split_and_damaged_ones_are_dropped(chunk_size):
    packet, decoder = encode_packet(**NADIR), KlvDecoder()
    data = b"\0\1\2" + packet + packet[:30] + b"?" + packet[31:] + KEY + b"\x82\x7f\0" + packet
    chunks = (data[start : start + chunk_size] for start in range(0, len(data), chunk_size))
    assert sum(len(decoder.decode(chunk, 0.0)) for chunk in chunks) == 2
    assert decoder.damaged_count == 2


def test_a_live_frame_gets_its_pose_on_the_receivers_clock():
    decoder, poses = KlvDecoder(), StreamPoses()
    for index in range(3):
        decoder.decode(encode_packet(**NADIR | {"altitude": 350 + 10 * index}), 5 + index / 5)
        poses.add_capture(decoder.find_capture(5.1 + index / 5, 1000.1 + index / 5))
    assert np.allclose(poses.get_camera_pose(1000.5).pose.position, (0, 0, 75), atol=0.5)
    assert poses.world.is_geodetic and decoder.find_capture(9.0, 1004.0) is None
