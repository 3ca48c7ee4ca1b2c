"""A survey video, sampled just often enough to cover the ground."""

import math
from collections.abc import Container, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from uav_detector.frame import Frame
from uav_detector.geo.poses.captures import VideoPoses
from uav_detector.geo.problems import NoPositionError
from uav_detector.imaging.sampling import Schedule
from uav_detector.imaging.video import VideoReader
from uav_detector.sources.base import FrameSource

# The view may move by this fraction of the image between frames, so each point is seen four times.
_STEP = 0.25
# Seconds between frames at most: large frames cost more, and show a person with more pixels.
_PIXEL_COUNTS, _MAX_INTERVALS = (640 * 512, 3840 * 2160), (0.2, 1.2)
_COST_PER_SECOND = 1.0  # of video, relative to one photo
_PROBE_SECONDS, _END_FRAMES = 0.1, 2


class SurveyVideo(FrameSource):
    def __init__(
        self,
        name: str,
        file: Path,
        video: VideoReader,
        start: float,
        poses: VideoPoses,
        every_frame: bool,
    ) -> None:
        super().__init__()
        self.name, self.file, self._video, self._start = name, file, video, start
        self.count, self.rate = (
            video.declared_frames or round(video.seconds * video.rate),
            video.rate,
        )
        self.frame_cost = _COST_PER_SECOND / self.rate
        self._poses, self._every_frame = poses, every_frame

    @property
    def warnings(self) -> list[str]:
        return [f"{self.file}: {problem}" for problem in self._video.problems]

    @property
    def is_complete(self) -> bool:
        return self._video.is_complete

    def read(self, only: Container[int] | None = None) -> Iterator[Frame]:
        schedule: Schedule | None = None if self._every_frame else self._schedule_sample
        if only is not None:
            schedule = partial(self._schedule_number, only)
        for seconds, image in self._video.sample_frames(schedule):
            stamp, (height, width) = self._start + seconds, image.shape[:2]
            capture = self._poses.captures.find_latest(stamp)
            ns = round(stamp * 1e9)
            yield Frame(
                image,
                ns,
                ns,
                round(seconds * self.rate),
                self.name,
                intrinsics=capture.build_camera_model(width, height) if capture else None,
                file=self.file,
                capture=self._poses.captures.find_current(stamp),
                is_sample=not self._every_frame,
            )

    def _schedule_sample(self, previous: float | None) -> tuple[float, float]:
        """Any later key frame may be the sample: an early one costs less than decoding the frames
        after it."""
        if previous is None:
            return 0.0, 0.0
        interval = self._compute_interval(self._start + previous, *self._video.size)
        # Always sample the end of the video. The declared length may be slightly wrong.
        remaining = (self.count - _END_FRAMES) / self.rate - previous
        interval = min(interval, remaining) if remaining > _PROBE_SECONDS else interval
        return previous + 1 / self.rate, previous + interval

    def _schedule_number(
        self, numbers: Container[int], previous: float | None
    ) -> tuple[float, float]:
        start = 0 if previous is None else round(previous * self.rate) + 1
        times = (number / self.rate for number in range(start, self.count + 1) if number in numbers)
        seconds = next(times, math.inf)
        return seconds, seconds

    def _compute_interval(self, stamp: float, width: int, height: int) -> float:
        max_interval = float(np.interp(width * height, _PIXEL_COUNTS, _MAX_INTERVALS))
        try:
            pose, capture = (
                self._poses.get_camera_pose(stamp).pose,
                self._poses.captures.find_latest(stamp),
            )
        except NoPositionError:
            return max(max_interval / 2, _MAX_INTERVALS[0])
        ahead = np.arange(_PROBE_SECONDS, max_interval + 1e-6, _PROBE_SECONDS)
        positions, rotations = self._poses.get_camera_track(stamp + ahead)
        turned = np.arccos((((rotations * pose.rotation).sum((1, 2)) - 1) / 2).clip(-1, 1))
        moved = np.linalg.norm(positions - pose.position, axis=1) / max(pose.position[2], 10)
        captures = [
            capture,
            *(self._poses.captures.find_latest(stamp + offset) for offset in ahead),
        ]
        camera_models = [
            capture.build_camera_model(width, height) if capture else None for capture in captures
        ]
        focals = np.array(
            [
                camera_model.matrix[0, 0] if camera_model else 1.5 * width
                for camera_model in camera_models
            ]
        )
        change = (turned + moved) * focals[1:] / min(width, height) + abs(
            focals[1:] / focals[0] - 1
        )
        return max(
            float(ahead[np.logical_and.accumulate(change < _STEP)].max(initial=0)), _PROBE_SECONDS
        )
