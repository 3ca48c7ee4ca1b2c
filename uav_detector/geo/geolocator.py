"""Projects pixels to ground positions. An unreliable position is omitted."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.corrections import CorrectionLog
from uav_detector.geo.poses.base import (
    DEFAULT_HYPOTHESIS,
    CameraPose,
    PoseCandidate,
    PoseSource,
)
from uav_detector.geo.poses.captures import StreamPoses, apply_overrides, to_local_positions
from uav_detector.geo.poses.mount import MountedCamera
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.problems import Cause, NoPositionError, Problem
from uav_detector.geo.projection import (
    MIN_HEIGHT,
    MIN_INCIDENCE_DEGREES,
    compute_radii_95,
    project_rays,
)
from uav_detector.geo.refinement.overlap import PhotoFeatures
from uav_detector.geo.refinement.photo_block import PhotoBlock
from uav_detector.geo.refinement.provisional import ProvisionalViews
from uav_detector.geo.refinement.visual_check import KeyframePair, Matches, VisualCheck
from uav_detector.geo.resolution import compute_world_rays
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.take_off import TakeOffTerrain
from uav_detector.geo.terrain.base import LevelGround, Terrain
from uav_detector.geo.terrain.elevation_model import ElevationModel
from uav_detector.geo.views import (
    DELAYS,
    NO_DELAY,
    Calibration,
    Column,
    Keyframe,
    View,
    select_hypothesis,
)

_FROZEN_METRES, _FROZEN_SECONDS = 1.5, 3.0
# The uncertainty of unmeasured ground height grows with the distance from take-off.
_UNKNOWN_RISE, _LARGEST_RISE, _UNANCHORED_ERROR = 0.3, 150.0, 60.0
_TERRAIN_SAMPLES = 5  # rays along each side of the frame
_OUTLINE = np.array([*((0, y / 6) for y in range(7)), *((1, y / 6) for y in range(6, -1, -1))])


class ImageMotion(Protocol):
    """The image motion of one camera."""

    @property
    def is_still(self) -> bool:
        """Whether the image is static."""

    def advance_keyframe(self) -> Matches | None:
        """Return matches between the last keyframe and this frame, and make this the keyframe."""


@dataclass(frozen=True, eq=False)
class GroundProjection:
    """One frame on the ground, in the pose's frame. A ray that misses the ground has NaN rows."""

    frame_id: str
    camera: Array  # (3,)
    footprint: Array  # (corners, 3): the ground in view; empty if none is
    points: Array  # (N, 3)
    covariances: Array  # (N, 2, 2)
    radii: Array  # (N,): 95% of true positions lie within this many metres
    ranges_per_pixel: Array  # (N,): metres that one pixel spans at the target
    problem: Problem | None  # why a position is missing
    view: View
    rays: Array  # (N, 3); with `planes`, the input to `project_rays`
    planes: Array
    to_pose_frame: Array  # from the world frame
    is_geodetic: bool
    outline: tuple[Array, Array]  # the rays and planes of `get_outline_pixels`

    def to_geodetic(self) -> Array | None:
        """(N, 2) latitudes and longitudes."""
        world = self.view.calibration.world
        return world.to_geodetic(self.points - self.to_pose_frame) if self.is_geodetic else None


