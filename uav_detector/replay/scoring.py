"""Scoring a replay's detections, a second model's and the recorded ones against ground truth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from uav_detector.bags import topics
from uav_detector.bags.reader import Bag
from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.core.errors import BagError
from uav_detector.evaluation.accuracy import SCORING_CONFIDENCE
from uav_detector.evaluation.assessment import EvaluationResult, assess_detections
from uav_detector.evaluation.classes import SharedClasses
from uav_detector.inference.detector import Detector
from uav_detector.messages.reading import DETECTIONS_TYPE
from uav_detector.pipeline import FrameResult
from uav_detector.replay.spool import DetectionSpool
from uav_detector.replay.truth import Truth, read_coco_truth, read_recorded, read_topic_truth
from uav_detector.report.timeline import Timeline
from uav_detector.sinks.base import Sink
from uav_detector.sources.base import FrameSource


@dataclass(frozen=True)
class Predictions:
    name: str
    class_names: Sequence[str]
    confidence: float
    detections: Mapping[int, Detections]  # by frame number


class _Recorder(Sink):
    def __init__(self) -> None:
        self.detections = DetectionSpool()
        self.sizes: dict[int, tuple[int, int]] = {}

    def on_frame(self, result: FrameResult) -> None:
        self.detections.append(result.frame.number, result.raw_detections)
        self.sizes[result.frame.number] = result.image.shape[1::-1]


class Scoring:
    """It does nothing where there is no truth."""

    def __init__(
        self,
        bag: Bag,
        source: FrameSource,
        detector: Detector,
        truth: str | None,
        recorded: str | None,
    ) -> None:
        self._source, self._detector = source, detector
        self._truth = _find_truth(bag, truth, source.count, detector.class_names)
        self.min_score = SCORING_CONFIDENCE if self._truth else 1.0
        self.source_name = self._truth.source if self._truth else ""
        self._predictions: list[Predictions] = []
        self._sizes: dict[int, tuple[int, int]] = {}
        self._recorded, self._recorded_name = None, f"recorded on {recorded}"
        if recorded:
            if self._truth is None:
                raise BagError("--recorded needs ground truth to score against: give --truth")
            topic = topics.find_by_name(bag, recorded, [DETECTIONS_TYPE])
            self._recorded = read_recorded(bag, topic, detector.class_names)

    def create_sinks(self, detector: Detector, name: str) -> list[Sink]:
        if self._truth is None:
            return []
        SharedClasses(detector.class_names, self._truth.class_names)
        recorder = _Recorder()
        self._predictions.append(
            Predictions(name, detector.class_names, detector.confidence, recorder.detections)
        )
        self._sizes = recorder.sizes
        return [recorder]

    def compute_results(self, timeline: Timeline) -> list[EvaluationResult]:
        """Score each set of predictions on its labelled frames. Only the first gets example
        images."""
        if self._truth is None:
            return []
        all_predictions, labels = self._predictions.copy(), self._truth.match_frames(timeline.keys)
        self._truth.check_fit(labels, self._sizes)
        if self._recorded:
            detections = self._recorded.match_frames(timeline.keys)
            all_predictions.append(
                Predictions(self._recorded_name, self._recorded.class_names, 0.0, detections)
            )
        results: list[EvaluationResult] = []
        for predictions in all_predictions:
            numbers = sorted(labels.keys() & set(predictions.detections))
            if not numbers:
                raise BagError(
                    f"no stamp of {self.source_name} matches a frame that "
                    f"{predictions.name} processed"
                )
            results.append(
                assess_detections(
                    predictions.name,
                    partial(map, predictions.detections.__getitem__, numbers),
                    predictions.class_names,
                    [labels[number] for number in numbers],
                    self._truth.class_names,
                    predictions.confidence,
                    minutes=len(numbers) * timeline.interval / 60,
                    images=None if results else partial(self._read_images, numbers),
                )
            )
        return results

    def _read_images(
        self, numbers: Sequence[int], rows: set[int]
    ) -> Iterator[tuple[int, str, Array]]:
        rows_by_number = {numbers[row]: row for row in rows}
        for frame in self._source.read(only=rows_by_number):
            yield (
                rows_by_number[frame.number],
                f"frame {frame.number}",
                self._detector.prepare(frame.image),
            )


def _find_truth(bag: Bag, name: str | None, frames: int, classes: Sequence[str]) -> Truth | None:
    if name and name.lower().endswith(".json"):
        return read_coco_truth(Path(name), frames)
    topic = (
        topics.find_by_name(bag, name, [DETECTIONS_TYPE]) if name else topics.find_truth_topic(bag)
    )
    return read_topic_truth(bag, topic, classes) if topic else None
