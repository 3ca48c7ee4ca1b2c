"""The stages from a frame to its boxes. Plain, verified and imported models all run these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.classes import get_person_mask
from uav_detector.core.detections import Detections
from uav_detector.core.stage_configs import PyramidConfig
from uav_detector.imaging.resizing import Resize, rescale_image, resize_bilinear
from uav_detector.inference.nms import nms, select_top_k, soft_nms
from uav_detector.inference.pyramid import (
    LevelDetections,
    build_levels,
    filter_coarse_boxes,
    suppress_across_levels,
)
from uav_detector.inference.single_pass import Forward, Thresholds
from uav_detector.inference.tiling import begin_tiled


@dataclass(frozen=True)
class Stages:
    network: Forward
    class_names: Sequence[str]
    size: int  # the working size
    thresholds: Thresholds  # for the network's cells
    scale: float = 1.0  # of the finest level
    max_tile_size: int = 0  # tiles may be this large, or `size`
    pyramid: PyramidConfig | None = field(default_factory=PyramidConfig)
    rescorer: Callable[[Detections], Detections] | None = None
    uses_soft_nms: bool = True
    resize: Resize = resize_bilinear

    def run(self, image: Array, confidence: float) -> Detections:
        """The boxes that reach `confidence`, by falling score."""
        candidates = self.forward(self.preprocess(image), image.shape)
        return self.merge(self.rescore(candidates), confidence)

    def preprocess(self, image: Array) -> list[Array]:
        finest = rescale_image(image, self.scale, self.resize)
        if self.pyramid is None:
            return [finest]
        return list(build_levels(finest, self.scale, self.pyramid, self.resize))

    def forward(self, levels: Sequence[Array], shape: tuple[int, ...]) -> LevelDetections:
        """Run the network on every level. The boxes are in the pixels of a frame of `shape`."""
        options = (self.size, self.thresholds, self.max_tile_size)
        # Every level is queued before the first result is read, to keep a GPU busy.
        pending = [begin_tiled(self.network, level, *options) for level in levels]
        by_level = [get_result() for get_result in pending]
        rescaled = [
            _rescale_boxes(detections, level.shape, shape)
            for detections, level in zip(by_level, levels, strict=True)
        ]
        if not self.pyramid or not any(map(len, by_level[1:])):
            return LevelDetections.from_finest(rescaled[0])
        indices = np.repeat(range(len(rescaled)), list(map(len, rescaled)))
        candidates = LevelDetections(Detections.concatenate(rescaled), indices)
        lengths = [geometry.compute_lengths(detections.boxes) for detections in by_level]
        is_person, fuse = get_person_mask(self.class_names), self.rescorer is not None
        return filter_coarse_boxes(
            candidates, np.concatenate(lengths), is_person, self.pyramid, fuse
        )

    def rescore(self, candidates: LevelDetections) -> LevelDetections:
        """This precedes `merge`, so that a false box cannot suppress a true one."""
        if self.rescorer is None:
            return candidates
        return candidates._replace(detections=self.rescorer(candidates.detections))

    def merge(self, candidates: LevelDetections, confidence: float) -> Detections:
        order = np.argsort(-candidates.detections.scores, kind="stable")
        detections, levels = candidates.detections[order], candidates.levels[order]
        limit = self.thresholds.limit
        if levels.any():
            detections = suppress_across_levels(
                detections, levels, get_person_mask(self.class_names)
            )
            detections = nms(detections, self.thresholds.iou, limit)
        if self.uses_soft_nms:
            return soft_nms(detections, self.class_names, limit, confidence)
        return select_top_k(detections, limit, confidence)


def _rescale_boxes(
    detections: Detections, shape: tuple[int, ...], target_shape: tuple[int, ...]
) -> Detections:
    if shape[:2] == target_shape[:2] or not len(detections):
        return detections
    factors = [target_shape[1] / shape[1], target_shape[0] / shape[0]] * 2
    return replace(detections, boxes=detections.boxes * np.array(factors, np.float32))
