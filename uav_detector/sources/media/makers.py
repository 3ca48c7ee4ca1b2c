"""Each maker's XMP tags for height and attitude. A reader is chosen by the tags that are present,
since one maker's tags also appear under another's name."""

import math
from collections.abc import Callable
from dataclasses import replace

from PIL.ExifTags import GPS

from uav_detector.geo.capture import CaptureMetadata, apply_relative_attitude
from uav_detector.sources.media.fields import parse_number
from uav_detector.sources.media.raw_tags import RawTags

_HEIGHT_TAGS = (
    "RelativeAltitude",  # DJI and Autel
    "CameraPositionFLU/Z",  # Skydio
    "Camera:AboveGroundAltitude",
    "MAVRelativeAltitude",  # FLIR
    "AltimeterCalculatedAGL",  # Sentera's older firmware
)
_FORWARD_FACING_MODELS = ("Disco", "Bebop", "Bebop 2")  # Parrot; their Camera:Pitch 0 is level


def read_pose(tags: RawTags) -> CaptureMetadata:
    """Return the height and attitude, with no time, position or lens."""
    capture = CaptureMetadata(0.0, height=tags.fields.read_number("height", *_HEIGHT_TAGS))
    for identifying_tags, read_attitude in _READERS:
        if any(map(tags.get_xmp_text, identifying_tags)):
            return read_attitude(tags, capture)
    is_true_north = str(tags.gps.get(GPS.GPSImgDirectionRef)).startswith("T")
    yaw = parse_number(tags.gps.get(GPS.GPSImgDirection), 0, 360) if is_true_north else None
    return replace(capture, yaw=yaw)


def _read_dji(tags: RawTags, capture: CaptureMetadata) -> CaptureMetadata:
    """Also Autel's newer firmware."""
    yaw, pitch, roll = tags.fields.read_angles(
        "GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree"
    )
    if yaw == pitch == roll == 0:  # a Mini 2 or 3, whose gimbal cannot pan
        tags.fields.rejections["pitch"] = "GimbalPitchDegree and the other gimbal angles are all 0"
        yaw, pitch = tags.fields.read_number("yaw", "FlightYawDegree"), None
    elif yaw is not None and pitch is not None and pitch < 0 and abs(roll) > 135:
        # Near the vertical, the same attitude is also written with a roll of 180 degrees.
        yaw, pitch, roll = yaw + 180, -180 - pitch, math.remainder(roll + 180, 360)
    capture = replace(capture, yaw=yaw, pitch=pitch, roll=roll)
    if capture.height is None:
        return capture
    if (altitude := tags.get_xmp_number("AbsoluteAltitude", -1000, 10_000)) is not None:
        capture = replace(capture, take_off_altitude=altitude - capture.height)
    return _add_laser_range(tags, capture)


def _add_laser_range(tags: RawTags, capture: CaptureMetadata) -> CaptureMetadata:
    distance = tags.get_xmp_number("LRFTargetDistance", 1, 5000)
    is_valid = tags.get_xmp_text("LRFStatus") in (None, "Normal")
    if not (distance and is_valid) or capture.height is None or (capture.pitch or 0) >= 0:
        return capture
    drop = distance * math.sin(math.radians(-(capture.pitch or 0)))
    return replace(capture, measured_height=drop, ground_height=capture.height - drop)


def _read_skydio(tags: RawTags, capture: CaptureMetadata) -> CaptureMetadata:
    names = (f"CameraOrientationNED/{angle}" for angle in ("Yaw", "Pitch", "Roll"))
    yaw, pitch, roll = tags.fields.read_angles(*names)
    return replace(capture, yaw=yaw, pitch=pitch, roll=roll)


def _read_parrot(tags: RawTags, capture: CaptureMetadata) -> CaptureMetadata:
    names = ("CameraYawDegree", "CameraPitchDegree", "CameraRollDegree")
    yaw, pitch, roll = tags.fields.read_angles(*names)
    return replace(capture, yaw=yaw, pitch=pitch, roll=roll)


def _read_teal(tags: RawTags, capture: CaptureMetadata) -> CaptureMetadata:
    """The camera's angles are relative to the platform."""
    heading, *platform = tags.fields.read_angles("PlatformYaw", "PlatformPitch", "PlatformRoll")
    camera = tags.fields.read_angles("CameraYaw", "CameraPitch", "CameraRoll")
    angles = [angle for angle in (heading, *platform, *camera) if angle is not None]
    return apply_relative_attitude(capture, angles[:3], angles[3:]) if len(angles) == 6 else capture


def _read_pix4d(tags: RawTags, capture: CaptureMetadata) -> CaptureMetadata:
    """Sentera, senseFly, Parrot's Sequoia, FLIR's Vue and Duo, and Autel's older firmware."""
    yaw, pitch, roll = tags.fields.read_angles("Camera:Yaw", "Camera:Pitch", "Camera:Roll")
    if tags.model in _FORWARD_FACING_MODELS:
        return replace(capture, yaw=yaw, pitch=pitch, roll=roll)
    return _apply_airframe_angles(capture, yaw, pitch, roll)


def _read_sensefly(tags: RawTags, capture: CaptureMetadata) -> CaptureMetadata:
    """The swinglet and the first eBee."""
    capture = replace(capture, height=tags.fields.read_number("height", "Height"))
    angles = tags.fields.read_angles("Heading", "PitchAngle", "RollAngle")
    return _apply_airframe_angles(capture, *angles)


def _read_flir(tags: RawTags, capture: CaptureMetadata) -> CaptureMetadata:
    """The autopilot's heading. The mount's angle is not recorded."""
    return replace(capture, yaw=tags.fields.read_number("yaw", "MAVYaw"))


def _apply_airframe_angles(
    capture: CaptureMetadata, yaw: float | None, pitch: float | None, roll: float
) -> CaptureMetadata:
    """At 0, 0, 0 the camera looks straight down, with the top of the image to the north."""
    return replace(capture, yaw=yaw, pitch=None if pitch is None else pitch - 90, side_tilt=roll)


_READERS: list[tuple[tuple[str, ...], Callable[[RawTags, CaptureMetadata], CaptureMetadata]]] = [
    (("GimbalPitchDegree", "GimbalYawDegree"), _read_dji),
    (("CameraOrientationNED/Pitch", "CameraOrientationNED/Yaw"), _read_skydio),
    (("CameraPitchDegree", "CameraYawDegree"), _read_parrot),
    (("PlatformYaw",), _read_teal),
    (("Camera:Pitch", "Camera:Yaw"), _read_pix4d),
    (("PitchAngle",), _read_sensefly),
    (("MAVYaw",), _read_flir),
    (("RelativeAltitude",), _read_dji),
]
