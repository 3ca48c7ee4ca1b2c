"""Telemetry in a video's subtitles: DJI's dialects, Autel's and SIYI's."""

import codecs
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import av

from uav_detector.core.errors import FrameError
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.imaging.video import open_video
from uav_detector.sources.media.fields import FieldReader, parse_number, validate_position
from uav_detector.sources.media.lenses import apply_zoom
from uav_detector.sources.media.times import ClockTime, parse_timestamp

SUBTITLE_SUFFIXES = (".srt", ".ass")
_MAX_BYTES, _MAX_CUE = 256 << 20, 2000
_NUMBER = r"([-+]?\d{1,9}(?:\.\d{1,16})?)"
_TIME = r"(\d{1,3}):(\d\d):(\d\d[,.]\d{1,3})"
_SRT_CUE_START = re.compile(r"^[ \t]*\d+[ \t]*\n", re.MULTILINE)
_SRT_CUE_TIME = re.compile(rf"\s*{_TIME}\s*-->")
_ASS_CUE = re.compile(rf"^Dialogue:[^,\n]{{0,20}}, ?{_TIME},(.*)", re.MULTILINE)
_NAMED_VALUE = re.compile(rf"\b([A-Za-z_]{{1,20}})(?:\s?:\s*| ){_NUMBER}")
_GROUP = re.compile(rf"(GPS|RTK|HOME|G\.PRY) ?\({_NUMBER}°?, ?{_NUMBER}°?(?:, ?{_NUMBER}(M?))?")
_AUTEL_POSITION = re.compile(rf"(GPS|HOME) ?\(([NSEW]): ?{_NUMBER}, ?([NSEW]): ?{_NUMBER}")
_SIYI_COORDINATE = re.compile(
    rf"(latitude|longitude): ?([NSEW]?){_NUMBER}\D{{1,3}}?(\d\d?)[^\d.]{{1,3}}(\d\d?(?:\.\d+)?)"
)
_METRES_PER_DEGREE = 111_320
_MIN_FOCAL_LENGTH = 12.0  # 35 mm equivalent; a shorter one is a fisheye, or the true focal length
_SIYI_REJECTIONS = {
    "height": "SIYI's rel_alt is above the sea",
    "yaw": "SIYI's gb_yaw is relative to the nose",
    "lens": "SIYI's focal_len is the true one, and the sensor's size is not recorded",
}
_Position = tuple[float, float]


class Subtitles(NamedTuple):
    captures: list[CaptureMetadata]  # timed from the video's start
    start: ClockTime | None
    home: _Position | None
    has_exposure: bool  # they give an ISO speed


def read_subtitles(video: Path, sidecar: Path | None) -> Subtitles:
    captures, start, home, has_exposure = list[CaptureMetadata](), None, None, False
    unzoomed_focal_lengths = set[float]()
    for seconds, text in _read_sidecar_cues(sidecar) if sidecar else _read_embedded_cues(video):
        clock = parse_timestamp(text)
        if start is None and clock:
            start = clock._replace(seconds=clock.seconds - (seconds or 0))
        if seconds is None and clock and start:
            seconds = clock.seconds - start.seconds  # one dialect has no cue times
        if seconds is not None and not (captures and seconds <= captures[-1].seconds):
            cue = _Cue(text)
            captures.append(cue.parse_capture(seconds, unzoomed_focal_lengths))
            home = home or cue.parse_position("HOME")[0]
            has_exposure |= "iso" in cue.values or "ISO" in cue.values
    return Subtitles(_apply_file_rules(captures), start, home, has_exposure)


def _apply_file_rules(captures: list[CaptureMetadata]) -> list[CaptureMetadata]:
    """Make the corrections that need every cue."""
    # A trailing zero is not written by every dialect, so the file's finest rounding counts.
    errors = (capture.position_error for capture in captures if capture.latitude is not None)
    rounding_error = min(errors, default=0.0)
    captures = [replace(capture, position_error=rounding_error) for capture in captures]
    if all(capture.yaw == capture.pitch == capture.roll == 0 for capture in captures):
        rejections = dict.fromkeys(("pitch", "yaw"), "gb_pitch and gb_yaw are always 0")
        return [replace(c, yaw=None, pitch=None, rejections=rejections) for c in captures]
    return captures


def _read_sidecar_cues(path: Path) -> Iterator[tuple[float | None, str]]:
    if path.stat().st_size > _MAX_BYTES:
        raise FrameError(f"{path.name} is above the limit of {_MAX_BYTES >> 20} MB for subtitles")
    data = path.read_bytes()
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    content = data.decode("utf-16" if is_utf_16 else "utf-8-sig", "replace")
    if "\0" in content[:8]:
        raise FrameError(f"{path.name} is not UTF-8 or UTF-16 text")
    # Autel's degree signs are not always UTF-8.
    content = re.sub("\r\n?", "\n", content).replace("\xa0", " ")
    content = re.sub("(?<=\\d)\ufffd+", "°", content)
    if path.suffix.lower() == ".ass":
        yield from _merge_simultaneous_cues(_ASS_CUE.finditer(content))
        return
    for cue in _SRT_CUE_START.split(content):
        time = _SRT_CUE_TIME.match(cue)
        yield _parse_cue_time(time) if time else None, cue[:_MAX_CUE]


def _merge_simultaneous_cues(cues: Iterator[re.Match[str]]) -> Iterator[tuple[float, str]]:
    """An ASS file may have one event for each line on the screen."""
    texts: dict[float, str] = {}
    for cue in cues:
        seconds, text = _parse_cue_time(cue), re.sub(r"\\[Nn]", "\n", cue[4][:_MAX_CUE])
        texts[seconds] = f"{texts.get(seconds, '')}\n{text}"[:_MAX_CUE]
    yield from sorted(texts.items())


