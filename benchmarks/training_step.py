"""Where a training step's time goes on the CPU.

Usage: python benchmarks/training_step.py DATASET RECIPE [RECIPE ...]
"""

import cProfile
import pstats
import sys
from dataclasses import replace
from pathlib import Path

import torch

from uav_detector.datasets.loading import open_source
from uav_detector.datasets.mix import DatasetMix, Part
from uav_detector.training.config import TrainConfig
from uav_detector.training.data.batches import Batches
from uav_detector.training.data.crops import CropSampler
from uav_detector.training.data.frame_store import FrameStore
from uav_detector.training.data.rendering import OpenCvRenderer
from uav_detector.training.distributed import DistributedContext
from uav_detector.training.initial_weights import create_initial_network
from uav_detector.training.papers import find_recipe
from uav_detector.training.trainer import Trainer

WARM_UP, STEPS = 3, 20
PARTS = {
    "crops": [("batches.py", "__getitem__")],
    "photometric": [("photometric.py", "photometric_augment")],
    "forward": [("trainer.py", "_forward")],
    "loss": [("losses.py", "losses")],
    "backward": [("__init__.py", "backward")],
    "optimiser": [("optimiser.py", "step")],
}


def profile_recipe(recipe, dataset):
    context, mix = (
        DistributedContext(torch.device("cpu")),
        DatasetMix.from_parts([Part.from_dataset(dataset)]),
    )
    frames = FrameStore(mix, recipe.size, recipe.channels)
    renderer = OpenCvRenderer(frames, context.device)
    network = create_initial_network(TrainConfig(recipe, mix, mix.parts, Path()), frames)
    trainer = Trainer(network, recipe, renderer, context, anneal=True)
    batches = Batches(CropSampler(frames, recipe), renderer, recipe, seed=0)

    def run_steps(steps):
        for step in range(steps):
            trainer.train_step(batches[step, False], step, 1e-3)

    run_steps(WARM_UP)
    with cProfile.Profile() as profiler:
        run_steps(STEPS)
    stats = pstats.Stats(profiler)
    seconds = {(Path(file).name, name): row[3] for (file, _, name), row in stats.stats.items()}
    shares = (
        f"{part} {sum(seconds[key] for key in keys) / stats.total_tt:.0%}"
        for part, keys in PARTS.items()
    )
    print(f"{recipe.name}: {1000 * stats.total_tt / STEPS:.0f} ms a step: {', '.join(shares)}")


def main():
    directory, *names = sys.argv[1:]
    source = open_source(Path(directory))
    dataset = source.load_split(source.training_splits[0])
    for name in names:
        profile_recipe(find_recipe(name), replace(dataset, samples=dataset.samples[::10]))


if __name__ == "__main__":
    main()
