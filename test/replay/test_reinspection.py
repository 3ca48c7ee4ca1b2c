"""People that sampling a video, or shrinking a photo, would lose."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from uav_detector.core.errors import FrameError
from uav_detector.frame import Frame
from uav_detector.geo.resolution import ResolutionRange
from uav_detector.inference.backends.base import Backend
from uav_detector.inference.detector import Detector
from uav_detector.inference.settings import DetectorSettings
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.replay.detect_job import detect_photo
from uav_detector.replay.model_selection import DEFAULT_MODELS, ModelSelector

from support import cards
from support.fake import CAR, FAKE_VISIBLE, PEOPLE, target_frame

LARGE_PERSON, WIDTH, HEIGHT = [400, 400, 440, 480], 1280, 960
SMALL_PEOPLE = [[x, 700, x + 6, 712] for x in (200, 500, 800)]


class OffsetSensitiveBackend(Backend):
    """A person is weak, unless the left edge is a multiple of `period`."""

    def __init__(self, inner, period):
        self._inner, self._period, self.identity = inner, period, inner.identity

    def run_batch(self, frames, min_score=0.0):
        results = self._inner.run_batch(frames, min_score)
        for boxes, scores in results:
            scores[0] *= np.where(boxes[0] % self._period == 0, 1, 0.4)
        return results


@pytest.mark.parametrize(
    ("is_sample", "period", "expected"), [(True, 16, PEOPLE), (False, 16, []), (True, 999, [])]
)
def test_a_video_sample_gains_the_people_that_other_offsets_show(fake, is_sample, period, expected):
    detector = Detector.from_backend(OffsetSensitiveBackend(fake.forward, period), fake.card)
    result = Pipeline(PipelineConfig(detector)).process(Frame(target_frame(), is_sample=is_sample))
    assert sorted(result.detections.boxes.tolist()) == sorted([*expected, CAR])
    assert (result.raw_detections.class_ids == 0).sum() == len(PEOPLE)


@pytest.fixture
def configure_model(monkeypatch):
    """Gives the fake model a ground resolution of 0.04. Returns its passes' image widths and
    scales."""

    def apply_card(architecture):
        passes, from_settings, find = [], Detector.from_settings, Detector.find

        def record_pass(detector, image, *arguments, ground_resolution=None):
            if detector.card.ground_resolution and detector.tiling == "auto":
                scale = detector.get_working_scale(image, ground_resolution)
                passes.append((image.shape[1], round(scale, 2)))
            return find(detector, image, *arguments, ground_resolution=ground_resolution)

        def load_detector(settings):
            detector = from_settings(replace(settings, size=320))
            changes = {"architecture": architecture, "ground_resolution": 0.04, "pyramid": False}
            detector.card = replace(detector.card, **changes)
            return detector

        monkeypatch.setattr(Detector, "find", record_pass)
        monkeypatch.setattr(Detector, "from_settings", load_detector)
        monkeypatch.setitem(DEFAULT_MODELS["video"], "visible", str(FAKE_VISIBLE))
        return passes

    return apply_card


def write_photo(directory, boxes, resolution, has_laser=False):
    image = np.full((HEIGHT, WIDTH, 3), 70, np.uint8)
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2] = 255
    height = resolution * 80 / 43.267 * math.hypot(WIDTH, HEIGHT)
    tags = {"RelativeAltitude": height, "GimbalYawDegree": 10, "GimbalPitchDegree": -90}
    tags |= {"LRFStatus": "Normal", "LRFTargetDistance": height} if has_laser else {}
    xmp = {f"drone-dji:{name}": value for name, value in tags.items()}
    path = directory / "DJI_0001_W.JPG"
    return cards.write_tagged_photo(path, xmp, {"FocalLengthIn35mmFilm": 80}, image=image)


def detect_boxes(path):
    return sorted(
        detect_photo(path, ModelSelector(DetectorSettings(str(FAKE_VISIBLE)))).boxes.tolist()
    )


@pytest.mark.parametrize(
    ("architecture", "small_count", "expected_passes"),
    [
        ("convnext-atto", 1, [(WIDTH, 0.25)]),
        ("convnext-atto", 3, [(WIDTH, 0.25), (WIDTH, 1)]),
        ("nano", 1, [(WIDTH, 1)]),
    ],
)
def test_ground_far_below_take_off_loses_no_person(
    tmp_path, configure_model, architecture, small_count, expected_passes
):
    passes, people = configure_model(architecture), [LARGE_PERSON, *SMALL_PEOPLE[:small_count]]
    boxes = detect_boxes(write_photo(tmp_path, people, 0.01))
    assert np.allclose(boxes, sorted(people), atol=2) and passes == expected_passes


def test_a_photo_from_high_up_is_enlarged(tmp_path, configure_model):
    passes, person = configure_model("nano"), [600, 600, 604, 608]
    assert np.allclose(detect_boxes(write_photo(tmp_path, [person], 0.06)), [person], atol=1.5)
    assert passes == [(WIDTH, 1.5)]


@pytest.mark.parametrize(("has_output", "expected"), [(False, (640, 0.8)), (True, (WIDTH, 0.4))])
def test_a_reduced_jpeg_gives_boxes_in_the_files_pixels(
    tmp_path, configure_model, run, has_output, expected
):
    passes, path = configure_model("nano"), write_photo(tmp_path, [LARGE_PERSON], 0.016, True)
    options = ["--out", tmp_path / "out"] * has_output
    text = run("detect", path, "--model", FAKE_VISIBLE, *options)[1]
    line = json.loads((tmp_path / "out/detections.jsonl").read_text() if has_output else text)
    assert passes == [expected] and (line["width"], line["height"]) == (WIDTH, HEIGHT)
    assert np.allclose([record["box"] for record in line["detections"]], [LARGE_PERSON], atol=3)


def test_detect_photo_refuses_an_unreadable_file(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(b"text")
    with pytest.raises(FrameError, match="cannot read"):
        detect_boxes(path)


@pytest.mark.parametrize(("target", "expected"), [(0.1, 0.08), (0.05, 0.05), (0.01, 0.02)])
def test_an_oblique_frame_is_scaled_only_if_all_of_it_needs_that(target, expected):
    assert ResolutionRange(0.02, 0.08).clamp_target(target) == expected
