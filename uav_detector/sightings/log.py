"""Sightings in a JSON Lines file that is only ever appended to, and so survives a power cut."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from uav_detector.core.errors import UavDetectorError
from uav_detector.core.files import ends_mid_line, sync_directory
from uav_detector.sightings.records import FORMAT_VERSION, parse_record, read_record, write_record
from uav_detector.sightings.sighting import Rank, Sighting, SightingEvents

_RECORD_PREFIXES = [b'{"format_version": %d, "id": ' % n for n in range(1, FORMAT_VERSION + 1)]
_SEGMENT = re.compile(rb"[^\0\r\n]+")
# Skip nesting deeper than any record's, since decoding from each level would take quadratic time.
_RECORD_START = re.compile(r'\{\s*"(?!(?:[^{}]*\{\s*"){32})')
_DECODER = json.JSONDecoder()


class SightingReader:
    """Reads every valid record, skipping corrupt data. A later record replaces those with its
    id."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offsets: dict[int, tuple[int, int] | None] = {}  # offset and length, unless withdrawn
        self._ranks: dict[int, Rank] = {}
        self.damaged = self._newer = self._offset = 0
        # From the first record, so that it stays the same while the file grows.
        self.incident_id = ""
        with path.open("rb") as file:
            start = file.read(4096).removeprefix(b"\xef\xbb\xbf").strip(b"\0 \r\n")
            self.read_new_records(file)
        if not self.offsets and self._newer:
            raise UavDetectorError(
                f"{path} was written by a newer uav_detector: upgrade to read it"
            )
        # Accept a file whose only line is truncated.
        first = re.split(rb"[\0\r\n]", start)[0]
        if not (
            self.offsets
            or any(prefix.startswith(first) or prefix in start for prefix in _RECORD_PREFIXES)
        ):
            raise UavDetectorError(f"{path} is not a sightings file")

    def __iter__(self) -> Iterator[Sighting]:
        """By id, one at a time."""
        return self._read_sightings(sorted(self.offsets))

    def read_ranked(self) -> Iterator[Sighting]:
        """In descending order of `Sighting.rank`."""
        return self._read_sightings(
            sorted(sorted(self._ranks), key=self._ranks.__getitem__, reverse=True)
        )

    def _read_sightings(self, keys: list[int]) -> Iterator[Sighting]:
        with self.path.open("rb") as file:
            for offset, length in filter(None, map(self.offsets.get, keys)):
                file.seek(offset)
                yield from filter(
                    None, read_record(file.read(length).decode(errors="replace")).values()
                )

    @property
    def warnings(self) -> list[str]:
        counts = {"damaged segments": self.damaged, "lines of a newer uav_detector": self._newer}
        return [
            f"{self.path}: {n} {description} were skipped" for description, n in counts.items() if n
        ]

    def read_new_records(self, file: IO[bytes]) -> None:
        """Read the records after the last offset that was read."""
        file.seek(self._offset)
        for line in file:
            for segment in _SEGMENT.finditer(line):
                # One character to a byte, so that offsets hold in the file.
                self._scan_records(segment[0].decode("latin-1"), self._offset + segment.start())
            self._offset += len(line)

    def _scan_records(self, text: str, offset: int) -> None:
        at, unread = 0, len(text.removeprefix("\xef\xbb\xbf").strip())
        while prefix := _RECORD_START.search(text, at):
            start, at = prefix.span()
            with suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
                record, end = _DECODER.raw_decode(text, start)
                if record["format_version"] > FORMAT_VERSION:
                    self._newer += 1
                else:
                    ((key, sighting),) = parse_record(record).items()
                    self.offsets[key] = (offset + start, end - start) if sighting else None
                    self._ranks[key] = sighting.rank if sighting else (0, False, False, 0, 0)
                    self.incident_id = self.incident_id or _get_incident_id(record)
                at, unread = end, unread - (end - start)
        self.damaged += unread > 0


def _get_incident_id(record: dict[str, object]) -> str:
    """A node's file and a released result have no id, so they use a hash of `record`."""
    return str(record.get("incident") or hashlib.sha256(repr(record).encode()).hexdigest()[:16])


def read_sightings(path: Path) -> Iterator[Sighting]:
    return iter(SightingReader(path))


class SightingLog:
    """Appends to a new or existing file. Several processes may append to one file, if their ids
    differ."""

    def __init__(self, path: Path, durable: bool = True, incident_id: str = "") -> None:
        self._durable, self._incident_id = durable, incident_id
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
        self.reader = SightingReader(path)  # of the records that it held when it was opened
        self.next_id = 1 + max(self.reader.offsets, default=0)
        self._file = path.open("ab", buffering=0)
        if durable:
            sync_directory(path.parent)

    def write(self, events: SightingEvents) -> None:
        """If it raises, as on a full disk, the same events may be written again."""
        records = (write_record(*event, self._incident_id) + "\n" for event in events.items())
        content = b"\n" * ends_mid_line(self.reader.path) + "".join(records).encode()
        while content:
            content = content[self._file.write(content) :]
        if self._durable:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
