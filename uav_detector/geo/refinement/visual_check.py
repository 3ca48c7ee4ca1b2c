"""Checks telemetry by comparing predicted and observed image motion.

The residual gives the height above ground and the camera's delay. A residual that neither explains
indicates a wrong pose, mount or camera model.
"""

import math
from collections import deque
from collections.abc import Callable, Container, Mapping
from functools import partial
from itertools import combinations
from typing import NamedTuple, TypeVar
from weakref import WeakSet

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.poses.base import Hypothesis, PoseCandidate, PoseSource
from uav_detector.geo.poses.buffer import Pose, measure_rotation
from uav_detector.geo.refinement.mount_selection import (
    DELAY_PRIOR,
    MAX_EVIDENCE,
    TILT_WINDOW,
    MountSelector,
)
from uav_detector.geo.refinement.pair_flow import (
    ANGLE_ERROR,
    MIN_PARALLAX,
    PairFlow,
    compute_pair_flow,
    summarise_tilts,
)
from uav_detector.geo.refinement.pair_flow import Matches as Matches
from uav_detector.geo.terrain.base import Terrain
from uav_detector.geo.terrain.ground_estimate import GroundFilter
from uav_detector.geo.views import DELAYS, NO_DELAY, Calibration, Keyframe, View

_GOOD_PARALLAX = 0.06
# Seconds between keyframes. The maximum applies while parallax accumulates.
_MIN_INTERVAL, _DEFAULT_INTERVAL, _MAX_INTERVAL = 0.18, 0.6, 4.0
_HOVERING_SPEED, _MAX_TURN = 0.7, math.radians(6)
_MISFITS_TO_DISTRUST, _FITS_TO_TRUST = 5, 3
_GROUND_REACH = 0.6  # in heights: a ground estimate applies to views within this distance
_RANGE_ERROR = 1.0
_MAX_TILT = math.radians(12)
_GROUND_ANGLE = math.radians(1)  # an attitude error below it barely changes a ground estimate
_MAX_DEPTH_SPREAD = 0.1  # between hypotheses; a larger one would be mistaken for a delay
_RECENT_KEYFRAMES = 60
T = TypeVar("T")


class KeyframePair(NamedTuple):
    first: View | None
    second: View
    matches: Matches | None
    candidates: Mapping[Hypothesis, PoseCandidate]  # of `second`
    ground_point: Array | None  # from a rangefinder


