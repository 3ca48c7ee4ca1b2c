"""The tracklets that show one target, and the sighting that is built from them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from uav_detector.geo.projection import compute_covariances, compute_radii_95
from uav_detector.geo.world import WorldFrame
from uav_detector.sightings.coverage import ViewIndex
from uav_detector.sightings.estimate import Trajectory
from uav_detector.sightings.sighting import Sighting
from uav_detector.sightings.times import CONFIRMATION_SECONDS
from uav_detector.sightings.tracklet import Tracklet

# Confirmed: detected in this fraction of the frames that showed its position, or in this many.
_MIN_DETECTION_RATIO, _CONFIRMING_FRAME_COUNT = 0.3, 10
INDEPENDENT_VIEW_SECONDS = 0.45  # two frames this far apart count as three


@dataclass(eq=False)
class Target:
    members: list[Tracklet] = field(default_factory=list)
    retired_frames: int = 0  # of members that were evicted during a long hover

    @property
    def first_time(self) -> float:
        return min(member.first_time for member in self.members)

    @property
    def last_time(self) -> float:
        return max(member.last_time for member in self.members)

    @property
    def founder(self) -> Tracklet | None:
        """The member with the oldest public id, which is the id of the sighting."""
        members = (member for member in self.members if member.public_id)
        return min(members, key=lambda member: member.public_id, default=None)

    @property
    def is_repeated(self) -> bool:
        """Whether 3 frames, or 2 independent ones, lie close together in time."""
        frame_count, first_time, last_time = 0, -math.inf, -math.inf
        for member in sorted(self.members, key=lambda member: member.first_time):
            if member.first_time - last_time > CONFIRMATION_SECONDS:
                frame_count, first_time = 0, member.first_time
            frame_count, last_time = frame_count + member.frames, max(last_time, member.last_time)
            if frame_count >= 3 or (
                frame_count == 2 and last_time - first_time > INDEPENDENT_VIEW_SECONDS
            ):
                return True
        return False

    def build_trajectory(self, without: Tracklet | None = None) -> Trajectory | None:
        paths = [path for member in self.members if member is not without and (path := member.path)]
        return Trajectory.concatenate(paths) if paths else None


class _Location(NamedTuple):
    position: list[float] | None = None
    error_radius: float | None = None
    degrees: Sequence[float | None] = (None, None)
    is_moving: bool = False
    view_count: int = 0  # the frames that showed its position


def build_sightings(targets: Mapping[int, Target], camera: str) -> dict[int, Sighting]:
    locations = dict(_locate_targets(targets))
    return {
        key: _build_sighting(key, target, camera, locations.get(key, _Location()))
        for key, target in targets.items()
    }


def _locate_targets(targets: Mapping[int, Target]) -> Iterator[tuple[int, _Location]]:
    """In one vectorized pass for each world frame. A target with no trajectory is omitted."""
    by_world: dict[tuple[WorldFrame, ViewIndex], dict[int, Trajectory]] = defaultdict(dict)
    for key, target in targets.items():
        if path := target.build_trajectory():
            last = next(member for member in reversed(target.members) if member.sightlines)
            by_world[last.sightlines[-1].view.calibration.world, last.views][key] = path
    for (world, views), paths in by_world.items():
        estimates = (path.latest for path in paths.values())
        _, points, effects, noise = map(np.array, zip(*estimates, strict=True))
        positions = (points + world.to_pose_frame).round(3).tolist()
        radii = compute_radii_95(compute_covariances(effects, noise)).tolist()
        degrees = world.to_geodetic(points).round(8).tolist() if world.is_geodetic else None
        view_counts = views.count_frames_showing(points).tolist()
        for row, (key, path) in enumerate(paths.items()):
            location = _Location(
                positions[row],
                round(radii[row], 2),
                degrees[row] if degrees else (None, None),
                path.moving,
                0 if path.moving else view_counts[row],
            )
            yield key, location


def _build_sighting(key: int, target: Target, camera: str, location: _Location) -> Sighting:
    members, votes = target.members, defaultdict[str, int](int)
    for member in members:
        for class_name, vote in member.votes.items():
            votes[class_name] += vote
    best = max(members, key=lambda member: member.best_score)
    frames = target.retired_frames + sum(member.frames for member in members)
    views = max(frames, location.view_count) if location.position else 0
    founder, (source, frame_number, box, metres) = target.founder or members[0], best.best_view
    return Sighting(
        id=key,
        class_name=max(votes, key=votes.__getitem__),
        best_score=round(best.best_score, 4),
        first_time=target.first_time,
        last_time=target.last_time,
        frames=frames,
        track_ids=list(dict.fromkeys(member.track_id for member in members)),
        position=location.position,
        error_radius=location.error_radius,
        latitude=location.degrees[0],
        longitude=location.degrees[1],
        moving=location.is_moving,
        crop=best.crop,
        confirmed=frames >= _CONFIRMING_FRAME_COUNT
        or (frames >= _MIN_DETECTION_RATIO * views and target.is_repeated),
        views=views,
        cameras=[camera],
        source=source or camera,
        frame=frame_number,
        box=[round(value, 1) for value in box],
        size=None if math.isnan(metres) else round(metres, 2),
        former_ids=sorted({member.public_id for member in members} - {0, key}),
        origin=founder.origin if source else camera + founder.origin,
    )
