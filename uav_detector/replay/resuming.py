"""A detection cache that lets an interrupted replay resume. It is deleted on completion."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.inference.detector import Detector
from uav_detector.inference.settings import DetectorSettings

FILE = ".uav_detector-progress"


class DetectionCache:
    """Entries are keyed by the settings, the model and the pixels, so flights share one file."""

    def __init__(self, directory: Path, settings: DetectorSettings) -> None:
        self._path, self.settings = directory / FILE, settings
        self._offsets: dict[str, int] = {}
        with suppress(OSError), self._path.open("rb") as file:
            while line := file.readline():
                self._offsets[line[:40].decode("latin-1")] = file.tell() - len(line) + 40

    def delete_file(self) -> None:
        self._path.unlink(missing_ok=True)

    def load_detections(self, key: str) -> Detections | None:
        with suppress(KeyError, ValueError, OSError), self._path.open("rb") as file:
            file.seek(self._offsets[key])
            rows = np.array(json.loads(file.readline()), np.float32).reshape(-1, 6)
            return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64))
        return None

    def store_detections(self, key: str, detections: Detections) -> None:
        rows = np.column_stack([detections.boxes, detections.scores, detections.class_ids])
        with self._path.open("a") as file:
            file.write("\n" + key + json.dumps(rows.tolist()))  # a kill may have cut the last line


class ResumingDetector(Detector):
    """Returns cached detections where they exist. Frames are still decoded."""

    def __init__(self, detector: Detector, cache: DetectionCache) -> None:
        vars(self).update(vars(detector))
        self._cache = cache

    def find(
        self,
        white_hot: Array,
        confidence: float,
        verified_from: float = 0.0,
        ground_resolution: float | None = None,
    ) -> Detections:
        arguments = (confidence, verified_from, ground_resolution)
        digest = hashlib.sha1(
            repr((self._cache.settings, self.card, white_hot.shape, arguments)).encode()
        )
        for row in white_hot[::2]:  # no target is one row high
            digest.update(np.ascontiguousarray(row).data)
        if (detections := self._cache.load_detections(key := digest.hexdigest())) is None:
            self._cache.store_detections(
                key,
                detections := super().find(
                    white_hot, confidence, verified_from, ground_resolution=ground_resolution
                ),
            )
        return detections
