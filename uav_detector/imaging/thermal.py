"""Contrast mapping from raw thermal values to the 8 bits that the network takes.

A window around the ground's temperatures maps linearly. Beyond it the curve flattens without
reaching black or white, so a warm person keeps a shape and a fire costs the scene no contrast.
"""

from typing import NamedTuple

import cv2
import numpy as np

from uav_detector.core.arrays import Array

_BLOCKS_ACROSS = 40
# Sky may fill the frame below this fraction, and fire above it, without moving the ground level.
_GROUND_QUANTILE = 0.72
_GROUND_REACH = 10.0  # in local contrasts around the ground level
# In ground spans above the ground. A fire is far hotter than a person, or hot and far larger.
_HOT, _FAR_HOTTER = 4.0, 25.0
_LARGEST_TARGET_BLOCKS = 16
# The linear headroom above the ground: the larger of these multiples of its span and its noise.
_HEADROOM_IN_SPANS, _HEADROOM_IN_NOISE = 0.5, 70.0
_MIN_SPAN_IN_NOISE = 50.0
_STEPS_PER_SPAN = 1024
_ZERO = 32768


class Window(NamedTuple):
    low: float
    span: float


def _build_tone_curve() -> Array:
    position = (np.arange(65536) - _ZERO) / _STEPS_PER_SPAN
    level, knee, toe, shoulder = 0.04 + 0.9 * position, 0.82, 0.06, 0.09
    under, over = (toe - level).clip(0), (level - knee).clip(0)
    level = level.clip(toe, knee)
    level += shoulder * over / (over + shoulder) - toe * under / (under + toe)
    level += (1 - knee - shoulder) * np.log1p(over) / np.log1p(over[-1])
    return np.asarray(np.minimum(level * 255 + 0.5, 254), np.uint8)


_TONE_CURVE = _build_tone_curve()


class RawFrame:
    """One single-channel frame of counts or temperatures, with the window that suits it."""

    def __init__(self, values: Array, black_hot: bool = False) -> None:
        values = _fill_non_finite(values)
        if black_hot:
            values = -values if values.dtype == np.float32 else ~values
        self._values = values
        # A 3 x 3 median removes stuck pixels and preserves the smallest targets.
        self._smooth = cv2.medianBlur(self._values, 3)
        self.window = self._measure_window()

    def to_8_bit(self, window: Window) -> Array:
        stuck = cv2.absdiff(self._values, self._smooth) > self._get_stuck_threshold(window)
        values = cv2.copyTo(self._smooth, stuck.view(np.uint8), self._values.copy())
        gain = _STEPS_PER_SPAN / window.span
        steps = cv2.addWeighted(
            values, gain, values, 0, _ZERO - window.low * gain, dtype=cv2.CV_16U
        )
        return np.asarray(_TONE_CURVE.take(np.asarray(steps, np.uint16), mode="wrap"))

    def _get_stuck_threshold(self, window: Window) -> float:
        """In the frame's own type, since comparing with a float would convert every pixel."""
        limit = 0.6 * window.span
        return limit if self._values.dtype == np.float32 else min(round(limit), 32_000)

    def _measure_window(self) -> Window:
        side = max(max(self._values.shape) // (2 * _BLOCKS_ACROSS), 1)
        halved, block = self._smooth[::2, ::2].copy(), np.ones((side, side), np.uint8)
        lows = cv2.erode(halved, block, anchor=(0, 0))[::side, ::side].astype(np.float64)
        highs = cv2.dilate(halved, block, anchor=(0, 0))[::side, ::side].astype(np.float64)
        corners = np.s_[:: 2 * side, :: 2 * side]
        grain = np.abs(self._values[corners].astype(np.float64) - self._smooth[corners])

        middles = (lows + highs) / 2
        below, level, above = (_select_quantile(middles, q) for q in (0.5, _GROUND_QUANTILE, 0.85))
        typical = (middles >= below) & (middles <= above)
        contrast, noise = (
            _select_quantile((highs - lows)[typical], 0.5),
            _select_quantile(grain[typical], 0.68),
        )
        reach = _GROUND_REACH * max(contrast, 4 * noise)
        ground = (lows >= level - reach) & (highs <= level + reach)
        ground |= middles == level
        low = _select_quantile(lows[ground], 0.01)
        high = _select_quantile(highs[ground], 0.95)

        span = max(high - low, _MIN_SPAN_IN_NOISE * noise)
        if span == 0:  # a featureless ground: whatever stands out from it sets the scale
            return Window(low, float(highs.max() - low) or 1.0)
        clear_of_fire = ~_find_fire_blocks((highs - high) / span)
        headroom = max(_HEADROOM_IN_SPANS * span, _HEADROOM_IN_NOISE * noise)
        top = min(highs.max(where=clear_of_fire, initial=high), high + headroom)
        spare = max(span - (top - low), 0)
        return Window(low - spare / 4, float(top - low + spare))


def _select_quantile(values: Array, share: float) -> float:
    """One of the values. np.quantile's overhead is many times the work on so few."""
    rank = int(share * values.size)
    return float(np.partition(values, rank, axis=None)[rank])


def _find_fire_blocks(heat: Array) -> Array:
    """Which blocks hold a fire or lie next to one, given each block's spans above the ground."""
    _, labelled, stats, _ = cv2.connectedComponentsWithStats((heat > _HOT).astype(np.uint8))
    regions = np.asarray(labelled, np.int32)
    is_fire = stats[:, cv2.CC_STAT_AREA] > _LARGEST_TARGET_BLOCKS
    is_fire[regions[heat > _FAR_HOTTER]] = True
    is_fire[0] = False  # the region of all that is not hot
    return np.asarray(cv2.dilate(is_fire[regions].astype(np.uint8), np.ones((3, 3), np.uint8)) > 0)


class TemporalAgc:
    """Smooths the contrast window over time to avoid flicker, and resets it on a large change."""

    _WEIGHT = 0.2

    def __init__(self) -> None:
        self._window: Window | None = None

    def update(self, measured: Window) -> Window:
        held = self._window
        if held is None or not (
            0.6 < measured.span / held.span < 1.6 and abs(measured.low - held.low) < held.span / 4
        ):
            held = measured
        self._window = Window(
            held.low + self._WEIGHT * (measured.low - held.low),
            held.span + self._WEIGHT * (measured.span - held.span),
        )
        return self._window

    def reset(self) -> None:
        self._window = None


def _fill_non_finite(values: Array) -> Array:
    """The frame in a type that OpenCV filters, with NaN and infinity filled from around them."""
    if values.dtype in (np.uint16, np.int16):
        return np.ascontiguousarray(values)
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.ascontiguousarray(values, np.float32)
        # Drivers also mark a missing value with the largest float, which would overflow later.
        valid = np.abs(values) < 1e30
    if valid.all():
        return values
    if not valid.any():
        return np.zeros_like(values)
    filled = np.where(valid, values, np.median(values[valid][::7]))
    return np.where(valid, filled, cv2.medianBlur(filled, 3))
