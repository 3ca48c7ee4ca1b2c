"""A photo, a video or a whole memory card, sorted into its cameras."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from uav_detector.core.errors import FrameError, SettingError
from uav_detector.core.modality import Modality
from uav_detector.core.options import check_options, define_option
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.captures import (
    PhotoPoses,
    VideoPoses,
    apply_overrides,
    apply_travel_heading,
)
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.world import WorldFrame
from uav_detector.imaging.files import IMAGE_SUFFIXES
from uav_detector.imaging.video import VideoReader
from uav_detector.sources.files import VIDEO_SUFFIXES, list_input_files
from uav_detector.sources.media.flights import (
    Flight,
    Sites,
    adjust_ground_settings,
    find_flight_starts,
)
from uav_detector.sources.media.photo_tags import PhotoTags, read_tags
from uav_detector.sources.media.photos import Photo, PhotoSource
from uav_detector.sources.media.subtitles import SUBTITLE_SUFFIXES
from uav_detector.sources.media.survey_video import SurveyVideo
from uav_detector.sources.media.times import CardClock, parse_time_zone
from uav_detector.sources.media.unused_files import (
    describe_read_error,
    explain_unsupported_file,
    format_unused_warnings,
)
from uav_detector.sources.media.video_tags import (
    VideoTags,
    find_sidecar,
    get_stem_key,
    read_video_tags,
)
from uav_detector.sources.recording import CameraStream, Recording, StreamSelection

_TRAVEL = "travel"
_MIN_PHOTO_INTERVAL = 0.01  # seconds; clocks count whole seconds, and stamps must differ
_Tags = TypeVar("_Tags")


@dataclass(frozen=True)
class MediaSettings:
    """Values for photos and videos. Each overrides the files' own metadata."""

    heading: str = define_option(
        "", "Degrees clockwise from north, or `travel` if the camera faces the way it flies."
    )
    height: float | None = define_option(None, "Metres above take-off.", (1, 10_000))
    take_off: tuple[float, float] | None = define_option(
        None, "Its latitude and longitude, from which --terrain measures heights.", (-180, 180)
    )
    time_zone: str = define_option(
        "", "Of the camera's clock, as Europe/Zurich or UTC+2; by default that of the position."
    )
    every_frame: bool = define_option(
        False, "Process all of a video's frames, not only those that the ground needs."
    )

    def __post_init__(self) -> None:
        check_options(self)
        if not re.fullmatch(rf"|{_TRAVEL}|[-+]?\d{{1,3}}(\.\d*)?", self.heading):
            raise SettingError(
                f"--heading must be a number of degrees or `{_TRAVEL}`, got '{self.heading}'"
            )
        if self.take_off and abs(self.take_off[0]) > 90:
            raise SettingError(
                f"--take-off takes the latitude first, in [-90, 90]; got {self.take_off[0]}"
            )
        if self.time_zone:
            parse_time_zone(self.time_zone)


class _Camera(NamedTuple):
    source: PhotoSource | SurveyVideo
    modality: Modality
    flight: Flight
    create_poses: Callable[[], PhotoPoses | VideoPoses]


