"""The parts of a sighting: what one camera, peer or reviewer contributed in one flight."""

import math
from dataclasses import replace
from itertools import combinations

from uav_detector.core.classes import get_group
from uav_detector.sightings.sighting import Sighting
from uav_detector.sightings.times import (
    CONFIRMATION_SECONDS,
    SEPARATION_SECONDS,
    compute_time_gap,
    is_known_time,
)

METRES_PER_DEGREE = 111_320.0
MAX_RELATED_DISTANCE = 20.0  # metres
_MAX_MERGE_DISTANCE, _WALKING_SPEED, _MAX_WALK_SECONDS = 10.0, 1.5, 5.0
_MAX_TRACK_IDS, _MAX_OTHER_CROPS = 100, 5


def measure_distance(first: Sighting, second: Sighting) -> float:
    """Return metres, or infinity if their class groups or coordinate frames differ."""
    if get_group(first.class_name) != get_group(second.class_name):
        return math.inf
    if first.latitude is not None and second.latitude is not None:
        east = math.remainder((first.longitude or 0) - (second.longitude or 0), 360)
        east *= math.cos(math.radians(first.latitude))
        return METRES_PER_DEGREE * math.hypot(east, first.latitude - second.latitude)
    if first.latitude is None and second.latitude is None and first.position and second.position:
        return math.dist(first.position[:2], second.position[:2])
    return math.inf


def measure_match_distance(first: Sighting, second: Sighting) -> float:
    """Return the metres between two parts, or infinity if they cannot be one sighting."""
    if compute_time_gap(first, second) > SEPARATION_SECONDS or _is_candidate_beside(first, second):
        return math.inf
    radius = math.hypot(first.error_radius or 0, second.error_radius or 0)
    max_distance = min(0.75 * radius, _MAX_MERGE_DISTANCE)
    if first.moving or second.moving:
        gap = abs(first.last_time - second.last_time)
        max_distance = (max_distance + _WALKING_SPEED * gap) * (gap < _MAX_WALK_SECONDS)
    distance = measure_distance(first, second)
    return distance if distance < max_distance else math.inf


def _is_candidate_beside(first: Sighting, second: Sighting) -> bool:
    """Whether one camera saw a candidate and a tracked target at the same time. No candidate lies
    on a detected person, so they are two objects."""
    return (
        bool(first.track_ids) != bool(second.track_ids)
        and not (first.is_manual or second.is_manual)
        and not set(first.cameras).isdisjoint(second.cameras)
        and _are_within(first, second, 0)
    )


def are_related(first: Sighting, second: Sighting) -> bool:
    """Whether two sightings have overlapping error circles, and come from separate visits."""
    radii = (first.error_radius or 0) + (second.error_radius or 0)
    return measure_distance(first, second) < min(radii, MAX_RELATED_DISTANCE) and (
        compute_time_gap(first, second) > SEPARATION_SECONDS or not first.flights & second.flights
    )


def merge_parts(parts: list[Sighting]) -> Sighting:
    if len(parts) == 1:
        return parts[0]
    moving, best = any(part.moving for part in parts), max(parts, key=lambda part: part.best_score)
    latest = max(parts, key=lambda part: part.last_time)
    most_precise = latest if moving else min(parts, key=lambda part: part.error_radius or math.inf)
    cameras = list(dict.fromkeys(name for part in parts for name in part.cameras))
    distinct = _drop_repeated_parts(parts)
    return replace(
        best,
        first_time=min(part.first_time for part in parts),
        last_time=latest.last_time,
        frames=sum(part.frames for part in distinct),
        views=sum(part.views for part in distinct),
        track_ids=[track for part in parts for track in part.track_ids][-_MAX_TRACK_IDS:],
        position=latest.position,
        error_radius=most_precise.error_radius,
        latitude=most_precise.latitude,
        longitude=most_precise.longitude,
        moving=moving,
        confirmed=any(part.confirmed for part in parts)
        or any(_are_within(*pair, CONFIRMATION_SECONDS) for pair in combinations(distinct, 2)),
        cameras=cameras,
        other_crops=_select_other_crops(best, parts),
        peer_parts={name: counts for part in parts for name, counts in part.peer_parts.items()},
        is_manual=any(part.is_manual for part in parts),
    )


def _select_other_crops(best: Sighting, parts: list[Sighting]) -> list[bytes]:
    """A crop from each other camera and flight. The latest are kept, so that a reviewer sees the
    evidence that reopened a sighting."""
    crops, covered = list(best.other_crops), {(best.flight, name) for name in best.cameras}
    for part in parts:
        if keys := {(part.flight, name) for name in part.cameras} - covered:
            crops.append(part.crop)
            covered |= keys
    return list(dict.fromkeys(crops))[-_MAX_OTHER_CROPS:]


def _drop_repeated_parts(parts: list[Sighting]) -> list[Sighting]:
    """Parts from one camera at one time come from the same frames. Keep the largest of them."""
    distinct: list[Sighting] = []
    for part in sorted(parts, key=lambda part: -part.frames):
        if not any(
            part.cameras == kept.cameras and _are_within(part, kept, 0) for kept in distinct
        ):
            distinct.append(part)
    return distinct


def _are_within(first: Sighting, second: Sighting, seconds: float) -> bool:
    share_a_clock = first.flight == second.flight or is_known_time(first.first_time)
    return share_a_clock and compute_time_gap(first, second) <= seconds
