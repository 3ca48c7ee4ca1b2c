import io
import struct
import zlib
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from uav_detector.core.errors import FrameError
from uav_detector.imaging.compressed import decode_compressed
from uav_detector.imaging.files import encode_image
from uav_detector.messages.images import ENCODINGS, decode_message, decode_raw

BGR = (40, 120, 220)
YUV = (137, 77, 178)  # the same colour, by BT.601


def decode_pixels(pixels, encoding, height=None):
    return decode_raw(
        pixels.tobytes(), encoding, pixels.shape[1], height or len(pixels), pixels[0].nbytes
    )


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("order", ["bgr", "rgb", "bgra", "rgba"])
def test_colour_orders(order, bits):
    values = dict(zip("bgra", (*BGR, 255), strict=True))
    pixels = np.full((4, 6, len(order)), [values[c] for c in order], f"uint{bits}")
    decoded = decode_pixels(pixels, f"{order}{bits}")
    assert decoded.dtype == pixels.dtype and (decoded == BGR).all()


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns(pattern, bits):
    cell = np.array([BGR["bgr".index(c)] for c in pattern], f"uint{bits}").reshape(2, 2)
    assert (decode_pixels(np.tile(cell, (4, 4)), f"bayer_{pattern}{bits}") == BGR).all()


@pytest.mark.parametrize(
    ("name", "order"),
    [("yuv422", "uyvy"), ("uyvy", "uyvy"), ("yuv422_yuy2", "yuyv"), ("YUYV", "yuyv")],
)
def test_yuv_422_orders(name, order):
    pair = np.array([YUV["yuv".index(c)] for c in order], np.uint8).reshape(2, 2)
    assert np.abs(decode_pixels(np.tile(pair, (4, 3, 1)), name) - np.array(BGR)).max() <= 3


@pytest.mark.parametrize("palette", [None, cv2.COLORMAP_INFERNO, cv2.COLORMAP_JET])
@pytest.mark.parametrize("label", ["yuyv", "uyvy"])
def test_the_byte_order_of_yuv_422_is_taken_from_the_content(label, palette):
    noise = np.random.default_rng(0).normal(110, 200, (64, 64))
    grey = cv2.GaussianBlur(noise, None, 2).clip(16, 235).astype(np.uint8)
    bgr = np.dstack([grey] * 3) if palette is None else cv2.applyColorMap(grey, palette)
    yuv = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV)
    yuyv = np.dstack([yuv[..., 0], yuv[:, ::2, 1:].reshape(64, 64)])
    expected = cv2.cvtColor(yuyv, cv2.COLOR_YUV2BGR_YUY2)
    for pixels in (yuyv, yuyv[..., ::-1]):
        assert (decode_pixels(pixels, label) == expected).all()


@pytest.mark.parametrize(("name", "chroma"), [("nv12", YUV[1:]), ("nv21", YUV[:0:-1])])
def test_semi_planar(name, chroma):
    planes = np.vstack([np.full((4, 6), YUV[0]), np.tile(chroma, (2, 3))]).astype(np.uint8)
    assert np.abs(decode_pixels(planes, name, height=4) - np.array(BGR)).max() <= 3


@given(
    st.sampled_from(
        [("mono8", "u1"), ("mono16", "u2"), ("16UC1", "u2"), ("16SC1", "i2"), ("32FC1", "f4")]
    ),
    st.integers(1, 9),
    st.integers(1, 9),
    st.integers(0, 7),
    st.booleans(),
)
def test_padding_and_byte_order_change_nothing(kind, width, height, padding, big_endian):
    encoding, dtype = kind
    pixels = np.random.default_rng(width).integers(-30_000, 30_000, (height, width)).astype(dtype)
    rows = [row.tobytes() + b"\xee" * padding for row in pixels.astype("<>"[big_endian] + dtype)]
    decoded = decode_raw(b"".join(rows), encoding, width, height, len(rows[0]), big_endian)
    assert decoded.dtype == pixels.dtype and np.array_equal(decoded, pixels)


@given(
    st.sampled_from(sorted(ENCODINGS)),
    st.integers(0, 8),
    st.integers(0, 8),
    st.integers(0, 70),
    st.integers(0, 600),
)
def test_any_header_gives_a_frame_of_its_size_or_a_frame_error(
    encoding, width, height, step, length
):
    with suppress(FrameError):
        assert decode_raw(bytes(length), encoding, width, height, step).shape[:2] == (height, width)


@given(st.sampled_from([".jpg", ".png"]), st.integers(0, 700), st.binary(min_size=1, max_size=4))
def test_damaged_files_give_a_frame_or_a_frame_error(suffix, at, junk):
    data = encode_image(np.arange(1024, dtype=np.uint8).reshape(32, 32), suffix)
    with suppress(FrameError):
        assert decode_compressed(data[:at] + junk + data[at + len(junk) :]).size


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("share", [0, 0.1, 0.6, 0.95])
def test_truncated_file_is_refused(suffix, share):
    data = encode_image(
        np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8), suffix
    )
    with pytest.raises(FrameError):
        decode_compressed(data[: int(share * len(data))])


@pytest.mark.parametrize("description", ["jpeg", "", "16UC1; png compressed", "h264"])
def test_the_format_is_detected_from_the_content(description):
    pixels = np.arange(60_000, 60_048, dtype=np.uint16).reshape(6, 8)
    message = SimpleNamespace(format=description, data=encode_image(pixels, ".png"))
    assert np.array_equal(decode_message(message), pixels)


def test_a_padded_jpeg_is_accepted():
    data = encode_image(np.full((16, 16), 99, np.uint8))
    assert (decode_compressed(data + bytes(500)) == 99).all()


def test_exif_rotation_is_applied():
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.new("L", (40, 20)).save(file, "JPEG", exif=exif)
    assert decode_compressed(file.getvalue()).shape == (40, 20)


@pytest.mark.parametrize("side", [12_001, 60_000])
def test_huge_frames_are_refused_from_the_header(side):
    with pytest.raises(FrameError, match="megapixels"):
        decode_raw(b"", "mono8", side, side, side)
    png = bytearray(encode_image(np.zeros((1, 1), np.uint8), ".png"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(FrameError, match="megapixels"):
        decode_compressed(bytes(png))


@pytest.mark.parametrize(
    ("encoding", "channels", "target"),
    [
        ("mono8", 1, "mono8"),
        ("mono16", 1, "mono16"),
        ("32FC1", 1, "passthrough"),
        ("yuv422", 2, "bgr8"),
        *(
            (f"{order}{bits}", len(order), f"bgr{bits}")
            for order in ("bgr", "rgb", "bgra", "rgba")
            for bits in (8, 16)
        ),
        *(
            (f"bayer_{cell}{bits}", 1, f"bgr{bits}")
            for cell in ("rggb", "bggr", "gbrg", "grbg")
            for bits in (8, 16)
        ),
    ],
)
def test_equal_to_cv_bridge(encoding, channels, target):
    bridge = pytest.importorskip("cv_bridge", reason="cv_bridge is not installed").CvBridge()
    from sensor_msgs.msg import Image as ImageMessage

    dtype = np.dtype(ENCODINGS[encoding.lower()].dtype)
    pixels = np.random.default_rng(0).integers(256, size=(12, 16, channels)).astype(dtype)
    message = ImageMessage(
        height=12, width=16, encoding=encoding, step=pixels[0].nbytes, data=pixels.tobytes()
    )
    assert cv2.norm(decode_message(message), bridge.imgmsg_to_cv2(message, target)) == 0
