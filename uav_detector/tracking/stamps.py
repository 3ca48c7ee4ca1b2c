"""Corrects transient stamp jumps using the frames' arrival times."""

from collections import deque
from statistics import median

_MIN_JUMP, _MAX_JITTER = 0.25, 0.15  # seconds
_MAX_JUMP = 3.0  # a larger or longer jump is a new clock, or a bag that loops


class StampFilter:
    def __init__(self) -> None:
        self._latencies: deque[float] = deque(maxlen=15)
        self._steps: deque[float] = deque(maxlen=15)
        self._last_stamp, self._correction, self._jump_time = 0.0, 0.0, 0.0

    def correct_stamp(self, stamp: float, arrival: float) -> float:
        latency, latencies = arrival - stamp, self._latencies
        if len(latencies) >= 3:
            excess_latency, step_error = (
                latency - median(latencies),
                stamp - self._last_stamp - median(self._steps),
            )
            # A frame that was delayed in transport has excess latency too, but no step error.
            jumped = (
                min(abs(excess_latency), abs(step_error)) > _MIN_JUMP
                and excess_latency * step_error < 0
            )
            if self._correction:
                persists = (
                    abs(excess_latency - self._correction) < _MIN_JUMP
                    and arrival - self._jump_time < _MAX_JUMP
                )
                self._correction *= persists
            elif (
                jumped
                and abs(excess_latency) < _MAX_JUMP
                and abs(latencies[-1] - median(latencies)) < _MAX_JITTER
            ):
                self._correction, self._jump_time = excess_latency, arrival
        if not self._correction:
            self._steps.append(stamp - self._last_stamp)
            latencies.append(latency)
        self._last_stamp = stamp + self._correction
        return self._last_stamp
