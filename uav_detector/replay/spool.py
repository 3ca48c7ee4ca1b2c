"""Detections by frame number, kept on disk."""

import tempfile
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping

import numpy as np

from uav_detector.core.detections import Detections

_ROW_BYTES = 24


class DetectionSpool(Mapping[int, Detections]):
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="uav_detector-")  # noqa: SIM115
        self._numbers, self._ends = array("q"), array("q", [0])

    def append(self, number: int, detections: Detections) -> None:
        """Numbers must rise."""
        rows = np.column_stack([detections.boxes, detections.scores, detections.class_ids]).astype(
            np.float32
        )
        self._file.seek(self._ends[-1])
        self._numbers.append(number)
        self._ends.append(self._ends[-1] + self._file.write(rows.tobytes()))

    def __getitem__(self, number: int) -> Detections:
        at = bisect_left(self._numbers, number)
        if at == len(self) or self._numbers[at] != number:
            raise KeyError(number)
        self._file.seek(self._ends[at])
        content = self._file.read(self._ends[at + 1] - self._ends[at])
        rows = np.frombuffer(content, np.float32).reshape(-1, _ROW_BYTES // 4)
        return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64))

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __del__(self) -> None:
        self._file.close()
