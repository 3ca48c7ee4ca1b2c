"""Capture times: from a camera's clock to UTC."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from PIL.ExifTags import GPS, Base
from tzfpy import get_tz

from uav_detector.core.errors import SettingError
from uav_detector.sources.media.fields import parse_number
from uav_detector.sources.media.raw_tags import RawTags

_TIMESTAMP = re.compile(
    r"(\d{4})[-.:/]?(\d\d?)[-.:/]?(\d\d?)[ T_](\d\d?)[:-](\d\d?)[:-](\d\d?)(?:[.,](\d{1,9}))?"
    r"(Z\b|[-+]\d\d:\d\d)?"
)
_UTC_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])(\d\d?)(?::?([0-5]\d))?", re.IGNORECASE)
_FIRST_YEAR, _LAST_YEAR = 1981, 2037  # an earlier one is an unset clock; ROS stamps end in 2038
_SECONDS_PER_YEAR = 365.25 * 86_400
_ZONE_STEP, _MAX_UTC_OFFSET = 900, 14 * 3600  # seconds
_CLOCK_TOLERANCE = 60.0  # seconds between two readings of one clock for one file
_EXIF_TIME_TAGS = (
    (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
    (Base.DateTime, Base.SubsecTime, Base.OffsetTime),
)


class ClockTime(NamedTuple):
    seconds: float  # the clock's reading, as if it were UTC
    utc_offset: float | None = None  # in seconds, where the file states it
    is_utc: bool = False  # by definition, as a GNSS time is: no time zone applies


class CardClock:
    """Gives each file of a card its UTC time, or else a time before 1980, which means unknown."""

    def __init__(self, time_zone: str, default_position: tuple[float, float] | None) -> None:
        """`default_position` gives the time zone for a file with no position of its own."""
        self._zone = parse_time_zone(time_zone) if time_zone else None
        self._default_position = default_position
        self._next_undated_time = 1.0  # a stamp of 0 means that a frame has none
        self._unzoned_count = 0
        self.is_utc = True  # every time so far

    @property
    def warnings(self) -> list[str]:
        text = f"{self._unzoned_count} files have a local time and no position: give --time-zone"
        return [text] if self._unzoned_count else []

    def assign_time(
        self, time: ClockTime | None, position: tuple[float, float] | None, duration: float = 0.0
    ) -> float:
        utc = time and convert_to_utc(time, self._zone, position or self._default_position)
        if utc is not None:
            return utc
        self.is_utc = False
        if time:  # the order of the files, and their intervals, are still known
            self._unzoned_count += 1
            return _SECONDS_PER_YEAR + time.seconds % (8 * _SECONDS_PER_YEAR)
        start, self._next_undated_time = (
            self._next_undated_time,
            self._next_undated_time + duration + 1,
        )
        return start


def parse_timestamp(text: str) -> ClockTime | None:
    """Return the first date and time in a text."""
    match = _TIMESTAMP.search(text)
    if match and _FIRST_YEAR <= int(match[1]) <= _LAST_YEAR:
        with suppress(ValueError):
            year, month, day, hour, minute, second = map(int, match.groups()[:6])
            time = datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc)
            seconds, zone = time.timestamp() + float(f"0.{match[7] or 0}"), match[8] or ""
            return ClockTime(seconds, 0.0 if zone == "Z" else _parse_offset(zone), zone == "Z")
    return None


def parse_unix_time(seconds: float | None) -> ClockTime | None:
    if seconds is None or not _FIRST_YEAR <= 1970 + seconds / _SECONDS_PER_YEAR < _LAST_YEAR + 1:
        return None
    return ClockTime(seconds, 0.0, True)


@cache
def parse_time_zone(text: str) -> tzinfo:
    """Accept an IANA name in any letter case, or an offset such as `+02:00` or `UTC-7`."""
    if (offset := _parse_offset(text)) is not None:
        return timezone(timedelta(seconds=offset))
    for name in available_timezones():
        if name.casefold() == text.strip().replace(" ", "_").casefold():
            return ZoneInfo(name)
    raise SettingError(
        f"--time-zone must be a name such as Europe/Zurich or an offset such as UTC+2, got {text!r}"
    )


def convert_to_utc(
    time: ClockTime, zone: tzinfo | None, position: tuple[float, float] | None
) -> float | None:
    """`zone` overrides the file's offset, which overrides the zone of `position`. Return None if
    none of them is known."""
    if time.is_utc or (zone is None and time.utc_offset is not None):
        return time.seconds - (time.utc_offset or 0)
    if zone is None and position and (name := get_tz(position[1], position[0])):
        zone = ZoneInfo(name)
    if zone is None:
        return None
    return datetime.fromtimestamp(time.seconds, timezone.utc).replace(tzinfo=zone).timestamp()


def read_photo_time(tags: RawTags) -> ClockTime | None:
    original, digitized, modified = (_read_exif_time(tags, *names) for names in _EXIF_TIME_TAGS)
    xmp_times = [_read_xmp_time(tags, name) for name in ("DateTimeOriginal", "CreateDate")]
    times = [time for time in (original, digitized, *xmp_times, modified) if time]
    if utc := _read_gnss_time(tags):
        return ClockTime(utc.seconds, 0.0, True)
    # Another tag for the same instant may state the offset.
    for time in times:
        if time.utc_offset is not None and abs(time.seconds - times[0].seconds) < _CLOCK_TOLERANCE:
            return time._replace(seconds=times[0].seconds)
    return times[0] if times else None


def combine_video_times(
    telemetry: ClockTime | None, container: ClockTime | None, duration: float
) -> ClockTime | None:
    """Return a video's start, from its telemetry's clock and its container's creation time."""
    if container and not telemetry:  # UTC by the MP4 and Matroska specifications
        return ClockTime(container.seconds - (container.utc_offset or 0), 0.0, True)
    if not (telemetry and container) or telemetry.utc_offset is not None:
        return telemetry
    # The container is stamped at the start or the end, unless an editor rewrote it. A difference
    # of 0 is not evidence, since some cameras write their local clock there too.
    difference = telemetry.seconds - container.seconds + (container.utc_offset or 0)
    for candidate in (difference, difference + duration):
        offset = _ZONE_STEP * round(candidate / _ZONE_STEP)
        if abs(candidate - offset) < _CLOCK_TOLERANCE and abs(offset) <= _MAX_UTC_OFFSET:
            return telemetry._replace(utc_offset=offset or None)
    return telemetry


