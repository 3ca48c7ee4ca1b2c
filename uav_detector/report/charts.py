"""The geometry of the report's charts. The templates turn it into SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.classes import PERSON, get_group
from uav_detector.imaging.drawing import get_class_colour
from uav_detector.report.timeline import Timeline
from uav_detector.sinks.candidate_files import BAND_COLOURS

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 14, 10, 40
_MAX_BINS = 200


class Shape(NamedTuple):
    path: str
    colour: str
    style: str  # a class of the style sheet
    label: str = ""  # for the legend


@dataclass
class Chart:
    width: int
    height: int
    x_limits: tuple[float, float]
    y_limits: tuple[float, float]
    x_title: str
    y_title: str
    shapes: list[Shape] = field(default_factory=list)

    @property
    def frame(self) -> tuple[int, int, int, int]:
        return _LEFT, _TOP, self.width - _RIGHT, self.height - _BOTTOM

    def scale_x(self, value: float) -> float:
        return round(float(np.interp(value, self.x_limits, self.frame[::2])), 1)

    def scale_y(self, value: float) -> float:
        return round(float(np.interp(value, self.y_limits, self.frame[:0:-2])), 1)

    def build_line_path(self, points: Array) -> str:
        return "M" + "L".join(f"{self.scale_x(x)} {self.scale_y(y)}" for x, y in points)

    def build_bar_path(self, left: float, right: float, low: float, high: float) -> str:
        start, end = self.scale_x(left), max(self.scale_x(right), self.scale_x(left) + 1)
        return f"M{start} {self.scale_y(low)}H{end}V{self.scale_y(high)}H{start}Z"

    @staticmethod
    def compute_ticks(limits: tuple[float, float], max_count: int) -> list[float]:
        min_step = (limits[1] - limits[0]) / max_count
        power = 10.0 ** math.floor(math.log10(min_step))
        step = next(
            power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step * 0.999
        )
        counts = range(math.ceil(limits[0] / step), math.floor(limits[1] / step + 1e-6) + 1)
        return [round(count * step, 6) for count in counts]


def get_chart_colour(name: str, class_names: Sequence[str]) -> str:
    """The overlay's colour for the class, darkened to read on white."""
    index = class_names.index(name) if name in class_names else len(class_names)
    return "#" + "".join(f"{int(channel * 0.78):02x}" for channel in get_class_colour(index)[::-1])


def get_display_name(class_name: str) -> str:
    return PERSON if get_group(class_name) == PERSON else class_name


def get_band_colour(low: float | None, high: float | None) -> str:
    """The colour of a band of detection probability: red to blue, or grey if unknown."""
    if low is None or high is None:
        return BAND_COLOURS[None]
    return BAND_COLOURS[math.floor((low + high) * 2) / 4]


def build_time_charts(timeline: Timeline, gaps: Sequence[dict[str, float]]) -> tuple[Chart, Chart]:
    """Detections by class with the stream's gaps, and latency."""
    times = timeline.times
    span = float(times.max()) + timeline.interval or 1.0
    bins = min(max(len(timeline) // 2, 1), _MAX_BINS)
    edges = np.linspace(0, span, bins + 1)
    bin_indices = np.minimum((times / span * bins).astype(int), bins - 1)
    frames = np.bincount(bin_indices, minlength=bins)
    totals: dict[str, Array] = {}
    for name, column in zip(timeline.class_names, timeline.counts.T, strict=True):
        label = get_display_name(name)
        totals[label] = totals.get(label, 0) + np.bincount(bin_indices, column, bins)
    labels, means = list(totals), np.array(list(totals.values())) / frames.clip(1)
    tops = means.cumsum(0)
    limits = (0, max(float(tops.max()), 1) * 1.05)
    counts = Chart(
        1000, 220, (0, span), limits, "seconds from the first frame", "detections per frame"
    )
    if gaps:
        bars = (
            counts.build_bar_path(gap["at_s"], gap["at_s"] + gap["length_s"], *limits)
            for gap in gaps
        )
        counts.shapes.append(
            Shape("".join(dict.fromkeys(bars)), "#c9ced6", "area", "gap in the camera stream")
        )
    for name, top, mean in zip(labels, tops, means, strict=True):
        if mean.any():
            path = "".join(
                counts.build_bar_path(edges[i], edges[i + 1], top[i] - mean[i], top[i])
                for i in np.flatnonzero(mean)
            )
            counts.shapes.append(Shape(path, get_chart_colour(name, labels), "area", name))

    latencies, used = timeline.latencies_ms, np.flatnonzero(frames)
    limits = (0, 1.3 * float(np.percentile(latencies, 99)))
    latency = Chart(1000, 170, (0, span), limits, counts.x_title, "milliseconds")
    for label, reduce, colour in (("maximum", np.max, "#a9b8cf"), ("median", np.median, "#27548f")):
        points = np.array(
            [(edges[i : i + 2].mean(), reduce(latencies[bin_indices == i])) for i in used]
        )
        latency.shapes.append(Shape(latency.build_line_path(points), colour, "line", label))
    return counts, latency


def build_precision_recall_chart(assessment: dict[str, Any]) -> Chart:
    """`assessment` is the result of `serialize_assessment`."""
    chart = Chart(480, 360, (0, 1), (0, 1), "recall", "precision")
    for name, points in assessment["curves"].items():
        colour = get_chart_colour(name, list(assessment["by_class"]))
        chart.shapes.append(Shape(chart.build_line_path(points), colour, "line", name))
    return chart
