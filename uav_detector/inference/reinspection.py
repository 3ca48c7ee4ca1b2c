"""Detects people again in crops around proposals, which costs far less than another full pass."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.card import STRIDE
from uav_detector.core.classes import get_person_mask
from uav_detector.core.detections import Detections
from uav_detector.imaging.resizing import rescale_image
from uav_detector.inference.detector import Detector
from uav_detector.inference.nms import MAX_SUPPRESSED_SCORE

# Crops are packed into square mosaics, so that the network has one more input shape at most.
_CROP_SIDE, _CROPS_PER_SIDE = 4 * STRIDE, 4
_MOSAIC_SIDE = _CROP_SIDE * _CROPS_PER_SIDE
_MAX_BOX_LENGTH = _CROP_SIDE / 2  # a longer proposal is shrunk, to leave it some context
_MIN_MATCH_IOU, _SAME_PERSON_CONTAINMENT = 0.2, 0.7
# A score depends on the object's offset from the network's cell grid. Each pair is one offset.
_OFFSETS = np.array([(0, 0), (5, 3), (-6, 7), (-1, -6), (4, -3), (-7, 0), (6, -7), (3, 6)])
_SCREENING_SCORE, _SCREENING_MOSAIC_COUNT = 0.02, 2
_MAX_HIDDEN_PEOPLE = 2


class _Crop(NamedTuple):
    pixels: Array
    proposal: Array  # the box, in the frame's pixels
    origin: Array  # x and y of the crop's corner, in the frame's pixels
    factors: Array  # the frame's pixels per crop pixel, in x and y


def reinspect_weak_boxes(
    detector: Detector, image: Array, detections: Detections, scale: float
) -> Detections:
    """Add the people that the frames around a video sample would show.

    As the camera moves, a person's score varies with the offset from the cell grid, and may reach
    the confidence in only a few frames. So each weak person box is detected again at several
    offsets, at the `scale` that gave `detections`. The budget is the pixel count of that pass.
    """
    mosaic_count = max(round(image.shape[0] * image.shape[1] * (scale / _MOSAIC_SIDE) ** 2), 1)
    return _detect_at_offsets(detector, image, detections, scale, mosaic_count)


def reinspect_screened_boxes(
    detector: Detector, image: Array, detections: Detections, screening_detector: Detector
) -> Detections:
    """Add the people that shrinking `image` hid from `detector`. The fast `screening_detector`
    searches it at full resolution, and `detector` judges the best of those boxes."""
    screened = screening_detector.find(image, _SCREENING_SCORE, screening_detector.confidence)
    people = _select_people(screening_detector, screened)
    proposals = people.boxes[~_find_detected(detector, people.boxes, detections)]
    crops = _extract_crops(image, proposals, 1.0, _OFFSETS[:1])
    detections = _detect_in_crops(detector, image, detections, crops, _SCREENING_MOSAIC_COUNT)
    return _detect_at_offsets(detector, image, detections, 1.0, 1)


def is_scale_wrong(detector: Detector, shrunk: Detections, screened: Detections) -> bool:
    """Whether screening added several people with scores that clutter seldom reaches."""
    people = _select_people(detector, screened[screened.scores >= (1 + detector.confidence) / 2])
    return bool((~_find_detected(detector, people.boxes, shrunk)).sum() > _MAX_HIDDEN_PEOPLE)


def _count_people(detector: Detector, detections: Detections) -> int:
    return int((_select_people(detector, detections).scores >= detector.confidence).sum())


def _detect_at_offsets(
    detector: Detector, image: Array, detections: Detections, scale: float, mosaic_count: int
) -> Detections:
    people = _select_people(detector, detections)
    is_weak = (people.scores > MAX_SUPPRESSED_SCORE) & (people.scores < detector.confidence)
    proposals = people.boxes[is_weak & ~_find_detected(detector, people.boxes, detections)]
    crops = _extract_crops(image, proposals, scale, _OFFSETS)
    return _detect_in_crops(detector, image, detections, crops, mosaic_count)


def _extract_crops(image: Array, proposals: Array, scale: float, offsets: Array) -> Iterator[_Crop]:
    centres, lengths = geometry.compute_centres(proposals), geometry.compute_lengths(proposals)
    for proposal, centre, length in zip(proposals, centres, lengths.tolist(), strict=True):
        crop_scale = min(scale, _MAX_BOX_LENGTH / max(length, 1))
        radius = (_CROP_SIDE + STRIDE) / 2 / crop_scale
        start, stop = (centre - radius).clip(0).astype(int), (centre + radius).astype(int) + 1
        window = image[start[1] : stop[1], start[0] : stop[0]]
        scaled = rescale_image(window, crop_scale)
        factors, tone = np.divide(window.shape[1::-1], scaled.shape[1::-1]), cv2.mean(scaled)
        for corner in ((centre - start) / factors - _CROP_SIDE / 2).round() + offsets:
            shift, size = np.column_stack([np.eye(2), -corner]), (_CROP_SIDE, _CROP_SIDE)
            pixels = cv2.warpAffine(scaled, shift, size, flags=cv2.INTER_NEAREST, borderValue=tone)
            yield _Crop(pixels, proposal, start + corner * factors, factors)


def _detect_in_crops(
    detector: Detector,
    image: Array,
    detections: Detections,
    crops: Iterator[_Crop],
    mosaic_count: int,
) -> Detections:
    """A mosaic that adds a person does not count toward `mosaic_count`, so a crowd is completed."""
    while mosaic_count and (batch := list(islice(crops, _CROPS_PER_SIDE**2))):
        matches, person_count = (
            _detect_in_mosaic(detector, batch),
            _count_people(detector, detections),
        )
        matches = replace(matches, boxes=geometry.clip_boxes(matches.boxes, *image.shape[1::-1]))
        for row in range(len(matches)):
            detections = _merge_person(detector, detections, matches[np.array([row])])
        mosaic_count -= _count_people(detector, detections) == person_count
    return detections


def _detect_in_mosaic(detector: Detector, crops: list[_Crop]) -> Detections:
    """Return the people that match their crop's proposal, in the frame's pixels."""
    mosaic = np.zeros((_MOSAIC_SIDE, _MOSAIC_SIDE, *crops[0].pixels.shape[2:]), np.uint8)
    corners = np.indices((_CROPS_PER_SIDE,) * 2).reshape(2, -1).T * _CROP_SIDE
    for index, (left, top) in enumerate(corners):
        mosaic[top : top + _CROP_SIDE, left : left + _CROP_SIDE] = crops[index % len(crops)].pixels
    unscaled = detector.without_scaling(mosaic).create_silent_copy()
    min_score = min(MAX_SUPPRESSED_SCORE, detector.confidence)
    people = _select_people(detector, unscaled.find(mosaic, min_score, detector.confidence))
    cells = (geometry.compute_centres(people.boxes) // _CROP_SIDE).astype(int)
    indices = cells @ (_CROPS_PER_SIDE, 1)
    boxes, is_match = people.boxes.copy(), np.zeros(len(people), bool)
    for row, index in enumerate(indices.tolist()):
        _, proposal, origin, factors = crops[index % len(crops)]
        boxes[row] = ((boxes[row].reshape(2, 2) - corners[index]) * factors + origin).ravel()
        is_match[row] = geometry.compute_ious(boxes[[row]], proposal[None])[0, 0] > _MIN_MATCH_IOU
    return Detections(boxes, people.scores, people.class_ids)[is_match]


def _select_people(detector: Detector, detections: Detections) -> Detections:
    return detections[get_person_mask(detector.class_names)[detections.class_ids]]


def _find_detected(detector: Detector, boxes: Array, detections: Detections) -> Array:
    """Which of `boxes` show a person that reaches the confidence in `detections`."""
    is_detected = detections.scores >= detector.confidence
    return np.asarray((_match_people(detector, boxes, detections) & is_detected).any(1))


def _match_people(detector: Detector, boxes: Array, detections: Detections) -> Array:
    """(N, M): whether a box and a detection show one person."""
    is_same = geometry.compute_containment(boxes, detections.boxes) > _SAME_PERSON_CONTAINMENT
    return np.asarray(is_same & get_person_mask(detector.class_names)[detections.class_ids])


def _merge_person(detector: Detector, detections: Detections, person: Detections) -> Detections:
    """`person` replaces its matches if they are weaker, and none reaches the confidence."""
    is_match = _match_people(detector, person.boxes, detections)[0]
    if (detections.scores[is_match] >= min(person.scores[0], detector.confidence)).any():
        return detections
    merged = Detections.concatenate([detections[~is_match], person])
    return merged[np.argsort(-merged.scores, kind="stable")]
