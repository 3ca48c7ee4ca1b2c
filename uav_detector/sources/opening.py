"""Opens a path as the `Recording` that fits it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from uav_detector.bags.reader import Bag, contains_bag
from uav_detector.geo.settings import GeoSettings
from uav_detector.sources.bag.recording import BagRecording
from uav_detector.sources.media.recording import MediaRecording, MediaSettings, contains_media
from uav_detector.sources.recording import Recording


@contextmanager
def open_recording(
    path: Path,
    card: MediaSettings | None = None,
    geo: GeoSettings | None = None,
    on_message: Callable[[], None] = lambda: None,
) -> Iterator[Recording]:
    if not contains_bag(path) and contains_media(path):
        yield MediaRecording(path, card or MediaSettings(), geo or GeoSettings())
    else:
        with Bag(path, on_message) as bag:
            yield BagRecording(bag, geo or GeoSettings())
