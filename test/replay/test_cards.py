import json
import shutil

import av
import numpy as np
import pytest

from uav_detector.datasets.loading import load_dataset
from uav_detector.geo.grid_reference import format_mgrs
from uav_detector.geo.settings import GeoSettings
from uav_detector.imaging.files import encode_image
from uav_detector.imaging.video import VideoReader
from uav_detector.sightings.log import read_sightings
from uav_detector.sources.media.recording import MediaRecording, MediaSettings
from uav_detector.sources.media.subtitles import read_subtitles
from uav_detector.sources.recording import StreamSelection

from support import cards
from support.fake import FAKE, target_frame


def open_stream(path):
    recording = MediaRecording(path, MediaSettings(), GeoSettings())
    (stream,) = recording.open_streams(StreamSelection())
    return stream


@pytest.fixture
def replay(run, tmp_path):
    def run_replay(source, *options, status=0):
        out, models = tmp_path / "out", ("--infrared-model", FAKE, "--visible-model", FAKE)
        assert run("replay", source, "--out", out, *models, "--overwrite", *options)[0] == status
        summary = json.loads((out / "summary.json").read_text())
        return list(read_sightings(out / "sightings.jsonl")), summary

    return run_replay


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return cards.write_video(tmp_path_factory.mktemp("video") / "DJI_0001_T.MP4")


@pytest.mark.parametrize(
    ("options", "within", "note"),
    [
        ({}, 0.3, ""),
        ({"radiometric": True}, 0.3, ""),
        ({"wrong": 180}, 0.3, "6 photos have a wrong heading"),
        ({"wrong": 70}, 1.0, "6 photos have a wrong heading"),
        ({"off": (5, -4)}, 3.5, ""),  # the strips disagree by more than two people may stand apart
        ({"tagged": {"GimbalYawDegree": None}}, 1.0, ""),
        ({"tagged": {"RelativeAltitude": 38}}, 1.0, "below where it was assumed"),
    ],
)
def test_each_person_of_a_survey_is_one_sighting(tmp_path, replay, options, within, note):
    sightings, summary = replay(cards.write_survey(tmp_path / "card", **options))
    assert max(cards.measure_errors(sightings)) < within and all(
        s.confirmed and not s.moving for s in sightings
    )
    assert note in " ".join(summary["warnings"]) and bool(note) == bool(summary["warnings"])


def test_a_whole_card_gives_one_list_and_accounts_for_every_file(tmp_path, replay, video):
    directory = cards.write_survey(tmp_path / "card" / "DCIM" / "100MEDIA")
    cards.write_survey(directory, "_W", tagged={"ImageSource": "WideCamera"})
    for suffix in (".MP4", ".SRT"):
        shutil.copy(video.with_suffix(suffix), directory)
    for name in ("cut.JPG", "DJI_0001.DNG", "DJI_0001_T.LRF", "lonely.srt"):
        (directory / name).write_bytes(b"\xff\xd8junk")
    (tmp_path / "card" / "phone.png").write_bytes(encode_image(target_frame(), ".png"))
    sightings, summary = replay(tmp_path / "card", status=1)
    located = [sighting for sighting in sightings if sighting.latitude]
    assert max(cards.measure_errors(located)) < 0.5
    assert [sorted(sighting.cameras) for sighting in located] == [["infrared", "visible"]] * 2
    assert [sighting.source for sighting in sightings if not sighting.latitude] == ["phone.png"] * 3
    assert len(summary["unused_files"]) == 4 and not summary["complete"]
    assert str(tmp_path) not in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize("radiometric", [False, True])
def test_a_frame_carries_its_modality_capture_metadata_and_raw_counts(tmp_path, radiometric):
    stream = open_stream(cards.write_survey(tmp_path, wrong=180, radiometric=radiometric))
    frames = [frame for batch in stream.read_batches() for frame in batch]
    assert {(frame.modality, frame.capture.height) for frame in frames} == {("infrared", 50)}
    assert [frame.capture.yaw % 360 for frame in frames] == [90] * 6 + [270] * 6
    if radiometric:
        assert np.array_equal((frames[0].raw_counts - 15_000) // 8, cards.render_image(20, 48, 90))
    else:
        assert frames[0].raw_counts is None


def test_a_video_is_sampled_and_follows_the_zoom(replay, video):
    sightings, summary = replay(video)
    assert max(cards.measure_errors(sightings)) < 0.5 and 25 < summary["frames"] < 70
    everything, summary = replay(video, "--every-frame")
    assert max(cards.measure_errors(everything)) < 0.5 and summary["frames"] == 210


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", "bframes=3:b-adapt=0"),
        ("a.ts", "bframes=3:b-adapt=0:open-gop=1"),
        ("a.h264", "bframes=3:b-adapt=0"),
        ("a.mkv", "keyint=1"),
    ],
)
def test_samples_equal_the_same_frames_of_a_full_decoding(tmp_path, name, settings):
    with av.open(str(tmp_path / name), "w") as file:
        options = {"x264-params": f"keyint=8:scenecut=0:{settings}"}
        stream = file.add_stream("libx264", 25, options=options, width=64, height=48)
        for index in range(60):
            image = np.roll(np.tile(np.arange(64, dtype="u1") * 4, (48, 1)), index, 1)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        file.mux(stream.encode())
    reader = VideoReader(tmp_path / name)
    images, rate = [image for _, image in reader], reader.rate
    for step in (3, 7, 20):
        samples = reader.sample_frames(
            lambda previous, gap=step / rate: (0 if previous is None else previous + gap,) * 2
        )
        numbered = {round(seconds * rate): image for seconds, image in samples}
        assert list(numbered) == list(range(0, 60, step)) and not reader.problems
        assert all(np.array_equal(image, images[number]) for number, image in numbered.items())


