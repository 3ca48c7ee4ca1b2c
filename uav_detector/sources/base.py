"""The interface of a source of frames."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import islice
from pathlib import Path

from uav_detector.core.errors import FrameError
from uav_detector.core.modality import Modality
from uav_detector.frame import Frame
from uav_detector.imaging.palettes import detect_modality

_MAX_REASONS = 8
_MODALITY_SAMPLE_FRAMES = 30


class FrameSource(ABC):
    name: str
    count: int  # the frame count as known before reading; 0 if unknown
    rate: float = 1.0  # frames per second
    still_images = False  # its frames are independent of each other
    file: Path | None = None  # if all of its frames come from one file
    frame_cost = 1.0  # the work for one frame number, in progress bar units

    def __init__(self) -> None:
        self.skipped: Counter[str] = Counter()  # bad frames, by reason

    @abstractmethod
    def read(self, only: Container[int] | None = None) -> Iterator[Frame]:
        """Its frames in order, or those with certain numbers. A bad one is counted and skipped."""

    def read_batches(self) -> Iterator[Iterable[Frame]]:
        """`read`, in runs of frames that may be read before the earlier ones are finished with."""
        return ([frame] for frame in self.read())

    @property
    def warnings(self) -> list[str]:
        return [f"{n} bad frames were skipped: {reason}" for reason, n in self.skipped.items()]

    @property
    def is_complete(self) -> bool:
        """False if the last reading lost a file, or a large part of one."""
        return True

    def detect_modality(self) -> Modality:
        """Raises `FrameError` if no frame can be read."""
        modality = detect_modality(
            frame.image for frame in islice(self.read(), _MODALITY_SAMPLE_FRAMES)
        )
        if modality is None:
            reason = next(iter(self.skipped), "it holds none")
            raise FrameError(
                reason if self.still_images else f"no frame of {self.name} can be decoded: {reason}"
            )
        self.skipped.clear()
        return modality

    def _record_skipped_frame(self, error: Exception) -> None:
        known = str(error) in self.skipped or len(self.skipped) < _MAX_REASONS
        self.skipped[str(error) if known else "other causes"] += 1
