"""A video's telemetry, start time and modality, from whichever of its tracks has them."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import av

from uav_detector.core.errors import FrameError
from uav_detector.core.modality import Modality
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.imaging.palettes import MAX_THERMAL_PIXELS
from uav_detector.imaging.video import VideoReader, open_video
from uav_detector.sources.files import VideoSource
from uav_detector.sources.media.klv import KlvDecoder, find_klv_streams
from uav_detector.sources.media.modality import get_modality_from_name
from uav_detector.sources.media.subtitles import SUBTITLE_SUFFIXES, Subtitles, read_subtitles
from uav_detector.sources.media.times import (
    ClockTime,
    combine_video_times,
    parse_timestamp,
    parse_unix_time,
)


class VideoTags(NamedTuple):
    captures: list[CaptureMetadata]  # timed from the first frame
    start: ClockTime | None
    home: tuple[float, float] | None
    modality: Modality
    error: str  # why the telemetry could not be read


def get_stem_key(path: Path) -> str:
    return str(path.with_suffix("")).casefold()


def find_sidecar(video: Path) -> Path | None:
    """Return the subtitle file that has the video's name."""
    with suppress(OSError):
        for path in sorted(video.parent.iterdir(), reverse=True):
            if (
                path.suffix.lower() in SUBTITLE_SUFFIXES
                and path.stem.casefold() == video.stem.casefold()
            ):
                return path
    return None


def read_video_tags(video: VideoReader, sidecar: Path | None) -> VideoTags:
    """Raises `FrameError` if the pixels are needed for the modality, and cannot be decoded."""
    subtitles, error_text = Subtitles([], None, None, False), ""
    try:
        subtitles = read_subtitles(video.path, sidecar)
    except (FrameError, OSError) as error:
        error_text = getattr(error, "strerror", None) or str(error)
    captures, start, modality = subtitles.captures, subtitles.start, None
    if all(capture.latitude is None for capture in captures):
        decoder = KlvDecoder()
        if klv := _read_klv(video, decoder):
            captures, start, modality = klv
        elif decoder.damaged_count:
            error_text = f"all {decoder.damaged_count} KLV packets have a wrong checksum or length"
    is_daylight = subtitles.has_exposure and video.pixel_count > MAX_THERMAL_PIXELS
    modality = (
        modality or get_modality_from_name(video.path) or ("visible" if is_daylight else None)
    )
    return VideoTags(
        captures,
        combine_video_times(start, parse_timestamp(video.creation_time), video.seconds),
        subtitles.home,
        modality or VideoSource(video.path).detect_modality(),
        error_text,
    )


def _read_klv(
    video: VideoReader, decoder: KlvDecoder
) -> tuple[list[CaptureMetadata], ClockTime | None, Modality | None] | None:
    captures, start, modalities = list[CaptureMetadata](), None, set[Modality | None]()
    with open_video(video.path) as container, suppress(av.FFmpegError, IndexError):
        if not (streams := find_klv_streams(container)):
            return None
        # Each stream is a separate sequence of packets. The first with telemetry is used.
        first_time, video_time, selected = video.read_first_time(), 0.0, None
        for packet in container.demux(container.streams.video[0], *streams):
            has_time = packet.pts is not None
            seconds = float(packet.pts * packet.time_base) - first_time if has_time else video_time
            if packet.stream.type == "video":
                video_time = seconds
            elif selected in (None, packet.stream.index):
                for capture in decoder.decode(bytes(packet), seconds):
                    selected = packet.stream.index
                    start = start or parse_unix_time(decoder.utc_offset)
                    modalities.add(decoder.modality)
                    if not captures or capture.seconds > captures[-1].seconds:
                        captures.append(capture)
    modalities.discard(None)
    return (
        (captures, start, modalities.pop() if len(modalities) == 1 else None) if captures else None
    )
