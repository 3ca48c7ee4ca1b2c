import math
import struct
from datetime import datetime, timezone

import numpy as np
import pytest

from uav_detector.core.errors import SettingError
from uav_detector.geo.poses.captures import apply_overrides
from uav_detector.geo.resolution import compute_world_rays
from uav_detector.geo.settings import GeoSettings
from uav_detector.imaging.files import encode_image
from uav_detector.imaging.radiometric import extract_counts
from uav_detector.sources.media.photo_tags import read_tags
from uav_detector.sources.media.recording import MediaSettings, read_capture_time

from support.cards import build_xmp, write_tagged_photo


def add_prefix(prefix, **values):
    return {f"{prefix}:{name}": value for name, value in values.items()}


# Each maker's tags for a camera at 60 m that looks 60 degrees down, toward 70 degrees.
DJI = {"RelativeAltitude": "+60.0", "GimbalYawDegree": 70, "GimbalPitchDegree": -60}
PIX4D = add_prefix("Camera", AboveGroundAltitude="60000/1000", Yaw=70, Pitch=30, Roll=0)
SKYDIO = (
    '<drone-skydio:CameraPositionFLU drone-skydio:X="1" drone-skydio:Z="60"/>'
    '<drone-skydio:VehicleOrientationNED drone-skydio:Yaw="5" drone-skydio:Pitch="5"/>'
    '<drone-skydio:CameraOrientationNED rdf:parseType="Resource">'
    "<drone-skydio:Yaw>70</drone-skydio:Yaw><drone-skydio:Pitch>-60</drone-skydio:Pitch>"
    "</drone-skydio:CameraOrientationNED>"
)
MAKERS = {
    "dji": {"xmp": add_prefix("drone-dji", **DJI, SelfData="Search & rescue")},
    "dji-elements": {"elements": "".join(f"<drone:{k}>{v}</drone:{k}>" for k, v in DJI.items())},
    "dji-rolled": {
        "xmp": add_prefix(
            "drone",
            **DJI | {"GimbalYawDegree": -110, "GimbalPitchDegree": -120},
            GimbalRollDegree=180,
        )
    },
    "xt2": {"exif": {"XMLPacket": build_xmp(add_prefix("drone-dji", **DJI))}},
    "skydio": {"elements": SKYDIO},
    "parrot": {
        "xmp": PIX4D
        | {"Camera:Pitch": 0}
        | add_prefix("drone-parrot", CameraYawDegree=70, CameraPitchDegree=-60)
    },
    "teal": {
        "xmp": add_prefix("exif", PlatformYaw=70, PlatformPitch=-10, CameraYaw=360)
        | {"exif:CameraPitch": "-100/2", "FLIR:MAVRelativeAltitude": 60}
    },
    "pix4d": {"xmp": PIX4D},
    "sensefly": {"xmp": add_prefix("sensefly", Height=60, Heading=70, PitchAngle=30, RollAngle=0)},
}
DEWARP = "2022-06-08;600,600,4,-2,-0.11,0.015,0,0,-0.027"


@pytest.fixture
def read_photo(tmp_path):
    return lambda name="a.jpg", **tags: read_tags(write_tagged_photo(tmp_path / name, **tags))


def get_field_of_view(capture, size=(80, 64)):
    return 2 * math.degrees(math.atan(size[0] / 2 / capture.build_camera_model(*size).matrix[0, 0]))


@pytest.mark.parametrize("maker", MAKERS)
def test_each_maker_gives_the_same_pose(read_photo, maker):
    capture = read_photo(**MAKERS[maker]).capture
    pose = (*capture.position, capture.height, capture.yaw % 360, capture.pitch)
    assert pose == pytest.approx((-41.3, 174.8, 60, 70, -60))
    assert (capture.roll, capture.side_tilt) == pytest.approx((0, 0), abs=1e-6)


def test_pix4d_roll_tilts_the_view_sideways(read_photo):
    capture = read_photo(xmp=add_prefix("Camera", Yaw=0, Pitch=0, Roll=30)).capture
    assert capture.get_attitude().apply([1, 0, 0]) == pytest.approx([-0.5, 0, -(0.75**0.5)])


