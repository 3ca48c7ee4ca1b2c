"""The `detect` job: detections for each file, without geolocation or sightings."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from uav_detector.candidates.settings import CandidateSettings
from uav_detector.core.detections import Detections
from uav_detector.core.errors import FrameError
from uav_detector.core.outputs import OutputDirectory
from uav_detector.pipeline import FrameResult, Pipeline, PipelineConfig
from uav_detector.replay.model_selection import ModelSelector
from uav_detector.replay.reduced_photos import OriginalPixelSink, select_reduction
from uav_detector.runner import Runner
from uav_detector.sinks import annotated, json_lines
from uav_detector.sinks.base import Sink
from uav_detector.sources.base import FrameSource
from uav_detector.sources.file_recording import FileRecording
from uav_detector.sources.files import ImageSource
from uav_detector.sources.recording import CameraStream, StreamSelection

_ANNOTATED_DIRECTORY = "annotated"


def detect_photo(path: Path, models: ModelSelector) -> Detections:
    """Return the boxes that `detect` gives for one photo, in its pixels. `models` keeps the models
    that it loads, for further calls."""
    recording, collector = FileRecording(path), _DetectionCollector()
    for stream in recording.open_streams(StreamSelection()):
        _run_stream(stream, models, None, collector)
    if recording.errors:
        raise FrameError(recording.errors[0])
    if len(collector.detections) != 1:
        raise FrameError(
            f"path must be one photo, but {path} has {len(collector.detections)} frames"
        )
    return collector.detections[0]


class _DetectionCollector(Sink):
    def __init__(self) -> None:
        self.detections: list[Detections] = []

    def on_frame(self, result: FrameResult) -> None:
        self.detections.append(result.detections)


def _run_stream(
    stream: CameraStream,
    models: ModelSelector,
    candidates: CandidateSettings | None,
    box_sink: Sink,
    image_sinks: Sequence[Sink] = (),
    keep_going: Callable[[], bool] = lambda: True,
) -> None:
    source = stream.source
    config = PipelineConfig(
        models.load_detector(stream),
        tracking=not source.still_images,
        still_images=source.still_images,
        candidates=candidates,
        load_screening_detector=models.get_screening_loader(stream),
    )
    if isinstance(source, ImageSource) and not image_sinks:
        source.reduction = select_reduction(source, config)
        box_sink = OriginalPixelSink(box_sink, source) if source.reduction > 1 else box_sink
    Runner(Pipeline(config), [box_sink, *image_sinks]).run(stream.read_batches(), keep_going)


class DetectJob:
    """The constructor validates the input and loads the first model, before any file is written."""

    def __init__(
        self,
        recording: FileRecording,
        models: ModelSelector,
        out: Path | None,
        overwrite: bool,
        candidates: CandidateSettings | None = None,
    ) -> None:
        self._candidates = candidates
        self._input_path, self._models = recording.path, models
        names = (json_lines.FILE, _ANNOTATED_DIRECTORY, annotated.VIDEO)
        self._out = OutputDirectory(out, names, overwrite, [recording.path]) if out else None
        self._used_names: set[str] = set()
        streams = recording.open_streams(StreamSelection())
        if (first := next(streams, None)) is None:
            raise FrameError(recording.errors[0])
        models.load_detector(first)
        self._streams = chain([first], streams)
        self.frame_count = len(recording.files) if first.source.still_images else first.source.count

    def run(self, keep_going: Callable[[], bool]) -> json_lines.JsonLines:
        with ExitStack() as stack:
            file = sys.stdout
            if self._out:
                stack.enter_context(self._out)
                path = self._out.file(json_lines.FILE)
                file = stack.enter_context(path.open("w", encoding="utf-8"))
            lines = json_lines.JsonLines(file)
            for stream in self._streams:
                annotators = self._create_annotation_sinks(stream.source)
                _run_stream(stream, self._models, self._candidates, lines, annotators, keep_going)
        return lines

    def _create_annotation_sinks(self, source: FrameSource) -> list[Sink]:
        if self._out is None or (path := source.file) is None:
            return []
        if source.still_images:
            return [annotated.AnnotatedImages(lambda _: self._allocate_path(path, ".jpg"))]
        if path == self._input_path:
            return [annotated.AnnotatedVideo(self._out.file(annotated.VIDEO), source.rate)]
        return [annotated.AnnotatedVideo(self._allocate_path(path, ".mp4"), source.rate)]

    def _allocate_path(self, path: Path, suffix: str) -> Path:
        """A unique output path: a.png, a.jpg and the pages of a.tiff must not collide."""
        assert self._out
        root = self._input_path
        relative_name = path.name if path == root else path.relative_to(root).as_posix()
        name, copy_number = relative_name.removesuffix(suffix) + suffix, 1
        while name.casefold() in self._used_names:
            copy_number += 1
            name = f"{relative_name}.{copy_number}{suffix}"
        self._used_names.add(name.casefold())
        return self._out.file(f"{_ANNOTATED_DIRECTORY}/{name}")
