"""The detector: a frame in, boxes out."""

import copy
import logging
import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.card import STRIDE, VERIFIER, VERIFIER_CROP_SIZE, ModelCard, RecallCurve
from uav_detector.core.classes import get_person_mask, select_classes
from uav_detector.core.detections import Detections
from uav_detector.core.errors import ModelError, SettingError
from uav_detector.core.model_files import find_model
from uav_detector.imaging.conversion import convert_channels, to_8_bit
from uav_detector.imaging.thermal import TemporalAgc
from uav_detector.inference.backends.base import Backend, BackendInfo
from uav_detector.inference.backends.selection import open_backend
from uav_detector.inference.image_ops import HOST_OPS, DeviceImage
from uav_detector.inference.letterbox import Letterboxed
from uav_detector.inference.nms import BOXES_PER_TILE
from uav_detector.inference.resizing import (
    compute_working_scale,
    is_tiled,
    scale_to_ground_resolution,
)
from uav_detector.inference.settings import DetectorSettings
from uav_detector.inference.single_pass import Thresholds, pad_predictions
from uav_detector.inference.stages import Stages
from uav_detector.inference.verification import (
    get_crop_budget,
    get_min_candidate_score,
    verify_boxes,
)

logger = logging.getLogger(__name__)

# For networks with no global pooling, whose boxes do not depend on the tile. Memory limits these.
_CPU_TILE_SIZES = {("nano", "int8"): 4096, ("convnext", "fp32"): 2048, ("convnext", "bf16"): 2048}


