"""Per-frame geometry, kept so that pixels can be reprojected after later corrections."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from uav_detector.core.arrays import Array
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.poses.base import DEFAULT_HYPOTHESIS, Hypothesis
from uav_detector.geo.poses.buffer import ACCELERATION, ANGULAR_ACCELERATION, Pose, measure_rotation
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.terrain.base import Terrain
from uav_detector.geo.terrain.ground_estimate import GroundEstimate
from uav_detector.geo.world import WorldFrame

# Candidate delays between an image's exposure and its stamp, in seconds.
DELAYS = np.linspace(-1, 1, 51)
NO_DELAY = len(DELAYS) // 2
_PIXEL_ERROR = 2.0
_SCALE_ERROR = 0.015  # relative error of a height estimated from images


class Column:
    """The layout of `ViewGeometry.row`. Errors are standard deviations, in metres and radians."""

    POSITION, ROTATION = slice(0, 3), slice(3, 12)  # of the camera, in the world frame
    FOCAL_LENGTHS, PRINCIPAL_POINT, IMAGE_SIZE = slice(12, 14), slice(14, 16), slice(16, 18)
    CAMERA_COUNT = 18  # the columns above are those of `View.get_camera_row`
    # The measured ground's offset from the terrain; zero if it is unmeasured.
    GROUND_PLANE, GROUND_CENTRE, GROUND_COVARIANCE = slice(18, 21), slice(21, 23), slice(23, 32)
    ATTITUDE_ERRORS = slice(32, 35)  # about the world's axes
    DELAY_SHIFT, DELAY_ROTATION = slice(35, 38), slice(38, 41)  # during the delay's error
    POSITION_ERROR, MIN_HEIGHT_ERROR, SCALE_ERROR = 41, 42, 43
    ANGULAR_NOISE, POSITION_NOISE = 44, 45  # independent between frames
    IS_TRUSTED, COUNT = 46, 47


class ViewGeometry(NamedTuple):
    """A view under the current calibration, as numbers, so that many views stack into one array."""

    row: Array
    alternative_rotations: list[Array]  # those that differ, under hypotheses not yet rejected


class Adjustment(NamedTuple):
    """A photo's pose correction from the block adjustment."""

    shift: Array
    turn: float  # radians, anticlockwise
    height: float  # above the ground in view


@dataclass(eq=False)
class Calibration:
    """One camera's current calibration, shared by all of its views."""

    settings: GeoSettings
    world: WorldFrame
    terrain: Terrain
    jitter: float = 0.0  # metres, of its poses
    delay: int = NO_DELAY  # an index into DELAYS
    delay_error: float = 0.04
    tilt_error: float = 0.0  # radians, estimated from images
    hypothesis: Hypothesis = DEFAULT_HYPOTHESIS  # the one that best fits the image motion
    rejected: frozenset[Hypothesis] = frozenset()
    is_adjusted: bool = False  # the block adjustment has been applied
    version: int = 0  # changes whenever any view's positions may
    # Append-only. Each entry is a stamp from which positions have changed significantly.
    revisions: list[float] = field(default_factory=list)

    def emit_revision(self, since: float) -> None:
        self.revisions.append(since)
        self.version += 1


@dataclass(eq=False)
class Keyframe:
    """A frame that is matched with the previous keyframe. Later views share it until the next."""

    # Positions and rotations for each of DELAYS, once the poses after it have arrived.
    tracks: dict[Hypothesis, tuple[Array, Array]] = field(default_factory=dict)
    ground: GroundEstimate | None = None
    unverified_error: float = 0.0  # of the height, while `ground` is None
    trusted: bool = True
    frames: int = 0