class MediaRecording(Recording):
    is_resumable = True

    def __init__(
        self,
        path: Path,
        settings: MediaSettings,
        geo: GeoSettings,
        skipped: Mapping[Path, str] | None = None,
    ) -> None:
        """`skipped` has the files that are not to be opened, each with the reason."""
        self.path, self._settings, self._geo, skipped = path, settings, geo, skipped or {}
        self._root = path if path.is_dir() else path.parent
        self.files = list_input_files(path) if path.is_dir() else [path]
        self._skipped = {file.relative_to(self._root): skipped[file] for file in skipped}
        self._unused: dict[Path, str] = {}
        self._warnings: list[str] = []
        self._has_unreadable_file = False
        self._sites = Sites(settings.take_off)
        files = [file for file in self.files if file not in skipped]
        videos = self._read_files(files, VIDEO_SUFFIXES, _open_video)
        photos = self._read_files(files, IMAGE_SUFFIXES, read_tags)
        captures = [capture for _, tags in videos.values() for capture in tags.captures]
        captures += [tags.capture for tags in photos.values()]
        self._clock = CardClock(settings.time_zone, _find_first_position(captures))
        self._cameras = [self._create_video_camera(*video) for video in videos.values()]
        self._cameras += self._create_photo_cameras(photos)
        self._mark_unsupported_files(files)
        if geo.field_of_view and len({camera.modality for camera in self._cameras}) > 1:
            self._warnings.append(
                "--field-of-view was applied to both the infrared and the visible camera: if their "
                "lenses differ, replay each camera's files separately, with --append"
            )
        if not self._cameras and (self._has_unreadable_file or not skipped):
            reasons = "".join(f"; {name}: {text}" for name, text in list(self.unused.items())[:3])
            raise FrameError(f"{path} holds no photo or video that can be read{reasons}")

    def open_streams(self, selection: StreamSelection) -> Iterator[CameraStream]:
        is_mixed = len({camera.modality for camera in self._cameras}) > 1
        grounds = adjust_ground_settings([camera.flight for camera in self._cameras], self._geo)
        for camera, (geo, height_error) in zip(self._cameras, grounds, strict=True):
            poses = camera.create_poses()
            poses.height_error = height_error
            geolocator = Geolocator.from_poses(poses, geo) if selection.geolocate else None
            yield CameraStream(
                camera.source, camera.modality, geolocator, is_source_mixed=lambda: is_mixed
            )

    def get_summary(self) -> dict[str, Any]:
        return {"gaps": [], "unused_files": self.unused, "times_are_utc": self._clock.is_utc}

    @property
    def is_complete(self) -> bool:
        sources = (camera.source for camera in self._cameras)
        return not self._has_unreadable_file and all(source.is_complete for source in sources)

    @property
    def unused(self) -> dict[str, str]:
        """Each file's reason, as far as is known by now."""
        reasons = self._collect_unused_files() | self._skipped
        return {name.as_posix(): reasons[name] for name in sorted(reasons)}

    @property
    def warnings(self) -> list[str]:
        unused_warnings = format_unused_warnings(self._collect_unused_files())
        return [*unused_warnings, *self._warnings, *self._clock.warnings]

    def _collect_unused_files(self) -> dict[Path, str]:
        reasons = dict(self._unused)
        for camera in self._cameras:
            reasons |= camera.source.unused if isinstance(camera.source, PhotoSource) else {}
        return reasons

    def _read_files(
        self, files: Sequence[Path], suffixes: set[str], read_file: Callable[[Path], _Tags]
    ) -> dict[Path, _Tags]:
        results = {}
        for file in (file for file in files if file.suffix.lower() in suffixes):
            try:
                results[file] = read_file(file)
            except (FrameError, OSError) as error:
                self._unused[file.relative_to(self._root)] = describe_read_error(file, error)
                self._has_unreadable_file = True
        return results

    def _mark_unsupported_files(self, files: Sequence[Path]) -> None:
        photo_stems, video_stems = (
            {get_stem_key(file) for file in self.files if file.suffix.lower() in suffixes}
            for suffixes in (IMAGE_SUFFIXES, VIDEO_SUFFIXES)
        )
        for file in files:
            suffix, stem = file.suffix.lower(), get_stem_key(file)
            is_sidecar = suffix in SUBTITLE_SUFFIXES and stem in video_stems
            if not (is_sidecar or suffix in IMAGE_SUFFIXES | VIDEO_SUFFIXES):
                reason = explain_unsupported_file(file, stem in photo_stems)
                self._unused[file.relative_to(self._root)] = reason

    def _create_video_camera(self, video: VideoReader, tags: VideoTags) -> _Camera:
        file = video.path.relative_to(self._root)
        if tags.error:
            self._warnings.append(f"the telemetry of {file.as_posix()} is not used: {tags.error}")
        start = self._clock.assign_time(
            tags.start, _find_first_position(tags.captures), video.seconds
        )
        world = self._sites.find_world(tags.captures, tags.home)
        captures = [replace(capture, seconds=start + capture.seconds) for capture in tags.captures]
        captures = self._apply_overrides(captures, world)
        if self._geo.field_of_view:
            captures = _scale_field_of_view_by_zoom(captures, self._geo.field_of_view)
        poses = VideoPoses(captures, world)
        name = self._build_camera_name(tags.modality, video.path, world)
        source = SurveyVideo(name, file, video, start, poses, self._settings.every_frame)
        return _Camera(source, tags.modality, Flight(world, captures), lambda: poses)

    def _create_photo_cameras(self, tags_by_path: Mapping[Path, PhotoTags]) -> Iterator[_Camera]:
        groups = defaultdict[tuple[str, Modality, WorldFrame | None, object], list[Photo]](list)
        for path, tags in tags_by_path.items():
            seconds = self._clock.assign_time(tags.time, tags.capture.position)
            capture, name = replace(tags.capture, seconds=seconds), path.relative_to(self._root)
            world = self._sites.find_world([capture])
            key = (self._build_camera_name(tags.modality, path, world), tags.modality, world)
            groups[(*key, tags.camera)].append(
                Photo(path, name, capture, tags.has_counts, tags.is_black_hot)
            )
        for (camera_name, modality, world, _), photos in groups.items():
            photos.sort(key=lambda photo: photo.capture.seconds)
            captures = [photo.capture for photo in photos]
            for index in range(1, len(captures)):
                earliest = captures[index - 1].seconds + _MIN_PHOTO_INTERVAL
                if captures[index].seconds < earliest:
                    captures[index] = replace(captures[index], seconds=earliest)
            for start, end in pairwise([*find_flight_starts(captures), len(captures)]):
                flight = Flight(world, self._apply_overrides(captures[start:end], world))
                pairs = zip(photos[start:end], flight.captures, strict=True)
                source = PhotoSource(camera_name, [p._replace(capture=c) for p, c in pairs], world)
                yield _Camera(source, modality, flight, partial(PhotoPoses, world))

    def _apply_overrides(
        self, captures: Sequence[CaptureMetadata], world: WorldFrame | None
    ) -> list[CaptureMetadata]:
        heading, height = self._settings.heading, self._settings.height
        degrees = None if heading in ("", _TRAVEL) else float(heading)
        captures = [apply_overrides(capture, self._geo, degrees, height) for capture in captures]
        if world and heading == _TRAVEL:
            return apply_travel_heading(captures, world, self._geo)
        return captures

    def _build_camera_name(self, modality: str, path: Path, world: WorldFrame | None) -> str:
        name = "zoom" if path.stem.upper().endswith("_Z") else modality
        site_index = self._sites.get_index(world)
        return f"{name}-{site_index + 1}" if site_index else name


