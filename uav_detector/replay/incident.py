"""An incident: a result directory with its flights, sightings, candidates and review."""

import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from uav_detector.candidates.candidate import Candidate
from uav_detector.candidates.settings import CandidateSettings
from uav_detector.candidates.state_file import read_state, write_state
from uav_detector.candidates.store import CandidateStore
from uav_detector.core.errors import UavDetectorError
from uav_detector.core.files import compute_file_id
from uav_detector.core.outputs import OutputFiles, lock_directory
from uav_detector.core.text_files import read_json
from uav_detector.replay import layout
from uav_detector.replay.confirmations import (
    carry_over_confirmations,
    list_candidate_ids,
    list_confirmed_candidate_ids,
    promote_candidates,
)
from uav_detector.replay.manifest import RELEASED_FLIGHT, Flight, Manifest, read_manifest
from uav_detector.replay.result_files import IncidentSnapshot, write_result_files
from uav_detector.report.page import Report
from uav_detector.sightings.log import SightingLog, SightingReader
from uav_detector.sightings.review import (
    CONFIRMED,
    Review,
    compute_list_key,
    iterate_list_keys,
    parse_review,
)
from uav_detector.sightings.review_store import ReviewStore
from uav_detector.sightings.sighting import Sighting
from uav_detector.sightings.store import SightingStore


def contains_incident(directory: Path) -> bool:
    """True also for a result without a manifest, from before incidents."""
    manifest_path = directory / layout.STATE_DIRECTORY / layout.MANIFEST
    return manifest_path.exists() or (directory / layout.SIGHTINGS).exists()


