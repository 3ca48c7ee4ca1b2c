"""MISB ST 0601 telemetry: the KLV data stream of an MPEG-TS file or a live stream."""

import math
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from uav_detector.core.modality import Modality
from uav_detector.geo.capture import CaptureMetadata, CaptureSequence, apply_relative_attitude
from uav_detector.sources.media.fields import validate_position

_KEY = bytes.fromhex("060e2b34020b01010e01030101000000")
_MAX_PACKET_BYTES = 1 << 16
_VALUE_LIFETIME = 30.0  # seconds; an encoder may omit an unchanged value for this long
_BUFFERED_CAPTURES = 300
_CHECKSUM, _TIMESTAMP, _SENSOR_NAME, _HEIGHT_ABOVE_GROUND = 1, 2, 11, 113
_INFRARED_SENSOR = re.compile(rb"(?<![a-z])([lmsf]w?)?l?ir(?![a-z])|thermal|infrared", re.I)
_VISIBLE_SENSOR = re.compile(rb"(?<![a-z])eo[nw]?(?![a-z])|daylight|visible", re.I)


class _Field(NamedTuple):
    """An integer of `size` bytes, mapped linearly to [low, high]. It is signed if low == -high."""

    size: int
    low: float
    high: float


_ALTITUDE = _Field(2, -900, 19_000)
_FIELDS = {
    5: _Field(2, 0, 360),  # platform heading
    6: _Field(2, -20, 20),  # platform pitch
    7: _Field(2, -50, 50),  # platform roll
    13: _Field(4, -90, 90),  # sensor latitude
    14: _Field(4, -180, 180),  # sensor longitude
    15: _ALTITUDE,  # sensor altitude above the sea
    16: _Field(2, 0, 180),  # horizontal field of view
    18: _Field(4, 0, 360),  # sensor azimuth, relative to the platform
    19: _Field(4, -180, 180),  # sensor elevation
    20: _Field(4, 0, 360),  # sensor roll
    21: _Field(4, 0, 5_000_000),  # slant range
    25: _ALTITUDE,  # frame centre elevation above the sea
    75: _ALTITUDE,  # sensor height above the ellipsoid
    78: _ALTITUDE,  # frame centre height above the ellipsoid
    90: _Field(4, -90, 90),  # platform pitch, full range
    91: _Field(4, -90, 90),  # platform roll, full range
}


