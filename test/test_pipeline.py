import numpy as np
import pytest

from uav_detector.frame import Frame
from uav_detector.imaging.conversion import to_8_bit
from uav_detector.pipeline import Pipeline, PipelineConfig

from support.fake import target_frame

RAW = target_frame().astype(np.uint16) * 10 + 8000


def process_image(pipeline, image, seconds, encoding=""):
    return pipeline.process(Frame(image, round(seconds * 1e9), encoding=encoding))


def test_tracking_does_not_modify_detections(fake):
    pipeline = Pipeline(PipelineConfig(fake))
    for index in range(3):
        frame = np.roll(target_frame(), 30 * index, 1)
        result, alone = process_image(pipeline, frame, index / 10), fake(frame)
        assert np.array_equal(result.detections.boxes, alone.boxes)
        assert np.array_equal(result.detections.scores, alone.scores)
        assert sorted(result.track_ids) == [1, 2, 3]


@pytest.mark.parametrize(
    ("stamp", "rows", "kept"),
    [(99.95, 512, True), (100, 512, True), (90, 512, False), (100.1, 480, False)],
)
def test_track_reset_conditions(fake, stamp, rows, kept):
    pipeline = Pipeline(PipelineConfig(fake))
    before = set(process_image(pipeline, target_frame(), 100).track_ids)
    after = set(process_image(pipeline, target_frame()[:rows], stamp).track_ids)
    assert after == before if kept else after and not after & before


@pytest.mark.parametrize(
    ("frame", "encoding", "steadied"),
    [
        (RAW + 100, "mono16", True),
        (RAW + 100, "16UC1", False),
        (RAW[:480] + 100, "mono16", False),
        (RAW + 9000, "mono16", False),
    ],
)
def test_contrast_reset_conditions(fake, frame, encoding, steadied):
    pipeline = Pipeline(PipelineConfig(fake))
    process_image(pipeline, RAW, 0, "mono16")
    assert (
        np.array_equal(process_image(pipeline, frame, 0.1, encoding).image, to_8_bit(frame, 1))
        != steadied
    )
