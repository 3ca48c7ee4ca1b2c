"""Runs one recording through the pipeline, and stores it as a flight of an incident."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from uav_detector.bags.reader import Bag
from uav_detector.bags.writer import list_bag_files
from uav_detector.candidates.coverage_views import write_coverage_views
from uav_detector.core.errors import BagError, FrameError
from uav_detector.core.outputs import OutputFiles
from uav_detector.evaluation.assessment import EvaluationResult
from uav_detector.evaluation.summary import summarise_model
from uav_detector.frame import Frame
from uav_detector.inference.detector import Detector
from uav_detector.pipeline import FrameResult, Pipeline, PipelineConfig
from uav_detector.replay import layout, photo_index
from uav_detector.replay.annotated_photos import AnnotatedPhotos
from uav_detector.replay.config import ReplayConfig
from uav_detector.replay.detection_log import DetectionLog
from uav_detector.replay.incident import Incident
from uav_detector.replay.manifest import Flight
from uav_detector.replay.resuming import DetectionCache, ResumingDetector
from uav_detector.replay.scoring import Scoring
from uav_detector.replay.summary import FORMAT_VERSION, count_sightings
from uav_detector.report.flight_recorder import FlightRecorder
from uav_detector.report.positions import Positions
from uav_detector.report.timeline import Timeline
from uav_detector.runner import Runner
from uav_detector.sightings.store import SightingStore
from uav_detector.sinks import annotated, json_lines
from uav_detector.sinks.bag import DetectionBag
from uav_detector.sinks.base import Sink
from uav_detector.sinks.coverage import CoverageRecorder
from uav_detector.sinks.sightings_file import SightingsFile
from uav_detector.sources.recording import CameraStream, Recording, StreamSelection

_TELEMETRY_ROLES = ("pose", "fix", "range", "camera_info")


class _ComparisonSink(Sink):
    """Runs another pipeline on the same frames."""

    def __init__(self, config: PipelineConfig, sinks: list[Sink]) -> None:
        self.detector, self.timeline = config.detector, Timeline(config.detector.class_names)
        self._runner = Runner(Pipeline(config), [self.timeline, *sinks])

    def on_frame(self, result: FrameResult) -> None:
        self._runner.process(result.frame)


class FlightJob(Sink):
    """The constructor validates the recording and loads the models, and writes no file."""

    def __init__(
        self, recording: Recording, config: ReplayConfig, cache: DetectionCache, flight: Flight
    ) -> None:
        self._recording, self._config, self._cache, self._flight = recording, config, cache, flight
        self._streams = self._open_streams()
        self._detectors = {stream: config.models.load_detector(stream) for stream in self._streams}
        self._main_detector = self._detectors[self._streams[0]]
        self._primary_streams = [stream for stream in self._streams if not stream.is_secondary]
        class_names = (n for s in self._primary_streams for n in self._detectors[s].class_names)
        self._timeline, self._positions = Timeline(list(dict.fromkeys(class_names))), Positions()
        self._scoring: Scoring | None = None
        self._comparison: _ComparisonSink | None = None
        self._scorers: list[Sink] = []
        if recording.bag:
            self._prepare_scoring(recording.bag)
        self._coverage, self._photos = CoverageRecorder(), photo_index.PhotoIndexRecorder()
        self._detection_logs: dict[str, DetectionLog] = {}
        self._annotated_photos: list[AnnotatedPhotos] = []
        self._last_frames: dict[str, int] = {}
        self._stream = self._streams[0]
        self.total_cost = sum(s.source.count * s.source.frame_cost for s in self._streams)
        self.completed_cost = self._previous_streams_cost = 0.0

    @property
    def frame_count(self) -> int:
        return len(self._timeline)

    def on_frame(self, result: FrameResult) -> None:
        source, frame = self._stream.source, result.frame
        self.completed_cost = self._previous_streams_cost + (frame.number + 1) * source.frame_cost
        self._last_frames[self._get_source_name(frame)] = frame.number
        self._detection_logs[self._get_log_name()].append_frame(result, source.still_images)

    def run(
        self,
        incident: Incident,
        outputs: OutputFiles,
        keep_going: Callable[[], bool],
        extra_sinks: Sequence[Sink] = (),
    ) -> None:
        """The caller holds the incident's lock, and writes its manifest afterwards."""
        self._incident, self._outputs, flight = incident, outputs, self._flight
        start_time = time.perf_counter()
        self._candidates = incident.load_candidate_store(self._config.candidates)
        with closing(FlightRecorder()) as self._recorder:
            # A live stream cannot be processed again, so its sightings are synced to disk.
            with incident.open_log(outputs, durable=not self._recording.files) as log:
                self._store = SightingStore(log.next_id, log.reader, flight=flight.number)
                is_finished = self._process_streams([SightingsFile(log), *extra_sinks], keep_going)
            summary = self.frame_count and self._build_summary(is_finished, start_time)
            # A resumed run that ends sooner than the earlier one does not replace its records.
            if summary and (
                summary["complete"] or self.frame_count >= flight.summary.get("frames", 0)
            ):
                self._save_flight(summary)
                return
        for detection_log in self._detection_logs.values():
            detection_log.discard_lines()
        if not summary:
            raise FrameError(f"no frame could be read: {'; '.join(self._collect_warnings()[:2])}")

    def _open_streams(self) -> list[CameraStream]:
        options = self._config.options
        selection = StreamSelection(
            options.topic,
            allow_pair=self._config.models.depends_on_modality,
            geolocate=True,
            telemetry_topics={role: getattr(options, f"{role}_topic") for role in _TELEMETRY_ROLES},
        )
        return list(self._recording.open_streams(selection))

    def _prepare_scoring(self, bag: Bag) -> None:
        options, model = self._config.options, self._main_detector
        scoring = Scoring(bag, self._streams[0].source, model, options.truth, options.recorded)
        self._scoring, self._scorers = scoring, scoring.create_sinks(model, model.card.name)
        if options.compare:
            settings = replace(self._config.models.settings, model=options.compare, size=None)
            other = Detector.from_settings(settings)
            name = options.compare if other.card.name == model.card.name else other.card.name
            config = PipelineConfig(other, min_score=scoring.min_score)
            self._comparison = _ComparisonSink(config, scoring.create_sinks(other, name))
            self._scorers.append(self._comparison)

    def _process_streams(self, shared_sinks: list[Sink], keep_going: Callable[[], bool]) -> bool:
        """Return False if `keep_going` stopped it."""
        manifest = self._incident.manifest
        if self._recording.bag:  # an earlier run of this flight may have written one
            self._outputs.remove_files([self._flight.get_output_name(layout.BAG)])
        with ExitStack() as stack:
            for stream in self._streams:
                self._stream, source = stream, stream.source
                if (name := self._get_log_name()) not in self._detection_logs:
                    detection_log = DetectionLog(self._outputs.file(name), self._flight.number)
                    self._detection_logs[name] = stack.enter_context(closing(detection_log))
                sinks = [self, *shared_sinks, self._positions, self._coverage]
                sinks.append(self._recorder.create_sink(source.name))
                if source.still_images:
                    sinks.append(self._photos.create_sink(stream.geolocator))
                if not stream.is_secondary:
                    sinks += self._create_primary_sinks(stream)
                config = self._configure_pipeline(stream)
                pipeline = Pipeline(config, first_track=manifest.next_track_id)
                runner = Runner(
                    pipeline, sinks, self._store, source.name, self._candidates, self._is_new_frame
                )
                is_finished = runner.run(stream.read_batches(), keep_going)
                manifest.next_track_id = pipeline.next_track
                if not is_finished:
                    return False
                self._previous_streams_cost += source.count * source.frame_cost
        return True

    def _get_log_name(self) -> str:
        return layout.SECOND_CAMERA if self._stream.is_secondary else json_lines.FILE

    def _get_source_name(self, frame: Frame) -> str:
        return frame.file.as_posix() if frame.file else self._stream.source.name

    def _is_new_frame(self, frame: Frame) -> bool:
        """False if the stored candidates already count it, from an earlier run of this flight."""
        last_number = self._flight.last_frames.get(self._get_source_name(frame))
        is_photo = self._stream.source.still_images
        return last_number is None or (not is_photo and frame.number > last_number)

    def _configure_pipeline(self, stream: CameraStream) -> PipelineConfig:
        detector = self._detectors[stream]
        if self._recording.is_resumable:
            detector = ResumingDetector(detector, self._cache)
        min_score = self._scoring.min_score if self._scoring and not stream.is_secondary else 1.0
        return PipelineConfig(
            detector,
            stream.geolocator,
            still_images=stream.source.still_images,
            min_score=min_score,
            candidates=self._config.candidates,
            load_screening_detector=self._config.models.get_screening_loader(stream),
        )

    def _create_primary_sinks(self, stream: CameraStream) -> list[Sink]:
        source = stream.source
        sinks: list[Sink] = [self._timeline, *self._scorers]
        options, outputs, get_name = (
            self._config.options,
            self._outputs,
            self._flight.get_output_name,
        )
        if self._recording.bag:
            outputs.register_files(*list_bag_files(get_name(layout.BAG)))
            sinks.append(DetectionBag(outputs.path / get_name(layout.BAG), options.overlay))

        def get_annotated_path(file: Path | None, suffix: str) -> Path:
            if file is None:
                return outputs.file(get_name(annotated.VIDEO))
            return outputs.file(f"{get_name(layout.ANNOTATED)}/{file.as_posix()}{suffix}")

        if options.video and source.still_images:
            photos = AnnotatedPhotos(
                lambda result: get_annotated_path(result.frame.file, ".jpg"),
                stream,
                self._detectors[stream],
            )
            self._annotated_photos.append(photos)
            sinks.append(photos)
        elif options.video:
            sinks.append(
                annotated.AnnotatedVideo(get_annotated_path(source.file, ".mp4"), source.rate)
            )
        return sinks

    def _save_flight(self, summary: dict[str, Any]) -> None:
        incident, flight = self._incident, self._flight
        sightings = list(self._store.sightings.values())
        ids_by_track = {
            track_id: sighting.id
            for sighting in sightings
            for part in sighting.parts or [sighting]
            for track_id in (part.track_ids if part.flight == flight.number else ())
        }
        merged_ids = {key: sighting.id for sighting in sightings for key in sighting.former_ids}

        def get_final_id(track_id: int, sighting_id: int) -> int:
            return ids_by_track.get(track_id) or merged_ids.get(sighting_id, sighting_id)

        for detection_log in self._detection_logs.values():
            detection_log.commit_lines(get_final_id)
        for photos in self._annotated_photos:
            photos.redraw_changed(get_final_id)
        assessments, path = self._add_scores(summary), incident.get_record_path(flight)
        candidates = self._candidates.list_ranked()
        self._recorder.save_record(
            path, flight.name, self._timeline, summary, sightings, candidates, assessments
        )
        self._photos.save_index(path.with_suffix(photo_index.SUFFIX))
        coverage_path = layout.get_coverage_path(incident.directory, flight)
        write_coverage_views(coverage_path, self._coverage.list_views())
        self._candidates.save_state(incident.candidates_path)
        budgets = (incident.manifest.candidate_budget, self._config.candidates.candidates)
        incident.manifest.candidate_budget = max(budgets)
        flight.summary, flight.is_complete = summary, summary["complete"]
        flight.last_frames |= self._last_frames

    def _collect_warnings(self) -> list[str]:
        stream_warnings = (text for stream in self._streams for text in stream.warnings)
        advice = (text for detector in self._detectors.values() for text in detector.advice)
        warnings = [*self._recording.warnings, *stream_warnings, *advice, *self._positions.warnings]
        return list(dict.fromkeys(warnings))

    def _build_summary(self, is_finished: bool, start_time: float) -> dict[str, Any]:
        timeline, comparison, recording = self._timeline, self._comparison, self._recording
        progress = f"{self.completed_cost / (self.total_cost or 1):.0%}"
        if recording.bag:
            progress = f"{len(timeline)} of {self._streams[0].source.count} frames"
        stopped = f"stopped after {progress}: run the same command to resume"
        detectors = dict.fromkeys(self._detectors.values())
        return {
            "format_version": FORMAT_VERSION,
            "bag": self._flight.name,
            "topic": ", ".join(dict.fromkeys(s.source.name for s in self._primary_streams)),
            "model": summarise_model(self._main_detector),
            "other_models": list(map(summarise_model, list(detectors)[1:])),
            # Stopping is the normal end of a live stream, which has no files.
            "complete": (is_finished or not recording.files) and recording.is_complete,
            "frames": len(timeline),
            "skipped_frames": sum(stream.source.skipped.total() for stream in self._streams),
            "frames_per_second": round(len(timeline) / (time.perf_counter() - start_time), 1),
            **timeline.get_summary(),
            **recording.get_summary(),
            **count_sightings(
                sighting
                for sighting in self._store.sightings.values()
                if self._flight.number in sighting.flights
            ),
            "positions": self._positions.get_summary(
                self._config.geo, self._streams[0].telemetry_topics
            ),
            "comparison": comparison
            and {
                "model": summarise_model(comparison.detector),
                **comparison.timeline.get_summary(),
            },
            "warnings": [stopped] * bool(recording.files and not is_finished)
            + self._collect_warnings(),
        }

    def _add_scores(self, summary: dict[str, Any]) -> list[EvaluationResult]:
        if self._scoring is None:
            return []
        try:
            results = self._scoring.compute_results(self._timeline)
        except BagError as error:  # the report is still written
            summary["warnings"].append(f"nothing was scored: {error}")
            return []
        if results:
            summary["truth"] = self._scoring.source_name
            summary["scores"] = [result.format_summary() for result in results]
            summary["warnings"] += results[0].warnings
        return results
