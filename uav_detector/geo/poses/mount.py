"""A camera's pose, from its vehicle's telemetry and how it is mounted."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from uav_detector.core.arrays import Array
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.poses.base import CameraPose, Hypothesis, PoseCandidate
from uav_detector.geo.poses.buffer import MAX_EXTRAPOLATION, MAX_POSE_GAP, Pose
from uav_detector.geo.poses.gimbal import AttitudeSeries, ReferenceFrame
from uav_detector.geo.poses.joints import FixedJoint, GimbalJoint, Joint, Mount
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.poses.transforms import BODY, DJI_FPV_CAMERA
from uav_detector.geo.problems import Cause, NoPositionError, Problem
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.world import WorldFrame

_MAX_FIX_AGE, _MAX_RANGE_AGE, _MAX_CLOCK_SKEW = 3.0, 0.3, 1.0
_DRIFT_WITHOUT_FIX = 0.3  # metres per second
_NO_LATITUDE = "so there is no latitude or longitude"
# Hypotheses that share a mount. Its pose is computed once for all of them.
_MountOption = tuple[list[Hypothesis], Mount]


class MountedCamera:
    """A `PoseSource` for a rigid or stabilised mount, a gimbal, or a frame in tf."""

    is_continuous, jitter = True, 0.0

    def __init__(self, telemetry: Telemetry, settings: GeoSettings) -> None:
        self._telemetry, self._settings = telemetry, settings
        angles = np.diag([settings.camera_roll, settings.camera_pitch or 0, settings.camera_yaw])
        self._roll, pitch, self._yaw = Rotation.from_rotvec(np.radians(angles)).as_matrix()
        self._fixed_joint = FixedJoint(self._yaw @ pitch @ self._roll)
        self._get_default_track: Callable[[Array], tuple[Array, Array]] = telemetry.poses.get_track

    @property
    def world(self) -> WorldFrame:
        return self._telemetry.world

    @property
    def known_until(self) -> float:
        return self._telemetry.poses.newest

    @property
    def is_mounted(self) -> bool:
        return self._settings.names_a_mount or any(self._generate_mounts())

    def get_camera_pose(self, stamp: float) -> CameraPose:
        telemetry = self._telemetry
        if not self.is_mounted:
            raise NoPositionError(
                Cause.NO_MOUNT, "the camera's mount is unknown: give camera_pitch or gimbal_topic"
            )
        body = self._get_body_pose(stamp)
        candidates = self._compute_candidates(body, stamp)
        default = next(iter(candidates.values()))
        self._get_default_track = default.get_track
        telemetry.advance_to(stamp)
        return CameraPose(
            default.pose,
            telemetry.frame_id,
            *self._get_fix_quality(stamp),
            self._get_ground_below(body, stamp),
            candidates=candidates,
            take_off_position=telemetry.take_off_position,
            switch_stamp=telemetry.switch_stamp,
        )

    def add_capture(self, capture: CaptureMetadata) -> None:
        """Its poses come from telemetry alone."""

    def get_camera_track(self, stamps: Array) -> tuple[Array, Array]:
        return self._get_default_track(stamps)

    def _compute_candidates(self, body: Pose, stamp: float) -> dict[Hypothesis, PoseCandidate]:
        """A gimbal's flags may change in flight, so each hypothesis takes the series of reports
        with the least interpolation error at `stamp`."""
        candidates: dict[Hypothesis, PoseCandidate] = {}
        failure = NoPositionError(Cause.NO_POSE, "no gimbal attitude has arrived")
        for hypotheses, mount in self._generate_mounts():
            try:
                candidate = self._compute_candidate(mount, body, stamp)
            except NoPositionError as error:
                failure = failure if failure.problem.cause is Cause.STALE_POSE else error
                continue
            for hypothesis in hypotheses:
                other = candidates.get(hypothesis)
                if other is None or candidate.pose.error_factor < other.pose.error_factor:
                    candidates[hypothesis] = candidate
        if not candidates:
            raise failure
        return candidates

    def _compute_candidate(self, mount: Mount, body: Pose, stamp: float) -> PoseCandidate:
        def refine_pose() -> Pose | None:
            return mount.get_pose(body, stamp) if mount.joint.known_until >= stamp else None

        known_until = mount.joint.known_until
        return PoseCandidate(
            mount.get_pose(body, stamp),
            partial(mount.get_track, self._telemetry.poses),
            mount.frame,
            known_until,
            refine_pose if stamp - known_until > MAX_EXTRAPOLATION else None,
        )

    def _generate_mounts(self) -> Iterator[_MountOption]:
        """In order of precedence: explicit settings, tf, then a discovered gimbal."""
        telemetry, settings = self._telemetry, self._settings
        if not settings.gimbal_topic:
            if settings.camera_pitch is not None:
                yield from self._generate_joint_mounts(self._fixed_joint, settings.stabilised)
                return
            frame = telemetry.camera_frame
            # An image that is labelled with the body's own frame does not describe the mount.
            chain = None if BODY.search(frame) else telemetry.transforms.find_chain(frame)
            if chain:
                yield from self._generate_joint_mounts(chain, chain.has_dji_gimbal)
            if chain or DJI_FPV_CAMERA.search(frame):
                return
        for series in sorted(telemetry.gimbals, key=lambda series: series.mount_index):
            yield from self._generate_gimbal_mounts(series)

    def _generate_joint_mounts(
        self, joint: Joint, is_stabilised: bool, mount_index: int = 0
    ) -> Iterator[_MountOption]:
        """A mount that is not declared to be stabilised may be."""
        frame = self._settings.mount_frame
        if frame != "auto" or is_stabilised:
            yield [Hypothesis(mount_index)], Mount(joint, "heading" if frame == "auto" else frame)
        else:
            yield [Hypothesis(mount_index)], Mount(joint, "body")
            yield [Hypothesis(mount_index, "heading")], Mount(joint, "heading")

    def _generate_gimbal_mounts(self, series: AttitudeSeries) -> Iterator[_MountOption]:
        settings, index = self._settings, series.mount_index
        joint = GimbalJoint(series.reported, self._yaw, self._roll)
        hypotheses: dict[ReferenceFrame, list[Hypothesis]] = {}
        for convention, frame in series.conventions:
            hypotheses.setdefault(frame, []).append(Hypothesis(index, convention))
        if settings.mount_frame != "auto":
            is_mavlink = not hypotheses.keys() & {"world", "configured"}
            is_north = is_mavlink and settings.mount_frame == "world"
            yield [Hypothesis(index)], Mount(joint, "north" if is_north else settings.mount_frame)
        elif "configured" in hypotheses and settings.gimbal_frame == "body":
            yield from self._generate_joint_mounts(joint, False, index)
        else:
            for frame, group in hypotheses.items():
                if frame == "servo":
                    yield group, Mount(joint._replace(attitudes=series.servo), "heading")
                else:
                    yield (
                        group,
                        Mount(joint, settings.gimbal_frame if frame == "configured" else frame),
                    )

    def _get_body_pose(self, stamp: float) -> Pose:
        try:
            return self._telemetry.poses.get_pose(stamp)
        except NoPositionError:
            clocks = self._telemetry.clocks
            pose, image = (clocks.get(role, (np.nan, np.nan)) for role in ("pose", "image"))
            stamps, arrivals = np.subtract(pose, image)
            clock_offset, is_arriving = stamps - arrivals, arrivals > -MAX_POSE_GAP
            if is_arriving and abs(clock_offset - self._settings.time_offset) > _MAX_CLOCK_SKEW:
                raise NoPositionError(
                    Cause.OTHER_CLOCK,
                    "the pose and the camera are on different clocks: synchronise them, "
                    f"or set time_offset to {clock_offset:.2f}",
                ) from None
            raise

    def _get_fix_quality(self, stamp: float) -> tuple[float, Problem | None]:
        world, lost = self.world, self._telemetry.fix_is_lost
        age = abs(stamp - world.last_fix)
        if age <= _MAX_FIX_AGE:
            no_heading = Problem(
                Cause.NO_HEADING,
                f"the pose has no true heading until the vehicle has flown 15 m, {_NO_LATITUDE}",
            )
            return world.error, None if world.is_geodetic else no_heading
        error = (
            world.error + _DRIFT_WITHOUT_FIX * min(age - _MAX_FIX_AGE, 300) if world.anchor else 0.0
        )
        if lost:
            return error, Problem(
                Cause.LOST_FIX, f"the satellite receiver has no fix, {_NO_LATITUDE}"
            )
        if self._telemetry.has_had_fixes:
            return error, Problem(Cause.STALE_FIX, f"the NavSatFix is stale, {_NO_LATITUDE}")
        return error, Problem(Cause.NO_FIX, f"no NavSatFix has arrived, {_NO_LATITUDE}")

    def _get_ground_below(self, body: Pose, stamp: float) -> float | None:
        ranges = self._telemetry.ranges.copy()
        range_stamp, metres = min(
            ranges, key=lambda sample: abs(sample[0] - stamp), default=(np.inf, 0.0)
        )
        if abs(range_stamp - stamp) > _MAX_RANGE_AGE:
            return None
        return float(body.position[2] - metres * body.rotation[2, 2])
