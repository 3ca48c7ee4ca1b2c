"""Random flights with true boxes and faulty telemetry, to measure sightings without a detector.

Nothing is drawn. The boxes and the image's motion come from the geometry, with noise.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
import pymap3d
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.frame import Frame
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.world import Fix
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.runner import Runner
from uav_detector.sightings.store import SightingStore

_SIZE, _START = (640, 512), 1_700_000_000
_BLANK = np.zeros(_SIZE[::-1], np.uint8)
_POSE_RATE, _LEG, _MISSED = 10, 90.0, 0.1
_TO_OPTICAL = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])


class Outcome(NamedTuple):
    detected: int  # people with at least one box
    listed: int
    duplicates: int
    errors: list[float]  # metres, for each geolocated sighting of a person
    radii: list[float]


def summarise_outcomes(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Fractions of the people that were detected, and the median radius in metres."""
    people = sum(outcome.detected for outcome in outcomes)
    errors = np.concatenate([outcome.errors for outcome in outcomes])
    radii = np.concatenate([outcome.radii for outcome in outcomes])
    return {
        "listed": sum(outcome.listed for outcome in outcomes) / people,
        "placed": len(radii) / people,
        "duplicates": sum(outcome.duplicates for outcome in outcomes) / people,
        "within_radius": float(np.mean(errors <= radii)),
        "median_radius": float(np.median(radii)),
    }


@dataclass
class RandomFlight:
    """Two legs and the turn between them, with the sensors' errors that the defaults assume."""

    seed: int
    clean: bool = False  # level ground, and no delay, glitch or jump

    def __post_init__(self) -> None:
        rng = self._rng = np.random.default_rng(self.seed)
        self.rate = math.exp(rng.uniform(math.log(0.3), math.log(30)))
        self.speed, self.height, self._heading = rng.uniform((5, 40, 0), (14, 80, math.tau))
        self.pitch = float(rng.choice([90, 90, 70, 50]))
        self.origin = (rng.uniform(-65, 65), rng.uniform(-180, 180), 300.0)
        self.camera_model = CameraModel.from_field_of_view(*_SIZE, rng.uniform(35, 55))
        self._radius = self.height * rng.uniform(0.2, 0.35)
        self.seconds = (2 * _LEG + math.pi * self._radius) / self.speed
        self._biases = rng.normal(0, (1.5, 1.5, 2, *np.radians([1, 1, 3])))
        hilly, late, glitch, jump = (rng.random(4) < (0.5, 0.3, 0.3, 0.3)) & (not self.clean)
        self._hills = rng.normal(0, 1, (2, 2)) / 90, hilly * rng.uniform(-9, 9, 2)
        self.delay = late * rng.uniform(-0.3, 0.6)
        self._glitch = (
            rng.uniform(2, self.seconds),
            glitch * rng.normal(0, 25, 3) * (1, 1, 0),
            rng.choice([0.8, 30]),
        )
        self._jump = (rng.uniform(2, self.seconds), jump * rng.normal(0, 12, 3) * (1, 1, 0.3))
        pixels, times = rng.uniform(0.1, 0.9, (6, 1, 2)) * _SIZE, rng.uniform(0, self.seconds, 6)
        self._start_positions = np.array(
            [self.intersect_ground(p, t)[0, :2] for p, t in zip(pixels, times, strict=True)]
        )
        self._start_positions[1] = self._start_positions[0] + rng.normal(
            0, 5, 2
        )  # a pair of people
        self._walks, self._met = np.zeros((6, 2)), times
        self._walks[2] = rng.normal(0, 0.9, 2) * (rng.random() < 0.5)

    def get_people_positions(self, t: float) -> Array:
        positions = self._start_positions + self._walks * (t - self._met)[:, None]
        return np.column_stack([positions, self._get_ground_height(positions)])

    def project_to_pixels(self, points: Array, t: float) -> Array:
        position, rotation = self._get_camera_pose(t)
        seen = (points - position) @ (self.camera_model.matrix @ _TO_OPTICAL @ rotation.T).T
        return np.asarray(seen[:, :2] / np.maximum(seen[:, 2:], 1e-6))

    def intersect_ground(self, pixels: Array, t: float) -> Array:
        position, rotation = self._get_camera_pose(t)
        rays = self.camera_model.compute_rays(pixels) @ rotation.T
        points = position + 0 * rays
        for _ in range(8):
            points = (
                position
                + rays
                * ((self._get_ground_height(points[:, :2]) - position[2]) / rays[:, 2])[:, None]
            )
        return np.asarray(points)

    def simulate_flight(self) -> Outcome:
        telemetry, store, perception = Telemetry(), SightingStore(), _FakePerception(self)
        geolocator = Geolocator.from_telemetry(telemetry, GeoSettings(camera_pitch=self.pitch))
        pipeline = Pipeline(
            PipelineConfig(cast(Any, perception), geolocator), cast(Any, perception)
        )
        Runner(pipeline, [], store).run(
            [frame] for frame in self._generate_frames(telemetry, perception)
        )

        sightings, detected = list(store.sightings.values()), sorted(perception.detected)
        errors = np.full((len(detected), len(sightings)), 1e3)
        for column, sighting in enumerate(sightings):
            if sighting.latitude is not None:
                at = pymap3d.geodetic2enu(
                    sighting.latitude, sighting.longitude, self.origin[2], *self.origin
                )[:2]
                truth = self.get_people_positions(sighting.last_time - _START - self.delay)[
                    detected, :2
                ]
                errors[:, column] = np.linalg.norm(truth - at, axis=1)
        rows, columns = linear_sum_assignment(errors)
        matches = [
            (errors[r, c], sightings[c].error_radius) for r, c in zip(rows, columns, strict=True)
        ]
        return Outcome(
            len(detected),
            len(rows),
            len(sightings) - len(rows),
            [float(error) for error, radius in matches if radius],
            [radius for _, radius in matches if radius],
        )

    def _generate_frames(
        self, telemetry: Telemetry, perception: "_FakePerception"
    ) -> Iterator[Frame]:
        tick = -_POSE_RATE
        for t in np.arange(0, self.seconds, 1 / self.rate).tolist():
            while tick / _POSE_RATE < t + 0.1:  # as they would arrive in flight
                self._feed_telemetry(tick / _POSE_RATE, telemetry)
                tick += 1
            perception.before, perception.now = perception.now, t - self.delay
            yield Frame(
                _BLANK, round((_START + t) * 1e9), intrinsics=self.camera_model, is_black_hot=False
            )

    def _feed_telemetry(self, t: float, telemetry: Telemetry) -> None:
        (position, body), rng = self._get_vehicle_pose(t), self._rng
        position = position + self._biases[:3] + rng.normal(0, 0.03, 3)
        attitude = body * Rotation.from_rotvec(self._biases[3:] + rng.normal(0, 0.0015, 3))
        telemetry.add_pose(
            _START + t, position + self._jump[1] * (t > self._jump[0]), attitude.as_quat()
        )
        began, shift, declared = self._glitch
        glitching = shift.any() and began < t < began + 1.5
        latitude, longitude, altitude = pymap3d.enu2geodetic(
            *(position + shift * glitching + rng.normal(0, 0.1, 3)), *self.origin
        )
        error = declared if glitching else 0.8
        telemetry.fixes.append(Fix(_START + t, True, latitude, longitude, altitude, error))

    def _get_vehicle_pose(self, t: float) -> tuple[Array, Rotation]:
        along = t * self.speed
        turn = min(max(along - _LEG, 0) / self._radius, math.pi)
        back = max(along - _LEG - math.pi * self._radius, 0)
        x, y = (
            min(along, _LEG) + self._radius * math.sin(turn) - back,
            self._radius * (1 - math.cos(turn)),
        )
        cos, sin = math.cos(self._heading), math.sin(self._heading)
        sway = np.radians([1.5, 1.5]) * np.sin(t * np.array([1.3, 2.1]) + self.seed)
        body = Rotation.from_euler("ZYX", [self._heading + turn, *sway])
        return np.array([x * cos - y * sin, x * sin + y * cos, self.height]), body

    def _get_camera_pose(self, t: float) -> tuple[Array, Array]:
        if getattr(self, "_cached", (None,))[0] != t:
            position, body = self._get_vehicle_pose(t)
            mount = cv2.Rodrigues(np.array([0, math.radians(self.pitch), 0]))[0]
            self._cached = (t, position, body.as_matrix() @ mount)
        return self._cached[1:]

    def _get_ground_height(self, positions: Array) -> Array:
        waves, heights = self._hills
        return np.asarray(np.sin(positions @ waves) @ heights)


