"""Real H.264 and H.265, in the messages that carry them."""

import io
import itertools
import socket
from fractions import Fraction

import av
import numpy as np

from uav_detector.messages import building

from support import klv
from support.bags import create_drifting_frame

KEY_EVERY = 10
_OPTIONS = {
    "libx264": {"x264-params": f"keyint={KEY_EVERY}:scenecut=0:repeat-headers=1:bframes=%d"},
    "libx265": {
        "x265-params": f"keyint={KEY_EVERY}:scenecut=0:repeat-headers=1:open-gop=0:bframes=%d"
        ":log-level=none"
    },
}


def encode_packets(encoder, count, b_frames=0, chroma=None):
    """Packets in the order that they are sent. A packet's pts is the number of its image."""
    context = av.CodecContext.create(encoder, "w")
    context.width, context.height, context.pix_fmt = 640, 512, "yuv420p"
    context.time_base, context.framerate = Fraction(1, 20), 20
    context.options = {"preset": "ultrafast"} | {
        k: v % b_frames for k, v in _OPTIONS[encoder].items()
    }
    packets = []
    for index in range(count):
        image = av.VideoFrame.from_ndarray(create_drifting_frame(index), "gray").reformat(
            format="yuv420p"
        )
        if chroma is not None:  # as ffmpeg_image_transport fills the planes
            planes = [create_drifting_frame(index), np.full((256, 640), chroma, np.uint8)]
            image = av.VideoFrame.from_ndarray(np.vstack(planes), "yuv420p")
        image.pts = index
        packets += context.encode(image)
    return packets + context.encode()


def build_packet_message(types, type_name, data, encoder, stamp_ns):
    header, label = building.build_header(types, stamp_ns, "eye"), encoder.replace("libx", "h")
    fields = {
        "sensor_msgs/Image": {"header": header, "encoding": label},
        "sensor_msgs/CompressedImage": {"header": header},
        "ffmpeg_image_transport_msgs/FFMPEGPacket": {"header": header, "encoding": encoder},
        "foxglove_msgs/CompressedVideo": {"timestamp": header.stamp, "format": label},
    }
    return types.create_message(type_name, data=types.data(data), **fields[type_name])


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def create_sender(url, format_name, encoder, **options):
    """Return the container, and a function that sends the next packet of a looping video."""
    container = av.open(url, "w", format_name, options=options)
    stream = container.add_stream(
        encoder, 20, width=640, height=512, options={"preset": "ultrafast"}
    )
    packets = enumerate(itertools.cycle(map(bytes, encode_packets(encoder, 10))))

    def send_packet():
        number, data = next(packets)
        packet = av.Packet(data)
        packet.pts = packet.dts = number
        packet.stream, packet.time_base = stream, Fraction(1, 20)
        container.mux(packet)

    return container, send_packet


def create_klv_sender(port):
    """Return a function that sends 1 s of MPEG-TS with KLV to loopback: a hover at 50 m, facing
    east, with a target 98 pixels above the image's centre."""
    image = np.zeros((256, 320), np.uint8)
    image[20:40, 140:180] = 255
    packets = [klv.encode_packet(**klv.NADIR)] * 10
    data = klv.write_transport_stream(io.BytesIO(), [image] * 10, packets).getvalue()

    def send_clip():
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for offset in range(0, len(data), 1316):
                sender.sendto(data[offset : offset + 1316], ("127.0.0.1", port))

    return send_clip
