"""Candidate sources that need no network: local thermal contrast, and rare colours."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array, Floats

# Lengths are in the pixels of the working image, where a person is 5 to 30 long.
_TOP_HAT_SIDES = (7, 17)
_CLUTTER_SIDE = 41
_DETAIL_KERNEL = np.full(5, 1 / 5, np.float32)
_FIXED_POINT_GAIN = 16  # at which a 3 x 3 Gaussian of integers is exact
_PEAK_SPACING, _MAX_BLOB_RADIUS = 9, 16
_LAB_BINS, _LAB_RANGES = [8, 48, 48], [0, 256, 32, 224, 32, 224]
_MAX_SAMPLE_COUNT = 30_000


class ContrastMaps(NamedTuple):
    saliency: Array  # contrast with the surrounding ground, divided by the local clutter
    contrast: Array  # at the coarsest scale, which shows a whole body


class ThermalMaps(NamedTuple):
    """Saliencies, and the other maps divided by `unit`, are independent of the sensor's gain."""

    unit: float  # the frame's typical local contrast
    values: Array  # float32, white-hot
    detail: Array  # the magnitude of its finest structure
    warm: ContrastMaps
    cool: ContrastMaps


class ColourMaps(NamedTuple):
    lab: Array
    rarity: Array  # the negative log frequency of each pixel's colour in the frame
    saliency: Array  # rarity above that of the surrounding ground


def compute_thermal_maps(image: Array) -> ThermalMaps:
    """`image` is the working image: white-hot, and uint8 or float32."""
    values = image.astype(np.float32, copy=False)
    detail = cv2.sepFilter2D(values, -1, _DETAIL_KERNEL, _DETAIL_KERNEL)
    cv2.absdiff(values, detail, detail)
    sample = np.sort(sample_pixels(detail))
    # The mean sets a floor for a frame that is mostly flat.
    unit = max(float(sample[len(sample) // 2]), 0.2 * float(sample.mean()), 1e-6)
    # Morphology takes half as long in int16 as in float32.
    gain = _FIXED_POINT_GAIN if image.dtype == np.uint8 else 1
    smooth = cv2.GaussianBlur(
        np.multiply(image, gain, dtype=np.int16) if gain > 1 else image, (3, 3), 0
    )
    warm, cool = (
        _compute_contrast(smooth, gain * unit, operation)
        for operation in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE)
    )
    return ThermalMaps(unit, values, detail, warm, cool)


def _compute_contrast(values: Array, unit: float, operation: int) -> ContrastMaps:
    """`operation` removes small objects from `values`, which leaves the ground."""
    saliency = np.zeros(values.shape, np.float32)
    for side in _TOP_HAT_SIDES:
        ground = cv2.morphologyEx(values, operation, np.ones((side, side), np.uint8))
        contrast = cv2.absdiff(values, ground, ground)
        clutter = _compute_local_mean(contrast)
        clutter += np.float32(unit * side / 4)
        saliency += np.divide(contrast, clutter, out=clutter)
    return ContrastMaps(saliency, contrast)


def _compute_local_mean(values: Array) -> Array:
    return cv2.boxFilter(values, cv2.CV_32F, (_CLUTTER_SIDE, _CLUTTER_SIDE))


def compute_colour_maps(image: Array) -> ColourMaps:
    """`image` is the working image: uint8 BGR."""
    lab = cv2.cvtColor(image, cv2.COLOR_BGR2Lab)
    bounded = cv2.min(cv2.max(lab, (0, 32, 32, 0)), (255, 223, 223, 0))
    counts = cv2.calcHist([bounded], [0, 1, 2], None, _LAB_BINS, _LAB_RANGES)
    density = gaussian_filter(counts / counts.sum(), (0.7, 1, 1), mode="nearest", truncate=3)
    table = -np.log(density + 1e-7).ravel()
    lightness, a, b = cv2.split(bounded)
    indices = ((lightness >> 5).astype(np.uint16) * 48 + ((a - 32) >> 2)) * 48 + ((b - 32) >> 2)
    rarity = cv2.GaussianBlur(table.take(indices), (5, 5), 0)
    return ColourMaps(lab, rarity, rarity - 0.5 * _compute_local_mean(rarity))


def compute_match_map(mask: Array) -> Array:
    """The fraction of nearby pixels that are set in a uint8 `mask`, less that of the surrounding
    ground, so that a field or a roof of the target colour does not match."""
    matches = cv2.GaussianBlur(mask.astype(np.float32) / 255, (5, 5), 0)
    return np.asarray(matches - 3 * _compute_local_mean(matches))


def sample_pixels(image: Array) -> Array:
    """An even sample of a single-channel image, for its statistics."""
    step = max(round((image.size / _MAX_SAMPLE_COUNT) ** 0.5), 4)
    return image[::step, ::step].ravel()


def find_blobs(saliency: Array, count: int, min_peak: float, values: Array | None = None) -> Floats:
    """The `count` highest local maxima above `min_peak`. Each box bounds the connected pixels
    that are nearer to the peak than to the surrounding median: in `values`, if given."""
    values = saliency if values is None else values
    maxima = cv2.dilate(saliency, np.ones((_PEAK_SPACING, _PEAK_SPACING), np.uint8))
    indices = np.flatnonzero((saliency >= maxima) & (saliency > min_peak))
    order = np.argsort(-saliency.take(indices), kind="stable")[: 50 * count]
    boxes, is_used = [], np.zeros(saliency.shape, bool)
    for index in indices[order].tolist():
        y, x = divmod(index, saliency.shape[1])
        if is_used[y, x]:
            continue
        top, left = max(y - _MAX_BLOB_RADIUS, 0), max(x - _MAX_BLOB_RADIUS, 0)
        window = np.s_[top : y + _MAX_BLOB_RADIUS + 1, left : x + _MAX_BLOB_RADIUS + 1]
        peak, ground = values.item(y, x), values[window][::4, ::4].flatten()
        ground.sort()
        threshold = min((peak + ground.item(len(ground) // 2)) / 2, peak)
        mask = (values[window] >= threshold).view(np.uint8)
        *_, (column, row, width, height) = cv2.floodFill(
            mask, None, (x - left, y - top), (2,), flags=8
        )
        if max(saliency[window][mask == 2].tolist()) > saliency.item(y, x):
            continue  # it is a part of a stronger blob
        x1, y1 = left + column, top + row
        is_used[y1 : y1 + height, x1 : x1 + width] = True
        boxes.append((x1, y1, x1 + width, y1 + height))
        if len(boxes) == count:
            break
    return geometry.as_boxes(boxes)
