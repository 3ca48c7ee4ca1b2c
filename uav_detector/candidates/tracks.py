"""Runs of boxes that the image motion links, in one camera."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.sightings.observation import Sightline

_MAX_UNSEEN_SECONDS = 5.0  # after this, the accumulated motion error may exceed a box


class BestView(NamedTuple):
    """The frame in which a track scored highest."""

    score: float
    class_name: str
    size: float | None  # metres
    source: str
    frame: int
    box: list[float]
    crop: bytes  # JPEG


class Location(NamedTuple):
    position: list[float]  # x, y, z in the pose's frame
    error_radius: float
    latitude: float | None
    longitude: float | None


@dataclass(eq=False)
class Track:
    camera: str
    first_time: float
    last_time: float
    best: BestView | None = None  # None while only detections have shown it
    frames: int = 0  # in which it was a candidate
    score_sum: float = 0.0  # over `frames`
    views: int = 0  # the frames that showed its position
    independent_frames: int = 0  # those of `frames` that are far enough apart in time
    has_network_box: bool = False
    has_target_colour: bool = False
    is_detected: bool = False  # it has reached the confidence, and so is a sighting
    location: Location | None = None
    candidate_id: int = 0
    # The remaining fields are not stored.
    counted_time: float = field(default=-math.inf, repr=False)  # of the last independent frame
    sightline: Sightline | None = field(default=None, repr=False)
    map_key: Hashable = field(default=None, repr=False)  # None if `point` is not comparable
    point: complex = field(default=0j, repr=False)  # metres on that map

    def was_seen_with(self, other: "Track") -> bool:
        """Whether one camera showed both at one time, so that they are distinct objects."""
        return (
            self.camera == other.camera
            and self.first_time <= other.last_time
            and other.first_time <= self.last_time
        )


class OpenTracks:
    """The tracks whose position in the current frame is known."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        # A row for each track: its box's centre and long side, and its `last_time`.
        self._centres, self._lengths, self._last_times = np.zeros((0, 2)), np.zeros(0), np.zeros(0)

    def advance_frame(self, motion: Array | None, size: tuple[int, ...], stamp: float) -> None:
        """Move the boxes into the next frame, and drop those that have left it or are stale."""
        if motion is None:
            self._keep_rows(np.zeros(len(self.tracks), bool))
            return
        centres = self._centres @ motion[:, :2].T + motion[:, 2]
        is_open = ((centres >= 0) & (centres < size)).all(1)
        is_open &= np.abs(stamp - self._last_times) < _MAX_UNSEEN_SECONDS
        self._centres = centres
        self._keep_rows(is_open)
        for track in self.tracks:
            track.views += 1

    def match_boxes(self, boxes: Array, camera: str, stamp: float) -> list[Track]:
        """Return a track for each box, and update its `last_time`. It is the nearest within the
        length of the smaller box or half that of the larger, or else a new one."""
        centres, lengths = geometry.compute_centres(boxes), geometry.compute_lengths(boxes)
        columns = self._find_matches(centres, lengths)
        if new_count := np.count_nonzero(is_new := columns < 0):
            columns[is_new] = len(self.tracks) + np.arange(new_count)
            self.tracks += [Track(camera, stamp, stamp, views=1) for _ in range(new_count)]
            self._centres = np.concatenate([self._centres, centres[is_new]])
            self._lengths = np.concatenate([self._lengths, lengths[is_new]])
            self._last_times = np.concatenate([self._last_times, np.full(new_count, stamp)])
        self._centres[columns], self._lengths[columns] = centres, lengths
        self._last_times[columns] = last_times = np.maximum(self._last_times[columns], stamp)
        tracks = [self.tracks[column] for column in columns.tolist()]
        for track, last_time in zip(tracks, last_times.tolist(), strict=True):
            track.last_time = last_time
        return tracks

    def _find_matches(self, centres: Array, lengths: Array) -> Array:
        """Return the index of each box's track, or -1. The nearest pairs are matched first."""
        max_reaches = np.maximum(lengths, self._lengths.max(initial=2) / 2)
        rows, columns, distances = geometry.find_close_pairs(centres, self._centres, max_reaches)
        pair = lengths[rows], self._lengths[columns]
        distances /= np.maximum(np.maximum(np.minimum(*pair), np.maximum(*pair) / 2), 1)
        order = np.lexsort((columns, rows, distances))[: np.count_nonzero(distances < 1)]
        matches, is_used = [-1] * len(centres), [False] * len(self.tracks)
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            if matches[row] < 0 and not is_used[column]:
                matches[row], is_used[column] = column, True
        return np.array(matches, np.int64)

    def _keep_rows(self, is_kept: Array) -> None:
        self.tracks = list(compress(self.tracks, is_kept.tolist()))
        self._centres, self._lengths = self._centres[is_kept], self._lengths[is_kept]
        self._last_times = self._last_times[is_kept]
