"""Photometric augmentation of a whole batch on the training device: tone, blur and noise."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uav_detector.core.arrays import Array
from uav_detector.training.recipes import Recipe


def apply_photometric_augmentation(
    pixels: Tensor, recipe: Recipe, augmentation: Array, seed: int
) -> Tensor:
    """Convert uint8 (batch, height, width, channels) to augmented float (batch, channels, height,
    width).

    `augmentation` scales each image's probability of the strong augmentations.
    """
    images = pixels.permute(0, 3, 1, 2).contiguous().float().div_(255)
    count, channels, height, width = images.shape
    generator = torch.Generator(images.device).manual_seed(seed)
    # Sampled on the host, so that selecting images needs no GPU synchronisation.
    random_values = np.random.default_rng(seed).random(count)
    strong_indices = np.flatnonzero(random_values < recipe.other_camera * augmentation)
    rows = torch.from_numpy(strong_indices).to(images.device, non_blocking=True)
    is_strong = images.new_zeros((count, 1, 1, 1)).index_fill_(0, rows, 1)

    def sample_uniform(low: float, high: float, depth: int = 1) -> Tensor:
        values = torch.rand((count, depth, 1, 1), generator=generator, device=images.device)
        return low + (high - low) * values

    def sample_bernoulli(probability: float | Tensor) -> Tensor:
        return (sample_uniform(0, 1) < probability).float()

    def sample_noise(*shape: int) -> Tensor:
        return torch.randn((len(rows), 1, *shape), generator=generator, device=images.device)

    # Raw frames are blurrier than a camera's processed video. A negative weight sharpens.
    subset = images[rows]
    subset.lerp_(
        _apply_box_blur(_apply_box_blur(subset)),
        (sample_bernoulli(0.6) * sample_uniform(-0.5, 1.0))[rows],
    )

    # Automatic gain control stretches a low-contrast scene to the full range.
    low, high = subset.amin((1, 2, 3), keepdim=True), subset.amax((1, 2, 3), keepdim=True)
    stretched = (subset - low) / (high - low).clamp(min=0.15)
    images[rows] = subset.lerp_(stretched, sample_bernoulli(0.4)[rows]).clamp_(0, 1)

    if recipe.high_contrast:
        # Local equalisation of a sunlit scene saturates foliage as much as a person.
        local_mean = functional.interpolate(
            functional.avg_pool2d(images, 16), (height, width), mode="bilinear"
        )
        selected = sample_bernoulli(recipe.high_contrast)
        images.add_((images - local_mean) * selected * sample_uniform(0, 1.5))
        images.lerp_(images.mean((1, 2, 3), keepdim=True), -selected * sample_uniform(0, 1)).clamp_(
            0, 1
        )

    inverted = torch.from_numpy(recipe.inverted * augmentation).to(images, non_blocking=True)
    images.sub_(sample_bernoulli(inverted.view(-1, 1, 1, 1))).abs_()
    gamma = (sample_uniform(-1, 1) * (0.15 + 0.5 * is_strong)).exp()
    images.clamp_(min=1e-4).log_().mul_(gamma).exp_()  # several times as fast as pow
    mean = images.mean((1, 2, 3), keepdim=True)
    gain = (sample_uniform(-0.2, 0.2) + is_strong * sample_uniform(-0.7, 0.2)).exp()
    images.mul_(gain).add_(mean * (1 - gain) + sample_uniform(-1, 1) * (0.07 + 0.13 * is_strong))

    if channels == 1:  # with automatic gain, one hot object darkens the rest of the image
        images.mul_(1 - is_strong * sample_bernoulli(0.15) * sample_uniform(0.2, 0.65))
    else:
        images.lerp_(
            images.mean(1, keepdim=True),
            1 - sample_uniform(0.5, 1.4) * (1 - sample_bernoulli(0.03)),
        )
        images.mul_(sample_uniform(0.93, 1.07, depth=3) * sample_uniform(-0.35, 0.15).exp())

    if recipe.shade:
        # Smooth noise above a threshold is a sunfleck, or the sunlit ground beside the trees.
        coarse, fine = (
            functional.interpolate(
                torch.randn(
                    (count, 1, height // cell, width // cell),
                    generator=generator,
                    device=images.device,
                ),
                (height, width),
                mode="bilinear",
            )
            for cell in (32, 6)
        )
        is_lit = (4 * (coarse + fine * sample_uniform(0, 1) - sample_uniform(0, 2))).sigmoid_()
        depth = sample_bernoulli(recipe.shade) * sample_uniform(0.45, 0.85)
        images.clamp_(0, 1).mul_(1 - depth * (1 - is_lit))

    # Microbolometers add column stripes to their pixel noise.
    sensor_noise = (
        sample_noise(height, width) + sample_noise(1, width) * sample_uniform(0, 0.5)[rows]
    )
    images[rows] += sensor_noise * sample_uniform(0, 0.18).square()[rows]
    return images.clamp_(0, 1).contiguous(memory_format=torch.channels_last)


def _apply_box_blur(images: Tensor) -> Tensor:
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9
