"""Little-endian CDR: the bytes that ROS sends and a bag stores.

Publishing these is much faster than building and converting rclpy's nested message objects.
"""

import struct

LITTLE_ENDIAN = b"\0\1\0\0"  # precedes a message. Alignment counts from its end.


def serialize_header(stamp_ns: int, frame_id: str) -> bytes:
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return struct.pack("<II", seconds % 2**32, nanoseconds) + serialize_string(frame_id)


def serialize_string(text: str) -> bytes:
    content = text.encode(errors="replace") + b"\0"
    return struct.pack("<I", len(content)) + content


def pad_bytes(content: bytes, alignment: int) -> bytes:
    """Append zeros, so that the next field starts at a multiple of `alignment`."""
    return content + bytes(-len(content) % alignment)