def test_the_end_of_a_video_is_sampled(video, monkeypatch):
    monkeypatch.setattr("uav_detector.sources.media.survey_video._MAX_INTERVALS", (4.0, 4.0))
    monkeypatch.setattr("uav_detector.sources.media.survey_video._STEP", 99)
    source = open_stream(video).source
    numbers = [frame.number for frame in source.read()]
    assert numbers[-1] >= 205 and len(numbers) < 9


@pytest.mark.parametrize("numbers", [[0, 1, 2], [7, 15, 16, 29, 30, 100, 209]])
def test_skipping_gives_the_same_pixels_as_reading_through(video, numbers):
    whole = {round(30 * t): image for t, image in VideoReader(video) if round(30 * t) in numbers}
    source = open_stream(video).source
    picked = {frame.number: frame.image for frame in source.read(set(numbers))}
    assert list(picked) == numbers and all(np.array_equal(picked[n], whole[n]) for n in numbers)


def test_missing_subtitle_fields_need_options(tmp_path, replay):
    path = cards.write_video(tmp_path / "clip.mp4", gimbal=False)
    sightings, summary = replay(path)
    assert len(sightings) == 2 and not any(sighting.position for sighting in sightings)
    assert "give --camera-pitch; no heading: give --heading" in summary["warnings"][0]
    for heading in (90, "travel"):
        assert (
            max(cards.measure_errors(replay(path, "--camera-pitch", 90, "--heading", heading)[0]))
            < 0.5
        )


def test_subtitles_inside_the_video(tmp_path, video):
    with (
        av.open(str(video)) as images,
        av.open(str(video.with_suffix(".SRT"))) as text,
        av.open(str(tmp_path / "both.mkv"), "w") as both,
    ):
        streams = [
            both.add_stream_from_template(container.streams[0]) for container in (images, text)
        ]
        for source, stream in zip((images, text), streams, strict=True):
            for packet in (packet for packet in source.demux() if packet.size):
                packet.stream = stream
                both.mux(packet)
    inside, beside = (
        read_subtitles(tmp_path / "both.mkv", None),
        read_subtitles(video, video.with_suffix(".SRT")),
    )
    assert [s.longitude for s in inside.captures] == [s.longitude for s in beside.captures] != []


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("air2s.srt", (41.424724, 2.234156, None, None, None, 24.0)),
        ("broken_incomplete.SRT", (-34.7383, -58.4563, 20.1, None, None, None)),
        ("matrice_300.srt", (36.6146, -6.112, 0.3, None, None, None)),
        ("mavic_2_style.SRT", (-20.2533, 149.0251, None, None, None, None)),
        ("mavic_air2.srt", (41.420684, 2.162162, None, None, None, 24.0)),
        ("mavic_mini.SRT", (48.0771, -121.7458, 200.7, None, None, None)),
        ("mavic_pro.SRT", (-20.2533, 149.0251, 1.9, None, None, None)),
        ("p4_rtk.SRT", (-34.237922, -58.851745, 85.8, 110.4, -24.4, None)),
    ],
)
def test_every_dialect(real_data, tmp_path, name, first):
    captures = read_subtitles(tmp_path, real_data / "srt" / name).captures
    s = captures[0]
    assert (s.latitude, s.longitude, s.height, s.yaw, s.pitch, s.focal_length) == first
    assert len(captures) > 15
    text = (real_data / "srt" / name).read_text("utf-8")
    (tmp_path / "a.srt").write_text(text, "utf-8-sig", newline="\r\n")
    assert read_subtitles(tmp_path, tmp_path / "a.srt").captures == captures


@pytest.mark.parametrize(
    ("position", "reference"),
    [((0.0, 0.0), "31N AA 66021 00000"), ((42.0, -93.0), "15T WG 00000 49776"), ((89.0, 0.0), "")],
)
def test_grid_references(position, reference):
    assert format_mgrs(*position) == reference


def test_pre_labelling_takes_a_card(tmp_path, run, video):
    assert (
        run("data", "from-bag", video, "--every", 50, "--model", FAKE, "--out", tmp_path / "a")[0]
        == 0
    )
    assert len(load_dataset(tmp_path / "a", "all").samples) == 5
