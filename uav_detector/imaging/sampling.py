"""Selects a video's frames from its packets' times, before anything is decoded."""

import math
from collections import deque
from collections.abc import Callable, Sequence

# From the last sample's time, or None at the start, to the time range for the next. The sample is
# the last key frame in that range, or else the frame at its end. An infinite end stops the video.
Schedule = Callable[[float | None], tuple[float, float]]


class SamplePlan:
    """Times are seconds from the first frame. Planning runs ahead of `take_sample`."""

    def __init__(self, schedule: Schedule, rate: float) -> None:
        self._schedule, self._tolerance = schedule, 0.5 / rate
        self._sample_times = deque[float]()
        self._earliest, self._latest = schedule(None)
        if self._latest < self._tolerance:
            self._add_sample(0.0)

    @property
    def is_finished(self) -> bool:
        return self._latest == math.inf

    def add_group(self, times: Sequence[float], has_key_frame: bool, next_key: float) -> int | None:
        """Plan the packets from one key frame up to the next, given in decoding order. Return how
        many of them the samples need, or None if decoding must continue into the next group."""
        packet_count = 0
        for index in sorted(range(len(times)), key=times.__getitem__):
            due = self._earliest if has_key_frame and index == 0 else self._latest
            if times[index] >= due - self._tolerance and not self._can_skip_to(next_key):
                self._add_sample(times[index])
                packet_count = max(packet_count, index + 1)
        return packet_count if self._can_skip_to(next_key) else None

    def take_sample(self, seconds: float) -> bool:
        """Whether a decoded frame is a sample. It replaces any planned frame that was damaged."""
        is_sample = False
        while self._sample_times and self._sample_times[0] - self._tolerance <= seconds:
            self._sample_times.popleft()
            is_sample = True
        return is_sample

    def _can_skip_to(self, next_key: float) -> bool:
        return next_key <= self._latest + self._tolerance

    def _add_sample(self, seconds: float) -> None:
        self._sample_times.append(min(seconds, self._latest))
        self._earliest, self._latest = self._schedule(seconds)
