"""Per-frame processing for one camera: detect, track, geolocate."""

import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from uav_detector.candidates.finder import ScoredProposals, locate_candidates, score_frame
from uav_detector.candidates.frame_candidates import CandidateFrame, FrameCandidates
from uav_detector.candidates.proposals import MIN_NETWORK_SCORE
from uav_detector.candidates.settings import CandidateSettings
from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array, Integers
from uav_detector.core.card import RecallCurve
from uav_detector.core.classes import get_person_mask
from uav_detector.core.detections import Detections
from uav_detector.frame import SIMULATED_CAMERA, Frame
from uav_detector.geo.geolocator import Geolocator, GroundProjection, ImageMotion
from uav_detector.geo.poses.buffer import RESTART_SECONDS
from uav_detector.geo.problems import NoPositionError, Problem
from uav_detector.geo.refinement.overlap import PhotoFeatures
from uav_detector.geo.refinement.visual_check import Matches
from uav_detector.geo.resolution import estimate_resolution_range
from uav_detector.imaging.drawing import draw_caption, draw_detections
from uav_detector.imaging.thermal import TemporalAgc
from uav_detector.inference.detector import Detector
from uav_detector.inference.polarity import POLARITY_ADVICE, PolarityCheck, invert_image
from uav_detector.inference.reinspection import (
    is_scale_wrong,
    reinspect_screened_boxes,
    reinspect_weak_boxes,
)
from uav_detector.sightings.observation import ObservedFrame
from uav_detector.tracking.camera_motion import CameraMotion
from uav_detector.tracking.stamps import StampFilter
from uav_detector.tracking.tracker import WEAK_CONFIDENCE, Tracker

_MAX_UNMATCHED_SECONDS = 0.15  # for linking tracks while the image motion is unknown


@dataclass(frozen=True)
class PipelineConfig:
    """The pipeline's configuration. It can be replaced between two frames."""

    detector: Detector
    geolocator: Geolocator | None = None
    tracking: bool = True
    still_images: bool = (
        False  # each frame is independent, with its own contrast and its own tracks
    )
    min_score: float = 1.0  # ask for detections down to this, as scoring needs
    candidates: CandidateSettings | None = None
    # Gives a fast detector that searches a shrunk frame at full resolution too.
    load_screening_detector: Callable[[], Detector] | None = None

    @property
    def active_candidates(self) -> CandidateSettings | None:
        """None if candidates are off, or if the detector is not searching for people."""
        settings = self.candidates
        return (
            settings if settings and settings.candidates and self.detector.detects_people else None
        )

    @property
    def tracked_score(self) -> float:
        confidence = self.detector.confidence
        return (
            min(confidence, WEAK_CONFIDENCE)
            if self.tracking and not self.still_images
            else confidence
        )


class InferenceResult(NamedTuple):
    raw_detections: Detections
    proposals: ScoredProposals | None
    detector_seconds: float
    candidate_seconds: float


class PendingFrame(NamedTuple):
    """A frame whose inference may still be running."""

    frame: Frame
    config: PipelineConfig
    stamp: float
    elapsed: float
    restarted: bool
    image: Array
    ground_resolution: float | None
    is_ground_known: bool
    wait: Callable[[], InferenceResult]


@dataclass(frozen=True, eq=False)
class FrameResult:
    frame: Frame
    stamp: float  # corrected for jumps, and on the pose's clock
    image: Array  # uint8, white-hot: what the model saw, before scaling
    scale: float  # at which the network saw it
    class_names: list[str]
    detections: Detections
    raw_detections: Detections  # `detections` and the weaker ones
    track_ids: Integers | None  # one for each of `detections`
    live_ids: set[int]  # of every track that may yet be seen again
    linked: bool  # the tracks are reliably associated with the previous frame
    projection: GroundProjection | None
    position_problem: Problem | None  # why there is no projection, or what it lacks
    detector_seconds: float
    seconds: float
    sighting_ids: list[int] | None = None  # one for each of `detections`, set by the runner
    candidates: FrameCandidates | None = None  # None if they are off
    motion: Array | None = None  # the (2, 3) affine map from the previous frame, if `linked`
    recall_curve: RecallCurve | None = None  # None if it is unknown at the detector's settings

    @cached_property
    def annotated(self) -> Array:
        ids = self.track_ids if self.sighting_ids is None else np.array(self.sighting_ids)
        image = draw_detections(self.image, self.detections, self.class_names, ids)
        if self.frame.camera == SIMULATED_CAMERA:
            draw_caption(image, "SIMULATED: a drawn scene, not camera footage")
        return image

    def to_candidate_frame(self) -> CandidateFrame:
        rows = np.flatnonzero(get_person_mask(self.class_names)[self.detections.class_ids])
        return CandidateFrame(
            self.stamp,
            self.image,
            self.candidates or FrameCandidates.empty(),
            self.detections.boxes[rows],
            self.projection,
            rows,
            self.motion,
            str(self.frame.file or ""),
            self.frame.number,
        )

    def to_observed_frame(self, is_photo: bool = False) -> ObservedFrame:
        """Requires tracking."""
        assert self.track_ids is not None
        return ObservedFrame(
            self.stamp,
            self.image,
            self.detections,
            self.class_names,
            self.track_ids,
            self.live_ids,
            self.projection,
            self.linked,
            is_photo,
            str(self.frame.file or ""),
            self.frame.number,
        )


