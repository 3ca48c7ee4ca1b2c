"""The candidates of an incident, from every camera and flight, within a review budget."""

import math
import threading
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from uav_detector.candidates.candidate import Candidate
from uav_detector.candidates.evidence import build_candidate, should_promote, sum_evidence
from uav_detector.candidates.frame_candidates import CANDIDATE_CLASSES, WEAK_PERSON, CandidateFrame
from uav_detector.candidates.ground import GEODETIC, ImageTravel, LocalMap, SeenGround, get_map_key
from uav_detector.candidates.groups import TrackGroups
from uav_detector.candidates.settings import CandidateSettings
from uav_detector.candidates.state_file import StoredState, read_state, write_state
from uav_detector.candidates.tracks import BestView, Location, OpenTracks, Track
from uav_detector.core.arrays import Array
from uav_detector.geo.geolocator import GroundProjection
from uav_detector.geo.projection import compute_radii_95, project_rays
from uav_detector.geo.views import Keyframe
from uav_detector.geo.world import WorldFrame
from uav_detector.imaging.drawing import crop_around
from uav_detector.imaging.files import encode_image
from uav_detector.sightings.coverage import ViewIndex
from uav_detector.sightings.observation import Sightline
from uav_detector.sightings.sighting import SightingEvents
from uav_detector.sightings.target import INDEPENDENT_VIEW_SECONDS

# Objects below the budget are kept for later evidence, up to this multiple of it.
_KEPT_BUDGETS, _MIN_KEPT_COUNT = 4, 500
_MAX_GROUP_TRACKS = 30


@dataclass
class _CameraState:
    open_tracks: OpenTracks = field(default_factory=OpenTracks)
    travel: ImageTravel = field(default_factory=ImageTravel)
    views: ViewIndex = field(default_factory=ViewIndex)
    keyframe: Keyframe | None = None


