import math
from dataclasses import replace

import pytest

from uav_detector.geo.capture import CaptureMetadata, CaptureSequence
from uav_detector.geo.resolution import estimate_resolution_range

NADIR = CaptureMetadata(0.0, height=40.0, pitch=-90.0, focal_length=24.0)
FOCAL_PIXELS = 24 / 43.267 * 5000  # of a 4000 x 3000 image


def estimate_resolution(size=(4000, 3000), ground_height=0.0, **changes):
    capture = replace(NADIR, **changes)
    camera_model = capture.build_camera_model(*size)
    resolutions = estimate_resolution_range(capture, camera_model, ground_height)
    return resolutions and resolutions.coarsest


@pytest.mark.parametrize("changes", [{}, {"yaw": 123.0}, {"roll": 180.0}])
def test_nadir_resolution_is_height_over_focal_length(changes):
    assert estimate_resolution(**changes) == pytest.approx(40 / FOCAL_PIXELS)
    assert estimate_resolution((2000, 1500), **changes) == pytest.approx(80 / FOCAL_PIXELS)


@pytest.mark.parametrize("pitch", [-80.0, -60.0, -45.0, -120.0])
def test_an_oblique_view_gives_the_resolution_of_its_far_edge(pitch):
    def get_distance(row_offset):
        return 40 * math.tan(math.radians(abs(90 + pitch)) + math.atan(row_offset / FOCAL_PIXELS))

    far_edge_centre = get_distance(1500) - get_distance(1499)
    assert 0.999 * far_edge_centre < estimate_resolution(pitch=pitch) < 1.25 * far_edge_centre


def test_lower_ground_makes_it_coarser_and_a_measured_rise_does_not_make_it_finer():
    assert estimate_resolution(ground_height=-40.0) == pytest.approx(2 * estimate_resolution())
    assert estimate_resolution(measured_height=120.0) == pytest.approx(3 * estimate_resolution())
    assert estimate_resolution(measured_height=15.0) == estimate_resolution()


@pytest.mark.parametrize(
    "changes",
    [
        *({"pitch": pitch} for pitch in (None, 0.0, -25.0, -35.0, 90.0, -450.0, math.nan)),
        *({"height": height} for height in (None, 0.0, -30.0, 5.0, 9000.0, math.nan)),
        *({"focal_length": focal_length} for focal_length in (4.5, 2400.0)),
        {"pitch": -42.0, "roll": 90.0},  # the long side reaches the horizon
        {"is_zoomed": True},
        {"size": (8192, 4096)},
        {"ground_height": 35.0},
    ],
    ids=str,
)
def test_the_horizon_or_doubtful_metadata_gives_none(changes):
    assert estimate_resolution(**changes) is None


def test_subtitles_expire_after_their_last_cue():
    captures = CaptureSequence([NADIR, last := replace(NADIR, seconds=1.0)])
    assert [captures.find_current(stamp) for stamp in (0.5, 1.9, 3.0)] == [NADIR, last, None]
