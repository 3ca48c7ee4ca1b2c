"""The metadata that a camera records with an image: a photo's tags, or a video's telemetry."""

import bisect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from scipy.spatial.transform import Rotation

from uav_detector.geo.camera import CameraModel

FILM_DIAGONAL = 43.267  # millimetres
_CLOCK_TOLERANCE, _MAX_AGE = 1e-3, 1.1  # seconds; the slowest subtitles have a cue a second
# An image wider than this is a full-width crop of a 4:3 sensor, whose diagonal is 1.25 widths.
_MAX_SENSOR_ASPECT_RATIO, _SENSOR_DIAGONAL_IN_WIDTHS = 1.7, 1.25
# For each required value: its description, and the option that supplies it.
_REQUIRED_VALUES = {
    "latitude": ("latitude and longitude", ""),
    "height": ("height above take-off", "--height"),
    "pitch": ("gimbal pitch", "--camera-pitch"),
    "yaw": ("heading", "--heading"),
    "lens": ("focal length", "--field-of-view"),
}


@dataclass(frozen=True)
class CaptureMetadata:
    """In DJI's conventions. A field that the file lacks is None."""

    seconds: float
    latitude: float | None = None
    longitude: float | None = None
    height: float | None = None  # above take-off
    yaw: float | None = None  # degrees clockwise from north
    pitch: float | None = None  # -90 is straight down
    roll: float = 0.0
    focal_length: float | None = None  # 35 mm equivalent for the whole sensor, including zoom
    position_error: float = 0.0  # a standard deviation in metres, beyond the receiver's
    is_zoomed: bool = False  # digitally
    measured_height: float | None = None  # above the ground in view, by laser or photo overlap
    calibration: CameraModel | None = None  # takes precedence over `focal_length`
    field_of_view: float | None = None  # horizontal degrees; takes precedence over both
    side_tilt: float = 0.0  # degrees to the left about the image's vertical axis, before `roll`
    relative_yaw: float = 0.0  # degrees clockwise from the nose, where `yaw` is unknown
    zoom: float = 1.0  # optical and digital, where `focal_length` is unknown
    take_off_altitude: float | None = None  # above the sea or the ellipsoid
    ground_height: float | None = None  # above take-off, as measured at the image centre
    # Why a value is None although the file has a tag for it, by key of _REQUIRED_VALUES.
    rejections: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def missing(self) -> list[str]:
        """A message for each value that the pose lacks."""
        return [
            self.describe_missing(name)
            for name in ("latitude", "height", "pitch", "yaw")
            if getattr(self, name) is None
        ]

    @property
    def position(self) -> tuple[float, float] | None:
        if self.latitude is None or self.longitude is None:
            return None
        return self.latitude, self.longitude

    @property
    def has_lens(self) -> bool:
        return bool(self.field_of_view or self.calibration or self.focal_length)

    def describe_missing(self, name: str) -> str:
        description, option = _REQUIRED_VALUES[name]
        reason = f" ({self.rejections[name]})" if name in self.rejections else ""
        return f"no {description}{reason}" + (f": give {option}" if option else "")

    def build_camera_model(self, width: int, height: int) -> CameraModel | None:
        if self.field_of_view:
            return CameraModel.from_field_of_view(width, height, self.field_of_view)
        if self.calibration:
            return self.calibration.resize(width, height)
        if not self.focal_length:
            return None
        focal_pixels = self.focal_length / FILM_DIAGONAL * compute_sensor_diagonal(width, height)
        return CameraModel.from_focal_length(width, height, focal_pixels)

    def get_attitude(self) -> Rotation:
        """Return the camera's rotation from FLU to ENU."""
        angles = [90 - (self.yaw or 0), -(self.pitch or 0), self.side_tilt]
        return Rotation.from_euler("ZYZ", angles, degrees=True) * Rotation.from_euler(
            "X", self.roll, degrees=True
        )


def apply_relative_attitude(
    capture: CaptureMetadata, platform: Sequence[float], camera: Sequence[float]
) -> CaptureMetadata:
    """Set the attitude from the platform's yaw, pitch and roll, and the camera's relative to it."""
    platform_rotation, camera_rotation = Rotation.from_euler("ZYX", [platform, camera], True)
    rotation = platform_rotation * camera_rotation
    if rotation.apply([1, 0, 0])[2] < math.sqrt(0.5):
        yaw, pitch, roll = rotation.as_euler("ZYX", degrees=True).tolist()
        return replace(capture, yaw=yaw, pitch=pitch, roll=roll)
    # Near the vertical, yaw and roll are degenerate, so the third angle is the side tilt.
    body = rotation * Rotation.from_euler("Y", 90, degrees=True)
    yaw, pitch, side_tilt = body.as_euler("ZYX", degrees=True).tolist()
    return replace(capture, yaw=yaw, pitch=pitch - 90, side_tilt=side_tilt)


def compute_sensor_diagonal(width: int, height: int) -> float:
    """Return the diagonal of the whole sensor, in pixels of an image of this size."""
    if max(width, height) > _MAX_SENSOR_ASPECT_RATIO * min(width, height):
        return _SENSOR_DIAGONAL_IN_WIDTHS * max(width, height)
    return math.hypot(width, height)


class CaptureSequence:
    """A video's telemetry, in time order."""

    def __init__(self, captures: Sequence[CaptureMetadata] = ()) -> None:
        self._captures, self._times = captures, [capture.seconds for capture in captures]

    def find_latest(self, stamp: float) -> CaptureMetadata | None:
        """The last one at or before `stamp`, however old; the first, if all are later."""
        index = bisect.bisect_left(self._times, stamp + _CLOCK_TOLERANCE) - 1
        return self._captures[max(index, 0)] if self._captures else None

    def find_current(self, stamp: float) -> CaptureMetadata | None:
        """As `find_latest`, but None where the telemetry has a gap or has ended."""
        capture = self.find_latest(stamp)
        return capture if capture and abs(stamp - capture.seconds) <= _MAX_AGE else None
