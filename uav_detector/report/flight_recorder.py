"""Collects a flight's images and mosaic, and writes them as a `FlightRecord` file."""

import heapq
import json
import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from uav_detector.candidates.candidate import Candidate
from uav_detector.core.arrays import Array
from uav_detector.core.files import replace_atomically
from uav_detector.evaluation.assessment import EvaluationResult
from uav_detector.pipeline import FrameResult
from uav_detector.report.assessments import serialize_assessment
from uav_detector.report.flight_record import FORMAT_VERSION, SCHEMA
from uav_detector.report.images import IMAGE_TABLES, get_frame_time, hash_crop, store_images
from uav_detector.report.orthomosaic import Orthomosaic
from uav_detector.report.timeline import Timeline
from uav_detector.sightings.sighting import Sighting
from uav_detector.sinks.base import Sink

_MAX_RANKED_CANDIDATES = 500  # for each video stream


class FlightRecorder:
    def __init__(self) -> None:
        self._mosaic = Orthomosaic()
        self._images = sqlite3.connect("")  # a temporary on-disk database
        self._images.executescript(IMAGE_TABLES)
        self._start_time, self._end_time = math.inf, -math.inf

    def create_sink(self, camera: str) -> Sink:
        return _CameraSink(self, camera)

    def add_frame(self, result: FrameResult, camera: str, boxes: Sequence[Array]) -> None:
        self._mosaic.add_frame(result)
        if boxes:
            store_images(self._images, result, camera, boxes)
        if (time := get_frame_time(result)) is not None:
            self._start_time = min(self._start_time, time)
            self._end_time = max(self._end_time, time)

    def save_record(
        self,
        path: Path,
        name: str,
        timeline: Timeline,
        summary: dict[str, Any],
        sightings: Iterable[Sighting],
        candidates: Iterable[Candidate] = (),
        assessments: Sequence[EvaluationResult] = (),
    ) -> None:
        """Call after the runners have closed. Only the images of `sightings` and `candidates`
        are kept."""
        has_times = self._start_time <= self._end_time
        metadata = {
            "name": name,
            "summary": summary,
            "assessments": list(map(serialize_assessment, assessments)),
            "start_time": self._start_time if has_times else None,
            "end_time": self._end_time if has_times else None,
        }
        with (
            replace_atomically(path) as temporary_path,
            closing(sqlite3.connect(temporary_path)) as database,
            database,
        ):
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;" + SCHEMA)
            row = (FORMAT_VERSION, json.dumps(metadata), timeline.to_bytes())
            database.execute("INSERT INTO flight VALUES (?, ?, ?)", row)
            self._write_layers(database)
            for sighting in sightings:
                for part in (sighting, *sighting.parts):
                    for crop in (part.crop, *part.other_crops):
                        self._copy_images(database, crop, part.frame)
            for candidate in candidates:
                self._copy_images(database, candidate.crop, candidate.frame)

    def close(self) -> None:
        self._mosaic.close()
        self._images.close()

    def _write_layers(self, database: sqlite3.Connection) -> None:
        for layer_id, layer in enumerate(self._mosaic.render_layers()):
            geometry = {
                "origin": layer.origin,
                "tile_metres": layer.tile_metres,
                "tracks": [track.round(2).tolist() for track in layer.tracks],
                "outlines": [ring.round(2).tolist() for ring in layer.outlines],
            }
            database.execute("INSERT INTO layers VALUES (?, ?)", (layer_id, json.dumps(geometry)))
            tiles = ((layer_id, *tile) for tile in layer.tiles)
            database.executemany("INSERT INTO tiles VALUES (?, ?, ?, ?)", tiles)

    def _copy_images(self, database: sqlite3.Connection, crop: bytes, frame_number: int) -> None:
        """If several frames have an identical crop, `frame_number` selects one. Boxes in one corner
        of that frame can share the crop, and all of them are copied."""
        query = """SELECT details.*, frames.* FROM details JOIN frames ON frames.id = frame_id
            WHERE crop_hash = ?1 AND frame_id = (
                SELECT frame_id FROM details JOIN frames ON frames.id = frame_id
                WHERE crop_hash = ?1 ORDER BY number != ?2, frame_id)"""
        for row in self._images.execute(query, (hash_crop(crop), frame_number)):
            database.execute("INSERT OR IGNORE INTO details VALUES (?, ?, ?, ?, ?, ?)", row[:6])
            database.execute("INSERT OR IGNORE INTO frames VALUES (?, ?, ?, ?, ?, ?, ?)", row[6:])


class _CameraSink(Sink):
    """Selects the boxes whose crop may become that of a sighting or a candidate."""

    def __init__(self, recorder: FlightRecorder, camera: str) -> None:
        self._recorder, self._camera = recorder, camera
        self._track_scores: dict[int, float] = {}
        self._candidate_scores: list[float] = []  # a min-heap of the highest that were stored
        self._previous_candidates: list[tuple[Array, float]] = []  # box and best score so far

    def on_frame(self, result: FrameResult) -> None:
        boxes = [*self._select_detections(result), *self._select_candidates(result)]
        self._recorder.add_frame(result, self._camera, boxes)

    def _select_detections(self, result: FrameResult) -> Iterator[Array]:
        """Yield each box whose track has a higher score than in any earlier frame."""
        track_ids = [] if result.track_ids is None else result.track_ids.tolist()
        live_ids = result.live_ids if result.linked else ()
        self._track_scores = {key: v for key, v in self._track_scores.items() if key in live_ids}
        scores, boxes = result.detections.scores.tolist(), result.detections.boxes
        for track_id, score, box in zip(track_ids, scores, boxes, strict=False):
            if score > self._track_scores.get(track_id, -1):
                self._track_scores[track_id] = score
                yield box

    def _select_candidates(self, result: FrameResult) -> Iterator[Array]:
        """Yield every candidate of a photo. Every video frame has candidates, so yield only those
        that exceed both their own earlier score and the lowest of `_candidate_scores`."""
        previous, self._previous_candidates = self._previous_candidates, []
        if result.candidates is None:
            return
        detections, heap = result.candidates.detections, self._candidate_scores
        if not result.linked:
            yield from detections.boxes
            return
        for score, box in zip(detections.scores.tolist(), detections.boxes, strict=True):
            radius = 2 * (box[2:] - box[:2]).max()
            nearby = (best for other, best in previous if abs(other - box).max() < radius)
            earlier_score = max(nearby, default=-1.0)
            self._previous_candidates.append((box, max(score, earlier_score)))
            if score > earlier_score and (len(heap) < _MAX_RANKED_CANDIDATES or score > heap[0]):
                heapq.heappush(heap, score)
                if len(heap) > _MAX_RANKED_CANDIDATES:
                    heapq.heappop(heap)
                yield box
