"""One list for an incident, from every camera and flight, and from before a restart."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from uav_detector.sightings.association import Associator
from uav_detector.sightings.grid import Grid
from uav_detector.sightings.observation import ObservedFrame
from uav_detector.sightings.parts import (
    MAX_RELATED_DISTANCE,
    METRES_PER_DEGREE,
    are_related,
    measure_match_distance,
    merge_parts,
)
from uav_detector.sightings.sighting import Sighting, SightingEvents
from uav_detector.sightings.times import SEPARATION_SECONDS

_STORED = "\0stored"  # the prefix of the source names of parts that no source updates
_PartKey = tuple[str, int]  # a source, and its local id


class SightingStore:
    """Merges sightings across sources. Sightings from one source are never merged.

    An id belongs to the part that it was allocated for, which is the first of its sighting. If two
    sightings merge, the older id remains and the other is withdrawn. A withdrawn id returns only
    with its own part. Two sightings of `earlier` are never merged.
    """

    def __init__(
        self,
        first_id: int = 1,
        earlier: Iterable[Sighting] = (),
        allocate_id: Callable[[], int] | None = None,
        flight: int = 0,
    ) -> None:
        """`allocate_id` replaces counting from `first_id`, for ids that processes share. With a
        `flight` number, a part replaces the part of `earlier` that has the same `origin`."""
        self._allocate_id = allocate_id or itertools.count(first_id).__next__
        self._flight = flight
        self._cameras: dict[str, Associator] = {}
        self._sources: set[str] = set()
        self._ids: dict[_PartKey, int] = {}  # the sighting that each part is in
        self._allocated_ids: dict[_PartKey, int] = {}
        self._parts: dict[int, dict[str, Sighting]] = {}  # by id, and then by source
        self._stored_parts: dict[str, tuple[int, str]] = {}  # the id and source, by origin
        self._related_ids: dict[int, set[int]] = defaultdict(set)
        self._grid = Grid[int](2 * MAX_RELATED_DISTANCE)
        self._grid_origin: tuple[float, float] | None = None
        self._first_time, self._last_time = math.inf, -math.inf
        self._earlier = {sighting.id: sighting for sighting in earlier}
        self.sightings = self._earlier.copy()
        for sighting in self._earlier.values():
            self._restore_sighting(sighting)

    def update(self, camera: str, frame: ObservedFrame) -> SightingEvents:
        if camera not in self._cameras:
            self._cameras[camera] = Associator(camera)
        return self.merge(camera, self._cameras[camera].update(frame))

    def close(self, camera: str, revisions: float = math.inf) -> SightingEvents:
        """End a camera's tracks, as at the end of a flight."""
        associator = self._cameras.get(camera)
        return self.merge(camera, associator.close(revisions)) if associator else {}

    def merge(self, source: str, events: SightingEvents) -> SightingEvents:
        """Merge one source's events, given in its local ids. Return events in the store's ids."""
        if not events:
            return {}
        self._sources.add(source)
        changed: set[int] = set()
        for local_id in (local_id for local_id, part in events.items() if part is None):
            # In a result, only a camera withdraws a stored part, by merging it into another.
            is_stored = self._flight and self._ids.get((source, local_id)) in self._earlier
            if source in self._cameras or not is_stored:
                changed |= self._remove_part(source, local_id)
        for local_id, part in events.items():
            if part:
                changed |= self._update_part(source, self._stamp_part(source, local_id, part))
        return self._rebuild_sightings(changed)

    def add_separate_sighting(self, sighting: Sighting) -> tuple[int, SightingEvents]:
        """Add a sighting without merging it. Return its id, and the events."""
        sighting_id = self._allocate_id()
        self._parts[sighting_id] = {_STORED: sighting}
        return sighting_id, self._rebuild_sightings({sighting_id})

    def restore_part(self, source: str, local_id: int, part: Sighting) -> None:
        """Put a source's part back under `part.id`, where that source's next event replaces it."""
        self._sources.add(source)
        self._insert_part(part.id, source, replace(part, id=local_id, former_ids=[]))
        merged = merge_parts(list(self._parts[part.id].values()))
        self._earlier[part.id] = replace(self._earlier.get(part.id, part), frames=merged.frames)
        self._rebuild_sightings({part.id})

    def get_sighting_id(self, source: str, local_id: int) -> int:
        """Return the id of the sighting that holds a source's part, or 0."""
        return self._ids.get((source, local_id), 0)

    def get_sighting_ids(self, camera: str, track_ids: Iterable[int]) -> list[int]:
        """Return the sighting id of each open track, or 0 if it has none."""
        local_ids = self._cameras[camera].get_target_ids(track_ids)
        return [self._ids.get((camera, local_id), 0) for local_id in local_ids]

    def _restore_sighting(self, sighting: Sighting) -> None:
        self._sources.add(_STORED)
        self._parts[sighting.id] = {}
        for index, part in enumerate(sighting.parts or [sighting]):
            self._parts[sighting.id][source := f"{_STORED}{index}"] = part
            if part.origin:
                self._stored_parts[part.origin] = (sighting.id, source)
        self._related_ids[sighting.id] = set(sighting.related_ids)
        self._index_sighting(sighting)

    def _stamp_part(self, source: str, local_id: int, part: Sighting) -> Sighting:
        origin = ""
        if self._flight:
            is_camera = source in self._cameras
            origin = f"{self._flight}:{part.origin}" if is_camera else f"{source}:{local_id}"
        flight = self._flight and (part.flight or self._flight)
        return part.replace_fields(id=local_id, flight=flight, origin=origin)

    def _update_part(self, source: str, part: Sighting) -> set[int]:
        """Return the ids of the sightings that may have changed."""
        self._replace_stored_part(source, part)
        sighting_id = self.get_sighting_id(source, part.id)
        if not sighting_id:
            return {self._assign_part(source, part)}
        parts = self._parts[sighting_id]
        parts[source] = part
        if len(parts) == 1:
            return {sighting_id, self._merge_with_match(sighting_id, source, part)} - {0}
        changed = {sighting_id}
        for other_source, other in list(parts.items())[1:]:
            others = (value for name, value in parts.items() if name != other_source)
            if not other_source.startswith(_STORED) and all(
                math.isinf(measure_match_distance(other, value)) for value in others
            ):
                self._remove_part(other_source, other.id)
                changed.add(self._assign_part(other_source, other))
        return changed

    def _replace_stored_part(self, source: str, part: Sighting) -> None:
        """A resumed flight repeats its parts, which return to the ids that they had."""
        sighting_id, stored_source = self._stored_parts.pop(part.origin, (0, ""))
        if sighting_id and source not in (parts := self._parts[sighting_id]):
            if stored_source == next(iter(parts)):
                self._allocated_ids[source, part.id] = sighting_id
            self._ids[source, part.id] = sighting_id
            self._parts[sighting_id] = {
                source if name == stored_source else name: value for name, value in parts.items()
            }

    def _assign_part(self, source: str, part: Sighting) -> int:
        """Insert a part that is in no sighting, and return its sighting's id."""
        allocated_id = self._allocated_ids.get((source, part.id), 0)
        is_free = allocated_id and not self._parts.get(allocated_id)
        sighting_id = (
            0 if is_free and allocated_id in self._earlier else self._find_match(source, part)
        )
        if not sighting_id:
            sighting_id = allocated_id if is_free else self._allocate_id()
            self._allocated_ids[source, part.id] = sighting_id
        self._insert_part(sighting_id, source, part)
        return sighting_id

    def _merge_with_match(self, sighting_id: int, source: str, part: Sighting) -> int:
        """Merge a sighting of one part with its match. Return the id of the match, or 0."""
        match_id = self._find_match(source, part)
        older_id, newer_id = sorted((sighting_id, match_id))
        if not match_id or newer_id in self._earlier:
            return 0
        for moved_source, moved in list(self._parts[newer_id].items()):
            self._remove_part(moved_source, moved.id)
            self._insert_part(older_id, moved_source, moved)
        return match_id

    def _insert_part(self, sighting_id: int, source: str, part: Sighting) -> None:
        self._ids[source, part.id] = sighting_id
        self._parts.setdefault(sighting_id, {})[source] = part

    def _remove_part(self, source: str, local_id: int) -> set[int]:
        if not (sighting_id := self._ids.pop((source, local_id), 0)):
            return set()
        del self._parts[sighting_id][source]
        return {sighting_id}

    def _find_match(self, source: str, part: Sighting) -> int:
        if self._sources == {source}:
            return 0
        distances = (
            (measure_match_distance(part, other), sighting_id)
            for sighting_id in self._find_near(part)
            if source not in self._parts[sighting_id]
            for other in self._parts[sighting_id].values()
        )
        distance, sighting_id = min(distances, default=(math.inf, 0))
        return sighting_id if math.isfinite(distance) else 0

    def _find_near(self, sighting: Sighting) -> Iterator[int]:
        position = self._get_grid_position(sighting)
        return self._grid.find_near(*position) if position else iter(())

    def _get_grid_position(self, sighting: Sighting) -> tuple[float, float] | None:
        """In metres, on a projection that is accurate near the first sighting."""
        if sighting.latitude is None or sighting.longitude is None:
            return (sighting.position[0], sighting.position[1]) if sighting.position else None
        self._grid_origin = self._grid_origin or (sighting.latitude, sighting.longitude)
        latitude, longitude = self._grid_origin
        east = math.remainder(sighting.longitude - longitude, 360)
        east *= math.cos(math.radians(latitude))
        return east * METRES_PER_DEGREE, sighting.latitude * METRES_PER_DEGREE

    def _index_sighting(self, sighting: Sighting) -> None:
        self._first_time = min(self._first_time, sighting.first_time)
        self._last_time = max(self._last_time, sighting.last_time)
        # A stored x and y may be in a frame that has since been reset.
        is_stored = any(source.startswith(_STORED) for source in self._parts[sighting.id])
        position = self._get_grid_position(sighting)
        if position and (sighting.latitude is not None or not is_stored):
            self._grid.put(sighting.id, *position)

    def _rebuild_sightings(self, changed: set[int]) -> SightingEvents:
        previous = {sighting_id: self.sightings.get(sighting_id) for sighting_id in changed}
        for sighting_id in changed:
            self._grid.remove(sighting_id)
            if parts := list(self._parts[sighting_id].values()):
                self.sightings[sighting_id] = merge_parts(parts).replace_fields(
                    id=sighting_id,
                    parts=parts if self._flight and len(parts) > 1 else [],
                )
                self._index_sighting(self.sightings[sighting_id])
            else:
                del self._parts[sighting_id]
                self.sightings.pop(sighting_id, None)
        for neighbour_id in set().union(*map(self._update_related_ids, changed)):
            previous.setdefault(neighbour_id, self.sightings.get(neighbour_id))
        events: SightingEvents = {}
        for sighting_id, before in sorted(previous.items()):
            if sighting_id in self.sightings:
                self._update_references(sighting_id, before)
            if self.sightings.get(sighting_id) != before:
                events[sighting_id] = self.sightings.get(sighting_id)
        return events

    def _update_related_ids(self, sighting_id: int) -> set[int]:
        """Return the other sightings whose related ids changed."""
        if not self._earlier and self._last_time - self._first_time <= SEPARATION_SECONDS:
            return set()
        related_ids = set()
        if sighting := self.sightings.get(sighting_id):
            nearby = (self.sightings[other_id] for other_id in self._find_near(sighting))
            related_ids = {other.id for other in nearby if are_related(sighting, other)}
        toggled_ids = related_ids ^ self._related_ids[sighting_id]
        self._related_ids[sighting_id] = related_ids
        for other_id in toggled_ids:
            other_ids = self._related_ids[other_id]
            (other_ids.add if other_id in related_ids else other_ids.discard)(sighting_id)
        return toggled_ids

    def _update_references(self, sighting_id: int, before: Sighting | None) -> None:
        """Set `former_ids`, `related_ids` and `revision`."""
        sighting, earlier = self.sightings[sighting_id], self._earlier.get(sighting_id)
        related_ids = self._related_ids.get(sighting_id, set())
        former_ids = {
            self._allocated_ids.get((source, local_id), sighting_id)
            for source, part in self._parts[sighting_id].items()
            for local_id in (part.id, *part.former_ids)
        }
        revision = len(related_ids)
        if earlier:
            former_ids.update(earlier.former_ids)
            revision = earlier.revision + len(related_ids.difference(earlier.related_ids))
            revision += sighting.frames > earlier.frames
        self.sightings[sighting_id] = sighting.replace_fields(
            former_ids=sorted(key for key in former_ids if key not in self.sightings),
            related_ids=sorted(related_ids),
            revision=max(revision, before.revision if before else 0),
        )
