"""A level flight over real frames that are laid side by side, with poses that fit the images."""

import cv2
import numpy as np
import pymap3d

from uav_detector.datasets.loading import load_dataset
from uav_detector.imaging.conversion import to_model_input
from uav_detector.imaging.files import read_image
from uav_detector.sim.survey import LENS, SurveySample

RATE, HEIGHT, PIXELS_PER_FRAME = 30, 60.0, 4
PITCH = 90.0


class Pan:
    def __init__(self, hit_uav):
        samples = load_dataset(hit_uav, "val").samples[::9]
        self.strip = cv2.vconcat([to_model_input(read_image(sample.path), 1) for sample in samples])

    def render_sample(self, index):
        """The camera looks straight down and flies east, so the ground moves down the image."""
        rows = np.arange(LENS.height) - PIXELS_PER_FRAME * index
        position = [PIXELS_PER_FRAME * index * HEIGHT / LENS.matrix[0, 0], 0.0, HEIGHT]
        geodetic = [float(value) for value in pymap3d.enu2geodetic(*position, 46.5, 8.0, 600.0)]
        return SurveySample(
            self.strip.take(rows, 0, mode="wrap"), position, [0, 0, 0, 1.0], geodetic
        )