class CandidateStore:
    """Its methods may be called from any thread."""

    def __init__(self, settings: CandidateSettings) -> None:
        self.settings = settings
        self._lock = threading.Lock()
        self._groups, self._promoted_ids = TrackGroups(), set[int]()
        self._cameras: dict[str, _CameraState] = defaultdict(_CameraState)
        self._seen_ground: dict[Hashable, SeenGround] = defaultdict(SeenGround)
        self._new_ground = 0.0  # in frames
        self._map: LocalMap | None = None
        self._prune_at_count = _MIN_KEPT_COUNT
        self._published_ids = set[int]()  # listed after an earlier flight, so maybe under review

    @property
    def budget(self) -> int:
        """The number of candidates to review."""
        return math.floor(self.settings.candidates * self._new_ground + 1e-6)

    def update(self, camera: str, frame: CandidateFrame) -> SightingEvents:
        """Add a frame. Return the changes to promoted candidates, by candidate id."""
        with self._lock:
            state, size = self._cameras[camera], frame.image.shape[1::-1]
            self._new_ground += self._measure_new_ground(state, frame)
            state.open_tracks.advance_frame(frame.motion, size, frame.stamp)
            boxes = np.vstack([frame.person_boxes, frame.candidates.detections.boxes])
            tracks = state.open_tracks.match_boxes(boxes, camera, frame.stamp)
            detected, weak = tracks[: len(frame.person_boxes)], tracks[len(frame.person_boxes) :]
            changed = [track for track in detected if not track.is_detected]
            for track in changed:
                track.is_detected = True
            changed += [track for row, track in enumerate(weak) if _add_box(track, frame, row)]
            self._locate_tracks(detected, frame.projection, frame.person_rows)
            self._locate_tracks(weak, frame.candidates.projection, np.arange(len(weak)))
            if new_tracks := [track for track in tracks if not track.candidate_id]:
                open_tracks = set(state.open_tracks.tracks)
                for track in new_tracks:
                    self._groups.assign_track(track, open_tracks)
                    self._limit_group(track.candidate_id)
            events = self._update_promotions(track.candidate_id for track in changed)
            if len(self._groups.groups) > self._prune_at_count:
                self._prune_groups()
            return events

    def close(self, camera: str) -> SightingEvents:
        """End a camera's flight: locate its tracks with the final poses, and regroup them."""
        with self._lock:
            state = self._cameras.pop(camera, _CameraState())
            tracks = [
                track
                for group in self._groups.groups.values()
                for track in group
                if track.camera == camera and track.sightline
            ]
            former_ids = [track.candidate_id for track in tracks]
            for track in tracks:
                self._groups.remove_track(track)
            self._relocate_tracks(tracks, state.views)
            # A promoted id has been published, so it stays with its strongest track.
            for track in sorted(tracks, key=self._get_regrouping_key):
                self._groups.assign_track(track)
                track.sightline = None
            return self._update_promotions([*former_ids, *(track.candidate_id for track in tracks)])

    def list_ranked(self, required_ids: Collection[int] = ()) -> list[Candidate]:
        """The best `budget` candidates, and any that are promoted or in `required_ids`. No detected
        person is among them."""
        with self._lock:
            budget = self.budget
            return [
                self._build_candidate(candidate_id)
                for rank, candidate_id in enumerate(self._rank_groups())
                if rank < budget
                or candidate_id in self._promoted_ids
                or candidate_id in required_ids
            ]

    def save_state(self, path: Path) -> None:
        with self._lock:
            tracks = [
                t for group in self._groups.groups.values() if _has_crop(group) for t in group
            ]
            state = StoredState(
                self._groups.next_id,
                self._new_ground,
                self._map,
                self._seen_ground[GEODETIC].footprints,
                sorted(self._promoted_ids),
                sorted(self._published_ids),
                tracks,
            )
            write_state(path, state)

    @staticmethod
    def load(path: Path, settings: CandidateSettings) -> "CandidateStore":
        """An absent file gives an empty store."""
        store = CandidateStore(settings)
        if not path.exists():
            return store
        state = read_state(path)
        store._groups.next_id, store._new_ground = state.next_id, state.new_ground
        store._map, store._promoted_ids = state.local_map, set(state.promoted_ids)
        for footprint in state.footprints:
            store._seen_ground[GEODETIC].restore_footprint(footprint)
        # Whoever was detected on an earlier flight must not hide a new candidate at that position.
        detected_ids = {track.candidate_id for track in state.tracks if track.is_detected}
        for track in state.tracks:
            location = track.location
            if (
                location
                and location.latitude is not None
                and track.candidate_id not in detected_ids
            ):
                point = store._to_metres(np.array([[location.latitude, location.longitude]]))[0]
                track.map_key, track.point = GEODETIC, complex(*point)
            store._groups.insert_track(track)
        store._published_ids = {*state.published_ids, *store._rank_groups()[: store.budget]}
        return store

    def _measure_new_ground(self, state: _CameraState, frame: CandidateFrame) -> float:
        image_fraction = state.travel.add_frame(frame.motion, frame.image.shape[1::-1])
        projection = frame.projection
        if projection is None or len(projection.footprint) < 3:
            return image_fraction
        state.views.add(projection)
        if projection.view.keyframe is state.keyframe:
            return 0.0
        state.keyframe, world = projection.view.keyframe, projection.view.calibration.world
        corners = projection.footprint - projection.to_pose_frame
        footprint = (
            self._to_metres(world.to_geodetic(corners)) if world.is_geodetic else corners[:, :2]
        )
        return self._seen_ground[get_map_key(world)].add_footprint(footprint)

    def _to_metres(self, degrees: Array) -> Array:
        self._map = self._map or LocalMap(*degrees[0].tolist())
        return self._map.to_metres(degrees)

    def _locate_tracks(
        self, tracks: list[Track], projection: GroundProjection | None, rows: Array
    ) -> None:
        """Each track keeps its most precise view. `rows` are those of `tracks` in `projection`."""
        if projection is None:
            return
        limits = [0.9 * t.location.error_radius if t.location else math.inf for t in tracks]
        indices = np.flatnonzero(projection.radii[rows] < limits)
        if not len(indices):
            return
        tracks, rows = [tracks[index] for index in indices], rows[indices]
        for track, row in zip(tracks, rows, strict=True):
            track.sightline = Sightline.from_projection(projection, row)
            self._groups.unindex_track(track)
        points, world = projection.points[rows], projection.view.calibration.world
        self._set_locations(
            tracks, points - projection.to_pose_frame, projection.radii[rows], world
        )
        for track in tracks:
            if track.candidate_id:
                self._groups.index_track(track)

    def _relocate_tracks(self, tracks: list[Track], views: ViewIndex) -> None:
        by_world: dict[WorldFrame, list[tuple[Track, Sightline]]] = defaultdict(list)
        for track in tracks:
            assert track.sightline
            by_world[track.sightline.view.calibration.world].append((track, track.sightline))
        for world, pairs in by_world.items():
            track_views, rays, planes = zip(*(sightline for _, sightline in pairs), strict=True)
            projected = project_rays(track_views, np.array(rays), np.array(planes))
            rows = np.flatnonzero(np.isfinite(projected.points[:, 0]))
            located, points = [pairs[row][0] for row in rows], projected.points[rows]
            self._set_locations(
                located, points, compute_radii_95(projected.covariances[rows]), world
            )
            for track, count in zip(
                located, views.count_frames_showing(points).tolist(), strict=True
            ):
                track.views = max(track.views, count)

    def _set_locations(
        self, tracks: list[Track], points: Array, radii: Array, world: WorldFrame
    ) -> None:
        """`points` are in the world frame."""
        if not tracks:
            return
        degrees = world.to_geodetic(points) if world.is_geodetic else None
        map_points = points[:, :2] if degrees is None else self._to_metres(degrees)
        coordinates = [(None, None)] * len(tracks) if degrees is None else degrees.round(8).tolist()
        positions, map_key = (points + world.to_pose_frame).round(3).tolist(), get_map_key(world)
        for row, (track, radius) in enumerate(zip(tracks, radii.tolist(), strict=True)):
            track.location = Location(positions[row], round(radius, 2), *coordinates[row])
            track.map_key, track.point = map_key, complex(*map_points[row].tolist())

    def _get_regrouping_key(self, track: Track) -> tuple[bool, float]:
        return track.candidate_id not in self._promoted_ids, -track.best.score if track.best else -1

    def _update_promotions(self, candidate_ids: Iterable[int]) -> SightingEvents:
        """A promotion is withdrawn only when the object has another sighting or another id."""
        events: SightingEvents = {}
        for candidate_id in dict.fromkeys(candidate_ids):
            group = self._groups.groups.get(candidate_id, [])
            if not _is_candidate(group):
                if candidate_id in self._promoted_ids:
                    self._promoted_ids.remove(candidate_id)
                    events[candidate_id] = None
            elif candidate_id in self._promoted_ids or should_promote(group):
                self._promoted_ids.add(candidate_id)
                events[candidate_id] = self._build_candidate(candidate_id).to_sighting()
        return events

    def _build_candidate(self, candidate_id: int) -> Candidate:
        group = self._groups.groups[candidate_id]
        return build_candidate(candidate_id, group, candidate_id in self._promoted_ids)

    def _rank_groups(self) -> list[int]:
        keys = {
            candidate_id: (any(t.has_target_colour for t in group), sum_evidence(group).probability)
            for candidate_id, group in self._groups.groups.items()
            if _is_candidate(group)
        }
        return sorted(keys, key=keys.__getitem__, reverse=True)

    def _list_open_tracks(self) -> set[Track]:
        return {track for state in self._cameras.values() for track in state.open_tracks.tracks}

    def _limit_group(self, candidate_id: int) -> None:
        """Bound the memory of a long hover by dropping the weakest ended track."""
        group = self._groups.groups[candidate_id]
        if len(group) > _MAX_GROUP_TRACKS:
            open_tracks = self._list_open_tracks()
            if ended := [track for track in group[:-1] if track not in open_tracks]:
                self._groups.remove_track(
                    min(ended, key=lambda t: (t.is_detected, t.best.score if t.best else 0))
                )

    def _prune_groups(self) -> None:
        """Drop the weakest candidates, and the oldest detected objects."""
        kept_count = max(_KEPT_BUDGETS * self.budget, _MIN_KEPT_COUNT)
        groups = self._groups.groups
        detected_ids = [key for key, group in groups.items() if not _is_candidate(group)]
        protected = {track.candidate_id for track in self._list_open_tracks()}
        protected |= self._promoted_ids | self._published_ids
        for candidate_id in {
            *self._rank_groups()[kept_count:],
            *detected_ids[:-kept_count],
        } - protected:
            for track in list(groups[candidate_id]):
                self._groups.remove_track(track)
        self._prune_at_count = len(groups) + kept_count // 2


