"""Inputs for a report."""

import cv2
import numpy as np

from uav_detector.candidates.candidate import Candidate
from uav_detector.sightings.sighting import Sighting

from support.cards import to_geodetic

START_TIME = 1_716_447_600.0  # 2024-05-23 07:00:00 UTC
CROP = cv2.imencode(".jpg", np.full((48, 48), 120, np.uint8))[1].tobytes()
NO_POSITION = dict.fromkeys(("position", "error_radius", "latitude", "longitude"))


def _build_shared_fields(item_id, east, north):
    latitude, longitude = to_geodetic(east, north)
    return {
        "id": item_id,
        "first_time": START_TIME,
        "last_time": START_TIME,
        "frames": 3,
        "views": 4,
        "position": [east, north, 0.0],
        "error_radius": 4.0,
        "latitude": latitude,
        "longitude": longitude,
        "crop": CROP,
        "cameras": ["infrared"],
        "source": "DJI_0001.JPG",
        "frame": 0,
        "box": [10.0, 10.0, 20.0, 30.0],
    }


def build_sighting(sighting_id, east=None, north=0.0, **overrides):
    fields = _build_shared_fields(sighting_id, 10.0 * sighting_id if east is None else east, north)
    fields |= {"class_name": "pedestrian", "best_score": 0.8, "track_ids": [], "moving": False}
    return Sighting(**fields | overrides)


def build_candidate(candidate_id, **overrides):
    fields = _build_shared_fields(candidate_id, 10.0 * candidate_id, 30.0)
    fields |= {"class_name": "thermal-anomaly", "score": 0.2, "size": 1.62}
    return Candidate(**fields | overrides)
