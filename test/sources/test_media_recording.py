import random
import shutil
from contextlib import suppress
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from uav_detector.core.errors import FrameError
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.problems import NoPositionError
from uav_detector.geo.refinement.overlap import Overlap, estimate_yaw, verify_overlap
from uav_detector.geo.refinement.self_calibration import complete_captures
from uav_detector.geo.settings import GeoSettings
from uav_detector.imaging.files import read_pages
from uav_detector.sources.media.klv import KlvDecoder
from uav_detector.sources.media.recording import MediaRecording, MediaSettings
from uav_detector.sources.media.subtitles import read_subtitles
from uav_detector.sources.recording import StreamSelection

from support import cards, klv, subtitles

NOISE = np.random.default_rng(0).integers(0, 256, (64, 80), np.uint8)
NOISE_FRAMES = [np.roll(NOISE, 7 * index**2) for index in range(30)]


def open_card(path, geo=None, **settings):
    recording = MediaRecording(path, MediaSettings(**settings), geo or GeoSettings())
    return recording, list(recording.open_streams(StreamSelection(geolocate=True)))


def read_frames(streams):
    return [frame for stream in streams for frame in stream.source.read()]


def locate_pixel(stream, frame, pixel):
    """Return the pixel's latitude and longitude, and its error radius."""
    stream.geolocator.add_capture(frame.capture, frame.intrinsics, None)
    size = frame.image.shape[1::-1]
    ground = stream.geolocator.locate_pixels(
        np.array([pixel]), frame.seconds, frame.intrinsics, size
    )
    return tuple(ground.to_geodetic()[0]), ground.radii[0]


def write_noise_video(path):
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=options) as container:
        encoder_options = {"preset": "ultrafast", "g": "5"}
        stream = container.add_stream("libx264", 10, options=encoder_options, width=80, height=64)
        for image in NOISE_FRAMES:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode())
    return path


def test_a_klv_video_gives_positions_and_utc_times(tmp_path):
    values = klv.NADIR | {"elevation": -45}
    packets = [klv.encode_packet(1.8e9 + index / 10, **values) for index in range(10)]
    klv.write_transport_stream(str(tmp_path / "a.ts"), NOISE_FRAMES[:10], packets)
    recording, (stream,) = open_card(tmp_path)
    frame = read_frames([stream])[0]
    assert frame.seconds == pytest.approx(1.8e9, abs=1e-3) and recording.is_complete
    position, _ = locate_pixel(stream, frame, (40, 32))
    assert position == pytest.approx(cards.to_geodetic(50, 0), abs=5e-6)


def test_field_of_view_follows_a_videos_zoom(tmp_path):
    cues = [subtitles.SIYI.replace("mix_ratio:1", f"mix_ratio:{zoom}") for zoom in (2, 1, 4)]
    path = write_noise_video(tmp_path / "a.mp4")
    path.with_suffix(".srt").write_text(subtitles.format_srt(cues), "utf-8")
    _, streams = open_card(path, GeoSettings(field_of_view=90), every_frame=True)
    focal_lengths = [frame.intrinsics.matrix[0, 0] for frame in read_frames(streams)[::10]]
    assert focal_lengths == pytest.approx([80, 40, 160])


def test_a_laser_range_gives_the_grounds_height(tmp_path):
    tags = {"GimbalPitchDegree": -30, "LRFStatus": "Normal", "LRFTargetDistance": 200}
    _, (stream,) = open_card(cards.write_photo(tmp_path / "a.jpg", 0, 0, 0, 90, tags))
    position, _ = locate_pixel(stream, read_frames([stream])[0], (320, 256))
    assert position == pytest.approx(cards.to_geodetic(173.2, 0), abs=1e-5)


def write_two_flights(directory):
    """The second takes off 30 m higher. Both look east, 45 degrees down, from the same point."""
    for index, height in enumerate((50, 20)):
        tags = {"RelativeAltitude": height, "AbsoluteAltitude": 650, "GimbalPitchDegree": -45}
        cards.write_photo(directory / f"{index}.jpg", 600 * index, 0, 0, 90, tags)
    return directory


def test_ground_height_refers_to_the_first_flights_take_off(tmp_path):
    _, streams = open_card(write_two_flights(tmp_path), GeoSettings(ground_height=-10))
    positions = [locate_pixel(s, read_frames([s])[0], (320, 256))[0] for s in streams]
    assert positions == [pytest.approx(cards.to_geodetic(60, 0), abs=2e-6)] * 2


def test_the_radius_covers_either_take_off_level(tmp_path):
    _, streams = open_card(write_two_flights(tmp_path))
    assert [30 < locate_pixel(s, read_frames([s])[0], (320, 256))[1] < 35 for s in streams] == [
        True
    ] * 2