class Geolocator:
    """For the frames of one camera, in order."""

    def __init__(self, poses: PoseSource, terrain: Terrain, settings: GeoSettings) -> None:
        self.settings, self._prior_terrain = settings, terrain
        self._attach_poses(poses)

    def _attach_poses(self, poses: PoseSource) -> None:
        """Start a new calibration, in the world frame of `poses`."""
        settings, terrain, self._poses = self.settings, self._prior_terrain, poses
        self._terrain = TakeOffTerrain(terrain, settings.ground_height)
        self._calibration = Calibration(settings, poses.world, self._terrain, poses.jitter)
        self._check, self._provisional = VisualCheck(poses, self._terrain), ProvisionalViews()
        self._keyframe_view: View | None = None
        self._photos: list[View] = []
        self._block: PhotoBlock | None = None
        self._still_since: tuple[float, Array] | None = None
        self._is_frozen = False
        self._turns, self._corrections = poses.world.turns, CorrectionLog(self._calibration)

    @staticmethod
    def from_telemetry(telemetry: Telemetry, settings: GeoSettings) -> "Geolocator":
        return _TelemetryGeolocator(telemetry, settings)

    @staticmethod
    def from_poses(poses: PoseSource, settings: GeoSettings) -> "Geolocator":
        """With the terrain that the settings name."""
        return Geolocator(poses, _open_terrain(settings), settings)

    @property
    def is_enabled(self) -> bool:
        return self._poses.is_mounted

    @property
    def corrections(self) -> list[str]:
        """Messages about the corrections derived from images and GNSS fixes."""
        return self._corrections.list_messages()

    def find_lowest_ground(
        self, capture: CaptureMetadata, camera_model: CameraModel
    ) -> float | None:
        """The height above take-off of the lowest ground in a frame's view. None if it is unknown,
        or if the images contradict the metadata."""
        if not self._check.trusted:
            return None
        # Unmeasured ground may lie far below the take-off point, as after a launch from a cliff.
        is_declared = bool(self.settings.terrain or self.settings.ground_height)
        if not is_declared and capture.measured_height is None and self._check.height is None:
            return None
        height: float | None = self.settings.ground_height
        if self.settings.terrain:
            height = self._find_lowest_terrain(capture, camera_model)
        # A measured rise may be treetops, so only a drop counts.
        return None if height is None else height + min(self._check.ground_offset, 0)

    def _find_lowest_terrain(
        self, capture: CaptureMetadata, camera_model: CameraModel
    ) -> float | None:
        world = self._poses.world
        if capture.missing or world.anchor is None:
            return None
        steps = np.indices((_TERRAIN_SAMPLES,) * 2).reshape(2, -1).T / (_TERRAIN_SAMPLES - 1)
        pixels = steps * (camera_model.width, camera_model.height)
        rays = compute_world_rays(capture, camera_model, pixels)
        position = to_local_positions([capture], world)[0]
        try:
            planes = self._terrain.compute_planes(world, position, rays)
        except NoPositionError:
            return None
        if np.isnan(planes).any() or not self._terrain.is_anchored(world):
            return None
        normals = np.column_stack([-planes[:, 1:], np.ones(len(planes))])
        ranges = (planes[:, 0] - normals @ position) / (normals * rays).sum(1)
        return float((position[2] + ranges * rays[:, 2]).min())

    def add_capture(
        self,
        capture: CaptureMetadata,
        camera_model: CameraModel | None,
        features: PhotoFeatures | None,
    ) -> None:
        """Take a frame's metadata, before `locate_pixels` is called for that frame."""
        self._poses.add_capture(capture)
        if features and camera_model and not capture.missing:
            self._block = self._block or PhotoBlock()
            position = to_local_positions([capture], self._poses.world)[0]
            self._block.add_photo(capture, camera_model, position, *features)

    def locate_pixels(
        self,
        pixels: Array,
        stamp: float,
        intrinsics: CameraModel | None,
        size: tuple[int, int],
        motion: ImageMotion | None = None,
    ) -> GroundProjection:
        """Project (N, 2) pixels to the ground. `stamp` is on the pose's clock. Raises
        `NoPositionError` with the cause."""
        calibration, world = self._calibration, self._poses.world
        # With a negative delay the pose may not have arrived yet. The view is corrected later.
        newest = int(DELAYS.searchsorted(stamp - self._poses.known_until))
        delay = max(calibration.delay, min(newest, NO_DELAY))
        camera = self._poses.get_camera_pose(stamp - DELAYS[delay])
        camera_model = self._resolve_camera_model(intrinsics, *size)
        if world.turns != self._turns:
            self._turns = world.turns
            calibration.emit_revision(-math.inf)
        take_off = camera.take_off_position
        if take_off is not None and take_off is not self._terrain.take_off_position:
            self._terrain.move_take_off(world, take_off)
            self._check.reset_ground()
            self._keyframe_view = None
        if not camera.candidates:
            candidate = PoseCandidate(camera.pose, self._poses.get_camera_track)
            camera = camera._replace(candidates={DEFAULT_HYPOTHESIS: candidate})
        self._provisional.refine_views(stamp)
        view = self._create_view(camera, stamp, delay, camera_model, size, motion)
        self._provisional.add(view, camera.candidates or {}, motion)
        self._check.process_pending(stamp)
        self._check_not_frozen(camera, stamp, motion)
        view.keyframe.frames += 1
        self._corrections.add_view(view, camera.candidates or {})

        rays = camera_model.compute_rays(np.concatenate([pixels, get_outline_pixels(*size)]))
        position, planes = view.get_camera_row()[Column.POSITION], view.find_terrain_planes(rays)
        projected, count = project_rays([view], rays, planes), len(pixels)
        points, covariances = projected.points + world.to_pose_frame, projected.covariances[:count]
        footprint = points[count:][np.isfinite(points[count:, 0])]
        missing = np.isnan(points[:count]).any() or not len(footprint)
        return GroundProjection(
            camera.frame_id,
            position + world.to_pose_frame,
            footprint,
            points[:count],
            covariances,
            compute_radii_95(covariances),
            projected.ranges[:count] / camera_model.matrix[0, 0],
            self._diagnose_missing_position(view, planes) if missing else camera.problem,
            view,
            rays[:count],
            planes[:count],
            world.to_pose_frame,
            camera.problem is None,
            (rays[count:], planes[count:]),
        )

    def locate_more_pixels(self, projection: GroundProjection, pixels: Array) -> GroundProjection:
        """Project other (N, 2) pixels of the frame that gave `projection`. N must be at least 1."""
        view = projection.view
        rays = view.camera_model.compute_rays(pixels)
        planes = view.find_terrain_planes(rays)
        projected = project_rays([view], rays, planes)
        covariances = projected.covariances
        return replace(
            projection,
            points=projected.points + projection.to_pose_frame,
            covariances=covariances,
            radii=compute_radii_95(covariances),
            ranges_per_pixel=projected.ranges / view.camera_model.matrix[0, 0],
            rays=rays,
            planes=planes,
        )

    def finish(self) -> None:
        """Process the pending keyframes, and apply the photo block adjustment."""
        self._provisional.refine_views(math.inf)
        self._check.process_pending(math.inf)
        offset = self.settings.time_offset
        adjustments = self._block.solve_adjustments() if self._block else {}
        by_stamp = {
            round(stamp + offset, 3): adjustment for stamp, adjustment in adjustments.items()
        }
        for view in self._photos:
            if adjustment := by_stamp.get(round(view.stamp, 3)):
                view.apply_adjustment(
                    adjustment, None if self.settings.terrain else self.settings.ground_height
                )

    def _create_view(
        self,
        camera: CameraPose,
        stamp: float,
        delay: int,
        camera_model: CameraModel,
        size: tuple[int, int],
        motion: ImageMotion | None,
    ) -> View:
        last, candidates = self._keyframe_view, camera.candidates or {}
        poses = {hypothesis: candidate.pose for hypothesis, candidate in candidates.items()}
        pose = poses[select_hypothesis(poses, self._calibration)]
        view_with = partial(
            View, stamp, self._calibration, camera_model, size, poses, camera.position_error, delay
        )
        if last and self._poses.is_continuous and not self._check.needs_keyframe(last, stamp, pose):
            return view_with(last.keyframe)
        self._terrain.get_heights(
            self._poses.world, pose.position[None]
        )  # raises if the terrain has no data here
        rise = (
            _UNKNOWN_RISE
            * self._terrain.unknown_slope
            * min(math.dist(pose.position[:2], self._terrain.take_off_position[:2]), _LARGEST_RISE)
        )
        anchored = self._terrain.is_anchored(self._poses.world)
        keyframe = Keyframe(
            unverified_error=math.hypot(
                self.settings.height_error,
                camera.height_error,
                rise if anchored else _UNANCHORED_ERROR,
            )
        )
        self._keyframe_view = view = view_with(keyframe)
        self._photos += [] if self._poses.is_continuous else [view]
        matches = motion.advance_keyframe() if motion else None
        previous = last if last and last.stamp < stamp else None
        # A step in height between two pose sources is not motion, so it is no evidence.
        if previous and previous.stamp - DELAYS[-1] < camera.switch_stamp < stamp + DELAYS[-1]:
            previous = None
        ground_point = None
        if camera.ground_below is not None:
            x_y = view.get_world_pose()[0][:2] if camera.ground_at is None else camera.ground_at
            ground_point = np.array([*x_y, camera.ground_below])
        self._check.add(KeyframePair(previous, view, matches, candidates, ground_point))
        return view

    def _check_not_frozen(
        self, camera: CameraPose, stamp: float, motion: ImageMotion | None
    ) -> None:
        position = camera.pose.position[:2]
        if self._still_since is None or not (motion and motion.is_still):
            self._still_since, self._is_frozen = (stamp, position), False
        self._is_frozen |= math.dist(self._still_since[1], position) > _FROZEN_METRES
        if abs(stamp - self._still_since[0]) > _FROZEN_SECONDS:  # a pose drifts in a hover
            self._still_since = (stamp, position)
        if self._is_frozen:
            raise NoPositionError(
                Cause.FROZEN_IMAGE,
                "the image is frozen while the vehicle moves: check the camera",
            )

    def _diagnose_missing_position(self, view: View, planes: Array) -> Problem:
        if not view.is_trusted:
            return Problem(
                Cause.MOTION_MISMATCH,
                "the image motion contradicts the pose: check the mount's angles, the gimbal "
                "and the intrinsics",
            )
        camera = view.get_position_over_terrain()
        above = float(camera[2] - self._terrain.get_heights(self._poses.world, camera[None])[0])
        if above < MIN_HEIGHT:
            return Problem(
                Cause.BELOW_GROUND,
                f"the camera is {above:.1f} m above the ground; check ground_height",
            )
        if np.isnan(planes).any():
            return Problem(Cause.OFF_TERRAIN, "a ray leaves the terrain file, or meets no ground")
        return Problem(
            Cause.NEAR_HORIZON, f"a ray is within {MIN_INCIDENCE_DEGREES:g} degrees of the horizon"
        )

    def _resolve_camera_model(
        self, intrinsics: CameraModel | None, width: int, height: int
    ) -> CameraModel:
        try:
            if intrinsics and intrinsics.is_calibrated:
                return intrinsics.scale_to_frame(width, height)
            problem = (
                "CameraInfo has empty intrinsics" if intrinsics else "no CameraInfo has arrived"
            )
            problem = "the file gives no focal length" if self._poses.jitter else problem
            raise NoPositionError(
                Cause.NO_INTRINSICS, f"{problem}: calibrate the camera, or give field_of_view"
            )
        except NoPositionError:
            if not self.settings.field_of_view:
                raise
        return CameraModel.from_field_of_view(width, height, self.settings.field_of_view)