@dataclass(eq=False)
class View:
    stamp: float
    calibration: Calibration
    camera_model: CameraModel
    size: tuple[int, int]
    poses: dict[Hypothesis, Pose]
    position_error: float
    delay: int  # that `poses` were taken with
    keyframe: Keyframe
    drift: Array = field(init=False)

    def __post_init__(self) -> None:
        world = self.calibration.world
        self.drift, self._turns = world.drift, world.turns
        self.initial_hypothesis = self.hypothesis
        self._cache_version = self.calibration.version, world.turns
        self._camera_row: Array | None = None
        self._geometry: ViewGeometry | None = None

    def get_camera_row(self) -> Array:
        """The camera's pose and intrinsics, in the layout of `Column`. Cached."""
        self._clear_stale_cache()
        if self._camera_row is None:
            (position, rotation), matrix = self.get_world_pose(), self.camera_model.matrix
            parts = (position, rotation.ravel(), matrix.diagonal()[:2], matrix[:2, 2], self.size)
            self._camera_row = np.concatenate(parts)
        return self._camera_row

    def get_geometry(self) -> ViewGeometry:
        """Cached."""
        self._clear_stale_cache()
        self._geometry = self._geometry or self._compute_geometry()
        return self._geometry

    def _clear_stale_cache(self) -> None:
        version = self.calibration.version, self.calibration.world.turns
        if version != self._cache_version:
            self._cache_version, self._camera_row, self._geometry = version, None, None

    def _compute_geometry(self) -> ViewGeometry:
        calibration, pose, ground = self.calibration, self.pose, self.keyframe.ground
        settings, camera_matrix = calibration.settings, self.camera_model.matrix
        row = np.zeros(Column.COUNT)
        row[: Column.CAMERA_COUNT] = self.get_camera_row()
        row[Column.IS_TRUSTED] = self.is_trusted
        row[Column.POSITION_ERROR] = max(settings.position_error, self.position_error)
        tilt_error = max(math.radians(settings.tilt_error), calibration.tilt_error)
        row[Column.ATTITUDE_ERRORS] = tilt_error, tilt_error, math.radians(settings.heading_error)
        row[Column.DELAY_SHIFT] = pose.velocity * calibration.delay_error
        row[Column.DELAY_ROTATION] = pose.turn_rate * calibration.delay_error
        row[Column.ANGULAR_NOISE] = math.hypot(
            _PIXEL_ERROR / camera_matrix[0, 0], pose.error_factor * ANGULAR_ACCELERATION
        )
        row[Column.POSITION_NOISE] = pose.error_factor * ACCELERATION + calibration.jitter
        row[Column.MIN_HEIGHT_ERROR] = ground.floor if ground else self.keyframe.unverified_error
        if ground:
            row[Column.GROUND_PLANE], row[Column.GROUND_CENTRE] = ground.as_plane(), ground.centre
            row[Column.GROUND_COVARIANCE] = ground.covariance.ravel()
            row[Column.SCALE_ERROR] = _SCALE_ERROR
        rotation = row[Column.ROTATION].reshape(3, 3)
        others = (self.get_world_pose(hypothesis)[1] for hypothesis in self.list_alternatives())
        return ViewGeometry(row, [other for other in others if (other != rotation).any()])

    @property
    def hypothesis(self) -> Hypothesis:
        return select_hypothesis(self.poses, self.calibration)

    @property
    def pose(self) -> Pose:
        return self.poses[self.hypothesis]

    @property
    def is_trusted(self) -> bool:
        return self.keyframe.trusted and self.hypothesis not in self.calibration.rejected

    def list_alternatives(self) -> list[Hypothesis]:
        """The other hypotheses that the image motion has not rejected."""
        excluded = {self.hypothesis, *self.calibration.rejected}
        return [hypothesis for hypothesis in self.poses if hypothesis not in excluded]

    def measure_ambiguity(self) -> float:
        """The largest angle from the selected attitude to an alternative's, in radians."""
        rotation, alternatives = self.pose.rotation, self.list_alternatives()
        angles = (measure_rotation(rotation, self.poses[h].rotation) for h in alternatives)
        return max(angles, default=0.0)

    def get_position_over_terrain(self) -> Array:
        """The camera's position, lowered by the measured ground's offset from the terrain."""
        ground = self.keyframe.ground
        position = self.get_camera_row()[Column.POSITION].copy()
        position[2] -= ground.plane[0] if ground else 0
        return position

    def find_terrain_planes(self, rays: Array) -> Array:
        """For (N, 3) rays in the camera's axes."""
        calibration = self.calibration
        world_rays = rays @ self.get_camera_row()[Column.ROTATION].reshape(3, 3).T
        position = self.get_position_over_terrain()
        return calibration.terrain.compute_planes(calibration.world, position, world_rays)

    def apply_adjustment(self, adjustment: Adjustment, level: float | None) -> None:
        """`level` is the height that the ground was assumed at, unless a terrain gives it."""
        turn = Rotation.from_rotvec([0, 0, adjustment.turn]).as_matrix()
        position = self.pose.position + adjustment.shift
        pose = self.pose._replace(position=position, rotation=turn @ self.pose.rotation)
        self.poses[self.hypothesis] = pose
        if level is not None:
            covariance = np.diag([self.calibration.settings.height_error, 0.03, 0.03]) ** 2
            plane = np.array([position[2] - adjustment.height - level, 0, 0])
            self.keyframe.ground = GroundEstimate(position[:2], plane, covariance, 0.0)
        self.calibration.version += 1
        self.calibration.is_adjusted = True

    def get_world_pose(self, hypothesis: Hypothesis | None = None) -> tuple[Array, Array]:
        """The camera's position in the world frame and its rotation, by default under the selected
        hypothesis."""
        hypothesis, delay = hypothesis or self.hypothesis, self.calibration.delay
        position, rotation, velocity = self.poses[hypothesis][:3]
        if delay != self.delay and hypothesis in self.keyframe.tracks:
            positions, rotations = self.keyframe.tracks[hypothesis]
            position = position + positions[delay] - positions[self.delay]
            rotation = rotations[delay] @ rotations[self.delay].T @ rotation
        elif delay != self.delay:
            position = position + velocity * (DELAYS[self.delay] - DELAYS[delay])
        return position + self.drift * (self._turns == self.calibration.world.turns), rotation


def select_hypothesis(available: Collection[Hypothesis], calibration: Calibration) -> Hypothesis:
    """The best hypothesis if it is available, and otherwise the first that is not rejected."""
    if calibration.hypothesis in available:
        return calibration.hypothesis
    return min(available, key=lambda hypothesis: hypothesis in calibration.rejected)