class Motion(ImageMotion, Protocol):
    def update(self, image: Array) -> Array | None:
        """Return the (2, 3) affine map from the previous frame to this one, or None."""

    def reset(self) -> None: ...


class _PhotoMotion(NamedTuple):
    """The `ImageMotion` of a still image: feature matches, in place of optical flow."""

    features: PhotoFeatures | None
    is_still: bool = False

    def advance_keyframe(self) -> Matches | None:
        overlap = self.features.previous_overlap if self.features else None
        return overlap.matches if overlap else None


class Pipeline:
    """Processes the frames of one camera, in order. Another thread may replace `config`."""

    def __init__(
        self, config: PipelineConfig, motion: Motion | None = None, first_track: int = 1
    ) -> None:
        self.config = config
        self._agc, self._stamps = TemporalAgc(), StampFilter()
        self._polarity = PolarityCheck(required_hits=1 if config.still_images else 2)
        self._motion: Motion = motion or CameraMotion()
        self._tracked_classes = config.detector.class_names
        self._tracker = Tracker(self._tracked_classes, first_track)
        self._shape: tuple[int, ...] = ()
        self._encoding = ""
        self._stamp = 0.0

    @property
    def next_track(self) -> int:
        return self._tracker.next_id

    def process(self, frame: Frame) -> FrameResult:
        return self.finish_frame(self.begin_frame(frame))

    def begin_frame(
        self, frame: Frame, pool: Executor | None = None, replica: Detector | None = None
    ) -> PendingFrame:
        """Start inference. With a `pool` this returns immediately, so that earlier frames can be
        finished meanwhile. `replica` must give the same results as `config.detector`."""
        config, began = self.config, time.perf_counter()
        detector = config.detector
        stamp = (
            self._stamps.correct_stamp(frame.seconds, frame.time_ns / 1e9)
            if frame.time_ns
            else frame.seconds
        )
        elapsed, restarted = self._update_stream_state(frame, stamp)
        pixels = frame.image
        if frame.is_black_hot is not None and frame.is_black_hot != detector.black_hot:
            pixels = invert_image(pixels)
        image = detector.prepare(pixels, None if config.still_images else self._agc)
        resolution, is_ground_known = find_ground_resolution(frame, config)
        preparing = time.perf_counter() - began

        def detect_inverted(min_score: float) -> Detections:
            probe = (replica or detector).create_silent_copy()
            return probe.find(probe.prepare(invert_image(pixels)), min_score, min_score)

        def run_detector() -> InferenceResult:
            began = time.perf_counter()
            settings = config.active_candidates
            raw_detections = _find_objects(frame, config, replica or detector, image, resolution)
            is_polarity_unknown = frame.is_black_hot is None and detector.card.channels == 1
            if is_polarity_unknown and self._polarity.is_inverted(
                raw_detections, detector.class_names, detector.confidence, detect_inverted
            ):
                detector.add_advice(POLARITY_ADVICE)
            detected = time.perf_counter()
            proposals = (
                score_frame(frame, detector, image, raw_detections, resolution, settings)
                if settings
                else None
            )
            seconds = (preparing + detected - began, time.perf_counter() - detected)
            return InferenceResult(raw_detections, proposals, *seconds)

        wait = pool.submit(run_detector).result if pool else run_detector
        return PendingFrame(
            frame, config, stamp, elapsed, restarted, image, resolution, is_ground_known, wait
        )

    def finish_frame(self, pending: PendingFrame) -> FrameResult:
        """Track and locate. Frames are finished in the order that they were begun."""
        frame, config, stamp, elapsed, restarted, image, resolution, is_known, wait = pending
        raw_detections, proposals, detector_seconds, candidate_seconds = wait()
        began = time.perf_counter() - detector_seconds - candidate_seconds
        detector, tracking = config.detector, config.tracking
        confidence, names = detector.confidence, detector.class_names
        detections = raw_detections[raw_detections.scores >= confidence]
        if names != self._tracked_classes:
            self._tracker, self._tracked_classes = Tracker(names, self._tracker.next_id), names
        if restarted:
            self._motion.reset()

        track_ids = None
        geolocator = (
            config.geolocator if config.geolocator and config.geolocator.is_enabled else None
        )
        needs_flow = (tracking or geolocator) and not config.still_images
        motion = self._motion.update(image) if needs_flow else None
        if config.still_images or restarted:
            self._tracker.reset()
        if tracking:
            tracked = raw_detections[raw_detections.scores >= config.tracked_score]
            track_ids = self._tracker.update(tracked, confidence, elapsed, motion)
            track_ids = track_ids[tracked.scores >= confidence]
        stamp += geolocator.settings.time_offset if geolocator else 0
        image_motion = _PhotoMotion(frame.features) if config.still_images else self._motion
        projection, problem = _locate_detections(geolocator, detections, frame, stamp, image_motion)
        candidates = proposals and locate_candidates(
            proposals, frame, resolution if is_known else None, geolocator, projection
        )
        linked = not config.still_images and (
            motion is not None or elapsed < _MAX_UNMATCHED_SECONDS
        )
        if motion is None and linked and not restarted:
            motion = np.eye(2, 3)
        return FrameResult(
            frame,
            stamp,
            image,
            detector.get_working_scale(image, resolution),
            names,
            detections,
            raw_detections,
            track_ids,
            self._tracker.live_ids,
            linked,
            projection,
            problem,
            detector_seconds,
            time.perf_counter() - began,
            candidates=candidates,
            motion=motion,
            recall_curve=detector.recall_curve,
        )

    def _update_stream_state(self, frame: Frame, stamp: float) -> tuple[float, bool]:
        """Return the seconds since the previous frame, and whether the stream has restarted."""
        shape = np.shape(frame.image)[:2]
        encoding = f"{frame.encoding} {frame.image.dtype}"
        restarted = shape != self._shape or stamp < self._stamp - RESTART_SECONDS
        if restarted:
            self._stamp = stamp
        if restarted or encoding != self._encoding:
            self._agc.reset()
        elapsed = max(stamp - self._stamp, 0.0)
        self._shape, self._encoding, self._stamp = shape, encoding, max(stamp, self._stamp)
        return elapsed, restarted


