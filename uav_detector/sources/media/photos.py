"""One camera's photos in the order that they were taken, each with its pose."""

from collections import deque
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from uav_detector.core.arrays import Array
from uav_detector.core.errors import FrameError
from uav_detector.frame import Frame
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.poses.captures import to_local_positions
from uav_detector.geo.refinement import overlap
from uav_detector.geo.refinement.self_calibration import complete_captures, merge_estimates
from uav_detector.geo.world import WorldFrame
from uav_detector.imaging.conversion import to_8_bit
from uav_detector.imaging.files import read_pages
from uav_detector.imaging.radiometric import extract_counts
from uav_detector.sources.base import FrameSource
from uav_detector.sources.files import MAX_MISSING_FRACTION, describe_truncation
from uav_detector.sources.media.unused_files import describe_read_error

_MAX_NAMES = 8  # in a warning
_RECENT_PAIRS = 2  # that may confirm a pair's height


class Photo(NamedTuple):
    path: Path
    name: Path  # within the card
    capture: CaptureMetadata
    has_counts: bool
    is_black_hot: bool


@dataclass
class _LoadedPhoto:
    number: int
    photo: Photo
    pages: Iterator[Array]  # any after the first
    image: Array
    is_black_hot: bool | None
    features: overlap.Features | None
    capture: CaptureMetadata  # the photo's, with any value that an overlap has supplied

    @property
    def camera_model(self) -> CameraModel | None:
        return self.capture.build_camera_model(*self.image.shape[1::-1])