@pytest.mark.parametrize(
    "tags",
    [{"GimbalYawDegree": 0, "GimbalPitchDegree": 0}, {"RelativeAltitude": None}],
)
def test_overlaps_supply_a_missing_tag(tmp_path, tags):
    for index in range(2):
        tagged = tags | {"FlightYawDegree": 90}
        cards.write_photo(tmp_path / f"{index}.jpg", index, 20 + 9 * index, 48, 90, tagged)
    _, (stream,) = open_card(tmp_path)
    for frame in read_frames([stream]):
        assert (frame.capture.pitch, frame.capture.height) == pytest.approx((-90, 50), abs=1.5)
    assert "estimated from their overlaps" in stream.warnings[0]


def build_matches(capture, move, slope=0.0):
    """Project random ground points into two 640 x 512 photos. The ground rises to the east."""
    rng, camera_model = np.random.default_rng(0), capture.build_camera_model(640, 512)
    pixels = rng.uniform((0, 0), (640, 400), (200, 2))
    rays = capture.get_attitude().apply(camera_model.compute_rays(pixels))
    points = rays * (capture.height / (slope * rays[:, :1] - rays[:, 2:])) - move
    local = capture.get_attitude().inv().apply(points)
    projected = (320, 256) - camera_model.matrix[0, 0] * local[:, 1:] / local[:, :1]
    return pixels, projected + rng.normal(0, 0.5, projected.shape)


@pytest.mark.parametrize(
    ("pitch", "missing", "is_estimated"),
    [
        (-50, "pitch", True),
        (-50, "height", True),
        (-90, "focal_length", True),
        (-50, "focal_length", False),
    ],
)
def test_an_estimate_is_right_or_refused(pitch, missing, is_estimated):
    truth, move = CaptureMetadata(0, 1, 1, 50, 90, pitch, focal_length=24), np.array([12, 0, 0])
    captures = [replace(truth, **{missing: None})] * 2
    completed = complete_captures(build_matches(truth, move), captures, (640, 512), move)
    assert bool(completed) == is_estimated
    for capture in completed or ():
        focal_pixels = [c.build_camera_model(640, 512).matrix[0, 0] for c in (capture, truth)]
        assert (capture.pitch, capture.height) == pytest.approx((pitch, 50), abs=1)
        assert focal_pixels[0] == pytest.approx(focal_pixels[1], rel=0.02)


@pytest.mark.parametrize("slope", [-0.3, 0.2, 0.4, 0.8])
def test_on_a_slope_a_pitch_estimate_is_within_its_error_or_refused(slope):
    truth, move = CaptureMetadata(0, 1, 1, 50, 90, -70, focal_length=24), np.array([12, 0, 0])
    captures = [replace(truth, pitch=None)] * 2
    completed = complete_captures(build_matches(truth, move, slope), captures, (640, 512), move)
    for capture in completed or ():
        offsets = 50 / np.tan(np.radians([capture.pitch, truth.pitch]))
        assert np.ptp(offsets) < 2.45 * capture.position_error
    assert completed is None or abs(slope) < 0.5


@pytest.mark.parametrize(
    ("height", "baseline", "other_heights", "expected"),
    [
        (34, 4.2, [], True),
        (169, 4.2, [], False),
        (169, 20, [31, 29], False),
        (169, 20, [160], True),  # a take-off from a cliff
    ],
)
def test_a_height_far_from_the_tag_needs_confirmation(height, baseline, other_heights, expected):
    pair = Overlap((None, None), (90, 90), (height, height), baseline)
    capture = CaptureMetadata(0, height=30, yaw=90)
    assert bool(verify_overlap(pair, capture, other_heights)) == expected


@pytest.mark.parametrize(("baseline", "expected"), [(4.6, 158), (30, 113)])
def test_a_short_baseline_does_not_contradict_a_heading(baseline, expected):
    assert estimate_yaw(Overlap((None, None), (113, 28), (40, 40), baseline), 0, 158) == expected


def test_a_card_that_vanishes_is_incomplete(tmp_path):
    card = cards.write_tagged_photo(tmp_path / "card" / "a.jpg").parent
    write_noise_video(card / "b.mp4")
    recording, streams = open_card(card)
    shutil.rmtree(card)
    assert recording.is_complete and read_frames(streams) == []
    assert not recording.is_complete and not any(s.source.is_complete for s in streams)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
@pytest.mark.parametrize(("start", "end"), [(0, 0), (0.33, 1), (0.3, 0.8)])
def test_a_video_with_zeroed_data_is_incomplete(tmp_path, suffix, start, end):
    content = bytearray((path := write_noise_video(tmp_path / f"a{suffix}")).read_bytes())
    start, end = (round(fraction * len(content)) for fraction in (start, end))
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
    recording, streams = open_card(path)
    assert read_frames(streams) and recording.is_complete == (start == end)
    assert bool(streams[0].warnings) == (start != end)