@pytest.mark.parametrize(("orientation", "index"), [(1, 0), (6, 1), (3, 2), (8, 3)])
def test_exif_rotation_does_not_move_a_corner_on_the_ground(read_photo, orientation, index):
    exif = {"FocalLengthIn35mmFilm": 40}
    stored = read_photo(xmp=PIX4D, exif=exif).capture
    rotated = read_photo(xmp=PIX4D, exif=exif | {"Orientation": orientation}).capture
    size = np.array((64, 80) if index % 2 else (80, 64))
    corner = size * [[(0, 0), (1, 0), (1, 1), (0, 1)][index]]
    expected = compute_world_rays(stored, stored.build_camera_model(80, 64), np.zeros((1, 2)))
    assert np.allclose(
        compute_world_rays(rotated, rotated.build_camera_model(*size), corner), expected
    )


@pytest.mark.parametrize(
    ("exif", "xmp", "expected"),
    [
        ({"FocalLengthIn35mmFilm": 40}, {}, 45.8),
        ({"FocalLengthIn35mmFilm": 40, "DigitalZoomRatio": 2.0}, {}, 23.8),
        ({"FocalLengthIn35mmFilm": 80, "DigitalZoomRatio": 2.0}, {}, 23.8),
        ({"FocalPlaneXResolution": 10.88, "FocalPlaneYResolution": 8.704}, {}, 45.4),
        ({"FocalPlaneXResolution": 58.8, "ExifImageWidth": 640}, {}, 45.4),
        ({"Model": "XT709"}, {}, 32.9),
        ({}, {"exif:CameraHorizontalFOV": "63/2"}, 31.5),
        ({}, add_prefix("drone", CalibratedFocalLength=400, CalibratedOpticalCenterX=400), 90),
        ({"FocalLengthIn35mmFilm": 40}, {"drone:CalibratedFocalLength": 100}, 43.6),
        ({"FocalLengthIn35mmFilm": 40}, {"drone:CalibratedFocalLength": 400}, 45.8),
    ],
)
def test_field_of_view(read_photo, exif, xmp, expected):
    exif = {"FocalLength": 13.0, "FocalPlaneResolutionUnit": 4} | exif
    capture = read_photo(exif=exif, xmp=xmp).capture
    assert get_field_of_view(capture) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(("flag", "expected"), [(0, 0.5), (1, (690.04 - 400) / 600)])
def test_dewarp_data_applies_until_the_camera_has_rectified(read_photo, flag, expected):
    calibration = {"CalibratedFocalLength": 600, "CalibratedOpticalCenterX": 400}
    xmp = add_prefix("drone", DewarpData=DEWARP, DewarpFlag=flag, **calibration)
    distorted_x = 404 + 600 * 0.5 * (1 - 0.11 / 4 + 0.015 / 16 - 0.027 / 64)
    pixel = np.array([[690.04 if flag else distorted_x, 318]]) / 10
    ray = read_photo(xmp=xmp).capture.build_camera_model(80, 64).compute_rays(pixel)[0]
    assert -ray[1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("tags", "field", "expected"),
    [
        ({"GimbalPitchDegree": "-6O"}, "pitch", "GimbalPitchDegree must be a number"),
        ({"GimbalRollDegree": "nan"}, "pitch", "GimbalRollDegree must be a number"),
        ({"RelativeAltitude": "1e9"}, "height", "RelativeAltitude must be a number"),
        ({"GimbalYawDegree": "<"}, "yaw", "the XMP is not valid XML"),
        ({"DewarpData": DEWARP[:30], "DewarpFlag": 0}, "lens", "DewarpData must hold 9 numbers"),
        ({}, "lens", "FocalLengthIn35mmFilm gives a field of view of 132 degrees"),
        (
            {"GimbalYawDegree": 0, "GimbalPitchDegree": 0, "FlightYawDegree": 150},
            "pitch",
            "GimbalPitchDegree and the other gimbal angles are all 0): give --camera-pitch",
        ),
    ],
)
def test_a_rejected_tag_is_named(read_photo, tags, field, expected):
    exif = {"FocalLengthIn35mmFilm": 9.65}
    capture = read_photo(xmp=add_prefix("drone", **DJI | tags), exif=exif).capture
    assert not (capture.has_lens if field == "lens" else getattr(capture, field))
    assert expected in capture.describe_missing(field)


def test_options_override_tags(read_photo):
    capture = read_photo(xmp=PIX4D, exif={"FocalLengthIn35mmFilm": 40}).capture
    capture = apply_overrides(capture, GeoSettings(camera_pitch=45, field_of_view=20), 10, 80)
    values = (capture.pitch, get_field_of_view(capture), capture.yaw, capture.height)
    assert values == pytest.approx((-45, 20, 10, 80))


