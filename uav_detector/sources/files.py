"""Image files and video files."""

from collections.abc import Container, Iterable, Iterator
from pathlib import Path

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.errors import FrameError
from uav_detector.core.files import get_natural_sort_key, list_visible_files
from uav_detector.core.outputs import RECORD, read_recorded_files
from uav_detector.frame import Frame
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.imaging.files import IMAGE_SUFFIXES, read_image_size, read_pages
from uav_detector.imaging.video import VideoReader
from uav_detector.sources.base import FrameSource

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".wmv", ".flv", ".mpg", ".mpeg", ".3gp"),
    *(".ts", ".mts", ".m2ts", ".h264", ".h265", ".264", ".265", ".hevc", ".mjpeg", ".mjpg"),
}
MAX_MISSING_FRACTION = 0.1  # of the rows of a photo that counts as read


class ImageSource(FrameSource):
    """One image file, of which a TIFF may hold many pages."""

    still_images, count = True, 1

    def __init__(
        self,
        path: Path,
        first_number: int = 0,
        capture: CaptureMetadata | None = None,
        is_black_hot: bool | None = None,
    ) -> None:
        super().__init__()
        self.name, self._path, self._first_number = str(path), path, first_number
        self.file, self._capture, self._is_black_hot = path, capture, is_black_hot
        self._size, self._missing_fraction = read_image_size(path)[:2], 0.0
        self.reduction = 1  # the divisor of a JPEG's sides

    @property
    def warnings(self) -> list[str]:
        fraction = self._missing_fraction
        return [f"{self.name}: {describe_truncation(fraction)}"] if fraction else []

    @property
    def is_complete(self) -> bool:
        return not self.skipped and self._missing_fraction <= MAX_MISSING_FRACTION

    def read(self, only: Container[int] | None = None) -> Iterator[Frame]:
        try:
            pages = read_pages(self._path, self._record_truncation, self.reduction)
            for index, image in enumerate(pages):
                self.count, number = index + 1, self._first_number + index
                if only is None or number in only:
                    yield self._build_frame(image, number)
        except FrameError as error:
            self._record_skipped_frame(error)

    def read_blank_frame(self) -> Frame:
        """The first frame's size and metadata, without decoding it."""
        width, height = self._size
        return self._build_frame(np.broadcast_to(np.uint8(0), (height, width)), self._first_number)

    def _build_frame(self, image: Array, number: int) -> Frame:
        capture = self._capture
        return Frame(
            image,
            number=number,
            intrinsics=capture.build_camera_model(*image.shape[1::-1]) if capture else None,
            file=self._path,
            capture=capture,
            is_black_hot=self._is_black_hot,
        )

    def _record_truncation(self, missing_fraction: float) -> None:
        self._missing_fraction = missing_fraction


class VideoSource(FrameSource):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.name, self.file, self.video = str(path), path, VideoReader(path)
        self.count, self.rate = self.video.declared_frames, self.video.rate

    def read(self, only: Container[int] | None = None) -> Iterator[Frame]:
        for number, (seconds, image) in enumerate(self.video):
            if only is None or number in only:
                yield Frame(image, time_ns=round(seconds * 1e9), number=number, file=self.file)

    def read_batches(self) -> Iterator[Iterable[Frame]]:
        yield self.read()

    @property
    def warnings(self) -> list[str]:
        return [f"{self.name}: {problem}" for problem in self.video.problems]

    @property
    def is_complete(self) -> bool:
        return self.video.is_complete


def describe_truncation(missing_fraction: float) -> str:
    return f"it is truncated, and its last {max(missing_fraction, 0.01):.0%} of rows are missing"


def list_input_files(directory: Path) -> list[Path]:
    """List the files below a directory, excluding this package's own results."""
    files = list_visible_files(directory)
    roots = {
        parent for path in files for parent in path.parents if parent.is_relative_to(directory)
    }
    result_files = {
        root / name
        for root in roots
        if (root / RECORD).exists()
        for name in read_recorded_files(root)
    }
    return sorted((path for path in files if path not in result_files), key=get_natural_sort_key)


def list_media_files(directory: Path) -> list[Path]:
    return [
        p
        for p in list_input_files(directory)
        if p.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES
    ]