class VisualCheck:
    def __init__(self, poses: PoseSource, terrain: Terrain) -> None:
        self._poses, self._terrain = poses, terrain
        self._selector = MountSelector()
        self._pending_pairs: deque[KeyframePair] = deque()
        self._ambiguous_keyframes: WeakSet[Keyframe] = WeakSet()
        self._baseline = 4.0  # metres that give a good parallax
        self._delay_costs = DELAY_PRIOR.copy()
        self._reset_estimates()

    def _reset_estimates(self) -> None:
        self.reset_ground()
        self._misfits: list[View] = []
        self._fits = 0
        self._tilts: deque[float] = deque(maxlen=TILT_WINDOW)
        self.trusted = True

    def reset_ground(self) -> None:
        """Start a new ground estimate. Earlier views keep theirs."""
        self._ground = GroundFilter(self._terrain.unknown_slope)
        self._recent_pairs: deque[KeyframePair] = deque(maxlen=_RECENT_KEYFRAMES)
        self._measured_at: Array | None = None
        self.height: float | None = None  # of the camera, as last estimated from images

    @property
    def ground_offset(self) -> float:
        """Metres by which the last measured ground lies above the assumed one; 0 if unmeasured."""
        estimate = self._ground.estimate
        return float(estimate.plane[0]) if estimate else 0.0

    def needs_keyframe(self, last: View, stamp: float, pose: Pose) -> bool:
        """A high, slow or oblique camera needs longer to show the ground's distance."""
        elapsed, moved = stamp - last.stamp, math.dist(pose.position, last.pose.position)
        if elapsed < _DEFAULT_INTERVAL:
            return elapsed < 0 or (elapsed > _MIN_INTERVAL and moved > self._baseline)
        turned = measure_rotation(pose.rotation, last.pose.rotation) > _MAX_TURN
        is_gaining_parallax = _HOVERING_SPEED * elapsed < moved < 0.7 * self._baseline
        return bool(turned or elapsed > _MAX_INTERVAL or not is_gaining_parallax)

    def add(self, pair: KeyframePair) -> None:
        """Take a new keyframe."""
        self._pending_pairs.append(pair)
        self._register_keyframe(pair)

    def process_pending(self, stamp: float) -> None:
        """Process the keyframes whose poses have arrived for every delay, or have timed out."""
        reach = DELAYS[-1]
        while self._pending_pairs:
            view = self._pending_pairs[0].second
            if self._poses.known_until < view.stamp + reach and abs(stamp - view.stamp) < 2 * reach:
                return
            self._process_pair(self._pending_pairs.popleft())
            view.calibration.version += 1

    def _register_keyframe(self, pair: KeyframePair) -> None:
        view = pair.second
        self._recent_pairs.append(pair)
        view.keyframe.trusted = self.trusted
        is_measured = self._measured_at is not None and self._is_near(view)
        view.keyframe.ground = self._ground.estimate if is_measured else None
        if pair.ground_point is not None:
            point = pair.ground_point[None].copy()
            self._measure_ground(view, point, np.array([_RANGE_ERROR]), 0.0, 0.0)

    def _process_pair(self, pair: KeyframePair) -> None:
        view = pair.second
        tracks = _map_candidates(pair, lambda h: _sample_track(pair.candidates[h], view.stamp))
        view.keyframe.tracks = tracks
        if is_ambiguous := _is_ambiguous(view):
            self._ambiguous_keyframes.add(view.keyframe)
        calibration = view.calibration
        selected, rejected = calibration.hypothesis, calibration.rejected
        is_ambiguous |= view.hypothesis != selected or bool(
            pair.first and _is_ambiguous(pair.first)
        )
        flows = _compute_flows(pair, tracks if is_ambiguous else [view.hypothesis])
        if is_ambiguous:
            self._selector.add_pair(calibration, flows)
        if calibration.hypothesis != selected:
            self._discard_estimates(calibration, selected)
        if (calibration.hypothesis, calibration.rejected) == (selected, rejected):
            self._apply_flows(view, flows)
        else:
            self._repeat_recent_pairs()
            calibration.emit_revision(-math.inf)

    def _discard_estimates(self, calibration: Calibration, previous: Hypothesis) -> None:
        """Discard the delay and ground that were estimated under the `previous` hypothesis."""
        for keyframe in self._ambiguous_keyframes:
            tracks = [keyframe.tracks.get(h) for h in (previous, calibration.hypothesis)]
            rotations = [track[1][NO_DELAY] for track in tracks if track]
            if len(rotations) == 2 and measure_rotation(*rotations) > _GROUND_ANGLE:
                keyframe.ground = None
        self._delay_costs = DELAY_PRIOR.copy()
        calibration.delay, calibration.delay_error = NO_DELAY, Calibration.delay_error
        calibration.tilt_error = 0.0

    def _repeat_recent_pairs(self) -> None:
        pairs = self._recent_pairs
        self._reset_estimates()
        for pair in pairs:
            view = pair.second
            self._register_keyframe(pair)
            self._apply_flows(
                view, _compute_flows(pair, [view.hypothesis, *view.list_alternatives()])
            )

    def _apply_flows(self, view: View, flows: Mapping[Hypothesis, PairFlow | None]) -> None:
        """Update the trust, the delay and the ground estimate, under the selected hypothesis."""
        flow = flows.get(view.hypothesis)
        if flow is None or view.hypothesis in view.calibration.rejected:
            return
        calibration, parallax = view.calibration, flow.parallax
        travel = float(np.linalg.norm(flow.translation[calibration.delay]))
        if travel > 1:
            required_baseline = travel * _GOOD_PARALLAX / max(parallax[calibration.delay], 1e-6)
            self._baseline = min(max(required_baseline, 0.5), 2 * self._baseline, 30.0)
        residuals = flow.compute_residuals(flow.inverse_depths.clip(1 / 2000, 1 / 2))
        fits = residuals < 3 * ANGLE_ERROR + 0.25 * parallax
        if parallax[calibration.delay] > MIN_PARALLAX:
            is_level = self._check_tilt(calibration, flow.estimate_tilt_error(calibration.delay))
            self._record_fit(view, is_level and bool(fits.any()))
        depth = flow.estimate_depth(calibration.delay)
        alternatives = filter(None, map(flows.get, view.list_alternatives()))
        depth_spread = max(
            (abs(other.estimate_depth(calibration.delay) - depth) for other in alternatives),
            default=0.0,
        )
        if depth_spread < _MAX_DEPTH_SPREAD * depth:
            # Constrain the height loosely at first, and then to near its last estimate.
            height, max_ratio = (self.height, 1.3) if self.height else (50.0, 10.0)
            self._weigh_delays(view, flow.compute_ground_residuals(height, max_ratio), parallax)

        delay = calibration.delay
        if self.trusted and fits[delay] and parallax[delay] > MIN_PARALLAX:
            relative_error = ANGLE_ERROR / parallax[delay] + calibration.jitter / max(travel, 1e-6)
            self._triangulate_ground(view, flow, relative_error, depth_spread / 2)

    def _weigh_delays(self, view: View, residuals: Array, parallax: Array) -> None:
        costs = 2 * np.log1p((residuals / (ANGLE_ERROR + 0.04 * parallax.min())) ** 2)
        if costs.min() > MAX_EVIDENCE:
            return  # no delay fits, so the pair is uninformative
        self._delay_costs += np.minimum(costs - costs.min(), MAX_EVIDENCE)
        weights = np.exp(self._delay_costs.min() - self._delay_costs)
        best, calibration = int(self._delay_costs.argmin()), view.calibration
        if self._delay_costs[calibration.delay] - self._delay_costs[best] > 1:
            if abs(best - calibration.delay) > 1:
                calibration.emit_revision(-math.inf)
            calibration.delay = best
        spread = np.average((DELAYS - DELAYS[calibration.delay]) ** 2, weights=weights)
        calibration.delay_error = math.sqrt(spread + 0.02**2)

    def _check_tilt(self, calibration: Calibration, tilt: float | None) -> bool:
        """Update `tilt_error` with one estimate. Return False if it exceeds `_MAX_TILT`."""
        if tilt is None:
            return True
        self._tilts.append(tilt)
        if len(self._tilts) < _MISFITS_TO_DISTRUST:
            return abs(tilt) < _MAX_TILT
        median, standard_error = summarise_tilts(np.array(self._tilts))
        calibration.tilt_error = max(abs(median) - 2 * standard_error, 0.0)
        return min(abs(tilt), calibration.tilt_error) < _MAX_TILT

    def _record_fit(self, view: View, fits: bool) -> None:
        self._fits, self._misfits = (
            (self._fits + 1, []) if fits else (0, [*self._misfits[:_MISFITS_TO_DISTRUST], view])
        )
        trusted = (
            len(self._misfits) < _MISFITS_TO_DISTRUST
            if self.trusted
            else self._fits >= _FITS_TO_TRUST
        )
        if trusted != self.trusted:
            since = view.stamp if trusted else self._misfits[0].stamp
            # If nothing has ever fitted, the frames before the first misfit were no better.
            since = since if trusted or self.height else -math.inf
            for _, recent_view, *_ in self._recent_pairs:
                recent_view.keyframe.trusted = (
                    trusted if recent_view.stamp >= since else recent_view.keyframe.trusted
                )
            self.trusted = trusted
            view.calibration.emit_revision(since)

    def _triangulate_ground(
        self, view: View, flow: PairFlow, relative_error: float, bias_error: float
    ) -> None:
        """Use one median point per image quadrant, which is robust to single trees or cars.
        `bias_error` is a height error that does not average out between pairs."""
        delay, pixels = view.calibration.delay, flow.pixels
        camera, slopes = flow.start[delay] + view.drift, flow.first_slopes[delay]
        inverse_depths = flow.inverse_depths[delay]
        quadrants = (pixels > np.median(pixels, axis=0)) @ (1, 2)
        groups = [
            rows
            for q in range(4)
            if (rows := (quadrants == q) & (inverse_depths > 1 / 2000)).sum() > 1
        ]
        if len(groups) < 2:
            return
        heights = np.array([1 / np.median(inverse_depths[rows]) for rows in groups])
        median_slopes = np.array([np.median(slopes[rows], axis=0) for rows in groups])
        points = camera + np.column_stack([median_slopes, -np.ones(len(groups))]) * heights[:, None]
        height, used_rows = float(heights.mean()), np.any(groups, axis=0)
        design = np.column_stack([np.ones(used_rows.sum()), slopes[used_rows]])
        residuals = (
            inverse_depths[used_rows]
            - design @ np.linalg.lstsq(design, inverse_depths[used_rows], rcond=None)[0]
        )
        roughness = math.hypot(1.5 * float(np.median(np.abs(residuals))) * height**2, bias_error)
        errors = np.hypot(0.3 * relative_error * heights, 0.3 + roughness / 2)
        if self._measure_ground(view, points, errors, relative_error * height, roughness):
            self.height = height

    def _measure_ground(
        self, view: View, points: Array, errors: Array, shared: float, roughness: float
    ) -> bool:
        points[:, 2] -= self._terrain.get_heights(view.calibration.world, points)
        known = np.isfinite(points[:, 2])
        if not (
            known.any() and self._ground.update(points[known], errors[known], shared, roughness)
        ):
            return False
        estimate, self._measured_at = self._ground.estimate, view.pose.position
        assert estimate
        # Earlier views keep the estimate that was made for them, unless they had none.
        for _, recent_view, *_ in self._recent_pairs:
            before = recent_view.keyframe.ground
            if self._is_near(recent_view, 0.5 if before else 2.0):
                recent_view.keyframe.ground = estimate
                if abs(estimate.plane[0] - (before.plane[0] if before else 0)) > 3:
                    view.calibration.emit_revision(recent_view.stamp)
        view.calibration.version += 1
        return True

    def _is_near(self, view: View, factor: float = 1.0) -> bool:
        assert self._measured_at is not None
        reach = factor * _GROUND_REACH * (self.height or 50.0)
        return math.dist(view.pose.position[:2], self._measured_at[:2]) < reach


