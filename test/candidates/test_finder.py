import io
import json

import cv2
import numpy as np
import pytest

from uav_detector import Detector, UavDetectorError
from uav_detector.candidates.finder import score_proposals, select_candidates
from uav_detector.candidates.frame_candidates import CANDIDATE_CLASSES
from uav_detector.candidates.proposals import FrameEvidence
from uav_detector.candidates.settings import CandidateSettings
from uav_detector.core.boxes import as_boxes, compute_ious
from uav_detector.core.detections import Detections
from uav_detector.frame import Frame
from uav_detector.imaging.texture import generate_fractal_noise
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.sinks.json_lines import JsonLines

from support.fake import FAKE_VISIBLE, PEOPLE, target_frame

NOISE = generate_fractal_noise((512, 640), np.random.default_rng(1)).clip(-2, 2)
BODY, OTHER_BODY = [200, 300, 210, 322], [500, 100, 510, 122]
RED, BLUE = (30, 25, 170), (200, 90, 20)


def draw_boxes(image, *boxes_and_values):
    for (x1, y1, x2, y2), value in boxes_and_values:
        image[y1:y2, x1:x2] = value
    return image


def draw_meadow(*boxes_and_colours):
    return draw_boxes(((50, 110, 80) + 10 * NOISE[..., None]).astype(np.uint8), *boxes_and_colours)


def process_image(detector, image, **options):
    config = PipelineConfig(detector, still_images=True, candidates=CandidateSettings(**options))
    return Pipeline(config).process(Frame(image))


def get_rank(candidates, box):
    (row,) = np.flatnonzero(compute_ious(candidates.detections.boxes, as_boxes(box)) > 0.25)
    return row


def find_candidates(image, modality, boxes=(), scores=(), metres_per_pixel=np.nan, **options):
    """With the given boxes in place of a network's."""
    network = Detections(as_boxes(boxes), np.float32(scores), np.zeros(len(scores), np.int64))
    evidence = FrameEvidence(modality, image, 1.0, network, ["person"], 0.4, 0.4)
    evidence = evidence._replace(raw_counts=options.pop("raw_counts", None))
    return select_candidates(
        score_proposals(evidence, CandidateSettings(**options)), metres_per_pixel
    )


@pytest.mark.parametrize("value", [150, 20], ids=["warm", "cool"])
def test_a_thermal_anomaly_ranks_first(value):
    image = draw_boxes((90 + 8 * NOISE).astype(np.uint8), (BODY, value))
    candidates = find_candidates(image, "infrared")
    assert get_rank(candidates, BODY) == 0
    assert CANDIDATE_CLASSES[candidates.detections.class_ids[0]] == "thermal-anomaly"


@pytest.mark.parametrize(("gain", "offset"), [(1, 8000), (0.01, 290), (30, 100)])
def test_raw_counts_show_what_the_8_bit_image_has_lost(gain, offset):
    counts = draw_boxes(10 * NOISE, (BODY, 90), ([400, 0, 640, 200], 2000)) * gain + offset
    counts[50, 50], counts[90, 90] = 1e6, np.nan
    image = np.zeros((512, 640), np.uint8)
    assert get_rank(find_candidates(image, "infrared", raw_counts=counts), BODY) == 0


def test_raw_counts_may_be_smaller_than_the_image():
    counts = draw_boxes(10 * NOISE + 8000, (BODY, 8090)).astype(np.uint16)
    candidates = find_candidates(np.zeros((1024, 1280), np.uint8), "infrared", raw_counts=counts)
    assert get_rank(candidates, np.multiply(BODY, 2)) == 0


def test_a_rare_colour_ranks_first():
    candidates = find_candidates(draw_meadow((BODY, RED)), "visible")
    assert get_rank(candidates, BODY) == 0
    assert CANDIDATE_CLASSES[candidates.detections.class_ids[0]] == "colour-anomaly"


@pytest.mark.parametrize(
    ("colour", "expected"),
    [("red", BODY), (" Red", BODY), ("#D02020", BODY), ("d02020", BODY), ("blue", OTHER_BODY)],
)
def test_the_target_colour_ranks_first(colour, expected):
    image = draw_meadow((BODY, RED), (OTHER_BODY, BLUE))
    candidates = find_candidates(image, "visible", target_colour=colour)
    assert get_rank(candidates, expected) == 0
    assert candidates.has_target_colour.tolist()[:2] == [True, False]


def test_the_target_colour_can_be_a_sample_image(tmp_path):
    sample = draw_boxes(np.full((100, 100, 3), 240, np.uint8), ([30, 20, 70, 80], (60, 50, 230)))
    cv2.imwrite(str(path := tmp_path / "red jacket.png"), sample)
    image = draw_meadow((BODY, RED), (OTHER_BODY, BLUE))
    candidates = find_candidates(image, "visible", target_colour=str(path))
    assert get_rank(candidates, BODY) == 0 and candidates.has_target_colour.sum() == 1


def test_ground_of_the_target_colour_does_not_match():
    candidates = find_candidates(draw_meadow((BODY, RED)), "visible", target_colour="#50703a")
    assert get_rank(candidates, BODY) == 0


@pytest.mark.parametrize("colour", ["reddish", "#12", "missing.png", ".", "a\0b", "rgb(999,0,0"])
def test_an_invalid_target_colour_is_refused(colour):
    with pytest.raises(UavDetectorError, match="target_colour must be"):
        CandidateSettings(target_colour=colour)


def test_a_rock_of_4_metres_ranks_below_a_person():
    rock, person = [100, 100, 180, 160], [400, 300, 420, 330]
    arguments = (draw_meadow(), "visible", [rock, person], [0.38, 0.15])
    assert get_rank(find_candidates(*arguments), rock) == 0
    candidates = find_candidates(*arguments, metres_per_pixel=0.05)
    assert get_rank(candidates, person) == 0
    assert candidates.sizes[0] == pytest.approx(1.5)


def test_a_weak_box_and_its_anomaly_are_one_candidate(fake):
    candidates = process_image(fake.with_filter(0.85), target_frame()).candidates
    assert sorted(get_rank(candidates, box) for box in PEOPLE) == [0, 1]
    assert [CANDIDATE_CLASSES[i] for i in candidates.detections.class_ids[:2]] == ["person"] * 2


def test_candidates_neither_change_nor_repeat_detections(fake):
    result = process_image(fake, target_frame())
    assert np.array_equal(result.detections.boxes, fake(target_frame()).boxes)
    assert not (
        compute_ious(result.candidates.detections.boxes, result.detections.boxes) > 0.2
    ).any()


@pytest.mark.parametrize(("count", "expected"), [(0, None), (1, 1), (3, 3)])
def test_json_lines_hold_at_most_the_configured_count(fake, count, expected):
    spots = [([x, 400, x + 8, 416], 150) for x in range(50, 600, 100)]
    stream = io.StringIO()
    image = draw_boxes(target_frame().copy(), *spots)
    JsonLines(stream).on_frame(process_image(fake, image, candidates=count))
    records = json.loads(stream.getvalue()).get("candidates")
    assert (records and len(records)) == expected
    assert all(set(record) == {"class", "score", "box"} for record in records or ())


def test_a_search_for_vehicles_has_no_candidates(fake):
    assert process_image(fake.with_filter(classes="vehicle"), target_frame()).candidates is None


@pytest.mark.parametrize("shape", [(2, 2), (2, 900), (33, 17), (512, 640)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_blank_frame_has_no_candidates(fake, shape, dtype):
    for detector in (fake, Detector(FAKE_VISIBLE)):
        assert not len(process_image(detector, np.full(shape, 9, dtype)).candidates.detections)
