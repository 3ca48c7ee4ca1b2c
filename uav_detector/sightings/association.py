"""One camera's tracklets, joined on the ground into one sighting for each target."""

import math
from collections import deque
from collections.abc import Iterable
from itertools import count, islice

from uav_detector.geo.views import Calibration
from uav_detector.sightings.coverage import ViewIndex
from uav_detector.sightings.evidence import compute_match_log_odds
from uav_detector.sightings.grid import Grid
from uav_detector.sightings.observation import ObservedFrame
from uav_detector.sightings.sighting import SightingEvents
from uav_detector.sightings.target import INDEPENDENT_VIEW_SECONDS, Target, build_sightings
from uav_detector.sightings.times import SEPARATION_SECONDS, compute_time_gap
from uav_detector.sightings.tracklet import Tracklet, record_contacts

_SEARCH_METRES, _MAX_CANDIDATES = 80.0, 4
_ASSIGN_AT_FRAMES = (1, 3, 10)
_REPORT_EVERY_SECONDS = 5.0
_MAX_TARGETS, _MAX_MEMBERS = 20_000, 30
_REVISIONS_PER_FRAME = 3


class Associator:
    """Targets have internal keys. The id in an event belongs to the tracklet that it was allocated
    for, and follows that tracklet through every reassignment."""

    def __init__(self, camera: str) -> None:
        self._camera, self._frame, self._stamp = camera, 0, math.nan
        self._target_keys, self._public_ids = count(1), count(1)
        self._published: dict[int, int] = {}  # public ids, by target key
        self._open: dict[int, Tracklet] = {}  # by track id
        self._targets: dict[int, Target] = {}  # the least recently changed first
        self._grid, self._views = Grid[int](_SEARCH_METRES), ViewIndex()
        self._calibration: Calibration | None = None
        self._revision_count = 0  # entries of `calibration.revisions` already consumed
        self._to_revise: deque[Tracklet] = deque()
        self._changed: set[int] = set()

    def update(self, frame: ObservedFrame) -> SightingEvents:
        if abs(frame.stamp - self._stamp) > SEPARATION_SECONDS:
            self._reassign_tracklets(self._end_tracks(set()))
            self._views = ViewIndex()  # an earlier visit's frames are not misses of this one
        self._frame, self._stamp = self._frame + 1, frame.stamp
        if frame.projection:
            self._views.add(frame.projection)
            if (calibration := frame.projection.view.calibration) is not self._calibration:
                self._calibration, self._revision_count = calibration, 0
        # Where tracking is unreliable, end the tracks and associate by ground position.
        unlinked = frame.projection is not None and not frame.linked
        ended = self._end_tracks(set() if unlinked else frame.live_ids)
        observed = self._add_observations(frame)
        due = _select_due_tracklets(observed, frame.stamp)
        revised = self._pop_revisions(_REVISIONS_PER_FRAME)
        Tracklet.update_trajectories([*ended, *due, *revised])
        self._reassign_tracklets(ended)
        for tracklet in due:
            self._assign_tracklet(tracklet)
        self._reassign_tracklets(revised)
        return self._collect_events()

    def close(self, revisions: float = math.inf) -> SightingEvents:
        """End every track, and reassign up to `revisions` earlier tracklets."""
        self._reassign_tracklets(self._end_tracks(set()))
        if math.isinf(revisions):
            if self._calibration and self._calibration.is_adjusted:
                self._reassign_all()
            self._pop_revisions(math.inf)
            self._to_revise = deque(self._list_tracklets_since(-math.inf) * 2)
        self._reassign_tracklets(self._pop_revisions(revisions))
        return self._collect_events()

    def get_target_ids(self, track_ids: Iterable[int]) -> list[int]:
        """Return the id of each open track's target, or 0 if it has none."""
        return [
            self._published.get(tracklet.target_key, 0) if tracklet else 0
            for tracklet in map(self._open.get, track_ids)
        ]

    def _end_tracks(self, live_ids: set[int]) -> list[Tracklet]:
        """Close the tracklets that are not in `live_ids`, and return them."""
        return [self._open.pop(key) for key in [key for key in self._open if key not in live_ids]]

    def _add_observations(self, frame: ObservedFrame) -> list[Tracklet]:
        """Return the tracklet of each detection."""
        tracklets = [
            self._open.get(track_id)
            or self._open.setdefault(track_id, Tracklet(frame, row, self._frame, self._views))
            for row, track_id in enumerate(frame.track_ids.tolist())
        ]
        if tracklets:
            Tracklet.add_observations(tracklets, frame, self._frame)
            record_contacts(tracklets, frame.detections.boxes)
        return tracklets

    def _reassign_tracklets(self, tracklets: list[Tracklet]) -> None:
        """An evicted tracklet is skipped, because its target has already counted its frames."""
        Tracklet.update_trajectories(tracklets)
        for tracklet in tracklets:
            if tracklet.target_key in self._targets:
                self._assign_tracklet(tracklet)

    def _reassign_all(self) -> None:
        """Reassign from scratch after every position has changed. Incremental reassignment cannot
        undo two swapped tracklets."""
        tracklets = self._list_tracklets_since(-math.inf)
        for key in list(self._targets):
            self._targets[key].members.clear()
            self._mark_changed(key)
        for tracklet in tracklets:
            tracklet.target_key = 0
            self._assign_tracklet(tracklet)

    def _pop_revisions(self, limit: float) -> list[Tracklet]:
        """Return tracklets whose positions have changed. `limit` bounds the latency of a frame."""
        calibration = self._calibration
        if calibration and (revisions := calibration.revisions[self._revision_count :]):
            due = [*self._list_tracklets_since(min(revisions)), *self._to_revise]
            self._to_revise = deque(dict.fromkeys(due))
            self._revision_count += len(revisions)
        return [self._to_revise.popleft() for _ in range(int(min(limit, len(self._to_revise))))]

    def _list_tracklets_since(self, stamp: float) -> list[Tracklet]:
        tracklets: list[Tracklet] = []
        for target in reversed(self._targets.values()):
            tracklets += (member for member in target.members if member.last_time >= stamp)
        return sorted(tracklets, key=lambda tracklet: tracklet.first_frame)

    def _assign_tracklet(self, tracklet: Tracklet) -> None:
        """Assign the tracklet to its most likely target, or to a new one."""
        old = tracklet.target_key
        best, is_only_member = (
            self._find_best_target(tracklet),
            old and len(self._targets[old].members) == 1,
        )
        if not best and not is_only_member:
            self._targets[best := next(self._target_keys)] = Target()
        if best and best != old:
            if old:
                self._targets[old].members.remove(tracklet)
            self._add_member(tracklet, best)
        for key in {old, tracklet.target_key} - {0}:
            self._mark_changed(key)

    def _find_best_target(self, tracklet: Tracklet) -> int:
        path = tracklet.path
        if path is None:
            return 0
        targets, nearby = self._targets, self._grid.find_near(*path.mean.point[:2].tolist())
        compatible = (
            key
            for key in nearby
            if any(map(tracklet.is_like, targets[key].members[:3]))
            and compute_time_gap(tracklet, targets[key]) <= SEPARATION_SECONDS
        )
        best, best_odds = 0, 0.0
        for key in dict.fromkeys([tracklet.target_key, *islice(compatible, _MAX_CANDIDATES + 1)]):
            if (target := targets.get(key)) is None:
                continue
            others = [member for member in target.members if member is not tracklet]
            # In a crowd, this rejects most candidates before their trajectories are computed.
            if not others or any(map(tracklet.was_seen_apart_from, others)):
                continue
            trajectory = target.build_trajectory(without=tracklet)
            if (
                trajectory
                and (odds := compute_match_log_odds(tracklet, others, trajectory)) > best_odds
            ):
                best, best_odds = key, odds
        return best

    def _add_member(self, tracklet: Tracklet, key: int) -> None:
        target, tracklet.target_key = self._targets[key], key
        target.members.append(tracklet)
        target.members.sort(key=lambda member: member.first_frame)
        if len(target.members) > _MAX_MEMBERS:
            live = {*self._open.values(), tracklet, target.founder or tracklet}
            evictable = [member for member in target.members[1:-1] if member not in live]
            if weakest := min(evictable, key=lambda member: member.best_score, default=None):
                target.members.remove(weakest)
                target.retired_frames, weakest.target_key = (
                    target.retired_frames + weakest.frames,
                    0,
                )

    def _mark_changed(self, key: int) -> None:
        self._changed.add(key)
        target = self._targets.pop(key)
        self._grid.remove(key)
        if target.members:
            self._targets[key] = target
        if path := target.build_trajectory():
            self._grid.put(key, *path.latest.point[:2].tolist())

    def _collect_events(self) -> SightingEvents:
        events: SightingEvents = {}
        targets = {}
        for key in sorted(self._changed):
            if key in self._published:
                events[self._published.pop(key)] = None
            if target := self._targets.get(key):
                founder = target.founder or target.members[0]
                founder.public_id = founder.public_id or next(self._public_ids)
                self._published[key], targets[founder.public_id] = founder.public_id, target
        events = dict(sorted((events | build_sightings(targets, self._camera)).items()))
        self._changed.clear()
        if len(self._targets) > _MAX_TARGETS:
            live = {tracklet.target_key for tracklet in self._open.values()}
            self._grid.remove(oldest := next(key for key in self._targets if key not in live))
            del self._targets[oldest], self._published[oldest]
        return events


def _select_due_tracklets(tracklets: Iterable[Tracklet], stamp: float) -> list[Tracklet]:
    """Return those to assign on this frame, and restart their intervals."""
    due = [
        tracklet
        for tracklet in tracklets
        if tracklet.frames in _ASSIGN_AT_FRAMES
        or (elapsed := abs(stamp - tracklet.assignment_time)) >= _REPORT_EVERY_SECONDS
        or (tracklet.frames == 2 and elapsed > INDEPENDENT_VIEW_SECONDS)
    ]
    for tracklet in due:
        tracklet.assignment_time = stamp
    return due
