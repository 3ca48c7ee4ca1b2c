"""An incident directory for concurrent requests: cached reads, and deferred writes."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from uav_detector.core.errors import SettingError, UavDetectorError
from uav_detector.core.outputs import OutputBusyError
from uav_detector.replay.incident import Incident, contains_incident
from uav_detector.sightings.review import parse_review
from uav_detector.sightings.sighting import Sighting
from uav_detector.sinks import map_files
from uav_detector.web.pending_marks import PendingMarks

T = TypeVar("T")
REPORT_FILE = "report.html"
DOWNLOADS = (REPORT_FILE, *map_files.FILES, "candidates.geojson", "coverage.geojson")
_OUTPUT_DELAY_SECONDS = 5.0  # after the last decision


class VersionedCache(Generic[T]):
    """Keeps the value of the latest version. Concurrent callers share one computation."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute, self._lock = compute, threading.Lock()
        self._entry: tuple[str, T] | None = None

    def get_value(self, version: str) -> T:
        with self._lock:
            if self._entry is None or self._entry[0] != version:
                self._entry = (version, self._compute())
            return self._entry[1]


class IncidentStore:
    """Every method may block, and is safe on any thread."""

    def __init__(self, directory: Path) -> None:
        is_occupied = directory.exists() and bool(list(directory.glob("[!.]*")))
        if is_occupied and not contains_incident(directory):
            raise SettingError(
                f"incident must be a result directory, or a new or empty one, got {directory}: "
                "cards and bags are added on the page"
            )
        self._initial = Incident(directory)
        self._initial.save_manifest()
        self.directory = directory
        self._write_lock, self._is_adding_flight = threading.Lock(), False
        self.marks = PendingMarks(self._initial.state_directory / "console")
        self._incident = VersionedCache(lambda: Incident(directory))
        self._review = VersionedCache(lambda: self.get_incident().read_review().to_json())
        # A process may have ended between a decision and the rewrite of the outputs.
        is_stale = _get_mtime(self._initial.review_path) > _get_mtime(directory / REPORT_FILE)
        self._change_time = -math.inf if is_stale else None

    @property
    def flights_version(self) -> str:
        return _get_file_version(self._initial.manifest_path)

    @property
    def content_version(self) -> str:
        return f"{self.flights_version}/{_get_file_version(self._initial.sightings_path)}"

    @property
    def review_version(self) -> str:
        return _get_file_version(self._initial.review_path)

    def get_incident(self) -> Incident:
        return self._incident.get_value(self.flights_version)

    def read_review(self, after: str = "") -> dict[str, Any]:
        """Return the entries that follow the one with id `after`, or all if there is none."""
        review = self._review.get_value(self.review_version)
        entry_ids = [entry["id"] for entry in review["entries"]]
        start = entry_ids.index(after) + 1 if after in entry_ids else 0
        return review | {"entries": review["entries"][start:]}

    def merge_review(self, content: Any) -> None:
        self.get_incident().merge_review(parse_review(content, "the request"))
        self._change_time = time.monotonic()

    def add_mark(self, sighting: Sighting, reviewer: str, note: str) -> int | None:
        """Return its id, or None if it waits on disk until the incident can be written."""
        with self._write_lock:
            path = self.marks.add_mark(sighting, reviewer, note)
            with suppress(UavDetectorError, OSError):  # `write_deferred` retries, and reports it
                return self._store_marks().get(path)
        return None

    def list_marks(self) -> list[Sighting]:
        """Return the sightings that reviewers have marked, including the pending ones."""
        with self._write_lock:
            pending = [self.marks.read_mark(path).sighting for path in self.marks.list_paths()]
        sightings = self.get_incident().read_sightings()
        return pending + [sighting for sighting in sightings if sighting.is_manual]

    @contextmanager
    def reserve_for_flight(self) -> Iterator[None]:
        """Keep deferred writes from taking the incident's lock, which the job needs."""
        with self._write_lock:
            self._is_adding_flight = True
        try:
            yield
        finally:
            self._is_adding_flight = False

    def write_deferred(self, delay: float = _OUTPUT_DELAY_SECONDS) -> None:
        """Add the pending marks, and rewrite the outputs `delay` seconds after the last change.
        While a flight is being added, both wait for a later call."""
        with self._write_lock, suppress(OutputBusyError):
            self._store_marks()
            change_time = self._change_time
            is_due = change_time is not None and time.monotonic() - change_time >= delay
            if is_due and not self._is_adding_flight:
                Incident(self.directory).write_outputs()
                if self._change_time == change_time:
                    self._change_time = None

    def list_downloads(self) -> list[str]:
        paths = (self.directory / name for name in DOWNLOADS)
        return [path.name for path in paths if path.is_file() and not path.is_symlink()]

    def read_download(self, name: str) -> bytes:
        """`name` must be in `list_downloads`. The file includes every decision so far."""
        self.write_deferred(0)
        if self._change_time is not None:
            raise UavDetectorError(
                f"{name} lacks the latest decisions until the current flight has been added: "
                "use Save on the Review page"
            )
        return (self.directory / name).read_bytes()

    def _store_marks(self) -> dict[Path, int]:
        """Move the pending marks into the incident, and return their ids."""
        sighting_ids = {}
        for path in () if self._is_adding_flight else self.marks.list_paths():
            mark = self.marks.read_mark(path)
            sighting_ids[path] = Incident(self.directory).add_manual_sighting(*mark)
            path.unlink()
            self._change_time = time.monotonic()
        return sighting_ids


def _get_mtime(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def _get_file_version(path: Path) -> str:
    with suppress(FileNotFoundError):
        status = path.stat()
        return f"{status.st_ino:x}-{status.st_mtime_ns:x}-{status.st_size:x}"
    return "absent"