class KlvDecoder:
    """Decodes one data stream. Heights are relative to the first ground elevation in it."""

    def __init__(self) -> None:
        self.damaged_count = 0  # packets with a wrong length or checksum
        self.utc_offset: float | None = None  # UTC minus stream time, in seconds
        self.modality: Modality | None = None  # from the latest sensor name
        self._pending = b""
        self._items: dict[int, tuple[float, bytes]] = {}  # by tag: stream time and value
        self._reference_altitude: float | None = None
        self._recent: deque[CaptureMetadata] = deque(maxlen=_BUFFERED_CAPTURES)

    def decode(self, data: bytes, seconds: float | None) -> list[CaptureMetadata]:
        """Return a capture for each KLV packet that `data` completes. Never raises.

        `seconds` is the data's presentation time, or that of the latest video packet if it has
        none. With None, the packet's own timestamp is used, relative to the earlier ones.
        """
        captures = []
        for index, items in enumerate(self._split_packets(data)):
            utc = int.from_bytes(items.get(_TIMESTAMP, b"")[:8], "big") / 1e6 or None
            if (seconds is None or index) and utc is not None and self.utc_offset is not None:
                seconds = utc - self.utc_offset
            seconds = seconds or 0.0
            if utc is not None and not index:
                self.utc_offset = utc - seconds
            self._items = {
                tag: item
                for tag, item in self._items.items()
                if abs(seconds - item[0]) <= _VALUE_LIFETIME
            } | {tag: (seconds, value) for tag, value in items.items()}
            if name := items.get(_SENSOR_NAME):
                self.modality = _parse_modality(name)
            if items.keys() & _FIELDS:
                captures.append(self._build_capture(seconds))
        if captures and self._recent and captures[0].seconds < self._recent[-1].seconds:
            self._recent.clear()  # the stream has restarted
        self._recent += captures
        return captures

    def find_capture(self, seconds: float, stamp: float) -> CaptureMetadata | None:
        """For a live frame with presentation time `seconds`: the current capture, with its time
        moved to the clock of the frame's `stamp`. None if no recent packet was decoded."""
        capture = CaptureSequence(list(self._recent)).find_current(seconds)
        return capture and replace(capture, seconds=stamp + capture.seconds - seconds)

    def _split_packets(self, data: bytes) -> Iterator[dict[int, bytes]]:
        data, offset = self._pending + data, 0
        while (start := data.find(_KEY, offset)) >= 0:
            length, body = _read_length(data, start + len(_KEY))
            end = body + length
            # A following key shows that the length is wrong, and not that data is still to come.
            if len(data) < end <= start + _MAX_PACKET_BYTES and data.find(_KEY, body) < 0:
                self._pending = data[start:]
                return
            is_valid = end <= min(len(data), start + _MAX_PACKET_BYTES) and (
                data[end - 4 : end] == bytes([_CHECKSUM, 2]) + _sum_words(data[start : end - 2])
            )
            if is_valid:
                yield dict(_read_items(data[body:end]))
            self.damaged_count += not is_valid
            offset = end if is_valid else start + len(_KEY)
        self._pending = data[max(offset, len(data) - len(_KEY) + 1) :]

    def _get_value(self, *tags: int) -> float | None:
        """Return the value of the first of `tags` that is present and valid."""
        for tag in tags:
            (size, low, high), (_, data) = _FIELDS[tag], self._items.get(tag, (0, b""))
            is_signed = low == -high
            number, maximum = int.from_bytes(data, "big", signed=is_signed), (1 << 8 * size) - 1
            # The most negative integer means "out of range".
            if len(data) == size and number != -(maximum + 1) // 2:
                if is_signed:
                    return number * 2 * high / (maximum - 1)
                return low + number * (high - low) / maximum
        return None

    def _build_capture(self, seconds: float) -> CaptureMetadata:
        position = validate_position(self._get_value(13), self._get_value(14))
        latitude, longitude = position or (None, None)
        field_of_view = self._get_value(16)
        capture = CaptureMetadata(
            seconds,
            latitude,
            longitude,
            field_of_view=field_of_view if field_of_view and field_of_view < 170 else None,
            rejections=_ABSENT_TAGS,
        )
        return self._add_height(self._add_attitude(capture))

    def _add_attitude(self, capture: CaptureMetadata) -> CaptureMetadata:
        heading, pitch, roll = self._get_value(5), self._get_value(90, 6), self._get_value(91, 7)
        azimuth, elevation = self._get_value(18), self._get_value(19)
        if pitch is None or roll is None or azimuth is None or elevation is None:
            return capture
        sensor = (azimuth, elevation, self._get_value(20) or 0.0)
        capture = apply_relative_attitude(capture, (heading or 0.0, pitch, roll), sensor)
        if heading is None:
            return replace(capture, yaw=None, relative_yaw=capture.yaw or 0.0)
        return capture

    def _add_height(self, capture: CaptureMetadata) -> CaptureMetadata:
        altitude, height = self._get_value(15, 75), self._compute_height_above_ground(capture)
        if altitude is None:
            return replace(capture, height=height)
        if self._reference_altitude is None and height is not None and capture.latitude:
            self._reference_altitude = altitude - height
        if self._reference_altitude is None:
            return capture
        camera_height = altitude - self._reference_altitude
        ground_height = 0.0 if height is None else camera_height - height
        # Many gimbals report one assumed elevation, which is no measurement.
        is_measured = abs(ground_height) > 1
        return replace(
            capture, height=camera_height, ground_height=ground_height if is_measured else None
        )

    def _compute_height_above_ground(self, capture: CaptureMetadata) -> float | None:
        for sensor_tag, ground_tag in ((15, 25), (75, 78)):
            sensor, ground = self._get_value(sensor_tag), self._get_value(ground_tag)
            # An encoder with no value may send the integer 0, which is -900 m.
            if sensor is not None and ground is not None and ground > _ALTITUDE.low:
                return sensor - ground
        if (slant_range := self._get_value(21)) and capture.pitch and capture.pitch < 0:
            return slant_range * math.sin(math.radians(-capture.pitch))
        _, data = self._items.get(_HEIGHT_ABOVE_GROUND, (0, b""))
        if 0 < len(data) <= 8 and data[0] < 0x80:  # ST 1201's mapping of [-900, 40000]
            return math.ldexp(int.from_bytes(data, "big"), 17 - 8 * len(data)) - 900
        return None


_ABSENT_TAGS = {
    "latitude": "KLV tags 13 and 14 are absent or 0",
    "height": "KLV tags 21, 25, 78 and 113 are absent",
    "pitch": "KLV tag 6, 7, 18 or 19 is absent",
    "yaw": "KLV tag 5 or 18 is absent",
    "lens": "KLV tag 16 is absent or implausible",
}


def find_klv_streams(container: Any) -> list[Any]:
    """Return the data streams of a PyAV container that may hold KLV."""
    return [stream for stream in container.streams.data if stream.name in ("klv", "bin_data")]


def _parse_modality(sensor_name: bytes) -> Modality | None:
    is_infrared, is_visible = (p.search(sensor_name) for p in (_INFRARED_SENSOR, _VISIBLE_SENSOR))
    return (
        None if bool(is_infrared) == bool(is_visible) else "visible" if is_visible else "infrared"
    )


def _read_length(data: bytes, offset: int) -> tuple[int, int]:
    """Return a BER length, and the offset after it."""
    first = data[offset] if offset < len(data) else 0
    if first < 0x80:
        return first, offset + 1
    end = offset + 1 + (first & 0x7F)
    return int.from_bytes(data[offset + 1 : end], "big"), end


def _read_items(body: bytes) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while offset < len(body):
        is_long_tag = body[offset] >= 0x80  # no tag above 127 is used
        while offset < len(body) - 1 and body[offset] >= 0x80:
            offset += 1
        length, start = _read_length(body, offset + 1)
        if not is_long_tag:
            yield body[offset], body[start : start + length]
        offset = start + length


def _sum_words(data: bytes) -> bytes:
    return ((256 * sum(data[::2]) + sum(data[1::2])) & 0xFFFF).to_bytes(2, "big")
