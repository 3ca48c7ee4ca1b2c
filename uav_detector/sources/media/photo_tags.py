"""Where, when and how a photo was taken, from its EXIF and XMP."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from PIL.ExifTags import GPS

from uav_detector.core.modality import Modality
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.imaging.files import read_image_size
from uav_detector.sources.media.fields import validate_position
from uav_detector.sources.media.lenses import read_camera_model, read_zoom
from uav_detector.sources.media.makers import read_pose
from uav_detector.sources.media.modality import identify_photo_modality, is_black_hot
from uav_detector.sources.media.raw_tags import RawTags
from uav_detector.sources.media.times import ClockTime, read_photo_time

# By EXIF orientation: the roll of the displayed image relative to the stored one. Others mirror it.
_ORIENTATION_ROLLS = {1: 0, 3: 180, 6: -90, 8: 90}


class PhotoTags(NamedTuple):
    capture: CaptureMetadata  # its `seconds` is not set
    time: ClockTime | None
    camera: tuple[str, tuple[int, int]]  # its model and size
    modality: Modality
    has_counts: bool  # raw counts with the same geometry as the image
    is_black_hot: bool  # the image, and not the counts


def read_tags(path: Path) -> PhotoTags:
    """Raises `FrameError` if the file is not an image. A damaged tag gives a rejection."""
    read_image_size(path)
    tags = RawTags(path)
    modality, capture, zoom = identify_photo_modality(path, tags), read_pose(tags), read_zoom(tags)
    latitude, longitude = _read_position(tags) or (None, None)
    camera_model = read_camera_model(tags, modality)
    if tags.orientation in _ORIENTATION_ROLLS:
        capture = replace(capture, roll=capture.roll + _ORIENTATION_ROLLS[tags.orientation])
    else:
        tags.fields.rejections["latitude"] = f"Orientation {tags.orientation} mirrors the image"
        latitude = longitude = None
    damage = dict.fromkeys(("latitude", "height", "pitch", "yaw", "lens"), tags.error)
    capture = replace(
        capture,
        latitude=latitude,
        longitude=longitude,
        is_zoomed=zoom > 1,
        calibration=camera_model,
        rejections=(damage if tags.error else {}) | tags.fields.rejections,
    )
    # Zoom crops the image, and it is not known whether it crops the counts too.
    has_counts = tags.has_counts and zoom == 1 and tags.orientation == 1
    camera = (tags.model, tags.size)
    return PhotoTags(
        capture, read_photo_time(tags), camera, modality, has_counts, is_black_hot(tags)
    )


def _read_position(tags: RawTags) -> tuple[float, float] | None:
    """DJI's and Skydio's XMP has more decimals than their EXIF."""
    latitude = tags.fields.read_number("latitude", "GpsLatitude", "Latitude")
    longitude = tags.fields.read_number("longitude", "GpsLongitude", "GpsLongtitude", "Longitude")
    position = validate_position(latitude, longitude) or validate_position(
        _read_degrees(tags, GPS.GPSLatitude, GPS.GPSLatitudeRef, ("N", "S")),
        _read_degrees(tags, GPS.GPSLongitude, GPS.GPSLongitudeRef, ("E", "W")),
    )
    if position is None and GPS.GPSLatitude in tags.gps:
        reason = "GPSLatitude and GPSLongitude are 0 or invalid"
        tags.fields.rejections.setdefault("latitude", reason)
    return position


def _read_degrees(
    tags: RawTags, tag: int, hemisphere_tag: int, hemispheres: tuple[str, str]
) -> float | None:
    with suppress(LookupError, TypeError, ValueError, ZeroDivisionError):
        degrees, minutes, seconds = map(float, tags.gps[tag])
        sign = (1, -1)[hemispheres.index(str(tags.gps[hemisphere_tag])[:1].upper())]
        return sign * (degrees + minutes / 60 + seconds / 3600)
    return None
