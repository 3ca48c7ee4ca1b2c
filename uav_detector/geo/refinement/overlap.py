"""Estimates headings from overlapping photos.

The image shift gives the direction of travel in camera axes, and GNSS gives it in world axes. Their
difference is the heading.
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.refinement.visual_check import Matches
from uav_detector.imaging.resizing import rescale_image

_WORKING_SIZE, _FEATURES, _MIN_MATCHES, _KEPT_MATCHES = 800, 1200, 15, 150
_MIN_BASELINE = 4.0  # metres
_MAX_BASELINE_ERROR = 2.0  # metres; fixes lag the shutter, most visibly in a turn
_HEIGHT_RANGE = (3.0, 1000.0)  # metres
# The ratios within which a pair's height agrees with the tagged one, and with another pair's.
_TAG_RATIO, _PAIR_RATIO = 1.5, 1.3
_YAW_TOLERANCE = 25.0  # degrees


class Features(NamedTuple):
    pixels: Array
    descriptors: Array | None


class Overlap(NamedTuple):
    matches: Matches
    yaws: tuple[float, float] | None  # of the two photos, if they are far enough apart to tell
    heights: tuple[float, float] | None  # likewise, above what they both show
    baseline: float  # metres between them, horizontally


class PhotoFeatures(NamedTuple):
    keypoints: Features
    previous_overlap: Overlap | None  # with the previous photo, if that one has a complete pose


def find_features(image: Array) -> Features:
    small = rescale_image(image, min(_WORKING_SIZE / max(image.shape[:2]), 1))
    grey = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY) if small.ndim == 3 else small
    if min(grey.shape) < 64:
        return Features(np.zeros((0, 2)), None)
    # Equalize the contrast, so that low-texture ground also has features.
    equalized = cv2.createCLAHE(3.0, (6, 6)).apply(grey)
    finder = cv2.ORB.create(_FEATURES, nlevels=3, edgeThreshold=16, fastThreshold=10)
    points, descriptors = finder.detectAndCompute(equalized, None)
    pixels = np.array([point.pt for point in points]).reshape(-1, 2) + 0.5
    return Features(pixels * image.shape[1] / small.shape[1], descriptors)


def match_photos(
    features: Sequence[Features],
    captures: Sequence[CaptureMetadata],
    camera_models: Sequence[CameraModel],
    move: Array,
) -> Overlap | None:
    """Match two photos. `move` is the second position minus the first."""
    pair = fit_overlap(match_features(*features), captures, camera_models, move)
    known_height = captures[0].measured_height
    return pair and verify_overlap(pair, captures[0], [known_height] if known_height else [])


def verify_overlap(
    pair: Overlap, first: CaptureMetadata, other_heights: Sequence[float]
) -> Overlap | None:
    """Return None if the pair's height contradicts the first photo's tag, and no neighbouring pair
    confirms it. A stale fix gives such a pair, and so do matches between repeated structures.

    With no `other_heights`, a long baseline in the tagged direction confirms it.
    """
    if pair.heights is None or pair.yaws is None:
        return pair
    height = pair.heights[0]
    if is_similar_height(height, first.height or 0, _TAG_RATIO):
        return pair
    if other_heights:
        return pair if any(is_similar_height(height, other) for other in other_heights) else None
    is_aligned = first.yaw is None or is_near(first.yaw, pair.yaws[0])
    return pair if is_aligned and pair.baseline > 2 * _MIN_BASELINE else None


def is_similar_height(height: float, other: float, ratio: float = _PAIR_RATIO) -> bool:
    return other / ratio < height < other * ratio


def match_features(first: Features, second: Features) -> Matches:
    """Return the pixels of mutually nearest descriptors, outliers included."""
    if first.descriptors is None or second.descriptors is None:
        return np.zeros((0, 2)), np.zeros((0, 2))
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING, True).match(first.descriptors, second.descriptors)
    return first.pixels[[p.queryIdx for p in pairs]], second.pixels[[p.trainIdx for p in pairs]]


def fit_overlap(
    pixels: Matches,
    captures: Sequence[CaptureMetadata],
    camera_models: Sequence[CameraModel],
    move: Array,
) -> Overlap | None:
    """As `match_photos`, from the result of `match_features`."""
    if len(pixels[0]) < _MIN_MATCHES:
        return None
    a, b = map(project_to_level_ground, pixels, captures, camera_models)
    usable = np.isfinite(a + b).all(1)
    if usable.sum() < _MIN_MATCHES:
        return None
    tolerance = 0.012 * camera_models[0].width / camera_models[0].matrix[0, 0]
    fit, inliers = cv2.estimateAffinePartial2D(b[usable], a[usable], None, cv2.RANSAC, tolerance)
    if fit is None or inliers.sum() < _MIN_MATCHES or not 0.5 < math.hypot(*fit[:, 0]) < 2:
        return None
    rows = np.flatnonzero(usable)[inliers.ravel() > 0]
    rows = rows[:: len(rows) // _KEPT_MATCHES + 1]
    matches = (pixels[0][rows], pixels[1][rows])
    image_shift, baseline = complex(*fit[:, 2]), complex(*move[:2])
    if abs(baseline) < _MIN_BASELINE:
        return Overlap(matches, None, None, abs(baseline))
    height = abs(baseline) / max(abs(image_shift), 1e-9)
    if not _HEIGHT_RANGE[0] < height < _HEIGHT_RANGE[1]:
        return None
    yaw = 90 - math.degrees(cmath.phase(baseline) - cmath.phase(image_shift))
    yaws = (yaw, yaw - math.degrees(math.atan2(fit[1, 0], fit[0, 0])))
    return Overlap(matches, yaws, (height, height * math.hypot(*fit[:, 0])), abs(baseline))


def estimate_yaw(pair: Overlap, index: int, tagged: float | None) -> float | None:
    """Return the yaw of one photo of a pair: the tagged one if the baseline is too short to
    contradict it."""
    if pair.yaws is None:
        return None
    tolerance = _YAW_TOLERANCE + math.degrees(math.atan2(_MAX_BASELINE_ERROR, pair.baseline))
    if tagged is not None and abs(math.remainder(tagged - pair.yaws[index], 360)) < tolerance:
        return tagged
    return pair.yaws[index]


def correct_yaw(tagged: float | None, estimates: Sequence[float]) -> float | None:
    """Keep the tagged yaw, which is more precise, unless every estimate disagrees."""
    if not estimates or (tagged is not None and any(is_near(tagged, yaw) for yaw in estimates)):
        return tagged
    if not is_near(estimates[0], estimates[-1]):
        return None
    mean = estimates[0] + math.remainder(estimates[-1] - estimates[0], 360) / 2
    return tagged + 180 if tagged is not None and is_near(tagged + 180, mean) else mean


def is_near(yaw: float, other: float) -> bool:
    return abs(math.remainder(yaw - other, 360)) < _YAW_TOLERANCE


def project_to_level_ground(
    pixels: Array, capture: CaptureMetadata, camera_model: CameraModel
) -> Array:
    """Return forward and left ground offsets, in units of the camera's height."""
    rays = replace(capture, yaw=90.0).get_attitude().apply(camera_model.compute_rays(pixels))
    fall = -rays[:, 2:]
    return np.asarray(rays[:, :2] / np.where(fall > 0.25, fall, np.nan), np.float32)
