"""The verifier: a second-stage classifier that rescores a frame's boxes from enlarged crops.

An ImageNet backbone rejects most false boxes of a fast detector, at a cost of a few dozen crops.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.card import VERIFIER_CROP_SIZE
from uav_detector.core.detections import Detections
from uav_detector.core.stage_configs import RescoringConfig
from uav_detector.imaging.resizing import Resize, rescale_image, resize_bilinear
from uav_detector.inference.backends.base import Backend
from uav_detector.inference.image_ops import CropTransform, DeviceImage, warp_crop
from uav_detector.inference.nms import select_top_k_rows

CROP_BUDGET, _BUDGET_SIZE = 32, 640  # the crops for one frame of this working size
_CONTEXT, _MARGIN = 1.6, 6.0  # a crop's side is _CONTEXT times its box's, plus _MARGIN pixels
_GPU_BATCH = 8
_MIN_LYING_ASPECT = 0.7  # a box's width over its height
_MAX_UPRIGHT_ANGLE = math.radians(25)
_CENTRE_WEIGHTS = np.outer(*[cv2.getGaussianKernel(32, 11 / 3)] * 2)
DEFAULT_RESCORING = RescoringConfig()
Point = Sequence[float] | Array


def get_crop_budget(size: int, tiles: float) -> int:
    """For a frame that amounts to `tiles` squares of a model's working size."""
    return round(CROP_BUDGET * max(size / _BUDGET_SIZE, 1) * tiles)


def get_min_candidate_score(confidence: float, config: RescoringConfig) -> float:
    """The lowest detector score that the verifier could raise to `confidence`."""
    return float(min(max(confidence ** (1 / config.lying_exponent), config.min_score), confidence))


def verify_boxes(
    verifier: Backend,
    image: Array,
    crop_budget: int,
    is_person_class: Array,
    detections: Detections,
    confidence: float = 0.0,
    config: RescoringConfig = DEFAULT_RESCORING,
    device_image: DeviceImage = None,
) -> Detections:
    """Rescore the boxes that could reach `confidence`, those that could score highest first, until
    `crop_budget` crops are used. `device_image` is `image` from the verifier's `image_ops`."""
    ops, source = verifier.image_ops, image if device_image is None else device_image
    initial, is_person = detections.scores, is_person_class[detections.class_ids]
    lying = get_rotatable_mask(detections.boxes, is_person)
    exponents = np.where(is_person, config.person_exponent, config.other_exponent).astype(
        np.float32
    )
    is_skipped = initial >= config.max_score
    scores = np.where(
        is_skipped, initial**exponents * config.assumed_score ** (1 - exponents), initial
    )
    upper_bounds = initial ** np.where(lying, config.lying_exponent, exponents)
    upper_bounds[(initial < config.min_score) | is_skipped] = -1
    rows = select_top_k_rows(upper_bounds, crop_budget, confidence)
    boxes, crops, counts = detections.boxes[rows], list[CropTransform](), list[int]()
    centres, sides = geometry.compute_centres(boxes).tolist(), get_crop_sides(boxes).tolist()
    for centre, side, is_rotatable in zip(centres, sides, lying[rows], strict=True):
        angles = _select_crop_angles(image, centre, side) if is_rotatable else (0.0,)
        if len(crops) + len(angles) > crop_budget:
            break
        crops += (get_crop_transform(source, centre, side, a, ops.resize_image) for a in angles)
        counts.append(len(angles))
    if crops:
        rows, crop_counts = rows[: len(counts)], np.array(counts, np.float32)
        crop_scores = _classify_crops(verifier, ops.extract_crops(crops))
        best = np.maximum.reduceat(crop_scores, np.cumsum(counts) - counts)
        initial, exponents = initial[rows], exponents[rows]
        verified = best[range(len(rows)), detections.class_ids[rows]]
        # The maximum over two crops is biased upward, so it is squared.
        combined = initial**exponents * verified ** (crop_counts * (1 - exponents))
        lying_scores = initial**config.lying_exponent * verified**config.lying_verifier_exponent
        floors = config.min_score_ratio * initial
        scores[rows] = np.max([combined, (crop_counts > 1) * lying_scores, floors], 0)
    return replace(detections, scores=scores)


