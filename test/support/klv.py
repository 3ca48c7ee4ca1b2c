"""Encodes MISB ST 0601 packets, and writes them with video into MPEG-TS."""

from fractions import Fraction

import av

KEY = bytes.fromhex("060e2b34020b01010e01030101000000")
# By name: tag, byte count, minimum and maximum.
FIELDS = {
    "heading": (5, 2, 0, 360),
    "platform_pitch": (6, 2, -20, 20),
    "platform_roll": (7, 2, -50, 50),
    "latitude": (13, 4, -90, 90),
    "longitude": (14, 4, -180, 180),
    "altitude": (15, 2, -900, 19_000),
    "field_of_view": (16, 2, 0, 180),
    "azimuth": (18, 4, 0, 360),
    "elevation": (19, 4, -180, 180),
    "slant_range": (21, 4, 0, 5_000_000),
    "ground_elevation": (25, 2, -900, 19_000),
}
# Level flight to the east at 50 m, looking straight down, with the lens of `support.cards`.
NADIR = {
    **{"heading": 90, "platform_pitch": 0, "platform_roll": 0, "azimuth": 0, "elevation": -90},
    **{"latitude": -41.3, "longitude": 174.8, "altitude": 350, "ground_elevation": 300},
    "field_of_view": 45.79,
}


def encode_packet(utc=None, extra_items=b"", **values):
    """`values` are named as in FIELDS; None omits one. `utc` is in seconds."""
    body = b"" if utc is None else b"\x02\x08" + round(utc * 1e6).to_bytes(8, "big")
    for name, value in values.items():
        if value is not None:
            tag, size, low, high = FIELDS[name]
            is_signed = low == -high
            number = (value - low * (not is_signed)) / (high - low) * (256**size - 1 - is_signed)
            body += bytes([tag, size]) + round(number).to_bytes(size, "big", signed=is_signed)
    body += extra_items + b"\x01\x02"
    packet = KEY + b"\x82" + (len(body) + 2).to_bytes(2, "big") + body
    checksum = sum(byte << 8 * (1 - index % 2) for index, byte in enumerate(packet))
    return packet + (checksum % 65_536).to_bytes(2, "big")


def write_transport_stream(destination, images, packets, rate=10):
    """One grey image and one KLV packet for each frame. `destination` is a path or a file."""
    with av.open(destination, "w", "mpegts") as container:
        options = {"preset": "ultrafast", "x264-params": "keyint=5"}
        height, width = images[0].shape
        video = container.add_stream("libx264", rate, options=options, width=width, height=height)
        data = container.add_data_stream("klv")
        for index, (image, content) in enumerate(zip(images, packets, strict=True)):
            frame, packet = av.VideoFrame.from_ndarray(image, "gray"), av.Packet(content)
            frame.pts = packet.pts = packet.dts = index
            frame.time_base = packet.time_base = Fraction(1, rate)
            packet.stream = data
            container.mux([packet, *video.encode(frame)])
        container.mux(video.encode())
    return destination
