"""The accumulated observations of one track."""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.classes import get_class_info
from uav_detector.geo.geolocator import GroundProjection
from uav_detector.geo.views import Keyframe
from uav_detector.imaging.drawing import crop_around
from uav_detector.imaging.files import encode_image
from uav_detector.sightings.coverage import ViewIndex
from uav_detector.sightings.estimate import Trajectory
from uav_detector.sightings.observation import ObservedFrame, Sightline

_MAX_SIGHTLINES, _SIZE_RATIO = 12, 3.0
_TOUCHING = 1.0  # pixels
_BATCH_SIZE = 500  # tracklets; bounds the memory of reprojecting a whole flight


class BestView(NamedTuple):
    """The frame in which a tracklet scored highest."""

    file: str
    frame_number: int
    box: list[float]
    metres: float  # the box's long side on the ground, or NaN


class Tracklet:
    def __init__(self, frame: ObservedFrame, row: int, frame_index: int, views: ViewIndex) -> None:
        """Call `add_observations` with the same frame next."""
        self.views, self.is_photo = views, frame.is_photo
        # A photo's frame number depends on which other files are readable.
        left, top = frame.detections.boxes[row, :2].tolist()
        self.origin = f"{frame.file}:{'' if frame.is_photo else frame.number}:{left:.0f},{top:.0f}"
        self.public_id = 0  # the sighting id that was allocated for it, if any
        self.track_id = int(frame.track_ids[row])
        self.class_info = get_class_info(frame.class_names[frame.detections.class_ids[row]])
        self.first_time = self.last_time = frame.stamp
        self.assignment_time = -math.inf  # when it was last due for assignment to a target
        self.first_frame, self._seen_in = frame_index, 0  # a bit for each frame since the first
        self.frames, self.best_score = 0, -1.0
        self.votes: dict[str, int] = {}  # by class name
        self.target_key, self.metres = 0, math.nan  # its longest box on the ground
        # For each touching tracklet: the frames in contact, and the frames with one box nested.
        self.contacts: dict[Tracklet, tuple[int, int]] = {}
        self._sightlines: list[Sightline] = []
        # While the last two sightlines share a keyframe, each frame of it replaces the last one.
        # That replacement is deferred: it is a row of `_last_projection`.
        self._shared_keyframe: Keyframe | None = None
        self._last_projection: GroundProjection | None = None
        self._last_row = 0
        self._path: Trajectory | None = None
        self._trajectory_version: int | None = None  # the calibration's version
        self._crop: Array  # of the best frame, until it is encoded as `_jpeg`
        self._jpeg: bytes

    @staticmethod
    def add_observations(
        tracklets: Sequence["Tracklet"], frame: ObservedFrame, frame_index: int
    ) -> None:
        """Add each of the frame's detections to its tracklet. This runs for every target on every
        frame, so its common path makes no call and no array."""
        stamp, projection, detections = frame.stamp, frame.projection, frame.detections
        keyframe = projection and projection.view.keyframe
        rows = zip(
            range(len(tracklets)),
            tracklets,
            map(frame.class_names.__getitem__, detections.class_ids.tolist()),
            detections.scores.tolist(),
            ((100 * detections.scores.astype(float)).round().astype(int) + 1).tolist(),
            frame.measure_lengths().tolist(),
            strict=True,
        )
        for row, tracklet, class_name, score, vote, metres in rows:
            tracklet.last_time = stamp
            tracklet._seen_in |= 1 << (frame_index - tracklet.first_frame)
            tracklet.frames += 1
            tracklet.votes[class_name] = tracklet.votes.get(class_name, 0) + vote
            if score > tracklet.best_score:
                tracklet._set_best_view(frame, row, score, metres)
            if metres > tracklet.metres or math.isnan(tracklet.metres):
                tracklet.metres = metres
            if projection:
                tracklet._trajectory_version = None
                if keyframe is tracklet._shared_keyframe:
                    tracklet._last_projection, tracklet._last_row = projection, row
                else:
                    tracklet._add_sightline(Sightline.from_projection(projection, row))

    @property
    def sightlines(self) -> list[Sightline]:
        if self._last_projection:
            self._sightlines[-1] = Sightline.from_projection(self._last_projection, self._last_row)
            self._last_projection = None
        return self._sightlines

    @property
    def crop(self) -> bytes:
        if not self._jpeg:
            self._jpeg, self._crop = encode_image(self._crop), self._crop[:1, :1].copy()
        return self._jpeg

    @property
    def path(self) -> Trajectory | None:
        if self._trajectory_version != self._version:
            Tracklet.update_trajectories([self])
        return self._path

    @staticmethod
    def update_trajectories(tracklets: Sequence["Tracklet"]) -> None:
        """Recompute stale trajectories in vectorized batches."""
        stale = [t for t in dict.fromkeys(tracklets) if t._trajectory_version != t._version]
        for start in range(0, len(stale), _BATCH_SIZE):
            batch = stale[start : start + _BATCH_SIZE]
            paths = Trajectory.from_tracks([tracklet.sightlines for tracklet in batch])
            for tracklet, path in zip(batch, paths, strict=True):
                tracklet._path, tracklet._trajectory_version = path, tracklet._version

    @property
    def _version(self) -> int:
        return self._sightlines[-1].view.calibration.version if self._sightlines else 0

    def is_like(self, other: "Tracklet") -> bool:
        """Whether their classes and sizes allow one target. A rock that is boxed as a car must not
        join the car beside it. A person's size depends too much on pose."""
        return self.class_info.group == other.class_info.group and not (
            self.class_info.is_rigid
            and (
                self.metres > _SIZE_RATIO * other.metres or other.metres > _SIZE_RATIO * self.metres
            )
        )

    def was_seen_with(self, other: "Tracklet") -> bool:
        earlier, later = (self, other) if self.first_frame < other.first_frame else (other, self)
        return bool(
            (earlier._seen_in >> (later.first_frame - earlier.first_frame)) & later._seen_in
        )

    def was_seen_apart_from(self, other: "Tracklet") -> bool:
        return self.was_seen_with(other) and not self._is_part_of(other)

    def _is_part_of(self, other: "Tracklet") -> bool:
        """Whether two boxes are on one body: they always touch, and one is either nested in the
        other or intermittent."""
        if other not in self.contacts:
            return False
        touching, nested = self.contacts[other]
        fewer, more = sorted((self.frames, other.frames))
        return touching >= 0.8 * fewer and (nested >= 0.5 * fewer or fewer < 0.6 * more)

    def _set_best_view(self, frame: ObservedFrame, row: int, score: float, metres: float) -> None:
        box = frame.detections.boxes[row]
        self.best_score, self._crop, self._jpeg = score, crop_around(frame.image, box), b""
        self.best_view = BestView(frame.file, frame.number, box.tolist(), metres)

    def _add_sightline(self, sightline: Sightline) -> None:
        """Keep the first, the latest, and evenly spaced ones between them."""
        kept, keyframe = self._sightlines, sightline.view.keyframe
        if self._shared_keyframe:
            kept.pop()
        self._shared_keyframe = keyframe if kept and kept[-1].view.keyframe is keyframe else None
        self._last_projection = None
        kept.append(sightline)
        if len(kept) > _MAX_SIGHTLINES:
            stamps = [line.view.stamp for line in kept]
            gaps = list(map(operator.sub, stamps[2:-1], stamps))
            del kept[1 + gaps.index(min(gaps))]


def record_contacts(tracklets: Sequence[Tracklet], boxes: Array) -> None:
    """Count the frame for each pair of people whose `boxes` touch."""
    if len(tracklets) < 2:
        return
    earlier, later, overlaps = geometry.find_overlapping_pairs(boxes, _TOUCHING)
    pairs = zip(earlier.tolist(), later.tolist(), overlaps.containment.tolist(), strict=True)
    for first_row, second_row, containment in pairs:
        first, second = tracklets[first_row], tracklets[second_row]
        if not (first.class_info.is_rigid or second.class_info.is_rigid):
            touching, nested = first.contacts.get(second, (0, 0))
            counts = (touching + 1, nested + (containment > 0.6))
            first.contacts[second] = second.contacts[first] = counts
