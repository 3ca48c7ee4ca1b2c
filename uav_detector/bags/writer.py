"""Writing ROS 2 bags that every distribution from Humble on can play."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.interfaces import Connection
from rosbags.rosbag2 import Writer

from uav_detector.bags.records import get_uri_safe_path
from uav_detector.bags.types import get_ros2_typestore
from uav_detector.core.errors import BagError

START_NS = 1_700_000_000 * 10**9  # the start time of generated bags


def list_bag_files(name: str) -> list[str]:
    """Return every file that a `BagWriter` may create in the directory `name`."""
    return [f"{name}/{file}" for file in ("metadata.yaml", f"{name}.db3", f"{name}.db3-journal")]


@contextmanager
def _wrap_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:  # such as a full disk
        raise BagError(f"cannot write {path}: {error}") from error


class BagWriter:
    def __init__(self, path: Path) -> None:
        if path.exists():
            raise BagError(f"{path} exists, and a bag is never overwritten")
        if set(path.name) & set("?#%"):
            raise BagError(f"a bag's name must not contain ?, # or %, got {path.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="uav_detector-")
        link = Path(self._temporary_directory.name, "directory")
        # Humble has no mcap plugin by default, and cannot parse the metadata of version 9.
        self._writer = Writer(get_uri_safe_path(path.parent, link) / path.name, version=8)
        self._path = path
        with _wrap_write_errors(path):
            self._writer.open()
        self._connections: dict[str, Connection] = {}

    def __enter__(self) -> "BagWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._temporary_directory, _wrap_write_errors(self._path):
            self._writer.close()

    def write(self, topic: str, time_ns: int, message: Any) -> None:
        type_name = message.__msgtype__
        self.write_bytes(
            topic, time_ns, type_name, get_ros2_typestore().serialize_cdr(message, type_name)
        )

    def write_bytes(
        self, topic: str, time_ns: int, type_name: str, content: bytes | memoryview
    ) -> None:
        with _wrap_write_errors(self._path):
            if topic not in self._connections:
                self._connections[topic] = self._writer.add_connection(
                    topic, type_name, typestore=get_ros2_typestore()
                )
            self._writer.write(self._connections[topic], time_ns, content)
