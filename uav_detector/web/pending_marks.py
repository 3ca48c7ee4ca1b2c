"""People whom a reviewer has marked, kept on disk until the incident's lock is free."""

import json
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from uav_detector.core.errors import UavDetectorError
from uav_detector.core.files import write_atomically
from uav_detector.core.text_files import read_json
from uav_detector.sightings.records import parse_record, write_record
from uav_detector.sightings.sighting import Sighting


class Mark(NamedTuple):
    sighting: Sighting
    reviewer: str
    note: str


class PendingMarks:
    """One file for each mark: a sighting record with the keys `reviewer` and `note` added."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def add_mark(self, sighting: Sighting, reviewer: str, note: str) -> Path:
        record = json.loads(write_record(0, sighting)) | {"reviewer": reviewer, "note": note}
        path = self._directory / f"mark-{time.time_ns()}-{uuid.uuid4().hex[:8]}.json"
        self._directory.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(record).encode())
        return path

    def list_paths(self) -> list[Path]:
        return sorted(self._directory.glob("mark-*.json"))

    def read_mark(self, path: Path) -> Mark:
        record = read_json(path)
        try:
            (sighting,) = filter(None, parse_record(record).values())
            return Mark(sighting, str(record["reviewer"]), str(record["note"]))
        except (ValueError, KeyError) as error:
            raise UavDetectorError(f"pending mark {path} is invalid: {error}") from error
