"""What the ranking knows about a box: statistics inside it and in the ring around it."""

import cv2
import numpy as np

from uav_detector.candidates.anomalies import ColourMaps, ThermalMaps, sample_pixels
from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array

Features = dict[str, Array]  # a value for each box, by name

_GRID_SIDE = 24  # samples across twice the box
_OFFSETS = ((np.arange(_GRID_SIDE) + 0.5) * 2 / _GRID_SIDE - 1).astype(np.float32)
_GRID = np.array(np.meshgrid(_OFFSETS, _OFFSETS)).reshape(2, 1, -1)  # x and y, in box sizes
_INSIDE, _RING = (
    _GRID.compress(np.abs(_GRID[:, 0]).max(0) < 0.5, 2),
    _GRID.compress(np.abs(_GRID[:, 0]).max(0) > 0.65, 2),
)


class BoxSampler:
    """Samples maps on a fixed grid around each box, so that all boxes are measured at once."""

    def __init__(self, boxes: Array) -> None:
        sizes = geometry.compute_sizes(boxes)
        self.sizes = np.maximum(sizes, 1)
        centres = geometry.compute_centres(boxes) - 0.5
        origins, scales = (rows.T[..., None].astype(np.float32) for rows in (centres, sizes))
        self._inside, self._ring = origins + scales * _INSIDE, origins + scales * _RING

    def sample_inside(self, image: Array) -> Array:
        """(boxes, samples), and channels if `image` has them."""
        return _sample_points(image, self._inside)

    def sample_ring(self, image: Array) -> Array:
        return _sample_points(image, self._ring)


def _sample_points(image: Array, points: Array) -> Array:
    x, y = points
    samples = cv2.remap(image, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(samples, np.float32)


def measure_thermal_features(maps: ThermalMaps, sampler: BoxSampler) -> Features:
    """A cool object is measured as the negative of a warm one."""
    warm, cool = (sampler.sample_inside(side.saliency).max(1) for side in (maps.warm, maps.cool))
    is_cool = cool > warm
    gains = np.where(is_cool, -1 / maps.unit, 1 / maps.unit)
    inside, ring = sampler.sample_inside(maps.values), sampler.sample_ring(maps.values)
    peak, ground = np.where(is_cool, inside.min(1), inside.max(1)), ring.mean(1)
    ring_peak = np.where(is_cool, ring.min(1), ring.max(1))
    clutter = ring.std(1) / maps.unit + 1
    values = np.sort(sample_pixels(maps.values))
    below = values.searchsorted(peak) / len(values)
    saliency = np.log1p(np.maximum(warm, cool))
    detail = sampler.sample_inside(maps.detail) / maps.unit
    log_sizes = np.log(sampler.sizes.T)
    return {
        "length": np.maximum(*log_sizes),
        "aspect": np.abs(np.subtract(*log_sizes)),
        "is_cool": is_cool,
        "saliency": saliency,
        "relative_saliency": saliency - np.log1p(maps.warm.saliency.max()),
        "contrast": np.log1p(np.maximum(gains * (peak - ground), 0)),
        "mean_contrast": np.arcsinh(gains * (inside.mean(1) - ground) / clutter),
        "clutter": np.log(clutter),
        "isolation": np.arcsinh(gains * (peak - ring_peak) / clutter),
        "extremity": -np.log(np.where(is_cool, below, 1 - below) + 1e-3),
        "detail": np.log1p(detail.mean(1)),
        "peak_detail": np.log1p(detail.max(1)),
        "ring_detail": np.log1p(sampler.sample_ring(maps.detail).mean(1) / maps.unit),
    }


def measure_colour_features(maps: ColourMaps, sampler: BoxSampler) -> Features:
    """No feature depends on the hue, so that no clothing colour is preferred."""
    rarity, ring_rarity = sampler.sample_inside(maps.rarity), sampler.sample_ring(maps.rarity)
    inside, ring = sampler.sample_inside(maps.lab), sampler.sample_ring(maps.lab)
    ground, spread = ring.mean(1, keepdims=True), ring.std(1)
    offsets = inside - ground
    chroma = np.hypot(offsets[..., 1], offsets[..., 2])
    saliency = sampler.sample_inside(maps.saliency).max(1)
    return {
        "rarity": rarity.max(1),
        "mean_rarity": rarity.mean(1),
        "ring_rarity": ring_rarity.mean(1),
        "peak_ring_rarity": ring_rarity.max(1),
        "relative_saliency": saliency - maps.saliency.max(),
        "chroma_contrast": np.log1p(chroma.max(1)),
        "mean_chroma_contrast": np.log1p(chroma.mean(1)),
        "chroma_clutter": np.log1p(np.hypot(spread[:, 1], spread[:, 2])),
        "lightness_contrast": np.log1p(np.abs(offsets[..., 0]).mean(1)),
        "lightness_clutter": np.log1p(spread[:, 0]),
    }
