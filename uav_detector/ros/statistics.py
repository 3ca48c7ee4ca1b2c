"""Counts, rates and latencies of the frame stream, in bounded memory."""

import time
import zlib
from collections import deque

import numpy as np

from uav_detector.core.arrays import Array

_WINDOW_SECONDS = 5.0


class Statistics:
    """Times are on the monotonic clock, which sim time and clock steps do not affect."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.received = self.processed = self.dropped = self.refused = self.lost = 0
        self.last_arrival: float | None = None
        self.last_refusal: tuple[float, str] | None = None
        self.last_change = self.started
        self.repeats = 0
        self._arrivals: deque[float] = deque(maxlen=1000)
        self._losses: deque[float] = deque(maxlen=1000)
        self._finishes: deque[float] = deque(maxlen=1000)
        self._latencies: deque[float] = deque(maxlen=300)
        self._fingerprint = 0

    def count_arrival(self, arrival_time: float) -> None:
        self.received += 1
        self.last_arrival = arrival_time
        self._arrivals.append(arrival_time)

    def count_lost(self, count: int) -> None:
        self.lost += count
        self._losses.extend([time.monotonic()] * min(count, 1000))

    def get_lost_fraction(self, now: float) -> float:
        """Return the fraction of recently sent frames that did not arrive."""
        lost, arrived = (
            sum(timestamp > now - _WINDOW_SECONDS for timestamp in times.copy())
            for times in (self._losses, self._arrivals)
        )
        return lost / (lost + arrived + 1)

    def count_drop(self) -> None:
        self.dropped += 1

    def count_result(self, arrival: float, now: float, image: Array) -> None:
        self.processed += 1
        self._finishes.append(now)
        self._latencies.append(now - arrival)
        # A live sensor's noise changes some pixel of any two frames.
        fingerprint = zlib.crc32(image[:: max(len(image) // 32, 1)].tobytes())
        if fingerprint == self._fingerprint:
            self.repeats += 1
        else:
            self._fingerprint, self.last_change, self.repeats = fingerprint, now, 0

    def count_refusal(self, reason: str) -> None:
        self.refused += 1
        self.last_refusal = (time.monotonic(), reason)

    def get_rates(self, now: float) -> tuple[float, float]:
        """Frames per second that arrived, and that were processed."""
        return _compute_rate(self._arrivals.copy(), now), _compute_rate(self._finishes.copy(), now)

    def get_latency_ms(self, percentile: float) -> float:
        """From a frame's arrival to its detections' publication."""
        latencies = self._latencies.copy()
        return 1000 * float(np.percentile(latencies, percentile)) if latencies else 0.0

    @property
    def usual_interval(self) -> float:
        return float(np.median(np.diff(self._arrivals))) if len(self._arrivals) > 1 else 0.0


def _compute_rate(timestamps: "deque[float]", now: float) -> float:
    recent = [timestamp for timestamp in timestamps if timestamp > now - _WINDOW_SECONDS]
    if len(recent) < 2:
        return len(recent) / _WINDOW_SECONDS
    return (len(recent) - 1) / max(now - recent[0], 1e-3)