def _parse_offset(text: str) -> float | None:
    if not (match := _UTC_OFFSET.fullmatch(text.strip())):
        return None
    seconds = 3600 * int(match[2]) + 60 * int(match[3] or 0)
    return None if seconds > _MAX_UTC_OFFSET else -seconds if match[1] == "-" else seconds


def _read_exif_time(tags: RawTags, tag: int, fraction_tag: int, zone_tag: int) -> ClockTime | None:
    if (time := parse_timestamp(tags.get_exif_text(tag))) is None:
        return None
    fraction = parse_number(f"0.{tags.get_exif_text(fraction_tag)}", 0, 1) or 0
    return ClockTime(time.seconds + fraction, _parse_offset(tags.get_exif_text(zone_tag)))


def _read_xmp_time(tags: RawTags, name: str) -> ClockTime | None:
    return parse_timestamp(tags.get_xmp_text(name) or "")


def _read_gnss_time(tags: RawTags) -> ClockTime | None:
    with suppress(LookupError, TypeError, ValueError, ZeroDivisionError):
        hours, minutes, seconds = map(float, tags.gps[GPS.GPSTimeStamp])
        day = parse_timestamp(str(tags.gps[GPS.GPSDateStamp]).strip("\0 ") + " 0:0:0")
        if day and 0 <= (elapsed := 3600 * hours + 60 * minutes + seconds) <= 86_400:
            return ClockTime(day.seconds + elapsed)
    return _read_xmp_time(tags, "UTCAtExposure") or _read_xmp_time(tags, "UTCTime")