class PhotoSource(FrameSource):
    """Consecutive photos are matched, to correct each one's heading and to supply a missing tag."""

    still_images = True

    def __init__(self, name: str, photos: Sequence[Photo], world: WorldFrame | None) -> None:
        super().__init__()
        self.name, self.count = name, len(photos)
        self._photos, self._world = photos, world
        self.unused: dict[Path, str] = {}  # the reason, by name
        self._missing_fractions: dict[str, float] = {}  # of the rows of truncated photos, by name
        self._corrected_names: list[str] = []
        self._completed_names: list[str] = []

    @property
    def warnings(self) -> list[str]:
        truncated = sorted(self._missing_fractions.items(), key=lambda item: -item[1])
        texts = [f"{name}: {describe_truncation(value)}" for name, value in truncated[:_MAX_NAMES]]
        if names := self._corrected_names:
            texts.append(
                f"the overlaps show that {len(names)} photos have a wrong heading "
                f"({_format_names(names)}), which was corrected"
            )
        if names := self._completed_names:
            texts.append(
                f"{len(names)} photos lack a usable pitch, height or focal length "
                f"({_format_names(names)}), which was estimated from their overlaps"
            )
        return texts

    @property
    def is_complete(self) -> bool:
        missing_fraction = max(self._missing_fractions.values(), default=0.0)
        return not self.unused and missing_fraction <= MAX_MISSING_FRACTION

    def read(self, only: Container[int] | None = None) -> Iterator[Frame]:
        loaded = self._prefetch_photos([n for n in range(self.count) if only is None or n in only])
        current, behind, previous = next(loaded, None), None, None
        recent_heights = deque[float](maxlen=_RECENT_PAIRS)  # from the pairs before `behind`
        while current:
            following = next(loaded, None)
            ahead = self._match_pair(current, following) if following else None
            behind_heights, ahead_heights = _get_heights(behind, 1), _get_heights(ahead, 0)
            pairs = [
                pair and overlap.verify_overlap(pair, first, [*recent_heights, *others])
                for pair, first, others in (
                    (behind, previous[0] if previous else current.capture, ahead_heights),
                    (ahead, current.capture, behind_heights),
                )
            ]
            recent_heights += behind_heights
            estimates = (
                overlap.estimate_yaw(pair, 1 - index, current.capture.yaw)
                for index, pair in enumerate(pairs)
                if pair
            )
            yaws = [yaw for yaw in estimates if yaw is not None]
            heights = [*_get_heights(pairs[0], 1), *_get_heights(pairs[1], 0)]
            capture = replace(
                current.capture,
                yaw=self._resolve_yaw(current.photo, yaws, previous),
                measured_height=max([*heights, current.capture.measured_height or 0]) or None,
            )
            behind = pairs[0] if previous and not previous[1].missing else None
            stamp, features = round(capture.seconds * 1e9), current.features
            frame = Frame(
                current.image,
                stamp,
                stamp,
                current.number,
                self.name,
                intrinsics=current.camera_model,
                file=current.photo.name,
                capture=capture,
                features=overlap.PhotoFeatures(features, behind) if features else None,
                is_black_hot=current.is_black_hot,
            )
            yield frame
            try:
                yield from (replace(frame, image=page, features=None) for page in current.pages)
            except FrameError as error:
                self.unused[current.photo.name] = str(error)
            previous = (current.capture, capture)
            current, behind = following, ahead

    def _resolve_yaw(
        self,
        photo: Photo,
        estimates: list[float],
        previous: tuple[CaptureMetadata, CaptureMetadata] | None,
    ) -> float | None:
        """`previous` is the photo before, as it was tagged and as it was used."""
        tagged = photo.capture.yaw
        if not estimates and previous and tagged is not None:
            before, used = previous[0].yaw, previous[1].yaw
            if before is not None and used is not None and overlap.is_near(tagged, before):
                estimates = [tagged + used - before]  # a fault of the tags lasts for a whole strip
        yaw = overlap.correct_yaw(tagged, estimates)
        self._corrected_names += [photo.name.name] * (tagged is not None and yaw != tagged)
        return yaw

    def _match_pair(self, first: _LoadedPhoto, second: _LoadedPhoto) -> overlap.Overlap | None:
        if not (self._world and first.features and second.features):
            return None
        start, end = to_local_positions([first.capture, second.capture], self._world)
        matches, move = overlap.match_features(first.features, second.features), end - start
        if first.image.shape == second.image.shape:
            tagged, (height, width) = (
                [first.photo.capture, second.photo.capture],
                first.image.shape[:2],
            )
            completed = complete_captures(matches, tagged, (width, height), move) or []
            for photo, capture in zip((first, second), completed, strict=False):
                if photo.capture.missing or not photo.capture.has_lens:
                    photo.capture = capture
                    self._completed_names.append(photo.photo.name.name)
                elif photo.capture is not photo.photo.capture:
                    photo.capture = merge_estimates(photo.capture, capture, (width, height))
        captures = [first.capture, second.capture]
        camera_models = [model for photo in (first, second) if (model := photo.camera_model)]
        if len(camera_models) < 2 or any(c.pitch is None or c.height is None for c in captures):
            return None
        return overlap.fit_overlap(matches, captures, camera_models, move)

    def _prefetch_photos(self, numbers: list[int]) -> Iterator[_LoadedPhoto]:
        """The next is decoded while one is in the network."""
        with ThreadPoolExecutor(1) as pool:
            jobs = (pool.submit(self._load_photo, number) for number in numbers)
            pending = deque(islice(jobs, 1))
            while pending:
                loaded = pending.popleft().result()
                pending += islice(jobs, 1)
                if loaded:
                    yield loaded

    def _load_photo(self, number: int) -> _LoadedPhoto | None:
        photo = self._photos[number]
        on_truncation = partial(self._missing_fractions.__setitem__, photo.name.as_posix())
        try:
            counts = extract_counts(photo.path) if photo.has_counts else None
            pages = read_pages(photo.path, on_truncation) if counts is None else iter([counts])
            image = next(pages)
        except (FrameError, OSError) as error:
            self.unused[photo.name] = describe_read_error(photo.path, error)
            self.skipped["unreadable"] += 1
            return None
        capture = photo.capture
        is_matchable = self.count > 1 and capture.position and (capture.has_lens or capture.pitch)
        features = overlap.find_features(to_8_bit(image, 3)) if is_matchable else None
        is_black_hot = (photo.is_black_hot or None) if counts is None else False
        return _LoadedPhoto(number, photo, pages, image, is_black_hot, features, capture)


def _get_heights(pair: overlap.Overlap | None, index: int) -> list[float]:
    """Return the measured height of one photo of a pair, if there is one."""
    return [pair.heights[index]] if pair and pair.heights else []


def _format_names(names: Sequence[str]) -> str:
    return ", ".join([*names[:_MAX_NAMES], *["..."] * (len(names) > _MAX_NAMES)])
