"""A live stream as a `Recording`. It yields the newest frame, so a slow detector adds no delay."""

import threading
import time
from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from uav_detector.core.errors import FrameError
from uav_detector.core.modality import Modality
from uav_detector.frame import Frame
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.settings import GeoSettings
from uav_detector.imaging.palettes import detect_modality
from uav_detector.messages.reading import LazyFrame
from uav_detector.sources.base import FrameSource
from uav_detector.sources.recording import CameraStream, Recording, StreamSelection
from uav_detector.sources.stream import NetworkStream

# A pilot can switch the stream between cameras. One frame is classified at each interval.
_MODALITY_INTERVAL_SECONDS, _MODALITY_CHANGE_COUNT = 1.0, 3


class LiveCamera:
    """Receives a stream, and keeps its newest frame."""

    def __init__(self, url: str) -> None:
        self.telemetry = Telemetry()
        self._condition = threading.Condition()
        self._newest: LazyFrame | None = None
        self._is_closed = False
        self.stream = NetworkStream(url, self._store_frame, self.telemetry)

    def take_frame(self) -> Frame | None:
        """Wait for a frame that has not been taken. Return None after `close`."""
        with self._condition:
            self._condition.wait_for(lambda: self._newest or self._is_closed)
            lazy_frame, self._newest = self._newest, None
        return None if self._is_closed or lazy_frame is None else lazy_frame()

    def close(self) -> None:
        self.stream.close()
        with self._condition:
            self._is_closed = True
            self._condition.notify()

    def _store_frame(self, lazy_frame: LazyFrame) -> None:
        with self._condition:
            self._newest = lazy_frame
            self._condition.notify()


class _LiveSource(FrameSource):
    count = 0

    def __init__(self, camera: LiveCamera, first_frame: Frame, modality: Modality | None) -> None:
        """If `modality` is given, it ends when the frames no longer have it."""
        super().__init__()
        self.name, self._camera = camera.stream.name, camera
        self._first_frame, self._modality = first_frame, modality

    def read(self, only: Container[int] | None = None) -> Iterator[Frame]:
        yield self._first_frame
        check_time, mismatch_count = time.monotonic(), 0
        for number in count(1):
            try:
                frame = self._camera.take_frame()
            except FrameError as error:
                self._record_skipped_frame(error)
                continue
            if frame is None:
                return
            yield replace(frame, number=number)
            if self._modality and time.monotonic() - check_time >= _MODALITY_INTERVAL_SECONDS:
                is_mismatch = _classify_frame(frame) != self._modality
                check_time, mismatch_count = time.monotonic(), (mismatch_count + 1) * is_mismatch
                if mismatch_count >= _MODALITY_CHANGE_COUNT:
                    return


class LiveRecording(Recording):
    def __init__(
        self, camera: LiveCamera, first_frame: Frame, modality: Modality | None, geo: GeoSettings
    ) -> None:
        """With `modality` None, it is detected, and the recording ends when it changes."""
        self.modality = modality or _classify_frame(first_frame)
        self.path, self.files = Path(time.strftime(f"live {self.modality} %Y-%m-%d %H.%M")), ()
        self._stream = CameraStream(
            _LiveSource(camera, first_frame, None if modality else self.modality),
            self.modality,
            Geolocator.from_telemetry(camera.telemetry, geo),
        )

    def open_streams(self, selection: StreamSelection) -> Iterator[CameraStream]:
        yield self._stream

    @property
    def warnings(self) -> list[str]:
        return []


def _classify_frame(frame: Frame) -> Modality:
    return frame.modality or detect_modality([frame.image]) or "visible"
