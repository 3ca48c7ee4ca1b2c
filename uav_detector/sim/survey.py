"""A simulated survey flight over a drawn scene, with known truth."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import pymap3d
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from uav_detector.core.arrays import Array
from uav_detector.geo.camera import CameraModel
from uav_detector.imaging.scene import PIXELS_PER_METRE, Target, draw_person, draw_scene
from uav_detector.sightings.sighting import Sighting

FRAME_RATE = 10
CAMERA_PITCH = 80.0
LENS = CameraModel.from_field_of_view(640, 512, 45.0)

_ORIGIN = (46.5, 8.0, 600.0)
_WIDTH, _HEIGHT, _ALTITUDE, _SPEED = 150, 110, 50.0, 10.0
_LEGS, _SPACING, _LEG_LENGTH, _START = 3, 24.0, 60.0, (45.0, 31.0)
_PEOPLE = [(55, 20), (72, 43), (75, 45), (98, 24), (60, 64), (103, 69), (84, 90), (52, 72)]
_VEHICLES = [(82, 32), (63, 82), (96, 82)]
_MATCH_DISTANCE = 5.0  # metres


@dataclass(frozen=True, eq=False)
class SurveySample:
    """A frame, with what the vehicle's sensors report: the true values plus noise."""

    image: Array
    position: list[float]
    quaternion: list[float]
    geodetic: list[float]


@dataclass(frozen=True)
class Outcome:
    targets: int
    errors: list[float]  # metres, for each target that was found
    extra: int  # false or duplicate sightings


class Survey:
    """A pattern of parallel, overlapping strips, so that some targets are passed twice."""

    frame_count = round(
        (_LEGS * _LEG_LENGTH + (_LEGS - 1) * math.pi * _SPACING / 2) / _SPEED * FRAME_RATE
    )

    def __init__(self) -> None:
        targets = [Target("person", *at) for at in _PEOPLE] + [
            Target("vehicle", *at) for at in _VEHICLES
        ]
        self.scene = draw_scene(_WIDTH, _HEIGHT, targets)

    def render_sample(self, index: int) -> SurveySample:
        rng, seconds = np.random.default_rng(index), index / FRAME_RATE
        east, north, heading = _get_path_pose(seconds * _SPEED)
        position = np.array([east, north, _ALTITUDE + 0.5 * math.sin(seconds)])
        sway = np.radians([2, 1.5, 2]) * np.sin(seconds * np.array([1.3, 2.1, 1.7]))
        body = Rotation.from_euler("ZYX", np.add(sway, (heading, 0, 0)))
        image = self._render_view(
            position, body * Rotation.from_euler("Y", CAMERA_PITCH, degrees=True)
        )
        image = (
            (image + 1.5 * rng.standard_normal(image.shape, np.float32))
            .clip(0, 255)
            .astype(np.uint8)
        )

        drift = 0.6 * np.sin(seconds / np.array([5.0, 7.0, 9.0]) + (0, 2, 4))
        reported = position + drift + rng.normal(0, 0.03, 3)
        attitude = Rotation.from_rotvec(np.radians(rng.normal((0.2, -0.2, 1.0), 0.1))) * body
        geodetic = [float(value) for value in pymap3d.enu2geodetic(*reported, *_ORIGIN)]
        return SurveySample(image, reported.tolist(), attitude.as_quat().tolist(), geodetic)

    def score_sightings(self, sightings: Iterable[Sighting]) -> Outcome:
        """Compare the sightings' latitudes and longitudes with the truth."""
        sightings, targets = list(sightings), self.scene.targets
        distances = np.full((len(targets), len(sightings)), 1e3)
        for column, sighting in enumerate(sightings):
            if sighting.latitude is None:
                continue
            seen = pymap3d.geodetic2enu(sighting.latitude, sighting.longitude, _ORIGIN[2], *_ORIGIN)
            for row, target in enumerate(targets):
                if target.class_name == sighting.class_name:
                    distances[row, column] = math.dist(seen[:2], (target.east, target.north))
        paired = distances[linear_sum_assignment(distances.clip(0, _MATCH_DISTANCE))]
        errors = paired[paired < _MATCH_DISTANCE].tolist()
        return Outcome(len(targets), errors, len(sightings) - len(errors))

    def _render_view(self, position: Array, camera: Rotation) -> Array:
        scale = 1 / PIXELS_PER_METRE
        x, y, z = position
        scene_to_ray = np.array([[scale, 0, -x], [0, -scale, _HEIGHT - y], [0, 0, -z]])
        to_optical = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
        homography = LENS.matrix @ to_optical @ camera.as_matrix().T @ scene_to_ray
        size = (LENS.width, LENS.height)
        view = cv2.warpPerspective(
            self.scene.pixels, homography, size, borderMode=cv2.BORDER_REPLICATE
        )
        for index, target in enumerate(self.scene.targets):
            scene_pixel = (target.east / scale, (_HEIGHT - target.north) / scale, 1)
            column, row, depth = homography @ scene_pixel
            self.draw_target(view, column / depth, row / depth, index)
        return view

    def draw_target(self, image: Array, x: float, y: float, index: int) -> None:
        """People are upright in every frame. Vehicles are already part of the scene."""
        if self.scene.targets[index].class_name == "person":
            draw_person(image, x, y, index)


def _get_path_pose(distance: float) -> tuple[float, float, float]:
    """East, north and heading after `distance` metres of legs joined by half circles."""
    radius = _SPACING / 2
    leg, along = divmod(distance, _LEG_LENGTH + math.pi * radius)
    turn = max(along - _LEG_LENGTH, 0) / radius
    forward = min(along, _LEG_LENGTH) + radius * math.sin(turn)
    north = _START[1] + leg * _SPACING + radius * (1 - math.cos(turn))
    if leg % 2:
        return _START[0] + _LEG_LENGTH - forward, north, math.pi - turn
    return _START[0] + forward, north, turn
