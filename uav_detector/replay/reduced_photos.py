"""Decodes a JPEG at a reduced size where the detector would shrink it anyway."""

from dataclasses import replace

import numpy as np

from uav_detector.core.detections import Detections
from uav_detector.imaging.compressed import JPEG_REDUCTIONS
from uav_detector.pipeline import FrameResult, PipelineConfig, find_ground_resolution
from uav_detector.sinks.base import Sink
from uav_detector.sources.files import ImageSource


def select_reduction(source: ImageSource, config: PipelineConfig) -> int:
    """The largest divisor of the photo's size that keeps every pixel that the network uses."""
    # Screening needs the full resolution, and a thermal palette needs unmixed colours.
    if config.load_screening_detector or config.detector.card.channels == 1:
        return 1
    frame = source.read_blank_frame()
    resolution, _ = find_ground_resolution(frame, config)
    scale = config.detector.get_working_scale(frame.image, resolution) if resolution else 1.0
    return max((factor for factor in JPEG_REDUCTIONS if factor * scale <= 1), default=1)


class OriginalPixelSink(Sink):
    """Passes on the boxes of a reduced photo in the file's pixels, without the image."""

    def __init__(self, sink: Sink, source: ImageSource) -> None:
        self._sink, self._blank_image = sink, source.read_blank_frame().image

    def on_frame(self, result: FrameResult) -> None:
        image, candidates = self._blank_image, result.candidates
        factors = np.tile(np.divide(image.shape[1::-1], result.image.shape[1::-1]), 2)

        def rescale_detections(detections: Detections) -> Detections:
            return replace(detections, boxes=detections.boxes * factors.astype(np.float32))

        if candidates:
            candidates = replace(candidates, detections=rescale_detections(candidates.detections))
        self._sink.on_frame(
            replace(
                result,
                frame=replace(result.frame, image=image),
                image=image,
                detections=rescale_detections(result.detections),
                raw_detections=rescale_detections(result.raw_detections),
                candidates=candidates,
            )
        )