class _FakePerception:
    """A fake detector and optical flow."""

    confidence, class_names, is_still, recall_curve = 0.5, ["person"], False, None
    black_hot = False

    def __init__(self, flight: RandomFlight) -> None:
        self._flight, self._rng = flight, np.random.default_rng(flight.seed + 1)
        self.now = self.before = self._keyframe = math.nan
        self.detected: set[int] = set()

    def prepare(self, image: Array, _: object) -> Array:
        return image

    def get_working_scale(self, *_: object) -> float:
        return 1.0

    def find(self, *_: object, **__: object) -> Detections:
        flight, rng = self._flight, self._rng
        centres = flight.project_to_pixels(flight.get_people_positions(self.now), self.now)
        rows = np.flatnonzero(_is_inside_frame(centres) & (rng.random(len(centres)) > _MISSED))
        self.detected.update(rows.tolist())
        centres, half = centres[rows] + rng.normal(0, 1, (len(rows), 2)), np.array([5, 8])
        boxes = np.hstack([centres - half, centres + half]).astype(np.float32)
        return Detections(boxes, np.full(len(rows), 0.8, np.float32), np.zeros(len(rows), np.int64))

    def update(self, _: Array) -> Array | None:
        matches = self._generate_matches(self.before, 12)
        if matches is None:
            return None
        design = np.column_stack([matches[0], np.ones(len(matches[0]))])
        return np.asarray(np.linalg.lstsq(design, matches[1], rcond=None)[0].T)

    def advance_keyframe(self) -> tuple[Array, Array] | None:
        since, self._keyframe = self._keyframe, self.now
        return self._generate_matches(since, 40)

    def reset(self) -> None:
        pass

    def _generate_matches(self, since: float, count: int) -> tuple[Array, Array] | None:
        """Flow fails once less than half the image is shared, or it has turned by 15 degrees."""
        if math.isnan(since):
            return None
        before = self._rng.random((count, 2)) * _SIZE
        after = self._flight.project_to_pixels(
            self._flight.intersect_ground(before, since), self.now
        )
        kept, (a, b) = (
            _is_inside_frame(after),
            ((pixels - pixels.mean(0)) @ (1, 1j) for pixels in (before, after)),
        )
        if kept.mean() < 0.5 or abs(np.angle(b @ a.conj())) > math.radians(15):
            return None
        return before[kept], after[kept] + self._rng.normal(0, 0.5, (kept.sum(), 2))


def _is_inside_frame(pixels: Array) -> Array:
    return np.asarray(((pixels > 0) & (pixels < _SIZE)).all(1))
