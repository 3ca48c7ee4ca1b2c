"""Every frame is read, once, as it is."""

import io
import json
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from uav_detector.imaging.compressed import decode_compressed
from uav_detector.imaging.files import encode_image, read_image
from uav_detector.imaging.palettes import detect_modality, restore_thermal_image
from uav_detector.imaging.video import VideoReader, VideoWriter
from uav_detector.messages.images import decode_message

from support import builders
from support.fake import CAR, FAKE, target_frame


@pytest.fixture
def detect(run):
    def run_detect(*arguments, status=0):
        result = run("detect", *arguments, "--model", FAKE)
        assert result[0] == status
        return [json.loads(line) for line in result[1].splitlines()]

    return run_detect


def write_video(path, images, tenths, codec="ffv1", layout="gray", rotation=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 10)
        coder = stream.codec_context
        (coder.height, coder.width), coder.pix_fmt = images[0].shape, layout
        if rotation:
            stream.set_display_rotation(rotation)
        for image, time in zip(images, tenths, strict=True):
            frame = av.VideoFrame.from_ndarray(image, "gray16le" if image.itemsize > 1 else "gray")
            frame.pts, frame.time_base = time, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def test_a_16_bit_video_keeps_its_depth_and_its_times(tmp_path, detect):
    raw = target_frame().astype(np.uint16) // 2 + 8000
    lines = detect(write_video(tmp_path / "a.mkv", [raw] * 4, [5, 6, 95, 96], layout="gray16le"))
    assert [line["seconds"] for line in lines] == [0, 0.1, 9, 9.1]
    assert all(len(line["detections"]) == 3 for line in lines)


def test_video_rotation_metadata_is_applied(tmp_path):
    if not hasattr(av.VideoStream, "set_display_rotation"):
        pytest.skip("this PyAV cannot write a rotation")
    path = write_video(tmp_path / "a.mp4", [target_frame()], [0], "libx264", "yuv420p", 90)
    ((_, image),) = VideoReader(path)
    assert np.abs(image[..., 0].astype(int) - np.rot90(target_frame())).mean() < 5


def test_a_truncated_video_gives_a_warning(tmp_path, run):
    path = write_video(tmp_path / "a.mkv", [target_frame()] * 20, range(20))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "is 2.0 s long, and ends at" in run("detect", path, "--model", FAKE)[2]


def test_annotated_video_is_h264_with_fast_start(tmp_path):
    writer = VideoWriter(tmp_path / "a.mp4", 29.97)
    writer.write(np.zeros((101, 75, 3), np.uint8))
    writer.close()
    with av.open(str(tmp_path / "a.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    content = (tmp_path / "a.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_detect_reads_a_directory_recursively_and_skips_results(tmp_path, detect, run):
    (tmp_path / "day 2").mkdir()
    cv2.imwritemulti(str(tmp_path / "day 2" / "stack.tiff"), [target_frame()] * 3)
    cv2.imwrite(str(tmp_path / "a.png"), target_frame())
    write_video(tmp_path / "day 2" / "clip.mkv", [target_frame()] * 2, [0, 1])
    assert run("detect", tmp_path, "--out", tmp_path / "out", "--model", FAKE)[0] == 0
    assert len(list((tmp_path / "out" / "annotated").rglob("*.*"))) == 5
    lines = detect(tmp_path)
    assert [line["source"][-4:] for line in lines] == [".png", *[".mkv"] * 2, *["tiff"] * 3]
    assert all(line["detections"][0]["box"] == CAR for line in lines)


def test_a_jpeg_may_lack_its_end_marker_but_not_its_pixels():
    whole = encode_image(target_frame())
    assert np.array_equal(decode_compressed(whole[:-2]), decode_compressed(whole))
    with pytest.raises(ValueError, match="truncated"):
        decode_compressed(whole[:-2000])


@pytest.mark.parametrize("palette", [cv2.COLORMAP_JET, cv2.COLORMAP_TURBO, cv2.COLORMAP_INFERNO])
def test_a_palette_is_inverted(palette):
    grey = cv2.normalize(
        cv2.GaussianBlur(target_frame().clip(0, 110), (0, 0), 2), None, 0, 255, cv2.NORM_MINMAX
    )
    coloured = decode_compressed(encode_image(cv2.applyColorMap(grey, palette)))
    restored, advice = restore_thermal_image(coloured)
    assert np.abs(restored.astype(int) - grey).mean() < 4 and "palette" in advice
    assert detect_modality([coloured]) == "infrared"


def test_low_contrast_is_stretched_with_one_warning(tmp_path, detect, caplog):
    for name in "ab":
        cv2.imwrite(str(tmp_path / f"{name}.png"), target_frame() // 24 + 30)
    assert [line["detections"][0]["class"] for line in detect(tmp_path)] == ["vehicle"] * 2
    assert caplog.text.count("send raw counts") == 1


def test_modality_is_detected_in_real_photos_and_thermal_frames(visdrone, hit_uav):
    assert {detect_modality([read_image(s.path)]) for s in visdrone.samples[::3]} == {"visible"}
    assert {detect_modality([read_image(s.path)]) for s in hit_uav.samples[::20]} == {"infrared"}


@pytest.mark.parametrize(("suffix", "shape"), [(".jpg", (8, 8)), (".png", (8, 8, 3))])
def test_bayer_is_demosaiced_only_where_it_is_still_a_mosaic(suffix, shape):
    content = encode_image(np.zeros((8, 8), np.uint8), suffix)
    message = builders.build_compressed_image(
        content, "bayer_rggb8; compressed", builders.build_header(0, "")
    )
    assert decode_message(message).shape == shape


def test_a_very_long_image_is_refused(tmp_path, run_expecting_error):
    Image.new("L", (70_000, 2)).save(file := io.BytesIO(), "PNG")
    (tmp_path / "a.png").write_bytes(file.getvalue())
    assert "limit of 32000" in run_expecting_error("detect", tmp_path / "a.png")


def test_control_characters_do_not_reach_the_terminal(tmp_path, run_expecting_error):
    assert "\x1b" not in run_expecting_error("detect", tmp_path / "\x1b]0;x\x07.png")


def test_a_video_whose_tags_are_not_utf_8_is_read(tmp_path):
    path = tmp_path / "a.mp4"
    writer = VideoWriter(path, 10)
    writer.write(np.zeros((64, 64, 3), np.uint8))
    writer.close()
    content = path.read_bytes()
    assert b"VideoHandler" in content
    path.write_bytes(content.replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert len(list(VideoReader(path))) == 1
