"""Tracks grouped by their position on the ground: one group for each object."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable
from itertools import islice

from uav_detector.candidates.tracks import Track
from uav_detector.sightings.grid import Grid

# Two crops of one rock cost a second of review, but a person merged into a rock is not seen.
_MIN_MERGE_DISTANCE, _MAX_MERGE_DISTANCE = 1.0, 4.0
_MAX_SIZE_DIFFERENCE = 2.0  # metres
_MAX_COMPARED_GROUPS = 8


class TrackGroups:
    """An id is never given to another object, even after its group has been removed."""

    def __init__(self, next_id: int = 1) -> None:
        self.next_id = next_id
        self.groups: dict[int, list[Track]] = {}
        self._grids: dict[Hashable, Grid[Track]] = defaultdict(lambda: Grid(_MAX_MERGE_DISTANCE, 1))

    def assign_track(self, track: Track, distinct: Collection[Track] = ()) -> None:
        """Join the nearest compatible group, unless it holds one of the `distinct` tracks.
        Otherwise start a group, under the track's former id if that is free."""
        candidate_id = self._find_group(track, distinct)
        if not candidate_id and track.candidate_id and track.candidate_id not in self.groups:
            candidate_id = track.candidate_id
        if not candidate_id:
            candidate_id, self.next_id = self.next_id, self.next_id + 1
        track.candidate_id = candidate_id
        self.insert_track(track)

    def insert_track(self, track: Track) -> None:
        self.groups.setdefault(track.candidate_id, []).append(track)
        self.index_track(track)

    def index_track(self, track: Track) -> None:
        if track.map_key is not None:
            self._grids[track.map_key].put(track, track.point.real, track.point.imag)

    def unindex_track(self, track: Track) -> None:
        if track.map_key is not None:
            self._grids[track.map_key].remove(track)

    def remove_track(self, track: Track) -> None:
        self.unindex_track(track)
        self.groups[track.candidate_id].remove(track)
        if not self.groups[track.candidate_id]:
            del self.groups[track.candidate_id]

    def _find_group(self, track: Track, distinct: Collection[Track]) -> int:
        if track.map_key is None:
            return 0
        nearby = self._grids[track.map_key].find_near(track.point.real, track.point.imag)
        candidate_ids = dict.fromkeys(
            other.candidate_id for other in nearby if _may_be_same_object(track, other)
        )
        for candidate_id in islice(candidate_ids, _MAX_COMPARED_GROUPS):
            members = self.groups[candidate_id]
            # Every member must be near, or a chain of tracks would join a whole shoreline.
            if not any(
                other in distinct
                or track.was_seen_with(other)
                or (
                    other.map_key == track.map_key
                    and abs(other.point - track.point) > 2 * _MAX_MERGE_DISTANCE
                )
                for other in members
            ):
                return candidate_id
        return 0


def _may_be_same_object(first: Track, second: Track) -> bool:
    assert first.location and second.location
    first_size, second_size = (track.best and track.best.size for track in (first, second))
    if first_size and second_size and abs(first_size - second_size) > _MAX_SIZE_DIFFERENCE:
        return False
    # Most of each error radius is common to both views.
    reach = 0.5 * math.hypot(first.location.error_radius, second.location.error_radius)
    return abs(first.point - second.point) < min(
        max(reach, _MIN_MERGE_DISTANCE), _MAX_MERGE_DISTANCE
    )
