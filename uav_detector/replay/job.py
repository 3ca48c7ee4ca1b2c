"""The `replay` job: creates, extends, resumes or replaces the incident in a result directory."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import astuple
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from uav_detector.bags.reader import Bag
from uav_detector.bags.topics import list_image_topics
from uav_detector.core import outputs as directories
from uav_detector.core.errors import BagError, FrameError, SettingError, UavDetectorError
from uav_detector.core.files import check_absent
from uav_detector.core.outputs import OutputFiles, lock_directory, read_recorded_files
from uav_detector.replay import layout
from uav_detector.replay.config import ReplayConfig, ReplayOptions, parse_since
from uav_detector.replay.flight_job import FlightJob
from uav_detector.replay.incident import Incident, contains_incident
from uav_detector.replay.manifest import Flight, Manifest
from uav_detector.replay.planning import FlightInput, exclude_older_files, find_inputs, plan_flights
from uav_detector.replay.resuming import DetectionCache
from uav_detector.replay.summary import list_flight_warnings
from uav_detector.sinks.base import Sink
from uav_detector.sources.bag.recording import BagRecording
from uav_detector.sources.media.recording import MediaRecording
from uav_detector.sources.recording import Recording

__all__ = [
    "PREPARATION_STAGES",
    "Progress",
    "ReplayConfig",
    "ReplayOptions",
    "ReplayResult",
    "replay_recording",
    "replay_sources",
]
_IDENTIFYING, _READING = PREPARATION_STAGES = ("Identifying files", "Reading")


class Progress(NamedTuple):
    stage: str
    completed: float
    total: float | None


class ReplayResult(NamedTuple):
    summary: dict[str, Any]  # the incident's
    is_complete: bool  # every flight of this run is
    warnings: list[str]  # of this run
    directory: Path  # that holds the result; the staging directory after an incomplete overwrite


ProgressCallback = Callable[[Progress], bool]  # returns False to stop


def replay_sources(
    sources: Sequence[Path],
    directory: Path,
    config: ReplayConfig,
    on_progress: ProgressCallback = lambda _: True,
) -> ReplayResult:
    """Each bag below `sources` becomes a flight, and so do each source's photos and videos."""
    options = config.options
    if options.append and options.overwrite:
        raise SettingError(
            "--append keeps the earlier result and --overwrite replaces it: give one"
        )
    start_time = parse_since(options.since) if options.since else None
    inputs = find_inputs(sources, _create_counter(_IDENTIFYING, on_progress))
    if options.bag_options and not any(flight_input.is_bag for flight_input in inputs):
        raise SettingError(f"--{options.bag_options[0].replace('_', '-')} is only for bags")
    if start_time is not None:
        for flight_input in inputs:
            exclude_older_files(flight_input, start_time, config.media)
        if all(i.excluded.keys() == i.file_ids.keys() for i in inputs):
            raise SettingError(f"every photo and video is older than --since {options.since}")
    with lock_directory(directory):
        job = _ReplayJob(directory, config, on_progress)
        names = layout.list_outputs(job.read_flights(), read_recorded_files(directory))
        job.check_replaceable(directory, names, inputs)
        has_result = contains_incident(directory) or OutputFiles(directory).list_files(names)
        if options.overwrite and has_result:
            return job.replace_result(inputs, names)
        incident = Incident(directory)
        plan_flights(inputs, incident.flights, options.topic)
        if not contains_incident(directory):
            check_absent(directory, [*names, layout.STATE_DIRECTORY])
        elif not (options.append or _is_resume(inputs) or _needs_no_append(inputs, incident)):
            raise UavDetectorError(_describe_existing_result(incident))
        return job.add_inputs(incident, inputs)


def replay_recording(
    recording: Recording,
    directory: Path,
    config: ReplayConfig,
    on_progress: ProgressCallback = lambda _: True,
    extra_sinks: Sequence[Sink] = (),
) -> ReplayResult:
    """Append an open recording, such as a live stream, as a new flight."""
    incident = Incident(directory)
    with incident.open_for_writing():
        flight = incident.manifest.add_flight(recording.path, False, {})
        job = _ReplayJob(directory, config, on_progress, extra_sinks)
        return job.run_flights(incident, [(flight, nullcontext(recording))], [])


