"""The manifest of an incident: its identity, and its flights with their source files."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from uav_detector.core.errors import UavDetectorError
from uav_detector.core.files import write_atomically
from uav_detector.core.text_files import read_json

FORMAT_VERSION = 1
RELEASED_FLIGHT = 0  # the number of the flight of a result that was written without a manifest


@dataclass
class Flight:
    """One recording: a bag, a tree of photos and videos, or a live stream."""

    number: int
    name: str
    path: Path
    is_bag: bool = False
    files: dict[str, str] = field(default_factory=dict)  # file ids by name; "" if unreadable
    is_complete: bool = False
    summary: dict[str, Any] = field(default_factory=dict)  # empty until a run of it has ended
    last_frames: dict[str, int] = field(default_factory=dict)  # processed, by file or topic

    def get_file_path(self, name: str) -> Path:
        is_single_file = self.path.name in self.files and not self.path.is_dir()
        return (self.path.parent if is_single_file else self.path) / name

    def get_output_name(self, name: str) -> str:
        """The first flight writes `annotated.mp4`, the second `annotated-2.mp4`."""
        stem, dot, suffix = name.partition(".")
        return name if self.number <= 1 else f"{stem}-{self.number}{dot}{suffix}"


@dataclass
class Manifest:
    id: str
    name: str
    flights: list[Flight] = field(default_factory=list)
    next_track_id: int = 1
    candidate_budget: int = 0  # the largest `--candidates` of any flight

    def add_flight(self, path: Path, is_bag: bool, files: dict[str, str]) -> Flight:
        number = max((max(flight.number, 1) for flight in self.flights), default=0) + 1
        self.flights.append(Flight(number, path.resolve().name or str(path), path, is_bag, files))
        return self.flights[-1]

    def write(self, path: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **asdict(self)}
        write_atomically(path, json.dumps(content, default=str).encode())


def read_manifest(path: Path) -> Manifest:
    content = read_json(path)
    try:
        if (version := content["format_version"]) > FORMAT_VERSION:
            raise UavDetectorError(
                f"{path} has format_version {version}, from a newer uav_detector: "
                "upgrade to read it"
            )
        flights = [Flight(**row | {"path": Path(row["path"])}) for row in content["flights"]]
        counts = (content["next_track_id"], content["candidate_budget"])
        return Manifest(content["id"], content["name"], flights, *counts)
    except (LookupError, TypeError) as error:
        raise UavDetectorError(f"{path} is not a valid incident manifest: {error!r}") from error
