"""Models with no trained weights, for tests that are not about accuracy.

They detect white rectangles: tall ones as people and wide ones as vehicles. `FAKE` takes one
channel and `FAKE_VISIBLE` three. `python -m support.fake`, in the test directory, rewrites both.
"""

from functools import cache
from pathlib import Path

import numpy as np

from uav_detector.imaging.texture import generate_fractal_noise

FAKE = Path(__file__).with_name("fake.onnx")
FAKE_VISIBLE = Path(__file__).with_name("fake-visible.onnx")
PEOPLE, CAR = [[122, 118, 134, 140], [458, 70, 470, 92]], [282, 302, 358, 336]


@cache
def target_frame():
    """Two people and a car, on ground with enough texture to follow."""
    ground = 70 + 12 * generate_fractal_noise((512, 640), np.random.default_rng(0)).clip(-2, 2)
    for x1, y1, x2, y2 in (*PEOPLE, CAR):
        ground[y1:y2, x1:x2] = 255
    return ground.astype(np.uint8)


def defer_network(network):
    """A function of a frame and a lowest score, as `Backend.begin_inference` would offer it."""
    return lambda *arguments: lambda: network(*arguments)


def _write_model(path, classes, channels):
    import torch
    from torch.nn.functional import conv2d, pad

    from uav_detector.core.card import ModelCard
    from uav_detector.export.onnx_graph import serialise_to_onnx
    from uav_detector.models.heads import Head, compute_cell_centres
    from uav_detector.models.network import Network

    class Rectangles(Head):
        def forward(self, images):
            return [images[:, :1, ::2, ::2]]

        def decode(self, maps):
            white, reach = (maps[0] > 0.25).float(), torch.ones(1, 1, 1, 48)
            across = conv2d(pad(white, (0, 47)), reach)
            down = conv2d(pad(white, (0, 0, 0, 47)), reach.mT)
            corner = white * (1 - pad(white, (1, -1))) * (1 - pad(white, (0, 0, 1, -1)))
            corner = corner * (across > 2) * (down > 2)
            start, size = compute_cell_centres(white) - 0.5, torch.cat([across, down], 1).flatten(2)
            class_scores = torch.cat([0.8 * (down > across), 0.9 * (down <= across), 0 * down], 1)
            scores = class_scores * corner + 1e-4 * (maps[0] + 0.5)
            return 2 * torch.cat([start + 0 * size, start + size], 1), scores.flatten(2)

    card = ModelCard(path.stem, "none", classes, channels, 640, 0.5, 0, 0.1, "Apache-2.0")
    path.write_bytes(serialise_to_onnx(Network(channels, torch.nn.Identity(), Rectangles()), card))


if __name__ == "__main__":
    _write_model(FAKE, ("person", "vehicle", "bicycle"), 1)
    _write_model(FAKE_VISIBLE, ("pedestrian", "car", "tricycle"), 3)
