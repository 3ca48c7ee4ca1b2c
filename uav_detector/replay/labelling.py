"""Training labels from a recording: a model's boxes, to correct in a labelling tool."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from uav_detector.inference.detector import Detector
from uav_detector.inference.settings import AUTO, DetectorSettings
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.replay.model_selection import DEFAULT_MODELS
from uav_detector.runner import Runner
from uav_detector.sinks.coco import CocoDataset
from uav_detector.sources.recording import CameraStream, Recording, StreamSelection


def pre_label(
    recording: Recording,
    settings: DetectorSettings,
    topic: str | None,
    every: int,
    out: Path,
    on_frame: Callable[[], None],
) -> tuple[dict[Path, CocoDataset], list[str]]:
    """Returns the datasets by directory, and warnings. Without a model name, each modality gets
    its own dataset and its default video model."""
    streams = list(recording.open_streams(StreamSelection(topic)))
    groups: dict[str, list[CameraStream]] = defaultdict(list)
    for stream in streams:
        groups[stream.modality if settings.model == AUTO else ""].append(stream)
    datasets, numbers = {}, range(0, 2**31, every)
    for name, group in groups.items():
        detector = Detector.from_settings(
            settings.with_default_model(DEFAULT_MODELS["video"][group[0].modality])
        )
        directory = out / name if len(groups) > 1 else out
        datasets[directory] = dataset = CocoDataset(directory, detector.card)
        pipeline = Pipeline(PipelineConfig(detector, tracking=False, still_images=True))
        with closing(Runner(pipeline, [dataset])) as runner:
            for frame in (frame for stream in group for frame in stream.read_frames(numbers)):
                runner.process(frame)
                on_frame()
    return datasets, [*recording.warnings, *(text for s in streams for text in s.warnings)]
