"""A sighting as a serialized `sensor_msgs/NavSatFix`, which map panels show."""

import math
import struct

from uav_detector.messages.cdr import LITTLE_ENDIAN, pad_bytes, serialize_header
from uav_detector.sightings.sighting import Sighting

_SIGMAS_IN_RADIUS = 2.448
_STATUS_NO_FIX, _STATUS_FIX = -1, 0
_COVARIANCE_UNKNOWN, _COVARIANCE_APPROXIMATED = 0, 1


def serialize_sighting_fix(key: int, sighting: Sighting | None) -> bytes:
    """A withdrawn sighting has no fix. Any other must have a latitude."""
    if sighting is None:
        header, position = serialize_header(0, f"{key}/withdrawn"), (math.nan, math.nan, 0.0)
        return _serialize_fix(header, _STATUS_NO_FIX, position, 0.0, _COVARIANCE_UNKNOWN)
    assert sighting.latitude is not None and sighting.longitude is not None
    state = ("confirmed" if sighting.confirmed else "unconfirmed") + "/moving" * sighting.moving
    stamp_ns = max(round(sighting.last_time * 1e9), 0)
    header = serialize_header(stamp_ns, f"{key}/{sighting.class_name}/{state}")
    position = (sighting.latitude, sighting.longitude, math.nan)
    variance = ((sighting.error_radius or 0) / _SIGMAS_IN_RADIUS) ** 2
    return _serialize_fix(header, _STATUS_FIX, position, variance, _COVARIANCE_APPROXIMATED)


def _serialize_fix(
    header: bytes, status: int, position: tuple[float, ...], variance: float, covariance_type: int
) -> bytes:
    prefix = pad_bytes(header + struct.pack("<b", status), 2) + struct.pack("<H", 0)  # no service
    covariance = (variance, 0, 0, 0, variance, 0, 0, 0, 0)
    numbers = struct.pack("<12dB", *position, *covariance, covariance_type)
    return LITTLE_ENDIAN + pad_bytes(prefix, 8) + numbers
