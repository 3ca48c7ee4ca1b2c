"""Frames with their boxes drawn on, as images or as a video."""

from collections.abc import Callable
from pathlib import Path

from uav_detector.imaging.files import encode_image
from uav_detector.imaging.video import VideoWriter
from uav_detector.pipeline import FrameResult
from uav_detector.sinks.base import Sink

VIDEO = "annotated.mp4"


class AnnotatedImages(Sink):
    def __init__(self, path_for: Callable[[FrameResult], Path]) -> None:
        self._path_for = path_for

    def on_frame(self, result: FrameResult) -> None:
        self._path_for(result).write_bytes(encode_image(result.annotated, quality=95))


class AnnotatedVideo(Sink):
    def __init__(self, path: Path, rate: float) -> None:
        self._writer = VideoWriter(path, rate)

    def on_frame(self, result: FrameResult) -> None:
        self._writer.write(result.annotated)

    def close(self) -> None:
        self._writer.close()
