"""Independent image and video files as a `Recording`."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from uav_detector.core.errors import FrameError
from uav_detector.core.modality import Modality
from uav_detector.imaging.files import IMAGE_SUFFIXES
from uav_detector.sources.base import FrameSource
from uav_detector.sources.files import ImageSource, VideoSource, list_media_files
from uav_detector.sources.media.photo_tags import read_tags
from uav_detector.sources.media.video_tags import find_sidecar, read_video_tags
from uav_detector.sources.recording import CameraStream, Recording, StreamSelection


class FileRecording(Recording):
    """One stream for each file, in name order, without geolocation."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise FrameError(f"{path} does not exist")
        self.path, self.files = path, list_media_files(path) if path.is_dir() else [path]
        if not self.files:
            raise FrameError(f"{path} holds no images or videos")
        self.errors: list[str] = []  # one for each file that was skipped, or largely lost
        self._warnings: list[str] = []

    @property
    def warnings(self) -> list[str]:
        return self._warnings

    @property
    def is_complete(self) -> bool:
        return not self.errors

    def open_streams(self, selection: StreamSelection) -> Iterator[CameraStream]:
        """Read each stream before requesting the next: frame numbers count a TIFF's pages."""
        number = 0
        for path in self.files:
            try:
                source, modality = _open_file(path, number)
            except FrameError as error:
                self.errors.append(str(error))
                number += 1
                continue
            yield CameraStream(source, modality, is_source_mixed=lambda: self._is_mixed)
            if source.is_complete:
                self._warnings += source.warnings
            else:
                self.errors.append("; ".join([*source.skipped, *source.warnings]))
            number += source.count if source.still_images else 1

    @cached_property
    def _is_mixed(self) -> bool:
        modalities = set()
        for path in self.files:
            with suppress(FrameError):
                modalities.add(_open_file(path, 0)[1])
            if len(modalities) > 1:
                return True
        return False


def _open_file(path: Path, first_number: int) -> tuple[FrameSource, Modality]:
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        source = VideoSource(path)
        return source, read_video_tags(source.video, find_sidecar(path)).modality
    tags = read_tags(path)
    return ImageSource(path, first_number, tags.capture, tags.is_black_hot or None), tags.modality