def get_rotatable_mask(boxes: Array, is_person: Array) -> Array:
    """Which boxes are a person's, and broad enough for a lying pose."""
    widths, heights = geometry.compute_sizes(boxes).T
    return np.asarray(is_person & (widths > _MIN_LYING_ASPECT * heights))


def _select_crop_angles(image: Array, centre: Point, side: float) -> tuple[float, ...]:
    """The verifier is most accurate on upright people, so a lying one is rotated upright. That
    takes two crops, since either end may be the head."""
    angle = estimate_orientation(extract_crop(image, centre, side))
    return (angle, angle + math.pi) if abs(angle) > _MAX_UPRIGHT_ANGLE else (0.0,)


def estimate_orientation(crop: Array) -> float:
    """Radians from upright to the long axis of the shape at a crop's centre, warm or cool, from
    the structure tensor."""
    small = np.atleast_3d(cv2.resize(crop, _CENTRE_WEIGHTS.shape, interpolation=cv2.INTER_AREA))
    dx, dy = cv2.spatialGradient(small.max(2))
    return float(np.angle((_CENTRE_WEIGHTS * (dx + 1j * dy) ** 2).sum())) / 2


def _classify_crops(verifier: Backend, crops: DeviceImage) -> Array:
    """Return (crops, classes)."""
    # A GPU tunes its kernels again for each batch size.
    if verifier.identity.device != "cpu":
        crops = crops[[*range(len(crops)), *[0] * (-len(crops) % _GPU_BATCH)]]
    batches = (crops[start : start + CROP_BUDGET] for start in range(0, len(crops), CROP_BUDGET))
    return np.array([scores[:, 0] for batch in batches for _, scores in verifier.run_batch(batch)])


def get_crop_sides(boxes: Array) -> Array:
    """The side of each box's crop, in the frame's pixels."""
    return np.asarray(_CONTEXT * geometry.compute_sizes(boxes).max(1) + _MARGIN)


def extract_crop(image: Array, centre: Point, side: float, angle: float = 0.0) -> Array:
    """A square of the image, rotated by `angle` radians and scaled to the verifier's size."""
    return warp_crop(*get_crop_transform(image, centre, side, angle))


def get_crop_transform(
    image: DeviceImage, centre: Point, side: float, angle: float, resize: Resize = resize_bilinear
) -> CropTransform:
    (x, y), x_step, y_step = centre, side / VERIFIER_CROP_SIZE, side / VERIFIER_CROP_SIZE
    if side > 2 * VERIFIER_CROP_SIZE:  # sampling once would skip pixels
        radius = 0.75 * side
        left, top = int(max(x - radius, 0)), int(max(y - radius, 0))
        region = image[top : int(y + radius), left : int(x + radius)]
        image = rescale_image(region, VERIFIER_CROP_SIZE / side, resize)
        x_scale, y_scale = image.shape[1] / region.shape[1], image.shape[0] / region.shape[0]
        x, y = (x - left) * x_scale, (y - top) * y_scale
        x_step, y_step = x_step * x_scale, y_step * y_scale
    cos, sin, middle = math.cos(angle), math.sin(angle), (VERIFIER_CROP_SIZE - 1) / 2
    # Boxes measure from pixel corners, and the matrix from pixel centres.
    matrix = (
        (x_step * cos, -x_step * sin, x - 0.5 - x_step * (cos - sin) * middle),
        (y_step * sin, y_step * cos, y - 0.5 - y_step * (sin + cos) * middle),
    )
    return CropTransform(image, np.array(matrix, np.float64))
