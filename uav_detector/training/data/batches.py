"""Batches as a pure function of sampler, seed and step, so that resuming is deterministic."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uav_detector.core.arrays import Array
from uav_detector.training.data.compositing import PosedSprite
from uav_detector.training.data.crops import CropSampler
from uav_detector.training.data.rendering import CropRenderer, RenderRequest
from uav_detector.training.recipes import Recipe

_PADDING_BOX = (-144, -144, -128, -128)


class Targets(NamedTuple):
    """The boxes of a whole batch, each with the index of its image."""

    boxes: Tensor  # (objects, 4)
    class_ids: Tensor  # (objects,)
    image_indices: Tensor  # (objects,)
    ignored: Tensor  # (regions, 4)
    ignored_image_indices: Tensor  # (regions,)
    labelled: Tensor = torch.ones(1, 1)  # (images, classes): 0 for a class that is not annotated
    teacher_scores: Tensor = torch.empty(0)  # (images, classes, cells); -1 if not distilled
    teacher_features: Tensor = torch.empty(0)  # (images, cells, width)
    teacher_boxes: Tensor = torch.empty(0)  # (images, 4, cells)

    def to(self, device: torch.device) -> "Targets":
        return Targets(*(tensor.to(device, non_blocking=True) for tensor in self))

    @property
    def row_count(self) -> int:
        return max(len(self.boxes), len(self.ignored))

    def pad_rows(self, rows: int) -> "Targets":
        """Pad objects and ignored regions to `rows` with out-of-image boxes, which add no loss."""
        padding_values = (_PADDING_BOX, 0, 0, _PADDING_BOX, 0)
        columns = (
            torch.cat(
                [column, column.new_tensor(value).expand(rows - len(column), *column.shape[1:])]
            )
            for column, value in zip(self, padding_values, strict=False)
        )
        return Targets(*columns, *self[len(padding_values) :])

    def __reduce__(self) -> tuple[Callable[..., "Targets"], tuple[Array, ...]]:
        # Pickle as arrays, because each tensor would need its own shared-memory file, which is
        # slow.
        return _create_targets, tuple(map(Tensor.numpy, self))


def _create_targets(*columns: Array) -> Targets:
    return Targets(*map(torch.from_numpy, columns))


class Batch(NamedTuple):
    request: RenderRequest  # for the renderer
    targets: Targets
    augmentation: Array  # per crop; with `seed`, it controls the photometric augmentation
    seed: int
    distil: Array  # per crop: whether the teacher is applied


class Batches(torch.utils.data.Dataset[Batch]):
    """Indexed by the step, and by whether that step is in the closing phase."""

    def __init__(
        self, sampler: CropSampler, renderer: CropRenderer, recipe: Recipe, seed: int, rank: int = 0
    ) -> None:
        self._renderer = renderer
        self._sampler, self._recipe, self._key = sampler, recipe, (seed, rank)

    def __getitem__(self, index: tuple[int, bool]) -> Batch:
        step, closing = index
        recipe = self._recipe
        count, size = (
            (recipe.closing_batch, recipe.closing_crop) if closing else (recipe.batch, recipe.crop)
        )
        rng = np.random.default_rng((*self._key, step))
        sprite_cache: list[PosedSprite] = []
        crops = [self._sampler.sample_crop(size, rng, closing, sprite_cache) for _ in range(count)]
        labels = [crop.labels for crop in crops]
        classes = np.arange(self._sampler.class_count)
        columns = (
            np.concatenate([crop_labels.boxes for crop_labels in labels]),
            np.concatenate([crop_labels.class_ids for crop_labels in labels]),
            np.repeat(np.arange(count), [len(crop_labels.boxes) for crop_labels in labels]),
            np.concatenate([crop_labels.ignored for crop_labels in labels]),
            np.repeat(np.arange(count), [len(crop_labels.ignored) for crop_labels in labels]),
            np.array(
                [~np.isin(classes, crop_labels.unlabelled) for crop_labels in labels], np.float32
            ),
        )
        return Batch(
            self._renderer.prepare_request(crops, size),
            _create_targets(*columns),
            np.array([crop.augmentation for crop in crops]),
            int(rng.integers(2**62)),
            np.array([crop.distil for crop in crops]),
        )
