"""Validation of the numbers in photo tags and subtitles."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

_LIMITS = {
    "latitude": (-90, 90),
    "longitude": (-180, 180),
    "height": (-5000, 10_000),
    "yaw": (-360, 360),
    "pitch": (-180, 180),
    "roll": (-360, 360),
}
# The required value that is lost with a field, where it is not the field itself.
_DEPENDENT_VALUES = {"longitude": "latitude", "roll": "pitch"}


class FieldReader:
    """Reads pose fields, and records why any is rejected."""

    def __init__(self, get_text: Callable[[str], str | None]) -> None:
        self.get_text = get_text
        self.rejections: dict[str, str] = {}  # as in CaptureMetadata

    def read_number(self, field: str, *tags: str) -> float | None:
        """Return the first of `tags` that is present, or None if it is invalid for `field`."""
        low, high = _LIMITS[field]
        for tag in tags:
            if (text := self.get_text(tag)) is not None:
                if (number := parse_number(text, low, high)) is None:
                    reason = f"{tag} must be a number in [{low}, {high}], got {text[:20]!r}"
                    self.rejections[_DEPENDENT_VALUES.get(field, field)] = reason
                return number
        return None

    def read_angles(
        self, yaw_tag: str, pitch_tag: str, roll_tag: str
    ) -> tuple[float | None, float | None, float]:
        """Return yaw, pitch and roll. An absent roll is 0; an invalid one invalidates the pitch."""
        yaw, pitch = self.read_number("yaw", yaw_tag), self.read_number("pitch", pitch_tag)
        roll = self.read_number("roll", roll_tag)
        return yaw, None if "pitch" in self.rejections else pitch, roll or 0.0


def parse_number(value: Any, low: float, high: float) -> float | None:
    """Return a number, or a rational such as `529/1000`, if it is in [low, high]."""
    with suppress(TypeError, ValueError, ArithmeticError):
        numerator, slash, denominator = str(value).partition("/")
        number = float(numerator) / float(denominator if slash else 1)
        return number if low <= number <= high else None
    return None


def validate_position(
    latitude: float | None, longitude: float | None
) -> tuple[float, float] | None:
    """A receiver with no fix reports 0, 0."""
    if latitude is None or longitude is None or not (latitude or longitude):
        return None
    return (latitude, longitude) if abs(latitude) <= 90 and abs(longitude) <= 180 else None