def _map_candidates(
    pair: KeyframePair,
    compute: Callable[[Hypothesis], T],
    hypotheses: Container[Hypothesis] | None = None,
) -> dict[Hypothesis, T]:
    """Call `compute` once for each distinct candidate among `hypotheses`, by default all."""
    keys = {h: id(c) for h, c in pair.candidates.items() if hypotheses is None or h in hypotheses}
    representatives = {key: hypothesis for hypothesis, key in keys.items()}
    results = {key: compute(hypothesis) for key, hypothesis in representatives.items()}
    return {hypothesis: results[key] for hypothesis, key in keys.items()}


def _compute_flows(
    pair: KeyframePair, hypotheses: Container[Hypothesis]
) -> dict[Hypothesis, PairFlow | None]:
    if not (pair.first and pair.matches):
        return {}
    compute_flow = partial(compute_pair_flow, pair.first, pair.second, pair.matches)
    return _map_candidates(pair, compute_flow, hypotheses)


def _sample_track(candidate: PoseCandidate, stamp: float) -> tuple[Array, Array]:
    """Return the camera's positions and rotations for each of `DELAYS`."""
    positions, rotations = candidate.get_track(stamp - DELAYS[::-1])
    return positions[::-1], rotations[::-1].astype(np.float32)


def _is_ambiguous(view: View) -> bool:
    """Whether its hypotheses give measurably different attitudes."""
    return any(
        measure_rotation(first.rotation, second.rotation) > ANGLE_ERROR
        for first, second in combinations(view.poses.values(), 2)
    )
