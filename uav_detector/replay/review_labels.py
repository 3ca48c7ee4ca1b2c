"""Training labels from a review. Only the areas that a reviewer decided are used."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.errors import UavDetectorError
from uav_detector.frame import Frame
from uav_detector.imaging.conversion import to_8_bit
from uav_detector.imaging.drawing import crop_around
from uav_detector.replay.manifest import Flight
from uav_detector.replay.planning import FlightInput
from uav_detector.replay.result_files import IncidentSnapshot
from uav_detector.sightings.review import CONFIRMED, REJECTED
from uav_detector.sightings.sighting import Sighting
from uav_detector.sinks.coco import CocoFiles, Row
from uav_detector.sources.opening import open_recording
from uav_detector.sources.recording import StreamSelection

Rectangle = tuple[float, float, float, float]
_DESCRIPTION = "model-labelled boxes, confirmed or rejected in a report"
_MARGIN = 0.3  # of a box's size on each side, as in the crop that the reviewer saw
_MIN_CROP_CORRELATION = 0.8


def write_review_labels(
    snapshot: IncidentSnapshot, inputs: Sequence[FlightInput], path_for: Callable[[str], Path]
) -> tuple[int, list[str]]:
    """Write the best frame of each decided sighting. A confirmed box is a label, a rejected box is
    background, and the rest of the frame is ignored, because it may hold a missed person.
    Return the number of frames, and warnings."""
    decisions, flights = snapshot.decisions, {flight.number: flight for flight in snapshot.flights}
    by_source: dict[tuple[int, str], dict[int, list[Sighting]]] = defaultdict(dict)
    for s in snapshot.sightings:
        # A manual sighting has a point, and no measured box.
        if s.box and not s.is_manual and decisions[s.id].verdict in (CONFIRMED, REJECTED):
            by_source[s.flight, s.source].setdefault(s.frame, []).append(s)
    datasets: dict[str, CocoFiles] = {}
    missing = []
    for (flight_number, source), by_frame in by_source.items():
        name = source.replace("\\", "/")
        if (path := _find_recording(flights.get(flight_number), name, inputs)) is None:
            missing.append(source)
            continue
        has_ids = flight_number in flights and bool(flights[flight_number].files)
        for frame, sightings in _read_frames(path, source, by_frame):
            image = to_8_bit(frame.image, 1 if frame.modality == "infrared" else 3)
            if not (has_ids or all(_matches_crop(image, sighting) for sighting in sightings)):
                raise UavDetectorError(
                    f"--labels-from must name the source of this result, but {path} does not "
                    f"show {sightings[0].label} in frame {frame.number}"
                )
            if (modality := str(frame.modality)) not in datasets:
                get_path = partial(_get_label_path, path_for, modality)
                datasets[modality] = CocoFiles(get_path, _DESCRIPTION)
            rows: list[Row] = [
                (s.class_name, s.box, {}) for s in sightings if decisions[s.id].verdict == CONFIRMED
            ]
            ignored = _subtract_boxes(image.shape[1], image.shape[0], [s.box for s in sightings])
            rows += [(sightings[0].class_name, region, {"iscrowd": 1}) for region in ignored]
            datasets[modality].add(frame, image, rows)
    if missing and not datasets:
        paths = ", ".join(dict.fromkeys(str(flight_input.path) for flight_input in inputs))
        raise UavDetectorError(
            f"--labels-from must name the source of this result, but no file in {paths} has the "
            f"content of {missing[0]}"
        )
    for dataset in datasets.values():
        dataset.close()
    warnings = [
        f"{len(missing)} sources, such as {name}, are not in --labels-from" for name in missing[:1]
    ]
    return sum(len(dataset.images) for dataset in datasets.values()), warnings


def _get_label_path(path_for: Callable[[str], Path], modality: str, name: str) -> Path:
    return path_for(f"labels/{modality}/{name}")


def _find_recording(flight: Flight | None, name: str, inputs: Sequence[FlightInput]) -> Path | None:
    """Find a file or a bag by its content, or by `name` if the flight has no file ids."""
    for flight_input in inputs:
        file_ids = flight_input.file_ids
        if flight_input.is_bag:
            expected_ids = set(flight.files.values()) if flight else set()
            if expected_ids <= set(file_ids.values()) and (expected_ids or name.startswith("/")):
                return flight_input.path
            continue
        for file, file_id in file_ids.items():
            if flight and flight.files:
                if file_id and file_id == flight.files.get(name):
                    return file
            elif flight_input.get_name(file) == name:
                return file
    return None


def _read_frames(
    path: Path, source: str, by_frame: Mapping[int, list[Sighting]]
) -> Iterator[tuple[Frame, list[Sighting]]]:
    remaining = dict(by_frame)
    with open_recording(path) as recording:
        for stream in recording.open_streams(StreamSelection(topics={source})):
            if stream.source.still_images:  # opened alone, a photo has another frame number
                sightings = [s for number in by_frame for s in remaining.pop(number, ())]
                yield from ((frame, sightings) for frame in stream.read_frames({0}))
            else:
                for frame in stream.read_frames(set(by_frame)):
                    yield frame, remaining.pop(frame.number)
    if remaining:
        raise UavDetectorError(
            f"--labels-from must name the source of this result, but {path} has no readable "
            f"frame {min(remaining)} of {source}"
        )


def _matches_crop(image: Array, sighting: Sighting) -> bool:
    """Compare by correlation, since the stored crop may have another contrast or polarity."""
    stored = cv2.imdecode(np.frombuffer(sighting.crop, np.uint8), cv2.IMREAD_GRAYSCALE)
    actual = to_8_bit(crop_around(image, np.array(sighting.box)), 1)
    if stored is None:
        return False
    actual = cv2.resize(actual, stored.shape[::-1], interpolation=cv2.INTER_AREA)
    correlation = cv2.matchTemplate(actual, stored, cv2.TM_CCOEFF_NORMED)[0, 0]
    return bool(abs(correlation) >= _MIN_CROP_CORRELATION)


def _subtract_boxes(width: int, height: int, boxes: Sequence[Sequence[float]]) -> list[Rectangle]:
    """Return the maximal rectangles of the frame outside the boxes and their margins. They overlap,
    so that any object outside the boxes lies wholly in one of them."""
    rectangles: set[Rectangle] = {(0, 0, width, height)}
    for x1, y1, x2, y2 in boxes:
        x_margin, y_margin = _MARGIN * (x2 - x1), _MARGIN * (y2 - y1)
        pieces = {
            piece
            for left, top, right, bottom in rectangles
            for piece in (
                (left, top, min(right, x1 - x_margin), bottom),
                (max(left, x2 + x_margin), top, right, bottom),
                (left, top, right, min(bottom, y1 - y_margin)),
                (left, max(top, y2 + y_margin), right, bottom),
            )
            if piece[2] - piece[0] >= 1 and piece[3] - piece[1] >= 1
        }
        rectangles = {
            inner
            for inner in pieces
            if not any(_contains_rectangle(outer, inner) for outer in pieces if outer != inner)
        }
    return sorted(rectangles)


def _contains_rectangle(outer: Rectangle, inner: Rectangle) -> bool:
    return (
        outer[0] <= inner[0]
        and outer[1] <= inner[1]
        and inner[2] <= outer[2]
        and inner[3] <= outer[3]
    )
