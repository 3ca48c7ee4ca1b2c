"""Candidates through the whole pipeline, on a short leg of the simulated survey."""

import math

import numpy as np
import pytest

from uav_detector.candidates.settings import CandidateSettings
from uav_detector.candidates.store import CandidateStore
from uav_detector.frame import Frame
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.settings import GeoSettings
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.runner import Runner
from uav_detector.sightings.store import SightingStore
from uav_detector.sim.survey import CAMERA_PITCH, FRAME_RATE, LENS

from support.survey import RectangleSurvey

PERSON = (55, 20)


@pytest.mark.parametrize(("confidence", "is_promoted"), [(0.5, False), (0.85, True)])
def test_a_person_is_one_sighting_above_or_below_the_confidence(fake, confidence, is_promoted):
    survey, telemetry, settings = RectangleSurvey(), Telemetry(), CandidateSettings()
    geolocator = Geolocator.from_telemetry(telemetry, GeoSettings(camera_pitch=CAMERA_PITCH))
    config = PipelineConfig(fake.with_filter(confidence), geolocator, candidates=settings)
    sightings, candidates = SightingStore(), CandidateStore(settings)
    runner = Runner(Pipeline(config), [], sightings, "camera", candidates)
    for index in range(0, 16, 2):
        sample, stamp = survey.render_sample(index), 1 + index / FRAME_RATE
        telemetry.add_pose(stamp, np.array(sample.position), np.array(sample.quaternion))
        runner.process(Frame(sample.image, round(stamp * 1e9), intrinsics=LENS))
    runner.close()

    def select_near(objects):
        return [item for item in objects if math.dist(item.position[:2], PERSON) < 3]

    (sighting,) = select_near(sightings.sightings.values())
    assert (sighting.class_name, sighting.confirmed) == ("person", not is_promoted)
    assert sighting.size == pytest.approx(1.2, abs=0.3)
    assert [item.promoted for item in select_near(candidates.list_ranked())] == [True] * is_promoted