class _NoImagesError(BagError):
    """A bag holds only telemetry."""


class _ReplayJob:
    """The caller holds the lock of `directory`."""

    def __init__(
        self,
        directory: Path,
        config: ReplayConfig,
        on_progress: ProgressCallback,
        extra_sinks: Sequence[Sink] = (),
    ) -> None:
        self._directory, self._config, self._extra_sinks = directory, config, extra_sinks
        self._on_progress, self._is_stopped = on_progress, False
        self._cache = DetectionCache(directory, config.models.settings)

    def read_flights(self) -> list[Flight]:
        """A damaged result can still be overwritten."""
        try:
            return Incident(self._directory).flights
        except UavDetectorError:
            if self._config.options.overwrite:
                return []
            raise

    def check_replaceable(
        self, directory: Path, names: Sequence[str], inputs: Sequence[FlightInput]
    ) -> None:
        options, models = self._config.options, self._config.models
        values = (options.truth, options.compare, models.settings.model, *astuple(models.models))
        files = [Path(value) for value in values if value and Path(value).is_file()]
        files += (file for flight_input in inputs for file in flight_input.file_ids)
        OutputFiles(directory).check_replaceable(names, files)

    def replace_result(self, inputs: list[FlightInput], previous_names: list[str]) -> ReplayResult:
        """Write the new result in a staging directory, and commit it only if it is complete."""
        directory, topic = self._directory, self._config.options.topic
        flights = Incident(directories.create_staging(directory)).flights
        plan_flights(inputs, flights, topic)
        if not _is_resume(inputs):
            directories.discard_staging(directory)
            plan_flights(inputs, [], topic)
        staging = directories.create_staging(directory)
        incident = Incident(staging, directory.resolve().name)
        try:
            result = self.add_inputs(incident, inputs)
        finally:
            if not incident.flights:
                directories.discard_staging(directory)
        if not result.is_complete:
            kept = (
                f"the new result is incomplete, so {directory} is unchanged and the new one is in "
                f"{staging}: run the same command to resume, without any file that stays unreadable"
            )
            return result._replace(warnings=[*result.warnings, kept])
        names = [
            *previous_names,
            *layout.list_outputs(incident.flights, read_recorded_files(staging)),
        ]
        self.check_replaceable(directory, names, inputs)
        backup = _back_up_review(directory)
        directories.commit_staging(directory, [*names, layout.STATE_DIRECTORY])
        return result._replace(warnings=result.warnings + backup, directory=directory)

    def add_inputs(self, incident: Incident, inputs: Sequence[FlightInput]) -> ReplayResult:
        jobs, warnings = [], []
        for flight_input in inputs:
            if flight_input.is_known:
                reason = next(iter(flight_input.skipped.values()))
                warnings.append(f"{flight_input.path} is skipped: {reason}")
                continue
            path, files = flight_input.path.resolve(), flight_input.files
            flight = flight_input.resumed or incident.manifest.add_flight(
                path, flight_input.is_bag, {}
            )
            flight.path, flight.files, flight.is_complete = path, files, False
            has_annotated = self._config.options.video and not flight.is_bag
            names = layout.list_flight_outputs(flight, has_annotated)
            self.check_replaceable(incident.directory, names, [flight_input])
            jobs.append((flight, self._open_recording(flight_input, len(inputs) > 1)))
        return self.run_flights(incident, jobs, warnings)

    def run_flights(
        self,
        incident: Incident,
        jobs: Sequence[tuple[Flight, AbstractContextManager[Recording]]],
        warnings: list[str],
    ) -> ReplayResult:
        """An unreadable recording does not stop the others. If none is readable, the first error
        is raised and the incident is as it was."""
        errors, flights = [], [flight for flight, _ in jobs]
        is_new, started_count = not contains_incident(incident.directory), 0
        previous_manifest = Incident(incident.directory).manifest
        with OutputFiles(incident.directory) as outputs:
            try:
                for flight, recording in jobs:
                    job = None
                    try:
                        if not self._is_stopped:
                            with recording as opened:
                                job = FlightJob(opened, self._config, self._cache, flight)
                                self._run_job(job, incident, outputs, flight)
                    except _NoImagesError as error:
                        warnings.append(str(error))
                        flights.remove(flight)
                        incident.flights.remove(flight)
                    except (BagError, FrameError, OSError) as error:
                        if job and job.frame_count:  # an output failed
                            raise
                        errors.append(error)
                        flight.summary = flight.summary | {"warnings": [str(error)]}
                    finally:
                        started_count += bool(job and job.frame_count)
                if jobs and not started_count and not self._is_stopped:
                    raise errors[0] if errors else BagError(warnings[-1])
            except BaseException:
                if not started_count:
                    _roll_back(incident, outputs, None if is_new else previous_manifest)
                raise
            incident.create_manifest(outputs)
            incident.write_manifest()
            summary = incident.rewrite_results(outputs)
        if all(flight.is_complete or not flight.files for flight in incident.flights):
            self._cache.delete_file()
        is_complete = all(flight.is_complete for flight in flights)
        warnings = warnings + list_flight_warnings(flights)
        return ReplayResult(summary, is_complete, warnings, incident.directory)

    def _run_job(
        self, job: FlightJob, incident: Incident, outputs: OutputFiles, flight: Flight
    ) -> None:
        def report_progress() -> bool:
            stage = f"Detecting in {flight.name}"
            progress = Progress(stage, job.completed_cost, job.total_cost or None)
            self._is_stopped = not self._on_progress(progress)
            return not self._is_stopped

        incident.create_manifest(outputs)
        incident.write_manifest()  # with every pending flight, so that a kill can be resumed
        job.run(incident, outputs, report_progress, self._extra_sinks)
        incident.write_manifest()

    @contextmanager
    def _open_recording(self, source: FlightInput, is_optional: bool) -> Iterator[Recording]:
        config = self._config
        if not source.is_bag:
            yield MediaRecording(source.path, config.media, config.geo, source.skipped)
            return
        with Bag(source.path, _create_counter(_READING, self._on_progress)) as bag:
            if (
                is_optional
                and not source.resumed
                and not bag.warnings
                and not list_image_topics(bag)
            ):
                raise _NoImagesError(f"{source.path} is skipped: it has no image topic")
            yield BagRecording(bag, config.geo)


