"""Annotated photos that show the final sighting ids."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from uav_detector.inference.detector import Detector
from uav_detector.pipeline import FrameResult
from uav_detector.sinks.annotated import AnnotatedImages
from uav_detector.sources.recording import CameraStream


class AnnotatedPhotos(AnnotatedImages):
    def __init__(
        self, path_for: Callable[[FrameResult], Path], stream: CameraStream, detector: Detector
    ) -> None:
        super().__init__(path_for)
        self._stream, self._detector = stream, detector
        self._results: dict[int, FrameResult] = {}  # by frame number, without their images

    def on_frame(self, result: FrameResult) -> None:
        super().on_frame(result)
        if result.sighting_ids:
            pixel = result.image[:1, :1].copy()
            frame = replace(result.frame, image=pixel, features=None)
            self._results[frame.number] = replace(result, frame=frame, image=pixel)

    def redraw_changed(self, get_final_id: Callable[[int, int], int]) -> None:
        """Read and draw again each photo in which the block adjustment changed a sighting id.
        `get_final_id` takes a track id and the sighting id that was drawn."""
        changed = {}
        for number, result in self._results.items():
            assert result.track_ids is not None and result.sighting_ids
            ids = list(map(get_final_id, result.track_ids.tolist(), result.sighting_ids))
            if ids != result.sighting_ids:
                changed[number] = replace(result, sighting_ids=ids)
        for frame in self._stream.read_frames(changed) if changed else ():
            image = self._detector.prepare(frame.image)
            super().on_frame(replace(changed[frame.number], image=image))
