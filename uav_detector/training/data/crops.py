"""Sampling training crops from labelled frames.

Objects are small, so a crop around one has far more positives per pixel than a whole frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.classes import get_person_mask
from uav_detector.core.errors import TrainingError
from uav_detector.core.stage_configs import PyramidConfig
from uav_detector.datasets.labels import Labels
from uav_detector.training.data.compositing import Paste, PosedSprite, sample_pastes
from uav_detector.training.data.frame_store import FrameStore
from uav_detector.training.data.sprites import Sprite
from uav_detector.training.recipes import Recipe

_MIN_VISIBLE = 0.3
_FULL_SHARE_EXAMPLE_COUNT = 300
# In pixels: a typical vehicle, and the ranges for altitudes above and below HIT-UAV's.
_LARGE_OBJECT_LENGTH = 44.0
_ALTITUDE_LENGTH_RANGES = ((22.0, 44.0), (90.0, 160.0))
_ROTATED_LENGTH_RANGE, _MAX_ENLARGEMENT = (14.0, 60.0), 2.2


class _CropTarget(NamedTuple):
    frame: int
    centre: Array
    length: float
    is_person: bool


class Window(NamedTuple):
    """The affine mapping of a frame region into a crop."""

    frame: int
    matrix: Array  # (2, 3), from the frame's pixel corners to the crop's
    region: tuple[int, int, int, int]  # x1, y1, x2, y2
    scale: float
    cubic: bool
    augmentation: float  # the augmentation strength, in [0, 1]


@dataclass(frozen=True, eq=False)
class Crop:
    """The specification of a crop, which a `CropRenderer` converts to pixels."""

    windows: list[Window]
    labels: Labels
    background_seed: int | None = None  # for a synthetic background, drawn over the windows
    pastes: Sequence[Paste] = ()
    distil: bool = False

    @property
    def augmentation(self) -> float:
        return min(window.augmentation for window in self.windows)


class _DatasetPool:
    """One dataset's frames, and its weighted crop targets."""

    def __init__(self, frames: FrameStore, part: int, recipe: Recipe, hard_examples: Array) -> None:
        self.entry, self.frames = frames.mix.parts[part].entry, np.flatnonzero(frames.parts == part)
        labels = [frames.labels[index] for index in self.frames]
        counts = np.array([len(frame.boxes) for frame in labels])
        boxes = np.concatenate([frame.boxes for frame in labels])
        class_ids = np.concatenate([frame.class_ids for frame in labels])
        image_indices, people = (
            np.repeat(self.frames, counts),
            get_person_mask(frames.mix.class_names),
        )
        points = np.column_stack(
            [image_indices, geometry.compute_centres(boxes), geometry.compute_sizes(boxes).max(1)]
        )
        # One crop of a crowd contains many objects, so each of them gets a lower weight.
        weights = np.bincount(class_ids)[class_ids] ** -recipe.class_balance
        weights *= np.repeat(counts, counts) ** -0.3
        pool_hard_examples = hard_examples[np.isin(hard_examples[:, 0], self.frames)]
        # Reduce the share if there are few hard examples, to avoid overfitting them.
        share = recipe.hard_examples * min(len(pool_hard_examples) / _FULL_SHARE_EXAMPLE_COUNT, 1)
        weights = np.r_[
            (1 - share) * weights / weights.sum(),
            share * pool_hard_examples[:, 4] / pool_hard_examples[:, 4].sum(),
        ]
        self._points, self._cumulative_weights = (
            np.concatenate([points, pool_hard_examples[:, :4]]),
            np.cumsum(weights),
        )
        self._is_person = np.r_[people[class_ids], np.zeros(len(pool_hard_examples), bool)]

    def sample_target(self, rng: Generator) -> _CropTarget | None:
        """Sample a target by weight. None for the probability that a dataset with no objects leaves
        unassigned."""
        row = int(np.searchsorted(self._cumulative_weights, rng.random()))
        if row == len(self._points):
            return None
        frame, x, y, length = self._points[row]
        return _CropTarget(int(frame), np.array([x, y]), length, self._is_person[row])


