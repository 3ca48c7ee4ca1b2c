"""Finds the recordings below the source paths, and compares their files with an incident's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from uav_detector.bags.reader import contains_bag, find_storage_files
from uav_detector.core.files import HEADER_ID_LENGTH, compute_file_id
from uav_detector.imaging.files import IMAGE_SUFFIXES
from uav_detector.replay.manifest import Flight
from uav_detector.sightings.times import SEPARATION_SECONDS
from uav_detector.sources.files import VIDEO_SUFFIXES, list_input_files
from uav_detector.sources.media.recording import MediaSettings, read_capture_time
from uav_detector.sources.media.video_tags import find_sidecar


@dataclass
class FlightInput:
    """A bag, or the photos and videos below one path."""

    path: Path
    is_bag: bool
    file_ids: dict[Path, str]  # "" for an unreadable file
    subtitles: dict[Path, Path] = field(default_factory=dict)  # by video
    excluded: dict[Path, str] = field(default_factory=dict)  # by date, with the reason for each
    skipped: dict[Path, str] = field(default_factory=dict)  # known or excluded
    resumed: Flight | None = None  # the flight whose result it replaces

    @property
    def is_known(self) -> bool:
        """Whether every one of its files is skipped."""
        return self.file_ids.keys() <= self.skipped.keys()

    @property
    def files(self) -> dict[str, str]:
        """The ids of the files that are not skipped, by name."""
        return {self.get_name(p): key for p, key in self.file_ids.items() if p not in self.skipped}

    def get_name(self, file: Path) -> str:
        is_nested = self.path in file.parents
        return file.relative_to(self.path).as_posix() if is_nested else file.name


def find_inputs(
    sources: Sequence[Path], on_file: Callable[[], None] = lambda: None
) -> list[FlightInput]:
    """Hash every recording's files. `on_file` is called after each."""
    inputs = [flight_input for source in sources for flight_input in _list_inputs(source)]
    for flight_input in inputs:
        for file in flight_input.file_ids:
            try:
                flight_input.file_ids[file] = compute_file_id(file)
            except OSError:  # the recording reports the cause
                flight_input.file_ids[file] = ""
            on_file()
    return inputs


def exclude_older_files(
    flight_input: FlightInput, start_time: float, settings: MediaSettings
) -> None:
    """Exclude the photos and videos from before `start_time`. A file without a known time stays,
    and so does a video that may have lasted until `start_time`."""
    for file in flight_input.file_ids:
        if _has_suffix(file, IMAGE_SUFFIXES | VIDEO_SUFFIXES):
            time = read_capture_time(file, settings)
            max_duration = SEPARATION_SECONDS * _has_suffix(file, VIDEO_SUFFIXES)
            if time is not None and time + max_duration < start_time:
                group = (file, flight_input.subtitles.get(file, file))
                flight_input.excluded |= dict.fromkeys(group, "it is older than --since")


def plan_flights(
    inputs: Sequence[FlightInput], flights: Sequence[Flight], topic: str | None
) -> None:
    """Set each input's `resumed` and `skipped`. `topic` is the image topic selected in bags."""
    remaining = [flight for flight in flights if not topic or _may_have_topic(flight, topic)]
    for flight_input in inputs:
        flight_input.resumed = next(
            (f for f in remaining if _resumes_flight(flight_input, f)), None
        )
        remaining = [flight for flight in remaining if flight is not flight_input.resumed]
    reasons = {
        file_id: f"it is already in flight {flight.number} ({flight.name})"
        for flight in remaining
        for name, file_id in flight.files.items()
        if flight.is_complete or (name in flight.last_frames and _has_suffix(name, IMAGE_SUFFIXES))
    }
    for flight_input in sorted(inputs, key=lambda flight_input: flight_input.resumed is None):
        flight_input.skipped = _find_known_files(flight_input, reasons) | flight_input.excluded
        for file, file_id in flight_input.file_ids.items():
            reasons.setdefault(file_id, f"it is a copy of {file}")


def _list_inputs(source: Path) -> Iterator[FlightInput]:
    if source.name == "metadata.yaml" and source.is_file():
        source = source.parent
    files = list_input_files(source) if source.is_dir() else [source] * source.exists()
    media = [file for file in files if _has_suffix(file, IMAGE_SUFFIXES | VIDEO_SUFFIXES)]
    bags = []
    if source.is_dir():
        bags = list(filter(contains_bag, dict.fromkeys([source, *(f.parent for f in files)])))
    if media:
        sidecars = {file: find_sidecar(file) for file in media if _has_suffix(file, VIDEO_SUFFIXES)}
        subtitles = {video: sidecar for video, sidecar in sidecars.items() if sidecar}
        yield FlightInput(
            source, False, dict.fromkeys([*media, *subtitles.values()], ""), subtitles
        )
    for path in bags if bags or media else [source]:  # raises if `source` holds no recording
        yield FlightInput(path, True, dict.fromkeys(find_storage_files(path), ""))


def _may_have_topic(flight: Flight, topic: str) -> bool:
    """Another topic of a known bag is a new flight."""
    names = {name.strip("/") for name in flight.last_frames}
    return not flight.is_bag or not names or topic.strip("/") in names


def _resumes_flight(flight_input: FlightInput, flight: Flight) -> bool:
    """Whether the input has all files of an unfinished flight, or those of a bag and further
    parts. A file that was damaged or unreadable then is recognised by its name."""
    file_ids, flight_ids = set(flight_input.file_ids.values()), set(flight.files.values())
    if flight.is_bag != flight_input.is_bag or not flight.files:
        return False
    if flight.is_complete:
        return flight.is_bag and flight_ids < file_ids
    headers = {
        flight_input.get_name(f): key[:HEADER_ID_LENGTH] for f, key in flight_input.file_ids.items()
    }
    is_same_recording = bool(file_ids & flight_ids - {""}) or (
        flight.path == flight_input.path.resolve()
        and all(key.startswith(headers.get(name, "")) for name, key in flight.files.items() if key)
    )
    return is_same_recording and all(
        name in headers or file_id in file_ids - {""} for name, file_id in flight.files.items()
    )


def _find_known_files(flight_input: FlightInput, known: dict[str, str]) -> dict[Path, str]:
    file_ids, subtitles = flight_input.file_ids, flight_input.subtitles
    resumed_ids = set(flight_input.resumed.files.values()) if flight_input.resumed else set()
    reasons = {file_id: known[file_id] for file_id in known.keys() - resumed_ids - {""}}
    if flight_input.is_bag:  # a bag is read whole
        is_known = reasons.keys() >= set(file_ids.values())
        return {file: reasons[file_id] for file, file_id in file_ids.items() if is_known}
    skipped: dict[Path, str] = {}
    # Of several copies, keep one that has subtitles, and has not gained a suffix such as "(copy)".
    media = (file for file in file_ids if _has_suffix(file, IMAGE_SUFFIXES | VIDEO_SUFFIXES))
    for file in sorted(media, key=lambda file: (file not in subtitles, len(file.name))):
        group = [file, subtitles[file]] if file in subtitles else [file]
        # Subtitles give positions, so a known video with new subtitles is processed again.
        if all(file_ids[member] in reasons for member in group):
            skipped |= dict.fromkeys(group, reasons[file_ids[file]])
        for member in (member for member in group if file_ids[member]):
            reasons.setdefault(file_ids[member], f"it is a copy of {flight_input.get_name(member)}")
    return skipped


def _has_suffix(file: Path | str, suffixes: set[str]) -> bool:
    return Path(file).suffix.lower() in suffixes
