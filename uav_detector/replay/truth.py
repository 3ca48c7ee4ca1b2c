"""Ground truth and recorded detections, lined up with a bag's frames."""

import bisect
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from uav_detector.bags.reader import Bag
from uav_detector.bags.records import Topic
from uav_detector.bags.types import deserialize_record
from uav_detector.core.detections import Detections
from uav_detector.core.errors import BagError
from uav_detector.datasets import coco
from uav_detector.datasets.labels import Labels
from uav_detector.datasets.problems import Problems
from uav_detector.messages.fields import get_stamp_ns
from uav_detector.messages.reading import read_detections
from uav_detector.report.timeline import FrameKey

IGNORED_CLASS = "ignored"


@dataclass(frozen=True)
class RecordedDetections:
    """A Detection2DArray topic."""

    class_names: list[str]
    messages: dict[int, list[tuple[int, Detections]]]  # by stamp: record time and boxes

    def match_frames(self, frames: Sequence[FrameKey]) -> dict[int, Detections]:
        """A message belongs to the frame with its stamp. Among frames that share a stamp, as in a
        looped or unstamped recording, that is the next in order, or else the latest before it."""
        sharing = defaultdict(list)
        for frame in frames:
            sharing[frame.stamp_ns].append(frame)
        paired = {}
        for stamp, messages in self.messages.items():
            options = sharing.get(stamp, [])
            times = [frame.time_ns for frame in options]
            for order, (time_ns, detections) in enumerate(messages if options else []):
                latest = max(bisect.bisect_right(times, time_ns) - 1, 0)
                paired[options[order if len(messages) == len(options) else latest].number] = (
                    detections
                )
        return paired


@dataclass(frozen=True)
class Truth:
    source: str
    class_names: list[str]
    labels: dict[int, Labels] | RecordedDetections
    sizes: dict[int, tuple[float, float]] = field(default_factory=dict)  # the labelled image sizes

    def check_fit(self, labels: dict[int, Labels], sizes: dict[int, tuple[int, int]]) -> None:
        """Raise `BagError` if the labels were made for another frame size."""
        for number, frame_labels in labels.items():
            (width, height), drawn = sizes[number], self.sizes.get(number, (math.inf, math.inf))
            if all(map(math.isfinite, drawn)) and drawn != (width, height):
                raise BagError(
                    f"{self.source} labels frame {number} as {drawn[0]:g} x {drawn[1]:g}, "
                    f"and it is {width} x {height}"
                )
            if (frame_labels.boxes[:, :2] >= (width, height)).any():
                raise BagError(
                    f"{self.source} has a box outside frame {number}, which is {width} x {height}: "
                    "was it made for another size?"
                )

    def match_frames(self, frames: Sequence[FrameKey]) -> dict[int, Labels]:
        if not isinstance(self.labels, RecordedDetections):
            return {f.number: self.labels[f.number] for f in frames if f.number in self.labels}
        # The reserved class is always the first.
        return {
            number: Labels(
                f.boxes[f.class_ids > 0],
                f.class_ids[f.class_ids > 0] - 1,
                f.boxes[f.class_ids == 0],
            )
            for number, f in self.labels.match_frames(frames).items()
        }


def read_recorded(bag: Bag, topic: Topic, model_classes: Sequence[str]) -> RecordedDetections:
    ids = {IGNORED_CLASS: 0}
    messages = defaultdict(list)
    for record in bag.read_sorted_records([topic]):
        try:
            message = deserialize_record(record)
            detections = read_detections(message, ids, model_classes)
            messages[get_stamp_ns(message)].append((record.time_ns, detections))
        except (ValueError, AttributeError) as error:
            if record.data:  # a message lost to corruption leaves its frame unscored
                raise BagError(
                    f"{topic.name} does not hold vision_msgs 4 detections: {error}"
                ) from error
    return RecordedDetections(list(ids), messages)


def read_topic_truth(bag: Bag, topic: Topic, model_classes: Sequence[str]) -> Truth:
    recorded = read_recorded(bag, topic, model_classes)
    return Truth(topic.name, recorded.class_names[1:], recorded)


def read_coco_truth(path: Path, frame_count: int) -> Truth:
    """Images named as `data from-bag` names them, or else one image for every frame, in order."""
    problems = Problems()
    class_names, entries = coco.read_file(path, problems)
    problems.raise_first_error()
    matches = [re.search(r"frame_(\d+)", PurePosixPath(entry.file_name).name) for entry in entries]
    numbers = [int(match[1]) for match in matches if match]
    if len(set(numbers)) != len(entries) or max(numbers, default=0) >= frame_count:
        if len(entries) != frame_count:
            raise BagError(
                f"the {len(entries)} images of {path} cannot be paired with {frame_count} frames: "
                "name them frame_N, counting the topic's messages from 0, "
                "or list every frame in order"
            )
        numbers = list(range(frame_count))
    labels = {number: entry.labels for number, entry in zip(numbers, entries, strict=True)}
    sizes = {number: entry.size for number, entry in zip(numbers, entries, strict=True)}
    return Truth(path.name, list(class_names), labels, sizes)
