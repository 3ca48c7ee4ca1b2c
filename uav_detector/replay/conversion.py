"""A labelled dataset as a bag with ground truth."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from uav_detector.bags.types import BAG_TYPES
from uav_detector.bags.writer import START_NS, BagWriter
from uav_detector.core.detections import Detections
from uav_detector.datasets.labels import Dataset
from uav_detector.messages import building
from uav_detector.messages.detection_arrays import serialize_detections_2d
from uav_detector.messages.reading import DETECTIONS_TYPE
from uav_detector.replay.truth import IGNORED_CLASS

IMAGE_TOPIC = "/camera/image_raw"
TRUTH_TOPIC = "/ground_truth"


def dataset_to_bag(dataset: Dataset, out: Path, rate: float, on_frame: Callable[[], None]) -> None:
    names = [*dataset.class_names, IGNORED_CLASS]
    with BagWriter(out) as bag:
        for index, sample in enumerate(dataset.samples):
            time_ns, labels = START_NS + round(index / rate * 1e9), sample.labels
            header = building.build_header(BAG_TYPES, time_ns, "camera")
            boxes = np.concatenate([labels.boxes, labels.ignored])
            class_ids = np.append(labels.class_ids, np.full(len(labels.ignored), len(names) - 1))
            truth = Detections(boxes, np.ones(len(boxes), np.float32), class_ids)
            bag.write(
                IMAGE_TOPIC, time_ns, building.build_image(BAG_TYPES, sample.load_image(), header)
            )
            message = serialize_detections_2d(truth, names, time_ns, header.frame_id)
            bag.write_bytes(TRUTH_TOPIC, time_ns, DETECTIONS_TYPE, message)
            on_frame()
