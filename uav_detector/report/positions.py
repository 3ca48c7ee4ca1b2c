"""Counts geolocated frames, and the causes of failure."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from uav_detector.geo.problems import Cause
from uav_detector.geo.settings import GeoSettings
from uav_detector.pipeline import FrameResult
from uav_detector.sinks.base import Sink


class Positions(Sink):
    def __init__(self) -> None:
        self._problems: Counter[str] = Counter()
        self._messages: dict[Cause, str] = {}  # the first of each, since their values vary
        self._located_count = 0

    def on_frame(self, result: FrameResult) -> None:
        if result.projection:
            self._located_count += 1
        if problem := result.position_problem:
            self._problems[self._messages.setdefault(*problem)] += 1

    @property
    def warnings(self) -> list[str]:
        return [f"in {count} frames, {message}" for message, count in self._problems.items()]

    def get_summary(self, settings: GeoSettings, topics: dict[str, str]) -> dict[str, Any] | None:
        if not (self._located_count or self._problems):
            return None
        return {
            "settings": asdict(settings) | {"terrain": Path(settings.terrain).name},
            "topics": topics,
            "frames_placed": self._located_count,
            "problems": dict(self._problems),
        }