def find_ground_resolution(frame: Frame, config: PipelineConfig) -> tuple[float | None, bool]:
    """Return the resolution that the frame is scaled by, and whether the ground's height is known.

    Unmeasured ground may lie far below take-off. Such a frame may be enlarged, but is shrunk only
    if it is also screened at full resolution.
    """
    capture, camera_model, geolocator = frame.capture, frame.intrinsics, config.geolocator
    if capture is None or camera_model is None:
        return None, False
    if (camera_model.height, camera_model.width) != frame.image.shape[:2]:
        return None, False
    if geolocator:
        ground_height = geolocator.find_lowest_ground(capture, camera_model)
    else:
        ground_height = 0.0 if capture.measured_height else None
    resolutions = estimate_resolution_range(capture, camera_model, ground_height or 0.0)
    if resolutions is None:
        return None, False
    target = config.detector.card.ground_resolution
    resolution, is_known = resolutions.clamp_target(target), ground_height is not None
    if is_known or (target and (resolution > target or config.load_screening_detector)):
        return resolution, is_known
    return None, False


def _find_objects(
    frame: Frame, config: PipelineConfig, detector: Detector, image: Array, resolution: float | None
) -> Detections:
    """Detect, and add the people that sampling a video or shrinking a photo would lose."""
    # Boxes that can only extend a track skip the second-stage classifier.
    reported = min(detector.confidence, config.min_score)
    lowest = min(
        config.tracked_score, reported, MIN_NETWORK_SCORE if config.active_candidates else 1
    )
    detections = detector.find(image, lowest, reported, ground_resolution=resolution)
    scale = detector.get_working_scale(image, resolution)
    if frame.is_sample:
        return reinspect_weak_boxes(detector, image, detections, scale)
    if not config.load_screening_detector or scale >= detector.get_working_scale(image):
        return detections
    screened = reinspect_screened_boxes(
        detector, image, detections, config.load_screening_detector()
    )
    if is_scale_wrong(detector, detections, screened):
        return detector.find(image, lowest, reported)
    return screened


def _locate_detections(
    geolocator: Geolocator | None,
    detections: Detections,
    frame: Frame,
    stamp: float,
    motion: ImageMotion,
) -> tuple[GroundProjection | None, Problem | None]:
    if geolocator is None:
        return None, None
    if frame.capture:
        geolocator.add_capture(frame.capture, frame.intrinsics, frame.features)
    centres, (height, width) = geometry.compute_centres(detections.boxes), frame.image.shape[:2]
    try:
        projection = geolocator.locate_pixels(
            centres, stamp, frame.intrinsics, (width, height), motion
        )
    except NoPositionError as reason:
        return None, reason.problem
    return projection, projection.problem