class CropSampler:
    def __init__(
        self,
        frames: FrameStore,
        recipe: Recipe,
        hard_examples: Sequence[Sequence[float]] = (),
        cutouts: Sequence[Sprite] = (),
    ) -> None:
        """`hard_examples` are rows from `find_hard_examples`."""
        self._frames, self._recipe, self._cutouts = frames, recipe, cutouts
        parts, pool_hard_examples = frames.mix.parts, np.array(hard_examples).reshape(-1, 5)
        self._pools = [
            _DatasetPool(frames, part, recipe, pool_hard_examples) for part in range(len(parts))
        ]
        shares = np.array([part.entry.share for part in parts])
        self._shares = shares / shares.sum()
        self.class_count = len(frames.mix.class_names)
        self._person_ids = np.flatnonzero(get_person_mask(frames.mix.class_names)).tolist()
        if not self._person_ids and any(part.entry.composite for part in parts):
            raise TrainingError(
                f"`composite` needs a person class, got classes {list(frames.mix.class_names)}"
            )

    def sample_crop(
        self,
        size: int,
        rng: Generator,
        closing: bool = False,
        sprite_cache: list[PosedSprite] | None = None,
    ) -> Crop:
        recipe, regions = self._recipe, [(0, 0, size, size)]
        pool = self._pools[rng.choice(len(self._pools), p=self._shares)]
        strength, near_object, seed = pool.entry.augmentation, recipe.near_object, None
        strength = recipe.augmentation[closing] if strength is None else strength
        if rng.random() < recipe.mosaic and not closing:
            x, y = rng.integers(size // 4, size - size // 4, 2).tolist()
            regions = [(0, 0, x, y), (x, 0, size, y), (0, y, x, size), (x, y, size, size)]
        elif rng.random() < recipe.synthetic_background:
            strength, near_object, seed = 1.0, 0.0, int(rng.integers(2**62))
        targets = [pool.sample_target(rng) if rng.random() < near_object else None for _ in regions]
        windows, parts = zip(
            *(
                self._sample_window(region, pool, target, strength, rng)
                for region, target in zip(regions, targets, strict=True)
            ),
            strict=True,
        )
        labels = Labels.concatenate_shifted(parts, np.array(regions, np.float32)[:, [0, 1, 0, 1]])
        pastes: list[Paste] = []
        if rng.random() < pool.entry.composite:
            occupied_boxes = np.concatenate([labels.boxes, labels.ignored])
            pastes, boxes = sample_pastes(
                size, occupied_boxes, self._cutouts, recipe, rng, sprite_cache
            )
            labels = replace(
                labels,
                boxes=np.concatenate([labels.boxes, boxes]),
                class_ids=np.r_[labels.class_ids, np.full(len(boxes), self._person_ids[0])],
            )
        # Synthetic backgrounds have exact labels, so they are not distilled.
        return Crop(list(windows), labels, seed, pastes, pool.entry.distil and seed is None)

    def _sample_window(
        self,
        region: tuple[int, int, int, int],
        pool: _DatasetPool,
        target: _CropTarget | None,
        augmentation: float,
        rng: Generator,
    ) -> tuple[Window, Labels]:
        """Sample a window for `region`. Its labels are relative to the region's top-left corner."""
        width, height = region[2] - region[0], region[3] - region[1]
        recipe, index = self._recipe, target.frame if target else int(rng.choice(pool.frames))
        augmentation = 1.0 if target and target.length > _LARGE_OBJECT_LENGTH else augmentation
        if rng.random() < recipe.wide_scale_share * augmentation:
            scale = _sample_log_uniform(recipe.wide_scale, rng)
        else:
            scale = _sample_log_uniform(recipe.scale, rng) ** (0.4 + 0.6 * augmentation)
        rotation_probability, is_rotated_freely = recipe.quarter_turns * augmentation, False
        if (
            target
            and target.is_person
            and recipe.turned_people
            and rng.random() < recipe.turned_people
        ):
            desired_scale = _sample_log_uniform(_ROTATED_LENGTH_RANGE, rng) / target.length
            scale, rotation_probability = max(scale, min(desired_scale, _MAX_ENLARGEMENT)), 1.0
            is_rotated_freely = bool(recipe.slanted_people) and rng.random() < recipe.slanted_people
        is_rotated_freely |= bool(pool.entry.rotation) and rng.random() < pool.entry.rotation
        if target and target.is_person and recipe.max_person:
            while scale * target.length > max(recipe.max_person, 1):
                scale /= PyramidConfig.step
        elif target and target.length > _LARGE_OBJECT_LENGTH and rng.random() < recipe.other_height:
            length = _sample_log_uniform(_ALTITUDE_LENGTH_RANGES[rng.integers(2)], rng)
            scale = float(np.clip(length / target.length, 0.3, 2.5))
        stretch = np.exp(rng.uniform(-0.08, 0.08))
        linear = np.diag([scale * stretch * (-1, 1)[rng.integers(2)], scale / stretch])
        if is_rotated_freely:
            linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1)[:, :2] @ linear
        elif rng.random() < rotation_probability:
            linear = np.linalg.matrix_power([[0, -1], [1, 0]], int(rng.integers(1, 4))) @ linear
        half_extent = np.abs(np.linalg.inv(linear)) @ (width / 2, height / 2)

        extent = self._frames.extents[index]
        centre = rng.random(2) * extent
        if target:
            centre = target.centre + rng.uniform(-0.85, 0.85, 2) * half_extent * (
                0.6 if is_rotated_freely else 1
            )
        centre = centre.clip(
            np.minimum(half_extent, extent - half_extent),
            np.maximum(half_extent, extent - half_extent),
        )

        shift = (width / 2, height / 2) - linear @ centre
        labels = self._frames.labels[index]
        # A rotated vehicle's box cannot be derived from its axis-aligned box, so it is ignored.
        labels = (
            labels.keep_objects(np.isin(labels.class_ids, self._person_ids))
            if is_rotated_freely
            else labels
        )
        labels = labels.transform_boxes(
            linear, shift, np.array([width, height]), _MIN_VISIBLE, recipe.min_length
        )
        matrix = np.column_stack([linear, shift + region[:2]])
        # Half of the windows are bicubic: bilinear blurs, and inference rarely resamples a frame.
        return Window(index, matrix, region, scale, rng.random() < 0.5, augmentation), labels


def _sample_log_uniform(limits: Sequence[float], rng: Generator) -> float:
    return float(np.exp(rng.uniform(np.log(limits[0]), np.log(limits[1]))))
