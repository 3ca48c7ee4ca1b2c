"""Time limits for joining observations, and the representation of an unknown time."""

from typing import Protocol

from uav_detector.core.text import format_utc

# About the longest flight on one battery. Observations further apart are separate sightings.
SEPARATION_SECONDS = 45 * 60.0
# Frames confirm each other only within this interval, which covers the next strip of a survey.
CONFIRMATION_SECONDS = 120.0
_GPS_EPOCH = 315_964_800.0  # 1980-01-06


class Interval(Protocol):
    @property
    def first_time(self) -> float: ...

    @property
    def last_time(self) -> float: ...


def compute_time_gap(first: Interval, second: Interval) -> float:
    """Return the seconds between two intervals; 0 or less if they overlap."""
    return max(first.first_time - second.last_time, second.first_time - first.last_time)


def is_known_time(seconds: float) -> bool:
    """A source without a clock counts from 0, which is not a date."""
    return seconds >= _GPS_EPOCH


def format_known_time(seconds: float) -> str | None:
    return format_utc(seconds) if is_known_time(seconds) else None
