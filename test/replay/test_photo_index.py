"""The photo index, and the positions that it gives to pixels."""

import math

import numpy as np
import pymap3d
import pytest

from uav_detector.core.errors import UavDetectorError
from uav_detector.geo.settings import GeoSettings
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.replay.photo_index import PhotoIndex, PhotoIndexRecorder
from uav_detector.runner import Runner
from uav_detector.sinks.base import Sink
from uav_detector.sources.opening import open_recording
from uav_detector.sources.recording import StreamSelection

from support import cards


class LastResult(Sink):
    def on_frame(self, result):
        self.result = result


def index_photo(directory, detector, **tags):
    """Return the index, and a function that projects pixels exactly."""
    cards.write_photo(directory / "card" / "DJI_0001_T.JPG", 0, 25, 45, 90, tagged=tags)
    recorder, last = PhotoIndexRecorder(), LastResult()
    with open_recording(directory / "card", geo=GeoSettings()) as recording:
        (stream,) = recording.open_streams(StreamSelection(geolocate=True))
        pipeline = Pipeline(PipelineConfig(detector, stream.geolocator, still_images=True))
        Runner(pipeline, [recorder.create_sink(stream.geolocator), last]).run(stream.read_batches())
    recorder.save_index(directory / "index")
    return PhotoIndex(directory / "index"), lambda pixels: stream.geolocator.locate_more_pixels(
        last.result.projection, pixels
    )


def test_a_pixel_gets_the_position_of_the_person_in_it(tmp_path, fake):
    index, _ = index_photo(tmp_path, fake)
    (photo,) = index.photos
    assert (photo.source, photo.page, photo.width, photo.height) == ("DJI_0001_T.JPG", 0, 640, 512)
    ((x1, y1, x2, y2),) = photo.boxes
    ground = index.locate_pixel(0, (x1 + x2) / 2, (y1 + y2) / 2)
    position = pymap3d.geodetic2enu(ground.latitude, ground.longitude, 0, *cards.HOME)[:2]
    assert math.dist(position, cards.PEOPLE[0]) < 0.3
    assert index.locate_pixel(0, 640, 512)


def test_the_radius_covers_the_interpolation_error_and_the_sky_has_no_position(tmp_path, fake):
    index, project_pixels = index_photo(tmp_path, fake, GimbalPitchDegree=-20)
    pixels = np.random.default_rng(0).uniform((0, 0), (640, 512), (100, 2))
    expected, located_count = project_pixels(pixels), 0
    for pixel, point, radius in zip(pixels, expected.points, expected.radii, strict=True):
        if ground := index.locate_pixel(0, *pixel):
            located_count += 1
            assert radius + math.dist(ground.position, point) <= ground.error_radius < 1.5 * radius
    assert located_count > 60
    assert index.locate_pixel(0, 320, 5) is None


def test_a_photo_without_a_pose_is_listed_without_positions(tmp_path, fake):
    index, _ = index_photo(tmp_path, fake, RelativeAltitude=None)
    assert index.locate_pixel(0, 320, 256) is None


def test_a_missing_index_is_empty_and_a_corrupt_one_is_named(tmp_path):
    assert PhotoIndex(tmp_path / "absent").photos == []
    (tmp_path / "corrupt").write_bytes(b"not a database" * 20)
    with pytest.raises(UavDetectorError, match="corrupt is unreadable"):
        PhotoIndex(tmp_path / "corrupt")
