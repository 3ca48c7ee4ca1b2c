"""Observations from a stationary camera 50 m above the ground, with no detector or tracker."""

import numpy as np

from uav_detector.core.detections import Detections
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.world import Fix
from uav_detector.sightings.observation import ObservedFrame

LENS = CameraModel(640, 512, np.array([[500.0, 0, 320], [0, 500, 256], [0, 0, 1]]))
IMAGE = np.zeros((512, 640), np.uint8)


class Camera:
    def __init__(self, geolocated=True, origin=(0, 0)):
        """`origin` is the camera's x and y in the pose's frame."""
        self._telemetry, self._geolocated, self._position = (
            Telemetry(),
            geolocated,
            np.array([*origin, 50.0]),
        )
        self._geolocator = Geolocator.from_telemetry(self._telemetry, GeoSettings(camera_pitch=90))

    def observe_targets(self, stamp, targets, name="person", score=0.8):
        """`targets` maps track ids to metres east."""
        self._telemetry.add_pose(stamp, self._position, np.eye(4)[3])
        self._telemetry.fixes.append(Fix(stamp, True, -33.0, 151.0, 50.0, 0.0))
        pixels = np.array([(320, 256 - 10 * east) for east in targets.values()]).reshape(-1, 2)
        ground = (
            self._geolocator.locate_pixels(pixels, stamp, LENS, (640, 512))
            if self._geolocated
            else None
        )
        count = len(pixels)
        boxes = np.hstack([pixels - 4, pixels + 4])
        detections = Detections(boxes, np.full(count, score), np.zeros(count, int))
        track_ids = np.array(list(targets), int)
        return ObservedFrame(stamp, IMAGE, detections, [name], track_ids, set(targets), ground)
