"""Sequential reading of ROS 1 .bag files whose index is missing."""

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

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _HEADER, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\2", b"\3", b"\5", b"\6", b"\7"


class Ros1File:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._connections: dict[bytes, Topic] = {}
        self._indexed = self._damaged = False
        self._chunks_unlisted = 0
        self.declared_messages: int | None = None

    def __iter__(self) -> Entries:
        read_exactly(self._stream, len(MAGIC))
        yield from self._read_records(self._stream)
        if not self._indexed or self._chunks_unlisted or self._damaged:
            raise TruncatedFileError

    def _read_records(self, stream: IO[bytes]) -> Entries:
        while first := stream.read(1):
            header = _parse_fields(
                read_exactly(stream, _parse_uint(first + read_exactly(stream, 3)))
            )
            length, opcode = _parse_uint(read_exactly(stream, 4)), header[b"op"]
            if opcode == _CHUNK and stream is self._stream:
                # The chunk that was being written has no length yet, and runs to the file's end.
                body = stream.read(min(length or MAX_RECORD_BYTES, MAX_RECORD_BYTES))
                try:
                    yield from self._read_records(open_chunk(body, header[b"compression"].decode()))
                except CHUNK_ERRORS:
                    self._damaged = True
                continue
            data = read_exactly(stream, length)
            if opcode == _MESSAGE:
                time_ns = _parse_uint(header[b"time"][:4]) * 10**9 + _parse_uint(
                    header[b"time"][4:]
                )
                yield Record(self._connections[header[b"conn"]], time_ns, data)
            elif opcode == _CONNECTION:
                properties = {
                    key: text.decode(errors="replace") for key, text in _parse_fields(data).items()
                }
                type_name, definition = (
                    to_ros2_type_name(properties[b"type"]),
                    properties.get(b"message_definition", ""),
                )
                topic = Topic(header[b"topic"].decode(), type_name, "ros1", definition)
                self._connections[header[b"conn"]] = topic
                yield topic
            elif opcode == _HEADER:
                self._indexed = _parse_uint(header[b"index_pos"]) > 0
                self._chunks_unlisted = _parse_uint(header[b"chunk_count"])
            elif opcode == _CHUNK_INFO:
                self._chunks_unlisted -= 1
                counts = (
                    _parse_uint(data[offset : offset + 4]) for offset in range(4, len(data), 8)
                )
                self.declared_messages = (self.declared_messages or 0) + sum(counts)


def _parse_uint(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _parse_fields(data: bytes) -> dict[bytes, bytes]:
    fields, offset = {}, 0
    while offset < len(data):
        end = offset + 4 + _parse_uint(data[offset : offset + 4])
        name, _, value = data[offset + 4 : end].partition(b"=")
        fields[name], offset = value, end
    return fields
