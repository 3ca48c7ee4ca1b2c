"""Natural-looking noise, for drawn scenery."""

import cv2
import numpy as np
from numpy.random import Generator

from uav_detector.core.arrays import Floats


def generate_fractal_noise(
    shape: tuple[int, ...], rng: Generator, coarsest: int = 32, roughness: float = 0.6
) -> Floats:
    """Unit-variance noise with detail at every scale from `coarsest` pixels down."""
    height, width = shape
    noise = np.zeros(shape, np.float32)
    cell, weight = coarsest, 1.0
    while cell >= 2:
        grid = rng.standard_normal((height // cell + 2, width // cell + 2), np.float32)
        noise += weight * cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)
        cell, weight = cell // 2, weight * roughness
    return np.asarray((noise - noise.mean()) / noise.std(), np.float32)
