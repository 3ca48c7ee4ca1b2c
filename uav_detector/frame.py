"""One image from a camera, with its metadata."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.modality import Modality
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.refinement.overlap import PhotoFeatures

SIMULATED_CAMERA = "simulated_camera"


@dataclass(frozen=True, eq=False)
class Frame:
    image: Array  # as the source gave it: grey or BGR, at any depth
    stamp_ns: int = 0  # the camera's; some leave it zero
    time_ns: int = 0  # when it was recorded, or arrived
    number: int = 0  # its index in the source, counting bad frames
    camera: str = ""  # the header's frame_id
    encoding: str = ""
    intrinsics: CameraModel | None = None  # valid at its stamp
    file: Path | None = None
    modality: Modality | None = None  # None if its source does not determine one
    capture: CaptureMetadata | None = None  # from a photo's tags or a video's telemetry
    features: PhotoFeatures | None = None  # of a survey photo, for pose refinement
    is_black_hot: bool | None = None  # None unless its file determines the polarity
    is_sample: bool = False  # the video frames around it are skipped

    @property
    def raw_counts(self) -> Array | None:
        """The thermal sensor's values, unless the camera has already mapped them to 8 bits."""
        is_raw = self.image.ndim == 2 and self.image.dtype != np.uint8
        return self.image if is_raw and self.modality != "visible" else None

    @property
    def seconds(self) -> float:
        return (self.stamp_ns or self.time_ns) / 1e9
