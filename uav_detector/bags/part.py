"""One file of a bag, read through its index if that is valid, and otherwise sequentially."""

import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import zstandard
from rosbags import rosbag1
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader

from uav_detector.bags import mcap_recovery, ros1_recovery, sqlite_recovery
from uav_detector.bags.indexed import IndexedByRosbags, IndexedMcap
from uav_detector.bags.records import CHUNK_ERRORS, ZSTD_MAGIC, Record, Topic, get_uri_safe_path
from uav_detector.core.errors import BagError

_CORRUPTION_ERRORS = (*CHUNK_ERRORS, sqlite3.DatabaseError)
_MAX_TIME_NS = 2**62
_Recovery = mcap_recovery.McapFile | ros1_recovery.Ros1File | sqlite_recovery.SqliteFile


class NotABagError(BagError):
    pass


class Part:
    def __init__(self, file: Path, scratch: Path, on_message: Callable[[], None]) -> None:
        """`scratch` is a unique temporary path, for a copy or a symlink."""
        self.file, self._database_path = file, scratch
        self.warnings: dict[str, str] = {}  # the latest of each kind
        self.is_complete = True  # every read so far returned the messages in `counts`
        with _open_stream(file) as stream:
            self._magic = stream.read(16)
        if not self._magic.startswith(
            (mcap_recovery.MAGIC, ros1_recovery.MAGIC, sqlite_recovery.MAGIC)
        ):
            raise NotABagError(
                f"{file} is not a bag: it is neither mcap, sqlite3 nor ROS 1 format 2.0"
            )
        if self._magic == sqlite_recovery.MAGIC:
            self._prepare_database()
        self._index = self._read_index()
        if self._index:
            self.counts, self.span = self._index.counts, self._index.span
            self.declared = self.counts.total()
        else:
            self._scan_file(on_message)

    def read_records(self, topics: Collection[Topic]) -> Iterator[Record]:
        """A message that is lost, or whose time is out of range, has empty data."""
        count, last_ns = 0, 0
        for count, record in enumerate(self._read_unvalidated_records(topics), 1):  # noqa: B007
            is_valid = _is_valid_record(record)
            last_ns = record.time_ns if is_valid else last_ns
            yield record if is_valid else Record(record.topic, last_ns, b"")
        if count < (expected := sum(self.counts[topic] for topic in topics)):
            self.is_complete = False
            self.warnings["short"] = (
                f"{self.file.name}: only {count} of {expected} messages could be read"
            )

    def _read_unvalidated_records(self, topics: Collection[Topic]) -> Iterator[Record]:
        last_ns = -1
        if self._index:
            try:
                for record in self._index.read_records(topics):
                    last_ns = record.time_ns if _is_valid_record(record) else last_ns
                    yield record
                return
            except Exception:  # the libraries' errors share no narrower base
                self.warnings["damage"] = (
                    f"{self.file.name} is damaged, and was searched for messages"
                )
        known = {topic[:3]: topic for topic in topics}  # the two readers may differ on definitions
        with suppress(*_CORRUPTION_ERRORS), self._open_recovery_reader() as entries:
            for entry in entries:
                topic_match = isinstance(entry, Record) and known.get(entry.topic[:3])
                if (
                    topic_match
                    and isinstance(entry, Record)
                    and (not _is_valid_record(entry) or entry.time_ns > last_ns)
                ):
                    yield entry._replace(topic=topic_match)

    def _read_index(self) -> IndexedMcap | IndexedByRosbags | None:
        with suppress(Exception):  # a file that a library rejects is read sequentially
            if self._magic == sqlite_recovery.MAGIC:
                if not sqlite_recovery.is_truncated(self._database_path):
                    return IndexedByRosbags(lambda: Sqlite3Reader(self._database_path))
            elif _is_zstd(self.file):
                return None  # a zstd stream is not seekable
            elif self._magic.startswith(mcap_recovery.MAGIC):
                return IndexedMcap(self.file)
            else:
                return IndexedByRosbags(lambda: rosbag1.Reader(self.file))
        return None

    def _scan_file(self, on_message: Callable[[], None]) -> None:
        self.counts, self.declared, first, last = Counter[Topic](), 0, _MAX_TIME_NS, 0
        try:
            with self._open_recovery_reader() as entries:
                for entry in entries:
                    self.counts[entry.topic if isinstance(entry, Record) else entry] += isinstance(
                        entry, Record
                    )
                    if isinstance(entry, Record) and _is_valid_record(entry):
                        first, last = min(first, entry.time_ns), max(last, entry.time_ns)
                        on_message()
                self.declared = entries.declared_messages or 0
        except _CORRUPTION_ERRORS as error:
            self.is_complete = not (isinstance(error, OSError) and error.errno)
            self.warnings["damage"] = (
                f"{self.file.name} is cut off or damaged; {self.counts.total()} messages were read"
            )
        self.span, self.declared = (first, last), max(self.declared, self.counts.total())

    @contextmanager
    def _open_recovery_reader(self) -> Iterator[_Recovery]:
        if self._magic == sqlite_recovery.MAGIC:
            yield sqlite_recovery.SqliteFile(self._database_path)
            return
        with _open_stream(self.file) as stream:
            is_mcap = self._magic.startswith(mcap_recovery.MAGIC)
            yield mcap_recovery.McapFile(stream) if is_mcap else ros1_recovery.Ros1File(stream)

    def _prepare_database(self) -> None:
        """Copy the file if it is compressed or has a journal. Otherwise it is read in place."""
        file, copy = self.file, self._database_path
        journals = [end for end in ("-wal", "-journal") if _get_file_size(Path(f"{file}{end}"))]
        if not (journals or _is_zstd(file)):
            self._database_path = get_uri_safe_path(file, copy)
            return
        with suppress(zstandard.ZstdError), _open_stream(file) as stream, copy.open("wb") as target:
            header = stream.read(sqlite_recovery.HEADER_BYTES)
            size = max(sqlite_recovery.parse_declared_size(header), _get_file_size(file))
            if shutil.disk_usage(copy.parent).free < size + _get_file_size(file):
                raise BagError(
                    f"{copy.parent} has too little free space to decompress {file.name}; set TMPDIR"
                )
            target.write(header)
            while target.tell() < size and (block := stream.read(1 << 20)):
                target.write(block)
        for end in journals:
            shutil.copyfile(f"{file}{end}", f"{copy}{end}")
        if journals:
            sqlite_recovery.replay_journal(copy)


def _is_valid_record(record: Record) -> bool:
    time_ns: object = record.time_ns
    return (
        isinstance(time_ns, int) and 0 <= time_ns < _MAX_TIME_NS and isinstance(record.data, bytes)
    )


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _is_zstd(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == ZSTD_MAGIC


@contextmanager
def _open_stream(file: Path) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(file.open("rb"))
        if _is_zstd(file):
            stream = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
        yield stream
