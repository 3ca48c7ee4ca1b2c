"""Flights in which the telemetry is wrong, and only the images reveal it."""

from functools import partial

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from uav_detector.frame import Frame
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.problems import Cause
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.world import Fix
from uav_detector.imaging.texture import generate_fractal_noise
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.runner import Runner
from uav_detector.sightings.store import SightingStore

from support.observations import LENS

GROUND = (
    70 + 12 * generate_fractal_noise((1200, 1200), np.random.default_rng(0)).clip(-2, 2)
).astype("u1")
PERSON, METRES_A_DEGREE = np.array([60.0, 55.0]), (111_319.5, 110_574.3)
PASS, ROUND_TRIP = [(0, 20), (8, 100)], [(0, 30), (6, 90), (7, 90), (13, 30)]


def render_image(east, height, pitch):
    optical = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
    turn = Rotation.from_euler("Y", pitch, degrees=True).as_matrix()
    plane = np.array([[1, 0, -east], [0, 1, -50], [0, 0, -height]])
    to_image = LENS.matrix @ optical @ turn.T @ plane
    scaled = to_image @ np.diag([1 / 6, 1 / 6, 1])
    image = cv2.warpPerspective(GROUND, scaled, (640, 512), borderMode=cv2.BORDER_REFLECT)
    x, y, depth = to_image @ (*PERSON, 1)
    if depth > 0:
        x, y = round(x / depth), round(y / depth)
        cv2.rectangle(image, (x - 4, y - 8), (x + 4, y + 8), 255, -1)
    return image


def simulate_flight(
    fake,
    route,
    pitch=90,
    ground=0,
    get_exposure_time=lambda t: t,
    configured_pitch=None,
    frame_turn=0,
):
    """Returns the one sighting, its error, the causes of missing positions and the corrections."""
    telemetry, store, causes = Telemetry(), SightingStore(), set()
    geolocator = Geolocator.from_telemetry(telemetry, GeoSettings(configured_pitch or pitch))
    runner = Runner(Pipeline(PipelineConfig(fake, geolocator)), [], store)
    east_at = partial(np.interp, xp=[t for t, _ in route], fp=[east for _, east in route])
    turn = Rotation.from_euler("Z", frame_turn, degrees=True)
    for tick in range(10 * route[-1][0]):
        t, position = tick / 10, np.array([east_at(tick / 10), 50, 50])
        telemetry.add_pose(100 + t, turn.apply(position), turn.as_quat())
        telemetry.fixes.append(Fix(100 + t, True, *(position[:2] / METRES_A_DEGREE)[::-1], 0, 0))
        if tick % 2 == 0:
            image = render_image(east_at(get_exposure_time(t)), 50 - ground, pitch)
            problem = runner.process(
                Frame(image, 10**11 + tick * 10**8, intrinsics=LENS)
            ).position_problem
            causes.add(problem and problem.cause)
    runner.close()
    (sighting,) = (
        sighting for sighting in store.sightings.values() if sighting.class_name == "person"
    )
    position = np.array([sighting.longitude, sighting.latitude], float) * METRES_A_DEGREE
    return sighting, np.linalg.norm(position - PERSON), causes, " ".join(geolocator.corrections)


@pytest.mark.parametrize(
    ("options", "correction"),
    [
        ({"route": [(0, -70), (11, 40)], "pitch": 45, "ground": -20}, "below where"),
        ({"route": [(0, -30), (16, 2)], "pitch": 55, "ground": -35}, "below where"),  # slowly
        ({"route": [(0, 0), (6, 50)], "pitch": 50, "ground": 15}, "above where"),
        ({"route": ROUND_TRIP, "get_exposure_time": lambda t: t - 0.48}, "s older"),
        ({"route": ROUND_TRIP, "get_exposure_time": lambda t: t + 0.4}, "s newer"),
        ({"route": PASS, "frame_turn": -120}, "120 degrees left"),
    ],
)
def test_telemetry_errors_are_corrected_from_images(fake, options, correction):
    sighting, error, _, corrections = simulate_flight(fake, **options)
    assert error < 2.5 and sighting.error_radius < 13 and not sighting.moving
    assert correction in corrections


def test_a_frozen_image_is_not_geolocated(fake):
    sighting, error, causes, _ = simulate_flight(
        fake, PASS, get_exposure_time=lambda t: 3.4 if 3.4 < t < 4.5 else t
    )
    assert error < 1 and not sighting.moving and Cause.FROZEN_IMAGE in causes


def test_a_small_mount_error_widens_the_radius(fake):
    sighting, error, _, _ = simulate_flight(fake, PASS, configured_pitch=82)
    assert 5 < error < sighting.error_radius < 25


@pytest.mark.parametrize("overrides", [40, 70, 115])
def test_a_wrong_mount_gives_no_position(fake, overrides):
    sighting, _, causes, _ = simulate_flight(fake, PASS, configured_pitch=overrides)
    assert sighting.position is None and Cause.MOTION_MISMATCH in causes
