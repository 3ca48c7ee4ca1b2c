"""The ground resolution that `replay` and `detect` pass to the detector."""

import math

import pytest

from uav_detector.inference.detector import Detector

from support import cards
from support.bags import create_drifting_frame, write_mcap
from support.fake import FAKE

RESOLUTION = cards.HEIGHT / (cards.FOCAL_LENGTH / 43.267 * math.hypot(640, 512))
LASER = {"LRFStatus": "Normal", "LRFTargetDistance": cards.HEIGHT}
both_commands = pytest.mark.parametrize("command", ["detect", "replay"])


@pytest.fixture
def get_resolutions(run, monkeypatch, tmp_path):
    """Runs a command, and returns the ground resolution of each frame."""
    resolutions, find = [], Detector.find

    def record_call(*args, ground_resolution=None):
        resolutions.append(ground_resolution)
        return find(*args, ground_resolution=ground_resolution)

    def run_command(*arguments):
        assert run(*arguments, "--model", FAKE, "--out", tmp_path / "out")[0] == 0
        return resolutions

    monkeypatch.setattr(Detector, "find", record_call)
    return run_command


@both_commands
@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, None),  # the ground may be far below the take-off point
        (LASER, pytest.approx(RESOLUTION)),
        (LASER | {"RelativeAltitude": 15}, pytest.approx(RESOLUTION)),
        (LASER | {"GimbalYawDegree": None}, pytest.approx(RESOLUTION)),
        (LASER | {"LRFStatus": "TooFar"}, None),
        (LASER | {"RelativeAltitude": None}, None),
        (LASER | {"GimbalPitchDegree": None}, None),
        (LASER | {"GimbalPitchDegree": -15}, None),
    ],
)
def test_a_photo_needs_a_measured_height_a_pitch_and_no_horizon(
    tmp_path, get_resolutions, command, tags, expected
):
    cards.write_photo(tmp_path / "a.jpg", 0, 30, 48, 90, tags)
    assert get_resolutions(command, tmp_path / "a.jpg") == [expected]


def test_a_video_has_it_from_the_first_measurement_until_the_digital_zoom(
    tmp_path, get_resolutions
):
    resolutions = get_resolutions("replay", cards.write_video(tmp_path / "a.mp4", seconds=4))
    known = [resolution for resolution in resolutions if resolution]
    assert resolutions[0] is None and resolutions[-1] is None
    assert len(known) > 5 and known == pytest.approx([RESOLUTION] * len(known), rel=0.05)


@both_commands
def test_a_video_without_gimbal_angles_has_none(tmp_path, get_resolutions, command):
    path = cards.write_video(tmp_path / "a.mp4", seconds=1, gimbal=False)
    assert set(get_resolutions(command, path)) == {None}


def test_a_bag_has_none(tmp_path, get_resolutions):
    assert get_resolutions(
        "replay", write_mcap(tmp_path / "a.mcap", [0], pixels=create_drifting_frame)
    ) == [None]


def test_overlaps_correct_ground_that_is_below_take_off(tmp_path, get_resolutions):
    card = cards.write_survey(tmp_path / "card", tagged={"RelativeAltitude": 25})
    assert get_resolutions("replay", card) == pytest.approx([RESOLUTION] * 12, rel=0.05)


def test_ground_height_adds_to_the_tagged_height(tmp_path, get_resolutions):
    cards.write_photo(tmp_path / "a.jpg", 0, 30, 48, 90)
    resolutions = get_resolutions("replay", tmp_path / "a.jpg", "--ground-height", -50)
    assert resolutions == [pytest.approx(2 * RESOLUTION)]