class Detector:
    """Finds objects in frames, one at a time and with no memory of earlier ones.

    Args:
        model: a shipped model's name, or the path of a .onnx or .safetensors file.
        confidence: the lowest score kept; by default the model's best on validation data.
        options: any other field of `DetectorSettings`.
    """

    def __init__(
        self, model: str | Path = "infrared", confidence: float | None = None, **options: Any
    ) -> None:
        settings = DetectorSettings(str(model), confidence, **options)
        self.files = find_model(model)
        self._apply_settings(self.files.card, settings)
        choice = (settings.backend, settings.device, settings.precision)
        self.forward = open_backend(self.files, *choice, self.size, self.threads)
        verifier_files = self.files.verifier
        self.verifier = (
            open_backend(verifier_files, *choice, VERIFIER_CROP_SIZE, self.threads)
            if verifier_files
            else None
        )
        logger.info("%s runs with %s", self.card.name, self.identity)
        if self.card.notice:
            logger.warning("%s is %s", self.card.name, self.card.notice)

    @classmethod
    def from_settings(cls, settings: DetectorSettings) -> "Detector":
        return cls(**vars(settings))

    @classmethod
    def from_backend(
        cls, backend: Backend, card: ModelCard, verifier: Backend | None = None, **options: Any
    ) -> "Detector":
        """A detector around an in-memory network, such as one in training."""
        detector = cls.__new__(cls)
        detector._apply_settings(card, DetectorSettings(card.name, **options))
        detector.forward, detector.verifier = backend, verifier
        return detector

    def _apply_settings(self, card: ModelCard, settings: DetectorSettings) -> None:
        if card.architecture == VERIFIER:
            raise ModelError(
                f"model {settings.model} is a verifier, which only judges another model's boxes: "
                "pass the name of that model"
            )
        self.card, self.class_names, self.size = (
            card,
            list(card.classes),
            settings.size or card.size,
        )
        self.tiling, self.black_hot, self.threads = (
            settings.tiling,
            settings.black_hot,
            settings.threads,
        )
        self._thresholds = Thresholds(card.confidence)
        self._max_detections = settings.max_detections
        self._is_silent = False
        self.advice: list[str] = []  # warnings about the frames so far, each with a remedy
        self._set_filter(settings.confidence, settings.classes)

    def __call__(self, image: Array, ground_resolution: float | None = None) -> Detections:
        """Detect in uint8, uint16 or float32; H x W, or H x W x 3 in BGR order.

        `ground_resolution` is the metres per pixel at the farthest ground in view, if known.
        """
        return self.find(self.prepare(image), self.confidence, ground_resolution=ground_resolution)

    def prepare(self, image: Array, agc: TemporalAgc | None = None) -> Array:
        """The frame as `find` takes it: 8-bit and white-hot."""
        return to_8_bit(image, self.card.channels, self.black_hot, agc, self.add_advice)

    def add_advice(self, advice: str) -> None:
        if not self._is_silent and advice not in self.advice:
            self.advice.append(advice)
            logger.warning(advice)

    def create_silent_copy(self) -> "Detector":
        """Return a detector with the same backends that gives no advice."""
        detector = copy.copy(self)
        detector._is_silent = True
        return detector

    def get_working_scale(self, image: Array, ground_resolution: float | None = None) -> float:
        """The scale of the finest pyramid level."""
        if ground_resolution is not None and not 0 < ground_resolution < math.inf:
            raise SettingError(f"ground_resolution must be positive, got {ground_resolution}")
        target = self.card.ground_resolution
        default_scale = compute_working_scale(image.shape, self.size, self.tiling)
        if not (ground_resolution and target and self.tiling == "auto"):
            return default_scale
        scale = scale_to_ground_resolution(image.shape, self.size, ground_resolution, target)
        # In validation, enlarging found more people in visible frames, and fewer in thermal ones.
        return scale if self.card.channels == 3 else min(scale, default_scale)

    def tiles_in(self, image: Array) -> float:
        """How many squares of the working size the finest pass amounts to, and at least 1."""
        height, width = image.shape[:2]
        return float(max(width * height * (self.get_working_scale(image) / self.size) ** 2, 1))

    def find(
        self,
        white_hot: Array,
        confidence: float,
        verified_from: float = 0.0,
        ground_resolution: float | None = None,
    ) -> Detections:
        """Detect in a frame that is already 8-bit and white-hot, down to `confidence`. A box that
        the verifier could not raise to `verified_from` is not verified."""
        image = convert_channels(white_hot, self.card.channels)
        forward = self.forward.get_active_backend()
        ops = HOST_OPS if self.card.letterbox else forward.image_ops
        device_image = ops.upload_image(image)
        stages = self._build_stages(forward, image, confidence, ground_resolution)
        if self.verifier:
            verifier = self.verifier.get_active_backend()
            verifier_ops = verifier.image_ops
            crop_source = device_image if verifier_ops == ops else verifier_ops.upload_image(image)
            stages = self._add_verifier(
                stages, verifier, image, crop_source, max(confidence, verified_from)
            )
        detections, limit = stages.run(device_image, confidence), stages.thresholds.limit
        if len(detections) == limit and detections.scores[-1] >= self.confidence:
            self.add_advice(
                f"a frame reached max_detections={limit}, so its weaker boxes were dropped: "
                "raise max_detections"
            )
        return detections

    def _build_stages(
        self, forward: Backend, image: Array, confidence: float, ground_resolution: float | None
    ) -> Stages:
        card, scale = self.card, self.get_working_scale(image, ground_resolution)
        tile_count = math.prod(
            math.ceil(round(side * scale) / self.size) for side in image.shape[:2]
        )
        limit = self._max_detections or BOXES_PER_TILE * max(tile_count, 1)
        stages = Stages(
            pad_predictions(forward.begin_inference, forward.image_ops),
            self.class_names,
            self.size,
            replace(self._thresholds, confidence=confidence, limit=limit),
            scale,
            self._get_max_tile_size(),
            card.pyramid_config if card.pyramid else None,
        )
        if card.letterbox is None:
            return replace(stages, resize=forward.image_ops.resize_image)
        # An imported network resizes its own input, and has heads for every object size.
        network = Letterboxed(forward, card.letterbox, self.size)
        stages = replace(stages, network=network, scale=1, uses_soft_nms=False)
        if is_tiled(image.shape, self.size, self.tiling):
            return stages
        return replace(stages, pyramid=None, max_tile_size=max(image.shape))

    def _get_max_tile_size(self) -> int:
        """Larger tiles waste less on overlap. A GPU engine takes at most the working size."""
        family = self.card.architecture.partition("-")[0]
        sizes = _CPU_TILE_SIZES if self.identity.device == "cpu" else {}
        return sizes.get((family, self.identity.precision), 0)

    def _add_verifier(
        self,
        stages: Stages,
        verifier: Backend,
        image: Array,
        device_image: DeviceImage,
        confidence: float,
    ) -> Stages:
        config = self.card.rescoring_config
        crop_budget = get_crop_budget(self.card.size, self.tiles_in(image))
        is_person = get_person_mask(self.class_names)
        min_score = min(
            get_min_candidate_score(confidence, config),
            stages.thresholds.confidence,
            self.card.pyramid_config.min_fused_score,
        )
        return replace(
            stages,
            thresholds=replace(stages.thresholds, confidence=min_score),
            rescorer=partial(
                verify_boxes,
                verifier,
                image,
                crop_budget,
                is_person,
                confidence=confidence,
                config=config,
                device_image=device_image,
            ),
        )

    @property
    def identity(self) -> BackendInfo:
        """The backend, device and precision in use."""
        return self.forward.identity

    @property
    def confidence(self) -> float:
        return self._thresholds.confidence

    @property
    def detects_people(self) -> bool:
        """Whether the model has a person class that the class filter keeps."""
        is_person, allowed = get_person_mask(self.class_names), self._thresholds.allowed
        return bool((is_person if allowed is None else is_person & allowed).any())

    @property
    def recall_curve(self) -> RecallCurve | None:
        """The card's, unless these settings are stricter than those that it was measured at."""
        curve = self.card.recall_curve
        applies = curve and self.detects_people and self.confidence <= curve.confidence
        return curve if applies else None

    def get_half_core_replica(self) -> "Detector | None":
        """The same detector for two threads to run at once, if that raises the throughput."""
        if (forward := self.forward.get_half_core_replica()) is None:
            return None
        other = copy.copy(self)
        other.forward = forward
        other.verifier = self.verifier and (self.verifier.get_half_core_replica() or self.verifier)
        return other

    def without_scaling(self, image: Array) -> "Detector":
        """The same network, set to see frames of this one's size pixel for pixel."""
        other = copy.copy(self)
        other.size, other.tiling = min(max(*image.shape[:2], STRIDE), self.size), "always"
        return other

    def with_filter(
        self, confidence: float | None = None, classes: str | Iterable[str] = ()
    ) -> "Detector":
        """The same network, with another threshold and class filter."""
        other = copy.copy(self)
        other._set_filter(confidence, classes)
        return other

    def _set_filter(self, confidence: float | None, classes: str | Iterable[str]) -> None:
        confidence = self.card.confidence if confidence is None else confidence
        if not 0 <= confidence <= 1:
            raise SettingError(f"confidence must be from 0 to 1, got {confidence}")
        selected = select_classes(classes, self.class_names)
        allowed = np.isin(np.arange(len(self.class_names)), selected) if selected else None
        self._thresholds = replace(self._thresholds, confidence=confidence, allowed=allowed)

    def close(self) -> None:
        """Stop an engine build, if one is running. It also stops when Python exits."""
        self.forward.close()
        if self.verifier:
            self.verifier.close()