def _parse_cue_time(match: re.Match[str]) -> float:
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3].replace(",", "."))


def _read_embedded_cues(video: Path) -> Iterator[tuple[float | None, str]]:
    with open_video(video) as container, suppress(av.FFmpegError):
        for stream in container.streams.subtitles[:1]:
            for packet in container.demux(stream):
                if packet.pts is not None and packet.size > 2:
                    text = bytes(packet)[2 * (stream.name == "mov_text") : _MAX_CUE]
                    yield float(packet.pts * packet.time_base), text.decode(errors="replace")


class _Cue:
    def __init__(self, text: str) -> None:
        self._text, self.values = text, dict(_NAMED_VALUE.findall(text))
        self._groups: dict[str, list[str]] = {name: rest for name, *rest in _GROUP.findall(text)}
        if (gimbal := self._groups.get("G.PRY")) and gimbal[2]:
            self.values |= zip(("gb_pitch", "gb_roll", "gb_yaw"), gimbal, strict=False)
        self._fields, self._is_siyi = FieldReader(self.values.get), "mix_ratio" in self.values

    def parse_capture(self, seconds: float, unzoomed_focal_lengths: set[float]) -> CaptureMetadata:
        """Adds to `unzoomed_focal_lengths`, which is shared by the cues of a file."""
        position, step = self.parse_position("RTK" if "RTK" in self._groups else "GPS")
        latitude, longitude = position or (None, None)
        yaw, pitch, roll = self._fields.read_angles("gb_yaw", "gb_pitch", "gb_roll")
        capture = CaptureMetadata(
            seconds,
            latitude,
            longitude,
            pitch=pitch,
            roll=roll,
            position_error=_METRES_PER_DEGREE * step / math.sqrt(12),
            rejections=self._fields.rejections,
        )
        if self._is_siyi:
            zoom = parse_number(self.values["mix_ratio"], 1, 1000) or 1.0
            rejections = _SIYI_REJECTIONS | self._fields.rejections
            return replace(capture, relative_yaw=yaw or 0.0, zoom=zoom, rejections=rejections)
        # A bare `altitude`, and the third number of GPS(), may be above the sea.
        height = self._fields.read_number("height", "rel_alt", "H", "BAROMETER", "Hb")
        altitude = parse_number(self.values.get("abs_alt"), -1000, 10_000)
        zoom = parse_number(self.values.get("dzoom_ratio", self.values.get("DZOOM")), 1, 1e7) or 1
        zoom = zoom / 10_000 if zoom >= 1000 else zoom  # the integer dialect's unit
        return replace(
            capture,
            height=height,
            yaw=yaw,
            focal_length=self._parse_focal_length(max(zoom, 1), unzoomed_focal_lengths),
            is_zoomed=zoom > 1,
            take_off_altitude=None if altitude is None or height is None else altitude - height,
        )

    def parse_position(self, group_name: str) -> tuple[_Position | None, float]:
        """Return the latitude and longitude, and the step of their last digit in degrees."""
        if self._is_siyi and (matches := _SIYI_COORDINATE.findall(self._text)):
            return _parse_siyi_position(matches) if group_name != "HOME" else (None, 0.0)
        texts = self._find_coordinates(group_name)
        decimal_count = max(len(text.partition(".")[2]) for text in texts)
        latitude, longitude = (parse_number(text, -180, 180) for text in texts)
        return validate_position(latitude, longitude), 10.0**-decimal_count

    def _find_coordinates(self, group_name: str) -> list[str]:
        for name, *items in _AUTEL_POSITION.findall(self._text):
            if name == group_name:
                signed = {
                    side in "EW": "-" + number.lstrip("+-") if side in "SW" else number
                    for side, number in (items[:2], items[2:])
                }
                return [signed.get(False, ""), signed.get(True, "")]
        if group := self._groups.get(group_name):
            # Longitude comes first, except in the Matrice's dialect, whose altitude ends in M.
            is_latitude_first = abs(float(group[1])) > 90 or (
                group[3] and abs(float(group[0])) <= 90
            )
            return group[:2] if is_latitude_first else group[1::-1]
        values = self.values if group_name != "HOME" else {}
        return [values.get("latitude", ""), values.get("longitude", values.get("longtitude", ""))]

    def _parse_focal_length(self, zoom: float, unzoomed: set[float]) -> float | None:
        text = self.values.get("focal_len")
        if text is None:
            return None
        # The integer dialect gives tenths of a millimetre, and does not include the zoom.
        is_decimal = "." in text
        focal_length = float(text) / (1 if is_decimal or float(text) < 100 else 10)
        if not _MIN_FOCAL_LENGTH <= focal_length <= 20_000:
            self._fields.rejections["lens"] = f"focal_len {text} is not a 35 mm focal length"
            return None
        if zoom == 1:
            unzoomed.clear()
            unzoomed.add(focal_length)
            return focal_length
        return apply_zoom(focal_length, zoom, is_decimal, unzoomed)


def _parse_siyi_position(matches: list[tuple[str, ...]]) -> tuple[_Position | None, float]:
    coordinates, decimal_count = {}, 0
    for name, side, degrees, minutes, seconds in matches:
        magnitude = abs(float(degrees)) + int(minutes) / 60 + float(seconds) / 3600
        coordinates[name] = -magnitude if side in ("S", "W") or "-" in degrees else magnitude
        decimal_count = max(decimal_count, len(seconds.partition(".")[2]))
    position = validate_position(coordinates.get("latitude"), coordinates.get("longitude"))
    return position, 10.0**-decimal_count / 3600