def contains_media(path: Path) -> bool:
    files = list_input_files(path) if path.is_dir() else [path] * path.exists()
    return any(file.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES for file in files)


def read_capture_time(path: Path, settings: MediaSettings) -> float | None:
    """Return the UTC time of a photo, or of a video's start. None if unknown or unreadable."""
    try:
        if path.suffix.lower() in VIDEO_SUFFIXES:
            video_tags = _open_video(path)[1]
            time, position = video_tags.start, _find_first_position(video_tags.captures)
        else:
            photo_tags = read_tags(path)
            time, position = photo_tags.time, photo_tags.capture.position
    except (FrameError, OSError):
        return None
    clock = CardClock(settings.time_zone, None)
    seconds = clock.assign_time(time, position)
    return seconds if clock.is_utc else None


def _open_video(path: Path) -> tuple[VideoReader, VideoTags]:
    video = VideoReader(path)
    return video, read_video_tags(video, find_sidecar(path))


def _find_first_position(captures: Sequence[CaptureMetadata]) -> tuple[float, float] | None:
    return next((capture.position for capture in captures if capture.position), None)


def _scale_field_of_view_by_zoom(
    captures: Sequence[CaptureMetadata], widest_degrees: float
) -> list[CaptureMetadata]:
    """`--field-of-view` is for a video's widest zoom."""
    has_focal_lengths = all(capture.focal_length for capture in captures)
    zooms = [(c.focal_length or 1.0) if has_focal_lengths else c.zoom for c in captures]
    half_width = math.tan(math.radians(widest_degrees) / 2) * min(zooms, default=1.0)
    return [
        replace(capture, field_of_view=2 * math.degrees(math.atan(half_width / zoom)))
        for capture, zoom in zip(captures, zooms, strict=True)
    ]