def _create_counter(stage: str, on_progress: ProgressCallback) -> Callable[[], None]:
    """A request to stop takes effect after the first frame."""
    counter = count(1)

    def advance_counter() -> None:
        on_progress(Progress(stage, next(counter), None))

    return advance_counter


def _is_resume(inputs: Sequence[FlightInput]) -> bool:
    """Whether the inputs continue an interrupted run, and add no other flight."""
    return any(i.resumed for i in inputs) and all(i.resumed or i.is_known for i in inputs)


def _needs_no_append(inputs: Sequence[FlightInput], incident: Incident) -> bool:
    """Whether the incident is empty, or the inputs' earlier run failed to write its outputs."""
    is_known = all(flight_input.is_known for flight_input in inputs)
    is_empty = incident.has_manifest and not incident.flights
    return is_empty or (is_known and incident.has_stale_outputs)


def _describe_existing_result(incident: Incident) -> str:
    message = f"{incident.directory} holds a result"
    if flight := next((f for f in incident.flights if f.files and not f.is_complete), None):
        message += (
            f" whose flight from {flight.path} is incomplete, and resumes only from its files"
        )
    return f"{message}: use --append to add to it, --overwrite to replace it, or another --out"


def _roll_back(incident: Incident, outputs: OutputFiles, previous: Manifest | None) -> None:
    """Undo a run that processed no frame."""
    if previous is None:
        outputs.remove_files([*layout.list_outputs(incident.flights, ()), layout.STATE_DIRECTORY])
        incident.flights.clear()
    elif incident.has_manifest:
        incident.manifest = previous
        incident.write_manifest()


def _back_up_review(directory: Path) -> list[str]:
    """Return a warning if the result that is replaced has a review."""
    review = directory / layout.STATE_DIRECTORY / layout.REVIEW
    if not review.exists():
        return []
    paths = (directory / f"replaced-review-{number}.json" for number in count(1))
    backup = next(path for path in paths if not path.exists())
    shutil.copyfile(review, backup)
    return [f"the decisions on the replaced result do not apply to this one; they are in {backup}"]
