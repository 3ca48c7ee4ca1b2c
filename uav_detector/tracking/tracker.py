"""Two-stage association in the manner of ByteTrack, for targets of a few pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array, Integers
from uav_detector.core.classes import get_group
from uav_detector.core.detections import Detections

NO_TRACK = 0
WEAK_CONFIDENCE = 0.1  # weaker detections than the user's threshold can still extend a track
_TIMEOUT_SECONDS = 2.0
_TIMEOUT_FRAMES = 3  # for cameras whose frame interval approaches the timeout
_MAX_GAP_SECONDS = 10.0
_MAX_TRACKS = 1000
_TRACK = np.dtype(
    [
        ("id", np.int64),
        ("group", np.int64),
        ("centre", np.float64, 2),
        ("size", np.float64, 2),
        ("velocity", np.float64, 2),  # pixels per second, after camera motion compensation
        ("unseen_seconds", np.float64),
        ("unseen_frames", np.int64),
        ("hits", np.int64),
    ]
)


class _Pairs(NamedTuple):
    """Track and detection pairs within the gate. A cost below 1 allows a match."""

    rows: Array
    columns: Array
    costs: Array


class Tracker:
    def __init__(self, class_names: Sequence[str], first_id: int = 1) -> None:
        # A target that flickers between two classes of one group stays one track.
        self._groups = np.unique([get_group(name) for name in class_names], return_inverse=True)[1]
        self._tracks: Array = np.zeros(0, _TRACK)
        self.next_id = first_id

    @property
    def live_ids(self) -> set[int]:
        return set(self._tracks["id"].tolist())

    def reset(self) -> None:
        """Delete every track. Ids are not reused."""
        self._tracks = self._tracks[:0]

    def update(
        self, detections: Detections, confidence: float, elapsed: float, motion: Array | None = None
    ) -> Integers:
        """Return each detection's track id. Those below `confidence` start no track.

        `elapsed` is the seconds since the last frame, and `motion` the camera's affine map.
        """
        self._predict_tracks(elapsed, motion)
        tracks = self._tracks
        centres, sizes = (
            geometry.compute_centres(detections.boxes),
            np.maximum(geometry.compute_sizes(detections.boxes), 1),
        )
        groups = self._groups[detections.class_ids]
        pairs = _find_candidate_pairs(
            tracks, centres, sizes, groups, is_motion_compensated=motion is not None
        )
        strong = detections.scores >= confidence
        rows, columns = _assign_pairs(pairs, strong[pairs.columns], 1.0)
        if not strong.all():
            unmatched = tracks["hits"] > 1
            unmatched[rows] = False
            is_allowed = unmatched[pairs.rows] & ~strong[pairs.columns]
            weak_rows, weak_columns = _assign_pairs(pairs, is_allowed, 0.6)
            rows, columns = np.append(rows, weak_rows), np.append(columns, weak_columns)
        self._correct_tracks(rows, centres[columns], sizes[columns])

        ids = np.full(len(detections), NO_TRACK, np.int64)
        ids[columns] = tracks["id"][rows]
        if len(new := np.flatnonzero(strong & (ids == NO_TRACK))):
            ids[new] = self._start_tracks(groups[new], centres[new], sizes[new])
        return ids

    def _start_tracks(self, groups: Array, centres: Array, sizes: Array) -> Array:
        """Return their ids."""
        ids = self.next_id + np.arange(len(groups))
        self.next_id += len(ids)
        tracks: Array = np.zeros(len(self._tracks) + len(ids), _TRACK)
        tracks[: len(self._tracks)], new = self._tracks, tracks[len(self._tracks) :]
        new["id"], new["group"], new["hits"] = ids, groups, 1
        new["centre"], new["size"] = centres, sizes
        if len(tracks) > _MAX_TRACKS:
            tracks = tracks.take(np.argsort(tracks["unseen_frames"], kind="stable")[:_MAX_TRACKS])
        self._tracks = tracks
        return np.asarray(ids)

    def _predict_tracks(self, elapsed: float, motion: Array | None) -> None:
        tracks = self._tracks
        tracks["unseen_seconds"] += elapsed
        tracks["unseen_frames"] += 1
        tracks["centre"] += tracks["velocity"] * elapsed
        if motion is not None:
            linear = motion[:, :2]
            tracks["centre"] = tracks["centre"] @ linear.T + motion[:, 2]
            tracks["velocity"] = tracks["velocity"] @ linear.T
            tracks["size"] *= np.sqrt(np.linalg.det(linear))
        recent = (tracks["unseen_seconds"] <= _TIMEOUT_SECONDS) & (tracks["hits"] > 1)
        recent |= tracks["unseen_frames"] <= _TIMEOUT_FRAMES
        self._tracks = tracks.compress(recent & (tracks["unseen_seconds"] <= _MAX_GAP_SECONDS))

    def _correct_tracks(self, rows: Array, centres: Array, sizes: Array) -> None:
        tracks = self._tracks.take(rows)
        innovation = centres - tracks["centre"]
        # The lower bound keeps box jitter from inflating the velocity at high frame rates.
        seconds = np.maximum(tracks["unseen_seconds"], 0.03)
        gain = np.maximum(1 / (tracks["hits"] + 1), 0.15)
        tracks["velocity"] += innovation * (gain / seconds)[:, None]
        tracks["centre"] += 0.9 * innovation
        tracks["size"] += 0.5 * (sizes - tracks["size"])
        tracks["hits"] += 1
        tracks["unseen_seconds"] = tracks["unseen_frames"] = 0
        self._tracks.put(rows, tracks)


def _find_candidate_pairs(
    tracks: Array, centres: Array, sizes: Array, groups: Array, is_motion_compensated: bool
) -> _Pairs:
    """The cost uses distance, because IoU drops to 0 when a small box moves by a few pixels."""
    gate = np.sqrt(np.multiply(*tracks["size"].T)) * (0.9 if is_motion_compensated else 1.5) + 4
    # The gate is wider for a new or an unobserved track.
    gate *= 1 + 0.4 * np.minimum(tracks["unseen_seconds"], 2) + 0.5 * (tracks["hits"] == 1)
    rows, columns, distances = geometry.find_close_pairs(tracks["centre"], centres, gate)
    size_change = np.abs(np.log(tracks["size"][rows] / sizes[columns])).sum(1)
    staleness = 0.02 * np.minimum(tracks["unseen_frames"][rows] - 1, 5)
    group_mismatch = tracks["group"][rows] != groups[columns]
    return _Pairs(
        rows, columns, distances / gate[rows] + 0.25 * size_change + staleness + group_mismatch
    )


def _assign_pairs(pairs: _Pairs, allowed: Array, limit: float) -> tuple[Array, Array]:
    """Return the minimum-cost matching's rows and columns. An unmatched pair costs `limit`."""
    allowed = allowed & (pairs.costs < limit)
    rows, columns, costs = (pair[allowed] for pair in pairs)
    # Most pairs have no conflict. Only the others go to the solver, whose time is cubic.
    matched = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    if len(conflicts := np.flatnonzero(~matched)):
        i, j = (
            np.unique(indices[conflicts], return_inverse=True)[1] for indices in (rows, columns)
        )
        cost_matrix = np.full((i.max() + 1, j.max() + 1), limit)
        cost_matrix[i, j] = costs[conflicts]
        assigned_columns = np.full(len(cost_matrix), -1)
        np.put(assigned_columns, *linear_sum_assignment(cost_matrix))
        matched[conflicts] = assigned_columns[i] == j
    return rows[matched], columns[matched]
