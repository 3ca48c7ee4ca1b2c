import math
from datetime import datetime, timezone

import pytest

from uav_detector.geo.poses.captures import apply_overrides
from uav_detector.geo.settings import GeoSettings
from uav_detector.sources.media.subtitles import read_subtitles
from uav_detector.sources.media.times import combine_video_times, convert_to_utc, parse_timestamp

from support.subtitles import AUTEL, DJI, SIYI, format_ass, format_srt


@pytest.fixture
def read_captures(tmp_path):
    def read(content, suffix=".srt", encoding="utf-8"):
        (path := tmp_path / f"a{suffix}").write_text(content, encoding)
        return read_subtitles(tmp_path, path).captures

    return read


@pytest.mark.parametrize(
    ("lenses", "expected"),
    [
        ([("322.00", "2.00")], 322),
        ([("284.80", "1.77")], 284.8),
        ([("40.00", "4.00")], 160),
        ([("240", "20000")], 48),
        ([("480", "20000")], 48),
        ([("33.00", "1.00"), ("33.00", "2.00")], 66),
        ([("330", "10000"), ("660", "20000")], 66),
    ],
)
def test_digital_zoom_is_applied_once(read_captures, lenses, expected):
    cues = [f"{DJI} [focal_len: {focal}] [dzoom_ratio: {zoom}]" for focal, zoom in lenses]
    assert read_captures(format_srt(cues))[-1].focal_length == pytest.approx(expected)


def test_a_16_9_frame_has_the_width_of_the_4_3_sensor(read_captures):
    (capture,) = read_captures(format_srt([f"{DJI} [focal_len: 24.00]"]))
    wide, full = (capture.build_camera_model(1920, height) for height in (1080, 1440))
    assert wide.matrix[0, 0] == pytest.approx(full.matrix[0, 0])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_autel_subtitles(read_captures, encoding):
    first, second = read_captures(format_ass([AUTEL] * 2), ".ASS", encoding)
    pose = (*first.position, first.height, first.yaw, first.pitch, second.seconds)
    assert pose == (40.768574, -109.339287, None, -58.9, -51.1, 1.0)


def test_siyi_subtitles_need_height_heading_and_field_of_view(read_captures):
    (capture,) = read_captures(format_srt([SIYI]))
    assert capture.position == pytest.approx((-41.305, -8.0025)) and not capture.has_lens
    height_message, yaw_message = capture.missing
    assert "rel_alt is above the sea" in height_message and "--heading" in yaw_message
    capture = apply_overrides(capture, GeoSettings(), heading=40, height=50)
    # The error covers the other sign of gb_yaw.
    assert capture.yaw == 70 and capture.position_error >= 50 * math.sin(math.radians(30))


def test_gimbal_angles_that_are_always_zero_are_rejected(read_captures):
    (capture,) = read_captures(format_srt([DJI.replace("-90.0", "0.0").replace("90.0", "0.0")]))
    assert "gb_pitch and gb_yaw are always 0): give --camera-pitch" in capture.missing[0]


@pytest.mark.parametrize(
    ("subtitles", "container", "expected_hour"),
    [
        ("", "2026-01-10T14:00:00.000000Z", 14),
        ("2026-01-10 14:00:00", "2026-01-10T09:00:02Z", 9),
        ("2026-01-10 14:00:00", "2026-01-10T09:05:00Z", 9),  # stamped at the end
        ("2026-01-10 14:00:00", "2026-01-10T14:00:00Z", 13),  # the local clock in both
        ("2026-01-10 14:00:00", "2026-02-01T09:00:00Z", 13),  # rewritten by an editor
    ],
)
def test_a_videos_start_time(subtitles, container, expected_hour):
    time = combine_video_times(parse_timestamp(subtitles), parse_timestamp(container), 300)
    expected = datetime(2026, 1, 10, expected_hour, tzinfo=timezone.utc)
    assert convert_to_utc(time, None, (46.5, 8.0)) == expected.timestamp()
