import json
from dataclasses import replace

import numpy as np
import pytest

from uav_detector.candidates.coverage import estimate_coverage
from uav_detector.candidates.coverage_views import (
    CoverageView,
    read_coverage_views,
    write_coverage_views,
)
from uav_detector.candidates.detection_probability import compute_look_recall
from uav_detector.candidates.ground import LocalMap
from uav_detector.core.card import METADATA_KEY, ModelCard, RecallCurve
from uav_detector.core.errors import ModelError
from uav_detector.frame import Frame
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.settings import GeoSettings
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.sinks.candidate_files import write_coverage_geojson
from uav_detector.sinks.coverage import CoverageRecorder

from support.fake import target_frame

CURVE = RecallCurve((6, 8, 12), (0.0, 0.6, 0.6), (50, 50, 50), 0.5, 0.5, ("set",))
CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * 20.0


def build_view(x=0, y=0, stamp=0, resolution=0.02, curve=CURVE, origin=None):
    """A square of 40 m from 200 m above."""
    points = np.vstack([(0, 0), CORNERS]) + np.array([x, y])
    if origin:
        points = LocalMap(*origin).to_degrees(points)[:, ::-1]
    position = tuple(points[0].tolist())
    return CoverageView(0, stamp, bool(origin), position, 200, points[1:], 200 / resolution, curve)


def get_mean_probability(views):
    return estimate_coverage(views).mean_probability


def test_one_look_has_the_recall_of_the_curve():
    coverage = estimate_coverage([build_view()])
    assert coverage.mean_probability == pytest.approx(0.6)
    assert coverage.seen_area == pytest.approx(1600, rel=0.04)
    assert [(band.low, band.high) for band in coverage.bands] == [(0.5, 0.75)]
    assert coverage.holes == [] and "open" in coverage.assumptions[0]


def test_a_standing_person_is_too_small_from_above_at_10_cm_per_pixel():
    recalls = compute_look_recall(CURVE, np.full(2, 0.1), np.sin(np.radians([0, 45])))
    assert recalls == pytest.approx([0.3, 0.6])


def test_only_independent_looks_add_probability_and_each_adds_less():
    hover = [build_view(stamp=stamp) for stamp in range(0, 200, 10)]
    passes = [build_view(stamp=stamp) for stamp in (0, 100, 200)]
    assert get_mean_probability(hover) == pytest.approx(0.6)
    assert get_mean_probability(passes[:2]) == pytest.approx(1 - 0.4 * (1 - 0.6 / 2))
    assert get_mean_probability(passes) == pytest.approx(1 - 0.4 * (1 - 0.6 / 2) * (1 - 0.6 / 3))


def test_another_camera_or_direction_is_another_look():
    view = build_view()
    for other in (replace(view, camera=1), replace(view, camera_position=(120, 0))):
        assert get_mean_probability([view, other]) == pytest.approx(0.72)


def test_a_card_without_a_curve_gives_an_unknown_probability():
    coverage = estimate_coverage([build_view(curve=None)])
    assert coverage.mean_probability is None
    assert [band.low for band in coverage.bands] == [None]
    assert coverage.get_summary()["mean_probability_of_detection"] is None
    assert "unknown" in coverage.assumptions[1]


def test_holes_are_gaps_between_passes_and_ground_seen_too_coarsely():
    views = [build_view(x, y) for y in (0, 50) for x in (0, 40, 80)]
    coarse, gap = estimate_coverage([*views, build_view(300, resolution=0.5)]).holes
    assert (coarse.is_seen, coarse.probability, gap.is_seen) == (True, 0, False)
    assert coarse.centre == pytest.approx((300, 0), abs=1)
    assert gap.area == pytest.approx(10 * 120, rel=0.1) and gap.centre[1] == pytest.approx(
        25, abs=1
    )


@pytest.mark.parametrize("other_origin", [(61, 9), (-45, 180)])
def test_distant_sites_keep_their_areas_and_positions(other_origin, tmp_path):
    views = [build_view(origin=(46, 8)), build_view(origin=other_origin, resolution=0.5)]
    write_coverage_views(tmp_path / "views", [*views, build_view(curve=None)])
    coverage = estimate_coverage(read_coverage_views(tmp_path / "views"))
    assert [band.area for band in coverage.bands] == pytest.approx([1600] * 2, rel=0.04)
    write_coverage_geojson(tmp_path / "out", coverage)
    content = json.loads((tmp_path / "out").read_text())
    _, band, hole = content["features"]
    (ring,) = np.array(band["geometry"]["coordinates"][0])
    assert ring[:-1].mean(0) == pytest.approx((8, 46), abs=2e-5)
    (x1, y1), (x2, y2) = np.diff(ring[:3], axis=0)
    assert x1 * y2 > x2 * y1 and (ring[0] == ring[-1]).all()
    assert hole["properties"]["latitude"] == pytest.approx(other_origin[0], abs=2e-5)
    assert content["assumptions"] == coverage.assumptions


def record_views(detector, image):
    telemetry, recorder = Telemetry(), CoverageRecorder()
    geolocator = Geolocator.from_telemetry(telemetry, GeoSettings(camera_pitch=90))
    pipeline = Pipeline(PipelineConfig(detector, geolocator))
    camera_model = CameraModel.from_field_of_view(640, 512, 90)
    for stamp in (1, 2, 3):
        telemetry.add_pose(stamp, np.array([0, 0, 10.0]), np.eye(4)[3])
        recorder.on_frame(pipeline.process(Frame(image, stamp * 10**9, intrinsics=camera_model)))
    return recorder.list_views()


@pytest.mark.parametrize(
    ("options", "is_known"),
    [({}, True), ({"confidence": 0.7}, False), ({"classes": "vehicle"}, False)],
)
def test_the_recorder_takes_the_curve_only_at_its_settings(fake, options, is_known):
    detector = fake.with_filter(**options)
    detector.card = replace(fake.card, recall_curve=CURVE)
    (view,) = record_views(detector, target_frame())
    coverage = estimate_coverage([view])
    assert coverage.seen_area == pytest.approx(20 * 16, rel=0.05)
    assert coverage.mean_probability == (pytest.approx(0.6) if is_known else None)


def test_a_blank_frame_covers_no_ground(fake):
    assert estimate_coverage(record_views(fake, np.zeros((512, 640), np.uint8))) is None


def test_the_card_stores_and_validates_the_curve(fake):
    card = replace(fake.card, recall_curve=CURVE)
    assert ModelCard.from_metadata({METADATA_KEY: card.to_json()}, "model") == card
    with pytest.raises(ModelError, match="lengths must be positive and rising"):
        ModelCard.from_metadata({METADATA_KEY: card.to_json().replace("[6, 8,", "[9, 8,")}, "model")
