"""Reads a bag in any storage format, split or compressed, with or without metadata.yaml."""

import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import zstandard

from uav_detector.bags.part import NotABagError, Part
from uav_detector.bags.records import Record, Topic
from uav_detector.core.errors import BagError, UavDetectorError
from uav_detector.core.files import get_natural_sort_key
from uav_detector.core.text_files import read_yaml

_SUFFIXES = (".mcap", ".db3", ".bag", ".active")


class Bag:
    def __init__(self, path: Path, on_message: Callable[[], None] = lambda: None) -> None:
        """`on_message` is called for each message while an unindexed file is scanned."""
        self.path = path.parent if path.name == "metadata.yaml" and path.is_file() else path
        self.files = find_storage_files(self.path)
        self._warnings: list[str] = []
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="uav_detector-")
        # A temporary on-disk database sorts telemetry of any length in bounded memory.
        self._sort_database = sqlite3.connect("")
        self._sort_database.execute("CREATE TABLE messages (topic, time_ns, data)")
        self._cached_topics: list[Topic] = []
        self._parts = self._drop_duplicate_parts(list(self._open_parts(on_message)))
        self._topics = {topic[:3]: topic for part in self._parts for topic in part.counts}
        self.counts: Counter[Topic] = Counter()
        for part in self._parts:
            self.counts.update({self._topics[topic[:3]]: n for topic, n in part.counts.items()})
        read = self.counts.total()
        expected = max(sum(part.declared for part in self._parts), self._read_declared_count())
        if read < expected:
            self._warnings.append(
                f"the bag declares {expected} messages, and only {read} could be read"
            )

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self._sort_database.close()
        self._temporary_directory.cleanup()

    @property
    def warnings(self) -> list[str]:
        return [*(text for part in self._parts for text in part.warnings.values()), *self._warnings]

    @property
    def is_complete(self) -> bool:
        """Whether every read so far returned all the messages in `counts`."""
        return all(part.is_complete for part in self._parts)

    def read_records(self, *topics: Topic) -> Iterator[Record]:
        """In the order that they were recorded."""
        keys = {topic[:3] for topic in topics}
        for part in self._parts:
            yield from part.read_records([topic for topic in part.counts if topic[:3] in keys])

    def read_sorted_records(self, topics: Collection[Topic]) -> Iterator[Record]:
        """Telemetry or detections of several topics, by record time."""
        if new := [topic for topic in topics if topic not in self._cached_topics]:
            self._cached_topics += new
            keys = {topic[:3]: self._cached_topics.index(topic) for topic in new}
            rows = ((keys[r.topic[:3]], r.time_ns, r.data) for r in self.read_records(*new))
            self._sort_database.executemany("INSERT INTO messages VALUES (?, ?, ?)", rows)
        topic_ids = ",".join(str(self._cached_topics.index(topic)) for topic in topics)
        query = f"SELECT * FROM messages WHERE topic IN ({topic_ids}) ORDER BY time_ns, rowid"
        for key, time_ns, data in self._sort_database.execute(query):
            yield Record(self._cached_topics[key], time_ns, data)

    def _open_parts(self, on_message: Callable[[], None]) -> Iterator[Part]:
        for number, file in enumerate(self.files):
            try:
                yield Part(file, Path(self._temporary_directory.name, f"{number}.db3"), on_message)
            except (NotABagError, zstandard.ZstdError) as error:
                if len(self.files) == 1:
                    raise (
                        error
                        if isinstance(error, NotABagError)
                        else NotABagError(f"{file} is not a bag")
                    ) from None
                # A power cut can leave the newest part empty.
                self._warnings.append(f"{file.name} is cut off or damaged; 0 messages were read")

    def _drop_duplicate_parts(self, parts: list[Part]) -> list[Part]:
        """Drop a file whose time span and topics are contained in a larger one, such as a
        backup."""
        kept: list[Part] = []
        for part in sorted(parts, key=lambda part: (-part.counts.total(), len(part.file.name))):
            names = {topic.name for topic in +part.counts}
            for other in kept:
                within = other.span[0] == part.span[0] <= part.span[1] <= other.span[1]
                if within and names <= {topic.name for topic in other.counts}:
                    self._warnings.append(
                        f"{part.file.name} repeats {other.file.name}, and is left out"
                    )
                    break
            else:
                kept.append(part)
        return [part for part in parts if part in kept]

    def _read_declared_count(self) -> int:
        metadata = self.path / "metadata.yaml"
        if not metadata.is_file():
            return 0
        try:
            return int(read_yaml(metadata)["rosbag2_bagfile_information"]["message_count"])
        except (UavDetectorError, LookupError, TypeError, ValueError):
            self._warnings.append("metadata.yaml is damaged, so missing parts would go unnoticed")
            return 0


def contains_bag(directory: Path) -> bool:
    return directory.is_dir() and bool(_list_parts(directory))


def _list_parts(directory: Path) -> list[Path]:
    return [
        file
        for file in directory.iterdir()
        if file.name.lower().removesuffix(".zstd").endswith(_SUFFIXES)
        and not file.name.startswith(".")
        and file.is_file()
        # Playing a compressed bag leaves a decompressed copy beside each part.
        and not (file.suffix == ".zstd" and file.with_suffix("").exists())
    ]


def find_storage_files(path: Path) -> list[Path]:
    if not path.exists():
        raise BagError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    if not (files := _list_parts(path)):
        raise BagError(f"{path} is not a bag: it holds no .mcap, .db3 or .bag file, photo or video")
    return sorted(files, key=get_natural_sort_key)