@pytest.mark.parametrize("padding", [b"", bytes(5000)])
@pytest.mark.parametrize(("fraction", "is_complete"), [(0.97, True), (0.5, False)])
def test_a_truncated_jpeg_is_searched(tmp_path, fraction, padding, is_complete):
    image = cv2.cvtColor(np.tile(NOISE, (8, 1)), cv2.COLOR_GRAY2RGB) // np.uint8([1, 2, 3])
    path = cards.write_tagged_photo(tmp_path / "a.jpg", image=image)
    expected, content = next(read_pages(path)), path.read_bytes()
    path.write_bytes(content[: round(fraction * len(content))] + padding)
    recording, streams = open_card(path)
    (frame,) = read_frames(streams)
    assert np.abs(frame.image[:200].astype(int) - expected[:200]).mean() < 2
    assert recording.is_complete == is_complete and "truncated" in streams[0].warnings[0]


def test_raw_photos_do_not_displace_the_warning_for_a_lost_video(tmp_path):
    for index in range(6):
        cards.write_tagged_photo(tmp_path / f"a{index}.jpg")
        for name in (f"a{index}.DNG", f"b{index}.DNG"):
            (tmp_path / name).write_bytes(b"II*\0")
    (tmp_path / "z.mp4").write_bytes(bytes(100))
    recording, _ = open_card(tmp_path)
    assert recording.warnings[0].startswith("z.mp4 is not used") and not recording.is_complete
    assert len(recording.unused) == 13 and not any("a0.DNG" in w for w in recording.warnings)


def test_a_file_with_no_time_does_not_get_its_copy_time(tmp_path):
    write_noise_video(cards.write_tagged_photo(tmp_path / "a.jpg").with_suffix(".mp4"))
    recording, streams = open_card(tmp_path)
    assert all(0 < frame.seconds < 100 for frame in read_frames(streams))
    assert not recording.get_summary()["times_are_utc"]


def mutate_bytes(content, rng, limit=None):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        index = rng.randrange(limit or len(content))
        content[index] = rng.choice([rng.randrange(256), *b"0-9./,"])
    return bytes(content)


def test_a_photo_with_mutated_tags_is_read_or_refused_by_name(tmp_path):
    xmp = {
        **{"drone:RelativeAltitude": 60, "drone:GimbalYawDegree": 7, "drone:DewarpFlag": 0},
        **{"drone:GimbalPitchDegree": -60, "xmp:CreateDate": "2026-01-10T14:00:00+02:00"},
        "drone:DewarpData": "2022-06-08;60,60,1,-2,-0.11,0.015,0,0,-0.027",
    }
    exif = {"DateTimeOriginal": "2026:01:10 14:00:00", "FocalLength": 9.0, "Orientation": 1}
    exif |= {"FocalPlaneXResolution": 7.0, "FocalPlaneResolutionUnit": 4}
    path = cards.write_tagged_photo(tmp_path / "a.jpg", xmp, exif)
    content, rng, located_count = path.read_bytes(), random.Random(0), 0
    for _ in range(60):
        path.write_bytes(mutate_bytes(content, rng, content.index(b"\xff\xdb")))
        with suppress(FrameError, NoPositionError):
            _, (stream,) = open_card(path)
            for frame in read_frames([stream]):
                located_count += bool(locate_pixel(stream, frame, (40, 32)))
    assert 5 < located_count < 55


@pytest.mark.parametrize("cue", [subtitles.DJI, subtitles.AUTEL, subtitles.SIYI])
def test_mutated_subtitles_give_valid_positions_or_none(tmp_path, cue):
    rng, positions = random.Random(0), []
    for suffix, format_cues in [
        (".srt", subtitles.format_srt),
        (".ass", subtitles.format_ass),
    ] * 100:
        path = tmp_path / f"a{suffix}"
        path.write_bytes(mutate_bytes(format_cues([cue] * 2).encode(), rng))
        with suppress(FrameError):
            positions += [c.position for c in read_subtitles(tmp_path, path).captures if c.position]
    assert len(positions) > 200 and (np.abs(positions) <= (90, 180)).all()


def test_mutated_klv_never_raises():
    rng, decoder, packet = random.Random(0), KlvDecoder(), klv.encode_packet(1.8e9, **klv.NADIR)
    for index in range(200):
        decoder.decode(mutate_bytes(packet, rng), index)
        # With a valid checksum, so that the items are parsed.
        assert (
            len(decoder.decode(klv.encode_packet(None, mutate_bytes(packet[19:-4], rng)), index))
            < 3
        )
    assert decoder.damaged_count > 100
