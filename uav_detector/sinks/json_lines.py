"""A line of JSON for each frame."""

import json
import math
from typing import IO, Any

from uav_detector.candidates.frame_candidates import CANDIDATE_CLASSES, FrameCandidates
from uav_detector.core.arrays import Array
from uav_detector.geo.geolocator import GroundProjection
from uav_detector.pipeline import FrameResult
from uav_detector.sinks.base import Sink

FILE = "detections.jsonl"


class JsonLines(Sink):
    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self.frames = self.detections = 0

    def on_frame(self, result: FrameResult) -> None:
        # Flushed, so that a kill leaves every finished line.
        print(json.dumps(build_line(result)), file=self._stream, flush=True)
        self.frames += 1
        self.detections += len(result.detections)


def build_line(result: FrameResult) -> dict[str, Any]:
    frame = result.frame
    line: dict[str, Any] = {"frame": frame.number}
    is_dated = frame.file is None or frame.stamp_ns
    if is_dated:
        line |= {"stamp_ns": frame.stamp_ns, "time_ns": frame.time_ns}
    if frame.file:
        line = {"source": str(frame.file), **line}
    line |= {"width": frame.image.shape[1], "height": frame.image.shape[0]}
    line["detections"] = _build_records(result)
    if result.candidates:
        line["candidates"] = _build_candidate_records(result.candidates)
    if not is_dated and result.track_ids is not None:
        line["seconds"] = round(frame.seconds, 3)
    return line


def build_position_fields(point: Array, radius: float, degrees: Array | None) -> dict[str, object]:
    """Empty if `radius` is NaN, as for a ray that misses the ground."""
    if not math.isfinite(radius):
        return {}
    fields: dict[str, object] = {
        "position": point.round(3).tolist(),
        "error_radius": round(float(radius), 2),
    }
    if degrees is not None:
        fields["latitude"], fields["longitude"] = degrees.round(8).tolist()
    return fields


def _build_records(result: FrameResult) -> list[dict[str, object]]:
    records = result.detections.to_records(result.class_names, result.track_ids)
    return _add_positions(records, result.projection)


def _build_candidate_records(candidates: FrameCandidates) -> list[dict[str, object]]:
    records = candidates.detections.to_records(CANDIDATE_CLASSES)
    for row, record in enumerate(records):
        if math.isfinite(size := float(candidates.sizes[row])):
            record["size_m"] = round(size, 2)
        if candidates.has_target_colour[row]:
            record["has_target_colour"] = True
    return _add_positions(records, candidates.projection)


def _add_positions(
    records: list[dict[str, object]], ground: GroundProjection | None
) -> list[dict[str, object]]:
    if ground and records:
        positions = ground.to_geodetic()
        for row, record in enumerate(records):
            degrees = None if positions is None else positions[row]
            record |= build_position_fields(ground.points[row], ground.radii[row], degrees)
    return records
