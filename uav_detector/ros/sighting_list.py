"""The node's list of sightings, resumed from its file."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from uav_detector.ros.id_counter import IdCounter
from uav_detector.sightings.sighting import Sighting, SightingEvents
from uav_detector.sightings.store import SightingStore
from uav_detector.sinks.sightings_file import QueuedSightingsFile
from uav_detector.sinks.tak import STALE_SECONDS


class SightingList:
    def __init__(self, path: Path | None, camera: str, first_id: int, has_peer: bool) -> None:
        """Resume the file's sightings of `camera`, and with `has_peer` those of a peer too: other
        nodes may share the file. The caller closes `file`, as a sink."""
        self.file: QueuedSightingsFile | None = None
        self.resumed: list[Sighting] = []
        self.recent: SightingEvents = {}  # the resumed sightings whose markers are not yet stale
        with ExitStack() as cleanup:
            self._counter = cleanup.enter_context(closing(IdCounter(path)))
            if path:
                self.file = QueuedSightingsFile(path)
                self._counter.skip_to(self.file.log.next_id)
                self.resumed = [
                    sighting
                    for sighting in self.file.log.reader
                    if (has_peer if sighting.peer_parts else sighting.cameras[:1] in ([], [camera]))
                ]
                self.recent = _select_recent(self.resumed, time.time() - path.stat().st_mtime)
            cleanup.pop_all()
        self._counter.skip_to(first_id)
        self.list_id = self._counter.list_id
        self.store = _restore_store(self.resumed, self._counter.allocate_id)

    def close(self) -> None:
        self._counter.close()


def tag_peer_events(list_id: str, events: SightingEvents) -> SightingEvents:
    """Record each sighting's origin in it, so that the file identifies it after a restart."""
    return {
        key: s and replace(s, peer_parts={list_id: [key, s.frames, s.views]})
        for key, s in events.items()
    }


def _select_recent(sightings: Sequence[Sighting], file_age: float) -> SightingEvents:
    """Stamps may be on any clock, so the latest one is taken as the file's modification time."""
    latest = max((sighting.last_time for sighting in sightings), default=0.0)
    return {s.id: s for s in sightings if file_age + latest - s.last_time < STALE_SECONDS}


def _restore_store(sightings: Sequence[Sighting], allocate_id: Callable[[], int]) -> SightingStore:
    """Separate the peer's part of each sighting, which the peer will send again."""
    local_parts, peer_parts = [], []
    for sighting in sightings:
        frames, views = sighting.frames, sighting.views
        for list_id, counts in sighting.peer_parts.items():
            peer_id, peer_frames, peer_views = counts
            part = replace(
                sighting, frames=peer_frames, views=peer_views, peer_parts={list_id: counts}
            )
            peer_parts.append((list_id, peer_id, part))
            frames, views = frames - peer_frames, max(views - peer_views, 0)
        if frames > 0 or not sighting.peer_parts:
            local_parts.append(replace(sighting, frames=frames, views=views, peer_parts={}))
    store = SightingStore(earlier=local_parts, allocate_id=allocate_id)
    for list_id, peer_id, part in peer_parts:
        store.restore_part(list_id, peer_id, part)
    return store
