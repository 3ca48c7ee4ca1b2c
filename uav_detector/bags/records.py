"""Topic and record types, and helpers for the recovery readers.

The recovery readers are sequential and need no index, so they read a truncated file up to its end.
rosbags and mcap need the index, or lose the whole last chunk.
"""

import bz2
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import lz4.frame
import zstandard

# A larger length indicates corruption, and must not be allocated.
MAX_RECORD_BYTES = 1 << 30
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Topic(NamedTuple):
    name: str
    type_name: str  # as ROS 2 writes it, such as sensor_msgs/msg/Image
    serialisation: str  # cdr or ros1
    definition: str = ""  # of its type, if the bag holds one


class Record(NamedTuple):
    topic: Topic
    time_ns: int  # when it was recorded
    data: bytes


class TruncatedFileError(Exception):
    """The file is truncated or corrupt."""


# The exceptions that a corrupt chunk can cause.
CHUNK_ERRORS = (
    TruncatedFileError,
    zstandard.ZstdError,
    RuntimeError,
    LookupError,
    ValueError,
    OSError,
)


# A reader yields a topic when it is declared, and a record for each message.
Entries = Iterator[Topic | Record]


def get_uri_safe_path(path: Path, link: Path) -> Path:
    """rosbags puts a path in an SQLite URI unescaped. If `path` has a reserved character, create
    `link` to it and return that. Others get no symlink, which needs a privilege on Windows."""
    path = path.absolute()
    if not set(str(path)) & set("?#%"):
        return path
    link.symlink_to(path, target_is_directory=path.is_dir())
    return link


def to_ros2_type_name(name: str) -> str:
    parts = name.split("/")
    return f"{parts[0]}/msg/{parts[1]}" if len(parts) == 2 else name


def read_exactly(stream: IO[bytes], count: int) -> bytes:
    data = stream.read(count) if count <= MAX_RECORD_BYTES else b""
    if len(data) < count:
        raise TruncatedFileError
    return data


def open_chunk(data: bytes, compression: str, limit: int = MAX_RECORD_BYTES) -> IO[bytes]:
    """Return a chunk's decompressed contents as a stream, even if the chunk is truncated."""
    if compression in ("", "none"):
        return io.BytesIO(data)
    if compression == "zstd":
        return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
    if compression == "lz4":
        return io.BytesIO(lz4.frame.LZ4FrameDecompressor().decompress(data, limit))
    if compression == "bz2":
        return io.BytesIO(bz2.BZ2Decompressor().decompress(data, limit))
    raise TruncatedFileError
