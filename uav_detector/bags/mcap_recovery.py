"""Sequential reading of MCAP files whose index is missing or not seekable."""

import io
import struct
import zlib
from collections.abc import Generator
from typing import IO

from uav_detector.bags.records import (
    CHUNK_ERRORS,
    MAX_RECORD_BYTES,
    Entries,
    Record,
    Topic,
    TruncatedFileError,
    open_chunk,
    read_exactly,
    to_ros2_type_name,
)

MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _STATISTICS = 2, 3, 4, 5, 6, 11
_PREFIX = struct.Struct("<BQ")
_MESSAGE_HEADER = struct.Struct("<HIQQ")
_CHUNK_HEADER_BYTES = 28


class McapFile:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._schemas: dict[int, tuple[str, str]] = {}  # name and definition
        self._damaged = False
        self._channels: dict[int, Topic] = {}
        self.declared_messages: int | None = None  # known once the file is read to its end

    def __iter__(self) -> Entries:
        read_exactly(self._stream, len(MAGIC))
        if not (yield from self._read_records(self._stream)) or self._damaged:
            raise TruncatedFileError

    def _read_records(self, stream: IO[bytes]) -> Generator[Topic | Record, None, bool]:
        """Returns whether it reached the footer."""
        while first := stream.read(1):
            opcode, length = _PREFIX.unpack(first + read_exactly(stream, _PREFIX.size - 1))
            if opcode == _FOOTER:
                return True
            if opcode == 0:  # the zeros that a file system leaves after a power cut
                raise TruncatedFileError
            if opcode == _CHUNK and stream is self._stream:
                yield from self._read_chunk(stream.read(min(length, MAX_RECORD_BYTES)))
            elif opcode == _MESSAGE:
                channel, _, time_ns, _ = _MESSAGE_HEADER.unpack(
                    read_exactly(stream, _MESSAGE_HEADER.size)
                )
                data = read_exactly(stream, max(length - _MESSAGE_HEADER.size, 0))
                if channel in self._channels:
                    yield Record(self._channels[channel], time_ns, data)
            else:
                yield from self._parse_declaration(opcode, read_exactly(stream, length))
        return False

    def _read_chunk(self, body: bytes) -> Entries:
        compression, end = _read_string(body, _CHUNK_HEADER_BYTES)
        size, checksum = struct.unpack_from("<QI", body.ljust(_CHUNK_HEADER_BYTES), 16)
        size, packed = min(size or MAX_RECORD_BYTES, MAX_RECORD_BYTES), body[end + 8 :]
        is_whole = len(packed) == int.from_bytes(body[end : end + 8], "little")
        try:
            content = open_chunk(packed, compression, size)
            if is_whole and checksum:
                data = content.read(size)
                content, intact = io.BytesIO(data), zlib.crc32(data) == checksum
                self._damaged |= not intact
                # The first chunk is parsed even if corrupt: it declares the topics.
                if not intact and self._channels:
                    return
            yield from self._read_records(content)
        except CHUNK_ERRORS:
            self._damaged = True

    def _parse_declaration(self, opcode: int, body: bytes) -> Entries:
        key = int.from_bytes(body[:2], "little")
        if opcode == _SCHEMA:
            name, end = _read_string(body, 2)
            self._schemas[key] = (name, _read_string(body, _read_string(body, end)[1])[0])
        elif opcode == _CHANNEL:
            name, end = _read_string(body, 4)
            type_name, definition = self._schemas.get(int.from_bytes(body[2:4], "little"), ("", ""))
            self._channels[key] = Topic(
                name, to_ros2_type_name(type_name), _read_string(body, end)[0], definition
            )
            yield self._channels[key]
        elif opcode == _STATISTICS:
            self.declared_messages = int.from_bytes(body[:8], "little")


def _read_string(body: bytes, start: int) -> tuple[str, int]:
    end = start + 4 + int.from_bytes(body[start : start + 4], "little")
    return body[start + 4 : end].decode(errors="replace"), end
