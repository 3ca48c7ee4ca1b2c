"""Whole files, read through their indexes by mcap and rosbags."""

import io
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

from mcap.data_stream import ReadDataStream
from mcap.reader import SeekingReader
from mcap.records import Chunk, ChunkIndex, Message, MessageIndex
from mcap.stream_reader import breakup_chunk
from rosbags.interfaces import Connection

from uav_detector.bags.records import (
    MAX_RECORD_BYTES,
    Record,
    Topic,
    TruncatedFileError,
    open_chunk,
    to_ros2_type_name,
)

_PREFIX_BYTES = 9  # a record's opcode and length
_FOOTER_BYTES = 28  # from its summary's offset to the end of the file


class IndexedMcap:
    """A chunk that fails its checksum gives an empty record for each message that it held."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            _check_summary(file)
            file.seek(0)
            summary = SeekingReader(file, record_size_limit=MAX_RECORD_BYTES).get_summary()
        if not (summary and summary.statistics and summary.chunk_indexes):
            raise TruncatedFileError
        self._chunks = sorted(summary.chunk_indexes, key=lambda chunk: chunk.chunk_start_offset)
        self._topics: dict[int, Topic] = {}
        self.counts: Counter[Topic] = Counter()
        for key, channel in summary.channels.items():
            schema = summary.schemas.get(channel.schema_id)
            name, definition = (schema.name, schema.data) if schema else ("", b"")
            self._topics[key] = topic = Topic(
                channel.topic,
                to_ros2_type_name(name),
                channel.message_encoding,
                definition.decode(errors="replace"),
            )
            self.counts[topic] += summary.statistics.channel_message_counts.get(key, 0)
        if self.counts.total() != summary.statistics.message_count:
            raise TruncatedFileError
        self.span = (summary.statistics.message_start_time, summary.statistics.message_end_time)

    def read_records(self, topics: Collection[Topic]) -> Iterator[Record]:
        selected = {key: topic for key, topic in self._topics.items() if topic in topics}
        with self._path.open("rb") as file:
            for chunk in self._chunks:
                listed = chunk.message_index_offsets
                if listed and not listed.keys() & selected.keys():
                    continue
                content = _read_record(file, chunk.chunk_start_offset, chunk.chunk_length)
                try:
                    messages = [m for m in _unpack_chunk(content) if m.channel_id in selected]
                except Exception:  # mcap and the decompressors share no narrower exception type
                    # Without other chunks or message indexes, fall back to scanning the damaged
                    # chunk.
                    if len(self._chunks) == 1 or not listed:
                        raise
                    yield from _list_lost_records(file, chunk, selected)
                    continue
                yield from (Record(selected[m.channel_id], m.log_time, m.data) for m in messages)


def _check_summary(file: IO[bytes]) -> None:
    """Verify the summary's CRC, which mcap does not. A corrupt one misreports topics."""
    end = file.seek(-_FOOTER_BYTES, io.SEEK_END)
    footer = file.read()
    start, checksum = int.from_bytes(footer[:8], "little"), int.from_bytes(footer[16:20], "little")
    if not max(end - MAX_RECORD_BYTES, 0) < start <= end:
        raise TruncatedFileError
    file.seek(start)
    if checksum not in (0, zlib.crc32(file.read(end + 16 - start))):
        raise TruncatedFileError


def _read_record(file: IO[bytes], offset: int, length: int) -> ReadDataStream:
    file.seek(offset + _PREFIX_BYTES)
    return ReadDataStream(io.BytesIO(file.read(min(length, MAX_RECORD_BYTES))))


def _unpack_chunk(content: ReadDataStream) -> list[Message]:
    chunk = Chunk.read(content)
    # Decompress here, because mcap does not limit the decompressed size.
    size = min(chunk.uncompressed_size, MAX_RECORD_BYTES)
    chunk.data, chunk.compression = open_chunk(chunk.data, chunk.compression, size).read(size), ""
    return [
        record for record in breakup_chunk(chunk, validate_crc=True) if isinstance(record, Message)
    ]


def _list_lost_records(
    file: IO[bytes], chunk: ChunkIndex, selected: dict[int, Topic]
) -> Iterator[Record]:
    for key in chunk.message_index_offsets.keys() & selected.keys():
        index = MessageIndex.read(
            _read_record(file, chunk.message_index_offsets[key], chunk.message_index_length)
        )
        yield from (Record(selected[key], time_ns, b"") for time_ns, _ in index.records)


class IndexedByRosbags:
    """A ROS 1 bag or a sqlite3 file."""

    def __init__(self, new_reader: Callable[[], Any]) -> None:
        self._new_reader = new_reader
        self.counts: Counter[Topic] = Counter()
        with self._open_reader() as reader:
            for connection in reader.connections:
                self.counts[_parse_topic(connection)] += connection.msgcount
            times = getattr(reader, "metadata", reader)
            self.span = (int(times.start_time), int(times.end_time) - 1)
            if self.counts.total() != times.message_count:
                raise TruncatedFileError

    def read_records(self, topics: Collection[Topic]) -> Iterator[Record]:
        with self._open_reader() as reader:
            selected = [
                connection
                for connection in reader.connections
                if _parse_topic(connection) in topics
            ]
            by_id, count = {connection.id: _parse_topic(connection) for connection in selected}, 0
            for connection, time_ns, data in reader.messages(selected) if selected else ():
                yield Record(by_id[connection.id], time_ns, data)
                count += 1
            if count < sum(connection.msgcount for connection in selected):
                raise TruncatedFileError

    def _open_reader(self) -> closing[Any]:
        reader = self._new_reader()
        reader.open()
        return closing(reader)


def _parse_topic(connection: Connection) -> Topic:
    format_name = getattr(connection.ext, "serialization_format", "ros1")
    if not all(
        isinstance(text, str) for text in (connection.topic, connection.msgtype, format_name)
    ):
        raise TruncatedFileError
    return Topic(
        connection.topic, to_ros2_type_name(connection.msgtype), format_name, connection.msgdef.data
    )
