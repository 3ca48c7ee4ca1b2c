"""Per-frame times, detection counts and latencies, for the summary and the charts."""

import io
from array import array
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.pipeline import FrameResult
from uav_detector.sinks.base import Sink

_GAP_INTERVALS = 2.5


class FrameKey(NamedTuple):
    number: int
    time_ns: int
    stamp_ns: int


class Timeline(Sink):
    def __init__(self, class_names: list[str]) -> None:
        self.class_names = class_names
        self._keys, self._counts, self._latencies = array("q"), array("I"), array("f")

    def __len__(self) -> int:
        return len(self._latencies)

    def on_frame(self, result: FrameResult) -> None:
        frame = result.frame
        self._keys.extend((frame.number, frame.time_ns, frame.stamp_ns))
        counts = Counter(
            result.class_names[class_id] for class_id in result.detections.class_ids.tolist()
        )
        self._counts.extend(counts[name] for name in self.class_names)
        self._latencies.append(1000 * result.seconds)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez_compressed(
            file,
            class_names=np.array(self.class_names, str),
            keys=self._keys,
            counts=self._counts,
            latencies=self._latencies,
        )
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Timeline":
        with np.load(io.BytesIO(content)) as arrays:
            timeline = cls(arrays["class_names"].tolist())
            timeline._keys.extend(arrays["keys"].tolist())
            timeline._counts.extend(arrays["counts"].tolist())
            timeline._latencies.extend(arrays["latencies"].tolist())
        return timeline

    @property
    def keys(self) -> list[FrameKey]:
        return [FrameKey(*self._keys[index : index + 3]) for index in range(0, len(self._keys), 3)]

    @property
    def times(self) -> Array:
        """Seconds from the first frame, by record time, which unlike stamps is never zero."""
        recorded = np.array(self._keys[1::3])
        return np.asarray((recorded - recorded.min()) / 1e9)

    @property
    def start_seconds(self) -> float:
        return min(self._keys[1::3]) / 1e9

    @property
    def counts(self) -> Array:
        return np.array(self._counts).reshape(len(self), -1)

    @property
    def latencies_ms(self) -> Array:
        return np.array(self._latencies)

    @property
    def interval(self) -> float:
        """The median time between frames, in seconds."""
        return float(np.median(np.diff(np.sort(self.times)))) if len(self) > 1 else 0.0

    def find_gaps(self) -> list[dict[str, float]]:
        times = np.sort(self.times)
        lengths = np.diff(times)
        return [
            {"at_s": round(float(times[index]), 3), "length_s": round(float(lengths[index]), 3)}
            for index in np.flatnonzero(lengths > max(_GAP_INTERVALS * self.interval, 0.02))
        ]

    def get_summary(self) -> dict[str, Any]:
        p50, p99 = np.percentile(self.latencies_ms, (50, 99)).round(2).tolist()
        return {
            "duration_s": round(float(self.times.max()), 3),
            "detections": dict(zip(self.class_names, self.counts.sum(0).tolist(), strict=True)),
            "latency_ms": {"p50": p50, "p99": p99},
            "gaps": self.find_gaps(),
        }
