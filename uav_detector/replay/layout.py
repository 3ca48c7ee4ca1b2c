"""The names of the files in a result directory."""

from collections.abc import Iterable
from pathlib import Path

from uav_detector.replay.manifest import RELEASED_FLIGHT, Flight
from uav_detector.sinks import annotated, json_lines, map_files
from uav_detector.sinks.candidate_files import CANDIDATES_FILE, COVERAGE_FILE

SIGHTINGS, SUMMARY, REPORT = "sightings.jsonl", "summary.json", "report.html"
SECOND_CAMERA, CALTOPO = "detections-2.jsonl", map_files.CALTOPO_FILE
BAG, ANNOTATED = "bag", "annotated"
RELEASED_REPORT = "report-first-flight.html"
# The files that can be rewritten from the stored state.
DERIVED_OUTPUTS = (SUMMARY, REPORT, *map_files.FILES, CANDIDATES_FILE, COVERAGE_FILE)
SHARED_OUTPUTS = (*DERIVED_OUTPUTS, SIGHTINGS, json_lines.FILE, SECOND_CAMERA)

STATE_DIRECTORY = "incident-data"
MANIFEST, REVIEW, CANDIDATES = "manifest.json", "review.json", "candidates.json"


def get_record_path(directory: Path, flight: Flight) -> Path:
    return directory / STATE_DIRECTORY / f"flight-{flight.number}.sqlite"


def get_coverage_path(directory: Path, flight: Flight) -> Path:
    return get_record_path(directory, flight).with_suffix(".coverage")


def list_flight_outputs(flight: Flight, has_annotated: bool) -> list[str]:
    """Without `has_annotated`, a directory of that name may be the user's."""
    names = (BAG, annotated.VIDEO, *[ANNOTATED] * has_annotated)
    extra = [RELEASED_REPORT] * (flight.number == RELEASED_FLIGHT)
    return [*map(flight.get_output_name, names), *extra]


def list_outputs(flights: Iterable[Flight], recorded_names: Iterable[str]) -> list[str]:
    """Every output name of a result with these flights and recorded files."""
    top_names = {name.split("/")[0] for name in recorded_names}
    names = [*SHARED_OUTPUTS, BAG, annotated.VIDEO]
    for flight in flights:
        names += list_flight_outputs(flight, flight.get_output_name(ANNOTATED) in top_names)
    return list(dict.fromkeys(names))
