"""Writes the report, the map files and the summary from an incident's stored state."""

import json
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from uav_detector.candidates.candidate import Candidate
from uav_detector.candidates.coverage import estimate_coverage
from uav_detector.candidates.coverage_views import CoverageView, read_coverage_views
from uav_detector.core.files import replace_atomically
from uav_detector.core.outputs import OutputFiles
from uav_detector.replay import layout
from uav_detector.replay.manifest import RELEASED_FLIGHT, Flight
from uav_detector.replay.summary import count_sightings, list_flight_warnings, merge_summaries
from uav_detector.report.flight_record import FlightRecord
from uav_detector.report.page import Report, render_report
from uav_detector.sightings.review import REJECTED, Decision, Review
from uav_detector.sightings.sighting import Sighting
from uav_detector.sightings.times import is_known_time
from uav_detector.sinks import candidate_files, map_files
from uav_detector.sinks.search_shapes import Search, build_coverage_areas, read_caltopo_shapes


@dataclass
class IncidentSnapshot:
    directory: Path
    flights: list[Flight]
    sightings: list[Sighting]  # in rank order
    candidates: list[Candidate]
    review: Review
    warnings: list[str]
    start_time: float = 0.0  # coverage from before it is omitted

    @cached_property
    def records(self) -> dict[int, FlightRecord]:
        """By flight number. A released or killed flight has none."""
        paths = {f.number: layout.get_record_path(self.directory, f) for f in self.flights}
        return {number: FlightRecord(path) for number, path in paths.items() if path.exists()}

    @cached_property
    def coverage_views(self) -> list[CoverageView]:
        paths = (layout.get_coverage_path(self.directory, flight) for flight in self.flights)
        views = (view for path in paths if path.exists() for view in read_coverage_views(path))
        return [view for view in views if _is_since(view.stamp, self.start_time)]

    @property
    def decisions(self) -> dict[int, Decision]:
        return {s.id: self.review.get_decision(str(s.id), s.revision) for s in self.sightings}

    def select_since(self, start_time: float) -> "IncidentSnapshot":
        """Omit what ended before `start_time`. What has no known time is kept."""
        end_times = {number: record.end_time for number, record in self.records.items()}
        return replace(
            self,
            flights=[
                flight
                for flight in self.flights
                if _is_since(end_times.get(flight.number), start_time)
            ],
            sightings=[s for s in self.sightings if _is_since(s.last_time, start_time)],
            candidates=[c for c in self.candidates if _is_since(c.last_time, start_time)],
            start_time=start_time,
        )

    def build_report(self) -> Report:
        warnings = [*self.warnings, *list_flight_warnings(self.flights)]
        if self._has_released_flight:
            warnings.append(
                f"{self.flights[0].name} was processed by an earlier version, so its mosaic and "
                "whole frames are only in the report that that version wrote"
            )
        records, review = list(self.records.values()), self.review.to_json()
        return Report(
            self.review.name,
            self.sightings,
            review,
            records,
            warnings,
            self.candidates,
            self.coverage_views,
        )

    def read_released_search(self) -> Search:
        """The track and the searched area of a released result, from its CalTopo file."""
        directories = (self.directory / layout.STATE_DIRECTORY, self.directory)
        paths = (directory / layout.CALTOPO for directory in directories)
        path = next(filter(Path.exists, paths), None) if self._has_released_flight else None
        return read_caltopo_shapes(path) if path else Search()

    @property
    def _has_released_flight(self) -> bool:
        return any(flight.number == RELEASED_FLIGHT for flight in self.flights)


def _is_since(time: float | None, start_time: float) -> bool:
    return time is None or not is_known_time(time) or time >= start_time


def write_result_files(snapshot: IncidentSnapshot, outputs: OutputFiles) -> dict[str, Any]:
    """Return the summary. No file is replaced unless all were written."""
    review, decisions = snapshot.review, snapshot.decisions
    coverage, released = estimate_coverage(snapshot.coverage_views), snapshot.read_released_search()
    search = Search(
        [*released.tracks, *(t for record in snapshot.records.values() for t in record.tracks)],
        [*released.areas, *build_coverage_areas(coverage)],
    )
    candidates = [
        candidate
        for candidate in snapshot.candidates
        if review.get_decision(f"C{candidate.id}", candidate.frames).verdict != REJECTED
    ]
    summary: dict[str, Any] = merge_summaries(snapshot.flights)
    summary |= count_sightings(snapshot.sightings)
    summary["warnings"] += snapshot.warnings
    summary |= {
        "incident": {"id": review.incident_id, "name": review.name},
        "review": dict(Counter(verdict for verdict, _ in decisions.values() if verdict)),
        "candidates": len(candidates),
        "coverage": coverage.get_summary() if coverage else None,
    }
    with ExitStack() as stack:

        def open_output(name: str) -> Path:
            return stack.enter_context(replace_atomically(outputs.file(name)))

        open_output(layout.SUMMARY).write_bytes(json.dumps(summary, indent=2).encode() + b"\n")
        map_files.export_sightings(lambda: snapshot.sightings, open_output, search, decisions)
        candidate_files.write_candidates_geojson(
            open_output(candidate_files.CANDIDATES_FILE), candidates
        )
        candidate_files.write_coverage_geojson(open_output(candidate_files.COVERAGE_FILE), coverage)
        report = render_report(snapshot.build_report())
        open_output(layout.REPORT).write_bytes(report.encode(errors="replace"))
    return summary
