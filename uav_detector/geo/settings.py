"""Settings for the camera mount and the sensor errors."""

from dataclasses import dataclass
from typing import Literal

from uav_detector.core.options import check_options, define_option


@dataclass(frozen=True)
class GeoSettings:
    camera_pitch: float | None = define_option(
        None,
        "Degrees below the horizon; 90 is straight down with the top of the image toward the nose. "
        "It is not needed with a gimbal's topic, or a transform to the image's frame.",
        (-90, 180),
    )
    camera_yaw: float = define_option(
        0.0, "Degrees that the camera is turned left of the nose.", (-360, 360)
    )
    camera_roll: float = define_option(
        0.0, "Degrees clockwise, seen from behind the camera.", (-360, 360)
    )
    stabilised: bool = define_option(
        False, "The mount holds its pitch and roll against the horizon."
    )
    gimbal_topic: str = define_option("", "The camera's attitude; replaces camera_pitch.")
    gimbal_frame: Literal["body", "heading", "world"] = define_option(
        "body", "What a QuaternionStamped gimbal attitude is relative to."
    )
    mount_frame: Literal["auto", "body", "heading", "world"] = define_option(
        "auto",
        "What the mount's angles, from any source, are relative to. auto decides from image motion "
        "where the other settings and the messages leave it open.",
    )
    ground_height: float = define_option(
        0.0, "The ground's z at the origin of the pose's frame, in metres.", (-1e4, 1e4)
    )
    terrain: str = define_option("", "A GeoTIFF elevation model; by default the ground is level.")
    time_offset: float = define_option(
        0.0, "Seconds added to a frame's stamp to find its pose.", (-1e10, 1e10)
    )
    field_of_view: float | None = define_option(
        None, "Horizontal degrees; used when CameraInfo is missing or uncalibrated.", (0, 170)
    )
    position_error: float = define_option(
        1.5, "Standard deviation of the vehicle's east and north, in metres.", (0, 1000)
    )
    height_error: float = define_option(
        2.0,
        "Standard deviation of the height above the ground, until it is measured, in metres.",
        (0, 1000),
    )
    tilt_error: float = define_option(
        1.0, "Standard deviation of pitch and roll, in degrees.", (0, 45)
    )
    heading_error: float = define_option(3.0, "Standard deviation of heading, in degrees.", (0, 45))

    def __post_init__(self) -> None:
        check_options(self)

    @property
    def names_a_mount(self) -> bool:
        return self.camera_pitch is not None or bool(self.gimbal_topic)