@pytest.mark.parametrize(
    ("name", "tags", "expected"),
    [
        ("a.jpg", {}, "infrared"),
        ("a.jpg", {"exif": {"ExposureTime": 0.002, "FNumber": 2.2}}, "visible"),
        ("a.jpg", {"exif": {"ExposureTime": 0.01, "FNumber": 1.25}}, "infrared"),
        ("a.jpg", {"image": np.full((1400, 1600, 3), (240, 242, 246), np.uint8)}, "visible"),
        ("MAX_0001.JPG", {}, "visible"),
        ("DJI_0001_W.JPG", {"xmp": {"drone:ImageSource": "InfraredCamera"}}, "infrared"),
        ("a.jpg", {"xmp": {"drone-skydio:CameraSource": "MAIN_VISIBLE"}}, "visible"),
    ],
)
def test_modality_comes_from_metadata_first(read_photo, name, tags, expected):
    assert read_photo(name, **tags).modality == expected


@pytest.mark.parametrize("encoding", ["<u2", ">u2", "png", "swapped png"])
def test_flir_counts_are_read(tmp_path, encoding):
    counts = np.arange(64 * 80, dtype=np.uint16).reshape(64, 80) + 3000
    order = ">" if encoding == ">u2" else "<"
    data = counts.astype(f"{order}u2").tobytes()
    if "png" in encoding:
        data = encode_image(counts.byteswap() if "swapped" in encoding else counts, ".png")
    record = struct.pack(f"{order}HHH26x", 2, 80, 64) + data
    fff = struct.pack(">4s16xIII32xH10xII12x", b"FFF", 100, 64, 1, 1, 96, len(record)) + record
    segments = [(0xE1, b"FLIR\0\1%c\1" % i + part) for i, part in enumerate((fff[:99], fff[99:]))]
    path = write_tagged_photo(tmp_path / "a.jpg", segments=segments)
    assert read_tags(path).has_counts and np.array_equal(extract_counts(path), counts)


LOCAL = {"DateTimeOriginal": "2026:01:10 14:00:00"}  # in New Zealand's summer, UTC+13
GNSS = {"GPSDateStamp": "20260110", "GPSTimeStamp": (3.0, 0.0, 0.0)}


@pytest.mark.parametrize(
    ("tags", "time_zone", "expected_hour"),
    [
        ({"exif": LOCAL}, "", 1),
        ({"exif": {"DateTime": "2026:01:10 14:00:00"}}, "", 1),
        ({"exif": LOCAL}, "europe/zurich", 13),
        ({"exif": LOCAL | {"OffsetTimeOriginal": "+02:00"}}, "", 12),
        ({"exif": LOCAL | {"OffsetTimeOriginal": "+02:00"}}, "UTC-7", 21),
        ({"exif": LOCAL, "xmp": {"xmp:CreateDate": "2026-01-10T14:00:00+08:00"}}, "", 6),
        ({"exif": LOCAL, "xmp": {"xmp:CreateDate": "2026-03-01T09:00:00+08:00"}}, "", 1),
        ({"xmp": {"xmp:CreateDate": "2026-01-10T14:00:00Z"}}, "UTC+2", 14),
        ({"exif": LOCAL, "gps": GNSS}, "UTC+2", 3),
        ({"exif": LOCAL, "gps": {"GPSLatitude": None}}, "", None),
        ({"exif": {"DateTimeOriginal": "1970:01:01 00:12:01"}}, "", None),
        ({}, "UTC", None),
    ],
)
def test_capture_time_is_utc_or_unknown(tmp_path, tags, time_zone, expected_hour):
    path = write_tagged_photo(tmp_path / "a.jpg", **tags)
    expected = (
        expected_hour and datetime(2026, 1, 10, expected_hour, tzinfo=timezone.utc).timestamp()
    )
    assert read_capture_time(path, MediaSettings(time_zone=time_zone)) == expected


@pytest.mark.parametrize("time_zone", ["Mars/Olympus", "+25:00", "../etc"])
def test_an_invalid_time_zone_is_refused(time_zone):
    with pytest.raises(SettingError, match="--time-zone"):
        MediaSettings(time_zone=time_zone)
