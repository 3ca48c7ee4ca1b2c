"""One frame's boxes from every source, with the features that rank them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import logit

from uav_detector.candidates import anomalies
from uav_detector.candidates.features import (
    BoxSampler,
    Features,
    measure_colour_features,
    measure_thermal_features,
)
from uav_detector.candidates.frame_candidates import COLOUR_ANOMALY, THERMAL_ANOMALY, WEAK_PERSON
from uav_detector.candidates.target_colour import TargetColour
from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array, Floats, Integers
from uav_detector.core.classes import get_person_mask
from uav_detector.core.detections import Detections
from uav_detector.core.modality import Modality
from uav_detector.imaging.conversion import convert_channels
from uav_detector.imaging.resizing import rescale_image
from uav_detector.inference.detector import Detector

MIN_NETWORK_SCORE = 0.02
_NETWORK_BOX_COUNT, _BLOB_COUNT, _COOL_BLOB_COUNT = 24, 10, 4
# The working image's scale, relative to the network's. It bounds the cost to a share of that one's.
_RELATIVE_SCALES = {"infrared": 1 / 2, "visible": 1 / 3}
_FINEST_RESOLUTION = 0.08  # metres per working pixel
_MIN_WORKING_SIDE = 320
_MIN_THERMAL_PEAK, _MIN_COLOUR_PEAK, _MIN_MATCH_PEAK = 1.5, 4.0, 0.15
# A blob is the hottest or most colourful part of a body, so its box is enlarged.
_BOX_GAIN, _BOX_MARGIN = 1.4, 4.0
_MATCH_IOU = 0.2
_MIN_PERSON_SCORE = 0.5  # an anomaly whose `person_score` feature is higher has the class `person`


class FrameEvidence(NamedTuple):
    """The input to `build_proposals`."""

    modality: Modality
    image: Array  # uint8, white-hot
    scale: float  # at which the network saw `image`
    network_boxes: Detections  # at least down to MIN_NETWORK_SCORE, by falling score
    class_names: Sequence[str]
    confidence: float  # the user's threshold
    card_confidence: float  # the threshold for a fixed false alarm rate
    ground_resolution: float | None = None
    raw_counts: Array | None = None  # of any size, with the field of view of `image`
    black_hot: bool = False  # the polarity of `raw_counts`

    @staticmethod
    def from_detector(
        detector: Detector,
        image: Array,
        network_boxes: Detections,
        ground_resolution: float | None = None,
    ) -> "FrameEvidence":
        """With the modality that the model takes, and no raw counts."""
        return FrameEvidence(
            "infrared" if detector.card.channels == 1 else "visible",
            image,
            detector.get_working_scale(image, ground_resolution),
            network_boxes,
            detector.class_names,
            detector.confidence,
            detector.card.confidence,
            ground_resolution,
            black_hot=detector.black_hot,
        )


class Proposals(NamedTuple):
    boxes: Floats  # in the frame's pixels
    lengths: Array  # the long side of the object in each box, in the frame's pixels
    class_ids: Integers  # indices into CANDIDATE_CLASSES
    features: Features
    colour_matches: Array  # from 0 to 1; all 0 without a target colour


def build_proposals(evidence: FrameEvidence, target_colour: TargetColour | None) -> Proposals:
    """Weak person boxes and anomalies, except those that a detection already explains."""
    working = _build_working_image(evidence)
    factors = np.divide(evidence.image.shape[1::-1] * 2, working.shape[1::-1] * 2)
    match_map = None
    maps: anomalies.ThermalMaps | anomalies.ColourMaps
    if evidence.modality == "infrared":
        class_id, maps = THERMAL_ANOMALY, anomalies.compute_thermal_maps(working)
        blobs = _find_thermal_blobs(maps)
    else:
        class_id, maps = COLOUR_ANOMALY, anomalies.compute_colour_maps(working)
        blobs = [anomalies.find_blobs(maps.saliency, _BLOB_COUNT, _MIN_COLOUR_PEAK)]
        if target_colour:
            match_map = anomalies.compute_match_map(target_colour.match_pixels(working))
            blobs.append(anomalies.find_blobs(match_map, _BLOB_COUNT, _MIN_MATCH_PEAK))

    network = evidence.network_boxes
    network = network[network.scores >= min(MIN_NETWORK_SCORE, evidence.confidence)]
    is_person = get_person_mask(evidence.class_names)[network.class_ids]
    weak = network[is_person & (network.scores < evidence.confidence)].boxes
    weak, extents = weak[:_NETWORK_BOX_COUNT], np.concatenate(blobs)
    boxes = np.concatenate([weak, _enlarge_boxes(extents) * factors])
    boxes = geometry.clip_boxes(boxes, *evidence.image.shape[1::-1])
    lengths = geometry.compute_lengths(np.concatenate([weak, extents * factors]))
    class_ids = np.repeat([WEAK_PERSON, class_id], [len(weak), len(extents)])
    is_kept = ~_find_explained(boxes, class_ids, network, is_person, evidence.confidence)
    boxes, lengths, class_ids = boxes[is_kept], lengths[is_kept], class_ids[is_kept]
    if not len(boxes):
        return Proposals(boxes, lengths, class_ids, {}, np.zeros(0))

    sampler = BoxSampler(boxes / factors)
    features = _measure_network_features(boxes, network, is_person, evidence.card_confidence)
    features["is_network_box"] = class_ids == WEAK_PERSON
    class_ids = np.where(features["person_score"] > _MIN_PERSON_SCORE, WEAK_PERSON, class_ids)
    if isinstance(maps, anomalies.ThermalMaps):
        features |= measure_thermal_features(maps, sampler)
    else:
        features |= measure_colour_features(maps, sampler)
    matches = np.zeros(len(boxes)) if match_map is None else sampler.sample_inside(match_map).max(1)
    return Proposals(boxes, lengths, class_ids, features, (matches / 0.5).clip(0, 1))


def _find_thermal_blobs(maps: anomalies.ThermalMaps) -> list[Floats]:
    warm, cool = (
        anomalies.find_blobs(side.saliency, count, _MIN_THERMAL_PEAK, side.contrast)
        for side, count in ((maps.warm, _BLOB_COUNT), (maps.cool, _COOL_BLOB_COUNT))
    )
    if len(cool):
        # The ground around a warm object is cool by contrast, and would take that object's score.
        sampler = BoxSampler(_enlarge_boxes(cool))
        warm_peaks, cool_peaks = (
            sampler.sample_inside(side.saliency).max(1) for side in (maps.warm, maps.cool)
        )
        cool = cool[cool_peaks > warm_peaks]
    return [warm, cool]


def _build_working_image(evidence: FrameEvidence) -> Array:
    image, long_side = evidence.image, max(evidence.image.shape[:2])
    scale = max(evidence.scale * _RELATIVE_SCALES[evidence.modality], _MIN_WORKING_SIDE / long_side)
    if evidence.ground_resolution:
        scale = min(scale, evidence.ground_resolution / _FINEST_RESOLUTION)
    scale = min(scale, 1)
    if evidence.modality == "visible":
        return convert_channels(rescale_image(image, scale), 3)
    if evidence.raw_counts is None:
        return convert_channels(rescale_image(image, scale), 1)
    counts = evidence.raw_counts.astype(np.float32)
    if not (is_finite := np.isfinite(counts)).all():
        counts[~is_finite] = np.median(counts[is_finite]) if is_finite.any() else 0
    filtered = cv2.medianBlur(counts, 3)  # removes stuck pixels
    counts = rescale_image(filtered, min(scale * long_side / max(counts.shape), 1))
    return -counts if evidence.black_hot else counts


def _enlarge_boxes(boxes: Array) -> Array:
    centres = geometry.compute_centres(boxes)
    halves = (geometry.compute_sizes(boxes) * _BOX_GAIN + _BOX_MARGIN) / 2
    return np.concatenate([centres - halves, centres + halves], 1)


def _find_explained(
    boxes: Array, class_ids: Array, network: Detections, is_person: Array, confidence: float
) -> Array:
    """Which boxes overlap a detected person, or are an anomaly on a larger detected object."""
    is_detected = network.scores >= confidence
    detected = network.boxes[is_detected]
    is_part = geometry.compute_areas(detected) > 2 * geometry.compute_areas(boxes)[:, None]
    can_explain = is_person[is_detected] | (is_part & (class_ids != WEAK_PERSON)[:, None])
    return np.asarray(((geometry.compute_containment(boxes, detected) > 0.5) & can_explain).any(1))


def _measure_network_features(
    boxes: Array, network: Detections, is_person: Array, card_confidence: float
) -> Features:
    """Scores are log odds relative to the card's confidence, which every model has at the same
    false alarm rate. So the features mean the same for any network."""
    scores = network.scores * (geometry.compute_ious(boxes, network.boxes) > _MATCH_IOU)
    person, other = (scores[:, mask].max(1, initial=0) for mask in (is_person, ~is_person))
    threshold = logit(np.clip(card_confidence, 0.1, 0.9))
    floor = logit(MIN_NETWORK_SCORE)
    person_odds, other_odds = (
        logit(values.clip(MIN_NETWORK_SCORE, 0.99)) for values in (person, other)
    )
    stronger_counts = (network.scores[is_person] > person[:, None]).sum(1)
    return {
        "has_person_box": person > 0,
        "person_score": (person_odds - floor) / (threshold - floor),
        "person_rank": np.log1p(stronger_counts) * (person > 0),
        "other_score": (other_odds - floor) / (threshold - floor),
    }