class Incident:
    """The constructor only reads, and no file stays open. Reading needs no lock."""

    def __init__(
        self, directory: Path, name: str | None = None, sightings_path: Path | None = None
    ) -> None:
        """`name` applies to a new incident. `sightings_path` opens that file alone, read-only."""
        self.directory, self.state_directory = directory, directory / layout.STATE_DIRECTORY
        self.manifest_path = self.state_directory / layout.MANIFEST
        self.review_path = self.state_directory / layout.REVIEW
        self.candidates_path = self.state_directory / layout.CANDIDATES
        self.sightings_path = sightings_path or directory / layout.SIGHTINGS
        self._is_standalone = sightings_path is not None
        self.manifest = self._load_manifest(name or directory.resolve().name)

    @staticmethod
    def open(path: Path) -> "Incident":
        """Open a result directory, its sightings file, or a node's sightings file."""
        directory = path if path.is_dir() else path.parent
        if path.is_dir() and not contains_incident(path):
            raise UavDetectorError(f"{path} is not a result: it has no {layout.SIGHTINGS}")
        if path.is_dir() or (path.name == layout.SIGHTINGS and path.exists()):
            return Incident(directory)
        path.stat()
        return Incident(directory, path.stem, path)

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def flights(self) -> list[Flight]:
        return self.manifest.flights

    @property
    def has_manifest(self) -> bool:
        return not self._is_standalone and self.manifest_path.exists()

    @property
    def is_writable(self) -> bool:
        """False for a sightings file that is not part of a result."""
        return self.has_manifest or bool(self.flights)

    @property
    def has_stale_outputs(self) -> bool:
        """Whether a run ended after storing its flights, and before writing the summary."""
        summary_path = self.directory / layout.SUMMARY
        return self.has_manifest and (
            not summary_path.exists()
            or summary_path.stat().st_mtime < self.manifest_path.stat().st_mtime
        )

    def get_record_path(self, flight: Flight) -> Path:
        return layout.get_record_path(self.directory, flight)

    def find_source_file(self, flight_number: int, source: str) -> Path:
        """Return a flight's file, after verifying that its content is unchanged."""
        name = source.replace("\\", "/")
        flight = next((f for f in self.flights if f.number == flight_number), None)
        if flight is None or name not in flight.files:
            raise UavDetectorError(f"flight {flight_number} has no file '{source}'")
        path = flight.get_file_path(name)
        if not path.is_file() or compute_file_id(path) != flight.files[name]:
            raise UavDetectorError(
                f"{path} is missing or has changed: insert the card of flight {flight_number}"
            )
        return path

    def read_sightings(self) -> list[Sighting]:
        """In rank order, with the rejected ones."""
        reader = self._open_reader()
        return list(reader.read_ranked()) if reader else []

    def read_candidates(self, required_ids: Collection[int] = ()) -> list[Candidate]:
        """In rank order: those within the review budget, and those of `required_ids`."""
        if not self.has_manifest:
            return []
        settings = CandidateSettings(candidates=self.manifest.candidate_budget)
        return CandidateStore.load(self.candidates_path, settings).list_ranked(required_ids)

    def read_review(self) -> Review:
        return self._get_review_store().read() if self.has_manifest else Review(self.id, self.name)

    def read_review_file(self, path: Path) -> Review:
        """Read a saved review of any format. Raises if it belongs to another incident."""
        content = read_json(path)
        review = parse_review(content, str(path))
        if review.incident_id == self.id:
            return review
        keys = list(iterate_list_keys(self.sightings_path))
        if review.incident_id not in keys[1:]:
            raise UavDetectorError(
                f"{path} reviews another incident ({review.name or review.incident_id}) "
                f"than {self.sightings_path} ({self.name}, {self.id})"
            )
        if review.incident_id == keys[-1]:  # the reviewer saw the current evidence
            revisions = {str(s.id): s.revision for s in self.read_sightings()}
            review = parse_review(content, str(path), revisions)
        return replace(review, incident_id=self.id)

    def merge_review(self, review: Review) -> Review:
        self.save_manifest()
        return self._get_review_store().merge(review)

    def take_snapshot(self, unsaved_review: Review | None = None) -> IncidentSnapshot:
        review, reader = self.read_review(), self._open_reader()
        review = review.merge(unsaved_review or review)
        sightings = list(reader.read_ranked()) if reader else []
        promoted_ids = {key for sighting in sightings for key in list_candidate_ids(sighting)}
        candidates = [
            replace(candidate, promoted=True) if candidate.id in promoted_ids else candidate
            for candidate in self.read_candidates(list_confirmed_candidate_ids(review))
        ]
        return IncidentSnapshot(
            self.directory,
            self.flights,
            sightings,
            candidates,
            carry_over_confirmations(review, sightings),
            reader.warnings if reader else [],
        )

    def build_report(self) -> Report:
        return self.take_snapshot().build_report()

    def save_manifest(self) -> None:
        """Write the manifest if there is none, which fixes the incident's id."""
        if not self.has_manifest:
            with self.open_for_writing():
                pass

    def write_outputs(self) -> dict[str, Any]:
        """Rewrite the report, the map files and the summary. Return the summary."""
        with self.open_for_writing() as outputs:
            return self.rewrite_results(outputs)

    def add_manual_sighting(self, sighting: Sighting, reviewer: str = "", note: str = "") -> int:
        """Add a person whom a reviewer marked, as confirmed. Return the new id."""
        with self.open_for_writing() as outputs, self.open_log(outputs) as log:
            store = SightingStore(log.next_id, log.reader)
            sighting_id, events = store.add_separate_sighting(replace(sighting, is_manual=True))
            log.write(events)
            self._get_review_store().update(
                lambda review: review.with_decision(str(sighting_id), CONFIRMED, note, reviewer)
            )
        return sighting_id

    @contextmanager
    def open_for_writing(self) -> Iterator[OutputFiles]:
        """Raises `OutputBusyError` if another run holds the lock."""
        with lock_directory(self.directory), OutputFiles(self.directory) as outputs:
            if self.has_manifest:
                self.manifest = read_manifest(self.manifest_path)
            outputs.check_replaceable(layout.SHARED_OUTPUTS)
            self.create_manifest(outputs)
            yield outputs

    # The caller of each remaining public method holds the lock.

    def create_manifest(self, outputs: OutputFiles) -> None:
        """Write the first manifest. A released result keeps copies of the two files that hold its
        mosaic and track, which cannot be rebuilt."""
        if self.has_manifest:
            return
        self.state_directory.mkdir(exist_ok=True)
        if self.flights and (report := self.directory / layout.REPORT).exists():
            shutil.copyfile(report, outputs.file(layout.RELEASED_REPORT))
        if self.flights and (shapes := self.directory / layout.CALTOPO).exists():
            shutil.copyfile(shapes, self.state_directory / layout.CALTOPO)
        outputs.file(layout.SIGHTINGS).touch()
        self.write_manifest()

    def write_manifest(self) -> None:
        self.manifest.write(self.manifest_path)

    def open_log(self, outputs: OutputFiles, durable: bool = True) -> "closing[SightingLog]":
        self._open_reader()  # raises if the file was removed, since ids would restart at 1
        return closing(SightingLog(outputs.file(layout.SIGHTINGS), durable, self.id))

    def load_candidate_store(self, settings: CandidateSettings) -> CandidateStore:
        """A killed run may have promoted candidates that it did not save. Their ids are skipped,
        or another object would take over their sightings."""
        path, store = self.candidates_path, CandidateStore.load(self.candidates_path, settings)
        used_ids = [key for s in self._open_reader() or () for key in list_candidate_ids(s)]
        if not used_ids:
            return store
        store.save_state(path)
        state = read_state(path)
        write_state(path, state._replace(next_id=max(state.next_id, max(used_ids) + 1)))
        return CandidateStore.load(path, settings)

    def rewrite_results(self, outputs: OutputFiles) -> dict[str, Any]:
        snapshot = self.take_snapshot()
        if events := promote_candidates(snapshot, self._open_reader()):
            with self.open_log(outputs) as log:
                log.write(events)
            snapshot = self.take_snapshot()
        snapshot.review = self._get_review_store().update(
            lambda review: carry_over_confirmations(review, snapshot.sightings)
        )
        return write_result_files(snapshot, outputs)

    def _get_review_store(self) -> ReviewStore:
        return ReviewStore(self.review_path, self.id, self.name)

    def _open_reader(self) -> SightingReader | None:
        if self.sightings_path.exists():
            return SightingReader(self.sightings_path)
        if self.has_manifest:
            raise UavDetectorError(
                f"{self.sightings_path} is missing, and it holds the incident's sightings: "
                "restore it, or start again with --overwrite"
            )
        return None

    def _load_manifest(self, name: str) -> Manifest:
        if self.has_manifest:
            return read_manifest(self.manifest_path)
        reader, summary_path = self._open_reader(), self.directory / layout.SUMMARY
        if reader is None:
            return Manifest(uuid.uuid4().hex[:16], name)
        summary = (
            {} if self._is_standalone or not summary_path.exists() else read_json(summary_path)
        )
        try:
            if "bag" not in summary:
                return Manifest(reader.incident_id or compute_list_key(reader.path), name)
            flight = Flight(
                RELEASED_FLIGHT,
                summary["bag"],
                Path(summary["bag"]),
                is_complete=summary["complete"],
                summary=summary,
            )
            # A review of format 1 carries the list key, so it stays valid after an append.
            key = (
                summary["incident"]["id"]
                if "incident" in summary
                else compute_list_key(reader.path)
            )
        except (LookupError, TypeError) as error:
            raise UavDetectorError(
                f"{summary_path} is not a replay's summary: {error!r}"
            ) from error
        track_ids = (track_id for sighting in reader for track_id in sighting.track_ids)
        return Manifest(key, name, [flight], max(track_ids, default=0) + 1)
