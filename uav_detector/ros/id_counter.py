"""Sighting ids that are unique across restarts, and among the nodes that share a file."""

import fcntl
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FORMAT_VERSION = 1
_RECORD_BYTES = 128  # constant, so that an update needs no free disk space


class IdCounter:
    """The counter is stored in `FILE.ids`, beside the sightings file. An id is reserved there
    before it is shown, whereas the sightings file is written in the background.

    `list_id` names the sequence of ids: two sightings are one only if both are equal.
    """

    def __init__(self, sightings_path: Path | None) -> None:
        self.list_id, self._next_id = str(uuid.uuid4()), 1
        self._descriptor: int | None = None
        if sightings_path is None:
            return
        sightings_path.parent.mkdir(parents=True, exist_ok=True)
        counter_path = sightings_path.with_name(f"{sightings_path.name}.ids")
        self._descriptor = os.open(counter_path, os.O_RDWR | os.O_CREAT, 0o666)
        with self._lock_file() as descriptor:
            if sightings_path.exists():
                self.list_id = self._read_counter(descriptor) or self.list_id
            else:
                sightings_path.touch()
            self._write_counter(descriptor)
            os.fsync(descriptor)

    def skip_to(self, first_id: int) -> None:
        self._next_id = max(self._next_id, first_id)

    def allocate_id(self) -> int:
        if self._descriptor is None:
            self._next_id += 1
        else:
            with self._lock_file() as descriptor:
                self._read_counter(descriptor)
                self._next_id += 1
                self._write_counter(descriptor)
        return self._next_id - 1

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None

    @contextmanager
    def _lock_file(self) -> Iterator[int]:
        assert self._descriptor is not None
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        try:
            yield self._descriptor
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def _read_counter(self, descriptor: int) -> str | None:
        """Advance to the stored counter. Return the stored list id, unless the file is corrupt."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            record = json.loads(os.pread(descriptor, _RECORD_BYTES, 0))
            self.skip_to(int(record["next_id"]))
            return str(record["list_id"])
        return None

    def _write_counter(self, descriptor: int) -> None:
        record = {
            "format_version": _FORMAT_VERSION,
            "list_id": self.list_id,
            "next_id": self._next_id,
        }
        # A failing disk must not stop detection. The sightings file's diagnostic reports it.
        with suppress(OSError):
            os.pwrite(descriptor, json.dumps(record).ljust(_RECORD_BYTES - 1).encode() + b"\n", 0)