class _TelemetryGeolocator(Geolocator):
    """Uses the metadata in the camera's stream, unless the vehicle's telemetry gives its pose."""

    def __init__(self, telemetry: Telemetry, settings: GeoSettings) -> None:
        self._telemetry, self._mounted = telemetry, MountedCamera(telemetry, settings)
        super().__init__(self._mounted, _open_terrain(settings), settings)

    @property
    def is_enabled(self) -> bool:
        return self._telemetry.has_captures or self._mounted.is_mounted

    def find_lowest_ground(
        self, capture: CaptureMetadata, camera_model: CameraModel
    ) -> float | None:
        if self._poses is self._mounted or apply_overrides(capture, self.settings) != capture:
            return None
        return super().find_lowest_ground(capture, camera_model)

    def add_capture(
        self,
        capture: CaptureMetadata,
        camera_model: CameraModel | None,
        features: PhotoFeatures | None,
    ) -> None:
        use_telemetry = self._mounted.is_mounted and self._mounted.known_until > -math.inf
        if use_telemetry != (self._poses is self._mounted):
            self._attach_poses(self._mounted if use_telemetry else StreamPoses())
        capture = capture if capture.has_lens else replace(capture, calibration=camera_model)
        super().add_capture(apply_overrides(capture, self.settings), camera_model, features)

    def _resolve_camera_model(
        self, intrinsics: CameraModel | None, width: int, height: int
    ) -> CameraModel:
        is_from_stream = self._telemetry.has_captures and not self._telemetry.get_intrinsics(0.0)
        is_overridden = is_from_stream and self.settings.field_of_view
        return super()._resolve_camera_model(None if is_overridden else intrinsics, width, height)


def _open_terrain(settings: GeoSettings) -> Terrain:
    if settings.terrain:
        return ElevationModel(Path(settings.terrain).expanduser(), settings.ground_height)
    return LevelGround(settings.ground_height)


def get_outline_pixels(width: int, height: int) -> Array:
    """Points around the frame's edge, with enough down each side to end near the horizon."""
    return np.asarray(_OUTLINE * (width, height))
