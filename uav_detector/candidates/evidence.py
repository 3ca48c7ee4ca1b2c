"""The probability that an object is a person, from all of its tracks."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import expit, logit

from uav_detector.candidates.candidate import Candidate
from uav_detector.candidates.tracks import Track

# In log odds for each natural-log unit. Real clutter persists as people do, so these are small:
# they separate objects from flicker, and leave most of the ranking to the scores.
_FRAME_COUNT_WEIGHT, _HIT_RATIO_WEIGHT = 0.25, 0.5
_MAX_INDEPENDENT_FRAMES = 10
_PROMOTION_PROBABILITY, _PROMOTION_FRAME_COUNT = 0.6, 3


class Evidence(NamedTuple):
    score: float  # each camera's mean over its frames, combined as independent chances
    independent_frames: int
    hit_ratio: float  # frames over views, in the camera where that is highest
    frames: int
    views: int

    @property
    def probability(self) -> float:
        frame_count = min(self.independent_frames, _MAX_INDEPENDENT_FRAMES)
        log_odds = logit(min(max(self.score, 1e-6), 0.999))
        log_odds += _FRAME_COUNT_WEIGHT * math.log(frame_count)
        return float(expit(log_odds + _HIT_RATIO_WEIGHT * math.log(self.hit_ratio)))


def sum_evidence(tracks: Sequence[Track]) -> Evidence:
    """At least one track must have a best view. Misses count only within a camera, because the
    other one may be unable to see the object."""
    by_camera = defaultdict(list)
    for track in tracks:
        if track.best:
            by_camera[track.camera].append((track.score_sum, track.frames, track.views))
    miss_probability, hit_ratio, total_frames, total_views = 1.0, 0.0, 0, 0
    for rows in by_camera.values():
        score_sums, frames, views = zip(*rows, strict=True)
        view_count = max(*views, sum(frames))
        miss_probability *= 1 - sum(score_sums) / sum(frames)
        hit_ratio = max(hit_ratio, sum(frames) / view_count)
        total_frames, total_views = total_frames + sum(frames), total_views + view_count
    independent_frames = sum(track.independent_frames for track in tracks)
    return Evidence(1 - miss_probability, independent_frames, hit_ratio, total_frames, total_views)


def should_promote(tracks: Sequence[Track]) -> bool:
    """A rock is as persistent an anomaly as a person, so the network must have boxed it too."""
    if not any(track.has_network_box for track in tracks):
        return False
    evidence = sum_evidence(tracks)
    return (
        evidence.independent_frames >= _PROMOTION_FRAME_COUNT
        and evidence.probability >= _PROMOTION_PROBABILITY
    )


def build_candidate(candidate_id: int, tracks: Sequence[Track], promoted: bool) -> Candidate:
    evidence = sum_evidence(tracks)
    best = max((track.best for track in tracks if track.best), key=lambda view: view.score)
    location = min(
        (track.location for track in tracks if track.location),
        key=lambda location: (location.latitude is None, location.error_radius),
        default=None,
    )
    return Candidate(
        id=candidate_id,
        class_name=best.class_name,
        score=round(evidence.probability, 4),
        size=best.size,
        first_time=min(track.first_time for track in tracks),
        last_time=max(track.last_time for track in tracks),
        frames=evidence.frames,
        views=evidence.views,
        position=location.position if location else None,
        error_radius=location.error_radius if location else None,
        latitude=location.latitude if location else None,
        longitude=location.longitude if location else None,
        cameras=list(dict.fromkeys(track.camera for track in tracks)),
        source=best.source,
        frame=best.frame,
        box=best.box,
        crop=best.crop,
        promoted=promoted,
        has_target_colour=any(track.has_target_colour for track in tracks),
    )