def _has_crop(group: list[Track]) -> bool:
    return any(track.best for track in group)


def _is_candidate(group: list[Track]) -> bool:
    return _has_crop(group) and not any(track.is_detected for track in group)


def _add_box(track: Track, frame: CandidateFrame, row: int) -> bool:
    """Add a row of the frame's candidates. Return whether it is an independent frame."""
    candidates = frame.candidates
    class_id, box = int(candidates.detections.class_ids[row]), candidates.detections.boxes[row]
    score, size = float(candidates.detections.scores[row]), float(candidates.sizes[row])
    track.frames, track.score_sum = track.frames + 1, track.score_sum + score
    track.has_network_box |= class_id == WEAK_PERSON
    track.has_target_colour |= bool(candidates.has_target_colour[row])
    if track.best is None or score > track.best.score:
        track.best = BestView(
            score,
            CANDIDATE_CLASSES[class_id],
            round(size, 2) if math.isfinite(size) else None,
            frame.file or track.camera,
            frame.number,
            box.astype(float).round(1).tolist(),
            encode_image(crop_around(frame.image, box)),
        )
    is_independent = abs(frame.stamp - track.counted_time) > INDEPENDENT_VIEW_SECONDS
    if is_independent:
        track.independent_frames, track.counted_time = track.independent_frames + 1, frame.stamp
    return is_independent
