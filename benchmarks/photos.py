"""How far apart one parked car's positions fall from photo to photo, beside the stated radius.

Usage: python benchmarks/photos.py PHOTOS      (such as datasets/brighton-beach)
"""

import sys
from pathlib import Path

import numpy as np

from uav_detector import Detector
from uav_detector.geo.settings import GeoSettings
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.runner import Runner
from uav_detector.sightings.estimate import Trajectory
from uav_detector.sightings.observation import Sightline
from uav_detector.sightings.store import SightingStore
from uav_detector.sinks.base import Sink
from uav_detector.sources.media.recording import MediaRecording, MediaSettings
from uav_detector.sources.recording import StreamSelection

CAR_METRES = 3.5  # a shorter box is a rock, or a car at the photo's edge


class CarCollector(Sink):
    def __init__(self):
        self.by_track = {}

    def on_frame(self, result):
        lengths = result.to_observed_frame().measure_lengths()
        for row in np.flatnonzero(lengths > CAR_METRES):
            sightline = Sightline.from_projection(result.projection, row)
            self.by_track[int(result.track_ids[row])] = (sightline, result.frame.file.stem)


def main(directory):
    recording = MediaRecording(Path(directory), MediaSettings(), GeoSettings())
    (camera,) = recording.open_streams(StreamSelection(geolocate=True))
    store, cars, detector = (
        SightingStore(),
        CarCollector(),
        Detector("visible", classes=("vehicle",)),
    )
    pipeline = Pipeline(PipelineConfig(detector, camera.geolocator, still_images=True))
    Runner(pipeline, [cars], store).run(camera.read_batches())
    for sighting in store.sightings.values():
        if observations := [
            cars.by_track[track] for track in sighting.track_ids if track in cars.by_track
        ]:
            sightlines, names = zip(*observations, strict=True)
            points = Trajectory.from_tracks([sightlines])[0].estimates.point[:, :2]
            apart = np.linalg.norm(points[:, None] - points, axis=2).max()
            print(
                f"{sighting.class_name} {sighting.id} at {np.round(sighting.position[:2], 1)}: "
                f"up to {apart:.1f} m apart, "
                f"radius {sighting.error_radius:.1f} m, in {' '.join(names)}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
