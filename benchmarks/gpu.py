"""The whole `Detector` call on a GPU, beside plain eager PyTorch.

Usage: python benchmarks/gpu.py MODEL [IMAGE ...]

Without images, it takes frames of the simulated survey.

Plain means the network as it was trained: FP32, batch norms apart, one kernel launched at a time,
and every cell copied back. Both get the same preparation and suppression, and take turns.
"""

import math
import sys
from pathlib import Path

import numpy as np
import torch
from timing import time_calls

from uav_detector import Detector
from uav_detector.imaging.files import read_image
from uav_detector.inference.backends.base import Backend, BackendInfo
from uav_detector.models.storage import load_network
from uav_detector.sim.survey import Survey
from uav_detector.speed.throughput import create_network_input, measure_frame_rate

ROUNDS = 8


class Eager(Backend):
    identity = BackendInfo("torch", "cuda:0", "fp32")

    def __init__(self, weights):
        self.network = load_network(weights)[0].cuda()

    @torch.inference_mode()
    def run_batch(self, frames, min_score=0.0):
        images = torch.from_numpy(frames).cuda().permute(0, 3, 1, 2).contiguous() / 255
        boxes, scores = self.network.head.decode(self.network(images))
        return list(zip(boxes.cpu().numpy(), scores.cpu().numpy(), strict=True))


def measure_latency(model, images):
    optimized, plain = (
        Detector(model, backend="torch", device=device) for device in ("cuda", "cpu")
    )
    plain.forward = Eager(optimized.files.safetensors)
    inputs = [create_network_input(optimized, image) for image in images]
    plain.verifier = optimized.files.verifier and Eager(optimized.files.verifier.safetensors)
    rounds = [
        (
            time_calls(optimized, images),
            time_calls(lambda frame: optimized.forward(frame, optimized.confidence), inputs),
            time_calls(plain, images),
        )
        for _ in range(1 + ROUNDS)
    ]
    call, network, eager = np.concatenate(rounds[1:], 1)
    print(
        f"{optimized.card.name}, {optimized.identity}: call {np.median(call):.2f} ms "
        f"(p99 {np.percentile(call, 99):.2f}), one pass with copies {np.median(network):.2f}, "
        f"eager call {np.median(eager):.2f} ({np.median(eager) / np.median(call):.1f} times), "
        f"batch 16 {measure_frame_rate(optimized, inputs[0]) or math.nan:.0f} frames a second"
    )


def main():
    model, *paths = sys.argv[1:]
    survey, images = Survey(), [read_image(Path(path)) for path in paths]
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    measure_latency(model, images or [survey.render_sample(index).image for index in range(60)])


if __name__ == "__main__":
    main()
