"""A checksum inside a model file, whichever its format, since damaged weights still load."""

import zlib

KEY = "uav_detector.checksum"
_PREFIX = b"uav_detector crc32 "
BLANK = _PREFIX.decode() + 8 * "0"  # the placeholder that `embed_checksum` replaces


def embed_checksum(content: bytes) -> bytes:
    """Return `content` with its placeholder replaced by the CRC of all other bytes."""
    offset = content.index(_PREFIX) + len(_PREFIX)
    crc = zlib.crc32(memoryview(content)[offset + 8 :], zlib.crc32(memoryview(content)[:offset]))
    return content[:offset] + b"%08x" % crc + content[offset + 8 :]


def is_intact(content: bytes) -> bool:
    """A file without a checksum passes."""
    return _PREFIX not in content or embed_checksum(content) == content
