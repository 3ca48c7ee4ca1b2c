import numpy as np
import pytest

from uav_detector.bags import topics
from uav_detector.bags.reader import Bag
from uav_detector.bags.types import BAG_TYPES
from uav_detector.bags.writer import BagWriter
from uav_detector.core.urls import redact_url
from uav_detector.messages.images import decode_raw
from uav_detector.messages.reading import IMAGE_TYPES, FrameReader
from uav_detector.sources.bag.source import BagSource

from support.bags import START, create_drifting_frame
from support.video import build_packet_message, encode_packets

TYPE_NAMES = [name.replace("/msg", "") for name in IMAGE_TYPES]
ENCODERS = pytest.mark.parametrize("encoder", ["libx264", "libx265"])


def decode_reference_images(tmp_path, type_name, encoder, chunks):
    """Return the numbers of the images that decode correctly with their stamps, and warnings."""
    with BagWriter(tmp_path / "bag") as bag:
        for order, (number, data) in enumerate(chunks):
            bag.write(
                "/video",
                START + order,
                build_packet_message(BAG_TYPES, type_name, data, encoder, START + number),
            )
    with Bag(tmp_path / "bag") as bag:
        source = BagSource(bag, topics.select_image_topic(bag, None))
        frames = {frame.stamp_ns - START: frame.image[..., 0] for frame in source.read()}
    correct_numbers = [
        n
        for n, image in frames.items()
        if np.abs(image - create_drifting_frame(n).astype(int)).max() < 90
    ]
    return correct_numbers, source.warnings


@ENCODERS
@pytest.mark.parametrize("type_name", TYPE_NAMES)
def test_every_frame_keeps_its_stamp(tmp_path, type_name, encoder):
    chunks = [(packet.pts, bytes(packet)) for packet in encode_packets(encoder, 12, b_frames=2)]
    assert decode_reference_images(tmp_path, type_name, encoder, chunks) == (list(range(12)), [])


@ENCODERS
def test_a_stream_in_chunks_of_any_length(tmp_path, encoder):
    packets = map(bytes, encode_packets(encoder, 8))
    chunks = [
        (n, p[offset : offset + 333])
        for n, p in enumerate(packets)
        for offset in range(0, len(p), 333)
    ]
    assert decode_reference_images(tmp_path, TYPE_NAMES[0], encoder, chunks) == (list(range(8)), [])


@ENCODERS
def test_joining_late_or_losing_packets_costs_up_to_the_next_key_frame(tmp_path, encoder):
    chunks = [(p.pts, bytes(p)) for p in encode_packets(encoder, 34) if p.pts > 3 and p.pts != 24]
    correct_numbers, warnings = decode_reference_images(tmp_path, TYPE_NAMES[2], encoder, chunks)
    assert {*range(10, 24), *range(30, 34)} <= set(correct_numbers) and min(correct_numbers) == 10
    assert "key frame" in warnings[0]


@pytest.mark.parametrize("camera_encoding", ["mono8", "bayer_rggb8"])
def test_ffmpeg_image_transport_sends_one_channel_as_luma_with_zero_chroma(camera_encoding):
    (packet,), label = encode_packets("libx264", 1, chroma=0), f"h264;yuv420p;{camera_encoding}"
    message = build_packet_message(BAG_TYPES, TYPE_NAMES[2], bytes(packet), label, START)
    (frame,) = (decode() for decode in FrameReader().read(message, IMAGE_TYPES[2], START))
    expected = decode_raw(create_drifting_frame(0).tobytes(), camera_encoding, 640, 512, 640)
    assert frame.image.shape == expected.shape
    assert np.abs(frame.image - expected.astype(int)).mean() < 3


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:secret@10.0.0.2:8554/main", "rtsp://10.0.0.2:8554"),
        ("rtsp://camera/user=admin&password=secret", "rtsp://camera"),
        ("rtsp://camera?password=secret", "rtsp://camera"),
        ("rtsp://admin:se@cret@camera/main", "rtsp://..."),
        ("rtsp://admin:123/secret@camera", "rtsp://..."),
        ("udp://:5600", "udp://:5600"),
    ],
)
def test_url_credentials_are_redacted(url, shown):
    assert redact_url(url) == shown
