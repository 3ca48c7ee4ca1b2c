"""rosbag2's sqlite3 files that are truncated or corrupt, or of a schema too old for rosbags."""

import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path

from uav_detector.bags.records import Entries, Record, Topic, TruncatedFileError, to_ros2_type_name

MAGIC = b"SQLite format 3\0"
HEADER_BYTES = 32
_MAX_BAD_ROWS = 5000  # consecutive; after that, the rest of the table is skipped
# By id, as written: the time index may lie beyond a cut. A row at a time, because Python's cursor
# reads one row ahead, and would lose the last one before the damage.
_NEXT_ROW = "SELECT id, topic_id, timestamp, data FROM messages WHERE id > ? ORDER BY id LIMIT 1"


class SqliteFile:
    declared_messages: int | None = None

    def __init__(self, path: Path) -> None:
        self._path = path

    def __iter__(self) -> Entries:
        with closing(sqlite3.connect(f"{self._path.as_uri()}?immutable=1", uri=True)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            # Without this, SQLite refuses a file that is shorter than its header says.
            database.execute("PRAGMA writable_schema = ON")
            rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
            topics = {
                key: Topic(name, to_ros2_type_name(type_name), format_name)
                for key, name, type_name, format_name in rows
                if all(isinstance(text, str) for text in (name, type_name, format_name))
            }
            yield from topics.values()
            last, bad_rows, damaged = -1, 0, False
            while bad_rows < _MAX_BAD_ROWS:
                try:
                    row = database.execute(_NEXT_ROW, (last,)).fetchone()
                    if row is None:
                        break
                except (sqlite3.DatabaseError, MemoryError):
                    row = (last, None)
                if row[0] > last and row[1] in topics:
                    bad_rows = 0
                    yield Record(topics[row[1]], *row[2:])
                else:
                    bad_rows, damaged = bad_rows + (row[0] <= last), True
                last = max(row[0], last + 1)
        if damaged or is_truncated(self._path):
            raise TruncatedFileError


def parse_declared_size(header: bytes) -> int:
    page_bytes, pages = struct.unpack(">16xH10xI", header.ljust(HEADER_BYTES, b"\0"))
    return int(pages * (65536 if page_bytes == 1 else page_bytes))


def is_truncated(path: Path) -> bool:
    with path.open("rb") as file:
        return path.stat().st_size < parse_declared_size(file.read(HEADER_BYTES))


def replay_journal(copy: Path) -> None:
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(copy)) as database:
        database.execute("PRAGMA writable_schema = ON")
        database.execute("PRAGMA journal_mode = DELETE")
