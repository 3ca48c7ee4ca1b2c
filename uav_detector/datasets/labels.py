"""Format-independent types for labelled images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array, Floats, Integers
from uav_detector.imaging.files import read_image

_MIN_SIDE = 2.0


@dataclass(frozen=True, eq=False)
class Labels:
    """The ground truth of one image, in pixels."""

    boxes: Floats  # (N, 4)
    class_ids: Integers  # (N,)
    ignored: Floats  # (M, 4): regions that count neither as object nor as background
    unlabelled: tuple[int, ...] = ()  # ids of the classes that are not annotated in this image

    def scale_boxes(self, scale_x: float, scale_y: float) -> "Labels":
        factors = np.array([scale_x, scale_y] * 2, np.float32)
        return replace(self, boxes=self.boxes * factors, ignored=self.ignored * factors)

    def keep_objects(self, mask: Array) -> "Labels":
        """Keep the objects in `mask`, and convert the others to ignored regions."""
        ignored = np.concatenate([self.ignored, self.boxes[~mask]])
        return Labels(self.boxes[mask], self.class_ids[mask], ignored, self.unlabelled)

    def transform_boxes(
        self, linear: Array, shift: Array, size: Array, min_visible: float, min_length: float = 0.0
    ) -> "Labels":
        """Apply the affine transform `linear` and `shift`, and clip to an image of `size`.

        An object's box bounds its transformed inscribed ellipse, and an ignored region's box bounds
        its transformed corners.
        """

        def apply_transform(boxes: Array, power: int) -> Array:
            centres = geometry.compute_centres(boxes) @ linear.T + shift
            half_sizes = (geometry.compute_sizes(boxes) ** power @ np.abs(linear.T) ** power) ** (
                1 / power
            ) / 2
            return np.concatenate([centres - half_sizes, centres + half_sizes], 1)

        full_boxes = apply_transform(self.boxes, 2)
        clipped_boxes = geometry.clip_boxes(full_boxes, *size)
        kept = geometry.compute_areas(clipped_boxes) >= min_visible * geometry.compute_areas(
            full_boxes
        )
        kept &= geometry.compute_sizes(clipped_boxes).min(1) >= _MIN_SIDE
        kept &= geometry.compute_sizes(full_boxes).max(1) >= min_length
        # A mostly clipped object is neither detectable nor background, so it is ignored.
        ignored = np.concatenate(
            [geometry.clip_boxes(apply_transform(self.ignored, 1), *size), clipped_boxes[~kept]]
        )
        ignored = ignored[geometry.compute_areas(ignored) > 0]
        return Labels(clipped_boxes[kept], self.class_ids[kept], ignored, self.unlabelled)

    @staticmethod
    def concatenate_shifted(parts: Sequence["Labels"], shifts: Floats) -> "Labels":
        """Concatenate the labels of a mosaic's `parts`, each offset by its (x, y, x, y) row of
        `shifts`."""
        shifted_parts = list(zip(parts, shifts, strict=True))
        return Labels(
            np.concatenate([labels.boxes + shift for labels, shift in shifted_parts]),
            np.concatenate([labels.class_ids for labels in parts]),
            np.concatenate([labels.ignored + shift for labels, shift in shifted_parts]),
            tuple(sorted({class_id for labels in parts for class_id in labels.unlabelled})),
        )


@dataclass(frozen=True, eq=False)
class Sample:
    path: Path
    labels: Labels
    read: Callable[[Path], Array] = read_image
    ground_resolution: float | None = None  # in metres per pixel, if known

    def load_image(self) -> Array:
        return self.read(self.path)


@dataclass(frozen=True)
class Provenance:
    """A dataset's authors and licence, and the notice for weights that are trained on it."""

    name: str
    credit: str
    licence: str
    notice: str = ""
    has_pseudo_labels: bool = False


@dataclass(frozen=True, eq=False)
class Dataset:
    provenance: Provenance
    split: str
    class_names: tuple[str, ...]
    samples: list[Sample]

    @property
    def box_count(self) -> int:
        return sum(len(sample.labels.boxes) for sample in self.samples)

    def remap_classes(
        self, names: tuple[str, ...], new_ids: Sequence[int], unlabelled: tuple[int, ...] = ()
    ) -> "Dataset":
        """`new_ids` maps each current class id to an index in `names`. Objects mapped to -1 become
        ignored regions."""

        def remap_labels(labels: Labels) -> Labels:
            class_ids = np.array(new_ids, np.int64)[labels.class_ids]
            labels = replace(labels, class_ids=class_ids, unlabelled=unlabelled)
            return labels.keep_objects(class_ids >= 0)

        samples = [replace(sample, labels=remap_labels(sample.labels)) for sample in self.samples]
        return replace(self, class_names=names, samples=samples)
