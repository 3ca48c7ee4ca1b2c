"""The interface of recorded input: a bag, a media directory, or independent files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uav_detector.core.modality import Modality
from uav_detector.frame import Frame
from uav_detector.geo.geolocator import Geolocator
from uav_detector.sources.base import FrameSource

if TYPE_CHECKING:  # `detect` reads no bag, and the bag libraries are slow to import
    from uav_detector.bags.reader import Bag


@dataclass(frozen=True)
class StreamSelection:
    """Which streams to open. A recording without topics opens all of its streams."""

    topic: str | None = None  # None for the only image topic
    allow_pair: bool = False  # without `topic`, accept one infrared and one visible topic
    topics: Collection[str] | None = None  # replaces `topic`: each of these that exists
    geolocate: bool = False
    telemetry_topics: Mapping[str, str | None] = field(default_factory=dict)  # by role


@dataclass(frozen=True, eq=False)
class CameraStream:
    """One camera's frames, with what the pipeline needs to process them."""

    source: FrameSource
    modality: Modality
    geolocator: Geolocator | None = None
    is_secondary: bool = False  # simultaneous with the previous stream, on a timeline of its own
    telemetry_topics: dict[str, str] = field(default_factory=dict)  # by role
    synchronize_telemetry: Callable[[Frame], Frame] = lambda frame: frame
    get_telemetry_warnings: Callable[[], list[str]] = list
    is_source_mixed: Callable[[], bool] = lambda: False  # its recording has both modalities

    @property
    def warnings(self) -> list[str]:
        corrections = self.geolocator.corrections if self.geolocator else []
        return [*self.source.warnings, *self.get_telemetry_warnings(), *corrections]

    def read_batches(self) -> Iterator[Iterable[Frame]]:
        """Every frame, as `Runner.run` takes them."""
        for batch in self.source.read_batches():
            yield (self.synchronize_telemetry(self._set_modality(frame)) for frame in batch)

    def read_frames(self, numbers: Container[int]) -> Iterator[Frame]:
        """The frames with these numbers, without playing telemetry."""
        return map(self._set_modality, self.source.read(numbers))

    def _set_modality(self, frame: Frame) -> Frame:
        """`black_hot` does not apply to a visible camera."""
        is_black_hot = False if self.modality == "visible" else frame.is_black_hot
        return replace(frame, modality=self.modality, is_black_hot=is_black_hot)


class Recording(ABC):
    path: Path
    files: Sequence[Path]  # every input file; no output may replace one
    bag: "Bag | None" = None  # for ground truth and recorded detections
    is_resumable = False  # a replay caches its detections, to continue after an interruption

    @abstractmethod
    def open_streams(self, selection: StreamSelection) -> Iterator[CameraStream]:
        """In processing order."""

    @property
    @abstractmethod
    def warnings(self) -> list[str]:
        """Those known so far; reading may add more."""

    @property
    def is_complete(self) -> bool:
        """False if reading failed part-way."""
        return True

    def get_summary(self) -> dict[str, Any]:
        """Its own entries for summary.json."""
        return {}
