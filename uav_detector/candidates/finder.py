"""From a frame and its network's boxes to a few ranked candidates."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from uav_detector.candidates.frame_candidates import FrameCandidates
from uav_detector.candidates.proposals import FrameEvidence, Proposals, build_proposals
from uav_detector.candidates.ranking import load_ranking_model
from uav_detector.candidates.settings import CandidateSettings
from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.frame import Frame
from uav_detector.geo.geolocator import Geolocator, GroundProjection
from uav_detector.geo.problems import NoPositionError
from uav_detector.geo.resolution import compute_world_rays
from uav_detector.inference.detector import Detector
from uav_detector.sightings.size_prior import MIN_PLAUSIBLE_LOG_ODDS, compute_size_log_odds

MIN_PROBABILITY = 0.002
_SAME_OBJECT_CONTAINMENT = 0.4
_MIN_COLOUR_MATCH = 0.3
_ROW_FIELDS = ("points", "covariances", "radii", "ranges_per_pixel", "rays", "planes")


class ScoredProposals(NamedTuple):
    proposals: Proposals
    log_odds: Array
    max_count: int  # of the candidates to select


def score_frame(
    frame: Frame,
    detector: Detector,
    image: Array,
    network_boxes: Detections,
    ground_resolution: float | None,
    settings: CandidateSettings,
) -> ScoredProposals:
    """`image` is `frame.image` as the detector prepared it."""
    evidence = FrameEvidence.from_detector(detector, image, network_boxes, ground_resolution)
    modality = frame.modality or evidence.modality
    return score_proposals(
        evidence._replace(modality=modality, raw_counts=frame.raw_counts), settings
    )


def score_proposals(evidence: FrameEvidence, settings: CandidateSettings) -> ScoredProposals:
    """The costly step. It has no state, so it can run beside the network on any thread."""
    proposals = build_proposals(evidence, settings.parsed_colour)
    if not len(proposals.boxes):
        return ScoredProposals(proposals, np.zeros(0), settings.candidates)
    model = load_ranking_model(evidence.modality)
    return ScoredProposals(
        proposals, model.compute_log_odds(proposals.features), settings.candidates
    )


def locate_candidates(
    scored: ScoredProposals,
    frame: Frame,
    ground_resolution: float | None,
    geolocator: Geolocator | None,
    projection: GroundProjection | None,
) -> FrameCandidates:
    """Select the frame's candidates with their sizes on the ground, and their positions."""
    centres = geometry.compute_centres(scored.proposals.boxes)
    if not len(centres):
        return FrameCandidates.empty()
    if geolocator and projection:
        with suppress(NoPositionError):
            located = geolocator.locate_more_pixels(projection, centres)
            return select_candidates(scored, located.ranges_per_pixel, located)
    capture, camera_model = frame.capture, frame.intrinsics
    # A known `ground_resolution` means that the metadata is complete and plausible.
    if ground_resolution and capture and capture.height and capture.height > 0 and camera_model:
        ranges = capture.height / -compute_world_rays(capture, camera_model, centres)[:, 2]
        return select_candidates(scored, ranges / camera_model.matrix[0, 0])
    return select_candidates(scored, np.nan)


def select_candidates(
    scored: ScoredProposals,
    metres_per_pixel: Array | float,
    projection: GroundProjection | None = None,
) -> FrameCandidates:
    """The best distinct objects: those of the target colour first, then by probability.
    `metres_per_pixel` is one value, or one for each proposal; NaN where it is unknown."""
    proposals, log_odds, count = scored
    sizes = proposals.lengths * metres_per_pixel
    size_log_odds = compute_size_log_odds(sizes)
    scores = expit(log_odds + size_log_odds).astype(np.float32)
    # A red car is not the subject.
    has_colour = (proposals.colour_matches >= _MIN_COLOUR_MATCH) & (
        size_log_odds > MIN_PLAUSIBLE_LOG_ODDS
    )
    is_distinct = (
        geometry.compute_containment(proposals.boxes, proposals.boxes) <= _SAME_OBJECT_CONTAINMENT
    )
    is_open, rows = has_colour | (scores >= MIN_PROBABILITY), list[int]()
    for row in np.lexsort((-scores, ~has_colour)).tolist():
        if is_open[row] and len(rows) < count:
            rows.append(row)
            is_open &= is_distinct[row]
    detections = Detections(proposals.boxes, scores, proposals.class_ids)
    indices = np.array(rows, np.int64)
    if projection:
        projection = replace(
            projection, **{name: getattr(projection, name)[indices] for name in _ROW_FIELDS}
        )
    return FrameCandidates(detections[indices], sizes[indices], has_colour[indices], projection)
