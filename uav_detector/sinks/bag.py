"""Detections as a bag, to play beside the one that they came from."""

from pathlib import Path

from uav_detector.bags.types import BAG_TYPES
from uav_detector.bags.writer import BagWriter
from uav_detector.messages import building
from uav_detector.messages.detection_arrays import serialize_detections_2d
from uav_detector.messages.reading import DETECTIONS_TYPE
from uav_detector.pipeline import FrameResult
from uav_detector.sinks.base import Sink

DETECTIONS_TOPIC = "/uav_detector/detections"
OVERLAY_TOPIC = "/uav_detector/overlay"


class DetectionBag(Sink):
    def __init__(self, path: Path, overlay: bool) -> None:
        self._bag, self._overlay = BagWriter(path), overlay

    def on_frame(self, result: FrameResult) -> None:
        frame = result.frame
        boxes = serialize_detections_2d(
            result.detections, result.class_names, frame.stamp_ns, frame.camera, result.track_ids
        )
        self._bag.write_bytes(DETECTIONS_TOPIC, frame.time_ns, DETECTIONS_TYPE, boxes)
        if self._overlay:
            header = building.build_header(BAG_TYPES, frame.stamp_ns, frame.camera)
            overlay = building.build_image(BAG_TYPES, result.annotated, header)
            self._bag.write(OVERLAY_TOPIC, frame.time_ns, overlay)

    def close(self) -> None:
        self._bag.close()
