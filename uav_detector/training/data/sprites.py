"""Sprites for compositing: people extracted from real frames, and synthetic distractors."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.classes import get_person_mask
from uav_detector.datasets.public.coco_cutouts import read_cutouts
from uav_detector.imaging.texture import generate_fractal_noise
from uav_detector.training.data.frame_store import FrameStore

SPRITE_SIZE = 96  # pixels, of a synthetic sprite
_MARGIN = 3
_MAX_CUTOUTS = 4000
# In pixels, by channel count. A thermal silhouette needs fewer pixels than a colour one.
_MIN_LENGTH = {1: 17, 3: 26}


class Sprite(NamedTuple):
    """With one channel, `colour` is the difference from the background, with a peak of about 1.
    With three, it is BGR in [0, 1]."""

    alpha: Array  # (H, W)
    colour: Array  # (H, W, channels)
    shadow: Array | None = None  # (H, W)
    length_fraction: float = 1.0  # projected length divided by body length


def extract_person_sprites(frames: FrameStore) -> list[Sprite]:
    """Extract isolated people from the datasets with `cutouts` set."""
    entries = [part.entry for part in frames.mix.parts if part.entry.cutouts]
    posed_sprites = [
        _create_masked_sprite(patch, mask, frames.channels)
        for entry in entries
        if entry.layout == "coco-people"
        for patch, mask in read_cutouts(entry.path)
    ]
    return _extract_by_contrast(frames) + posed_sprites


def _create_masked_sprite(patch: Array, mask: Array, channels: int) -> Sprite:
    # The outermost pixels are mixed with the photo's background.
    alpha = (2 * cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0) - 1).clip(0, 1)
    colour = patch.astype(np.float32) / 255
    return Sprite(alpha, colour if channels == 3 else (1 + colour.mean(2, keepdims=True)) / 2)


def _extract_by_contrast(frames: FrameStore) -> list[Sprite]:
    """Extract the people who are on uniform backgrounds."""
    people, sprites = np.flatnonzero(get_person_mask(frames.mix.class_names))[:1], []
    for index, labels in enumerate(frames.labels):
        entry = frames.mix.parts[frames.parts[index]].entry
        if not entry.cutouts or entry.layout == "coco-people":
            continue
        padded_boxes = labels.boxes.round() + np.array([-1, -1, 1, 1]) * _MARGIN
        usable = np.isin(labels.class_ids, people)
        usable &= geometry.compute_sizes(labels.boxes).max(1) >= _MIN_LENGTH[frames.channels]
        usable &= (geometry.compute_intersections(padded_boxes, labels.boxes) > 0).sum(1) == 1
        usable &= (padded_boxes[:, :2] >= 0).all(1) & (
            padded_boxes[:, 2:] <= frames.extents[index]
        ).all(1)
        for x1, y1, x2, y2 in padded_boxes[usable].astype(int):
            if sprite := extract_sprite(frames.get_pixels(index)[y1:y2, x1:x2]):
                sprites.append(sprite)
    return sprites[:: len(sprites) // _MAX_CUTOUTS + 1]


def extract_sprite(patch: Array) -> Sprite | None:
    """Segment the interior of `patch` from the background in its margin. None if the contrast is
    low."""
    values, is_interior = patch.astype(np.float32), np.zeros(patch.shape[:2], bool)
    is_interior[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = True
    difference = values - np.median(values[~is_interior], axis=0)
    distance = np.abs(difference).max(2)
    noise, peak = (
        np.quantile(distance[~is_interior], 0.85) + 2,
        np.quantile(distance[is_interior], 0.9),
    )
    if peak < 4 * noise:
        return None
    alpha = (((distance - noise) / (0.35 * peak)).clip(0, 1) * is_interior).astype(np.float32)
    is_opaque = alpha > 0.5
    if (
        not 0.25 < is_opaque[is_interior].mean() < 0.8
        or is_opaque.any(1).sum() < 0.7 * is_interior.any(1).sum()
    ):
        return None
    return Sprite(
        alpha, (difference / peak).clip(-1.3, 1.3) if patch.shape[2] == 1 else values / 255
    )


def add_cast_shadow(sprite: Sprite, rng: Generator) -> Sprite:
    """Give a colour `sprite` the shadow of a body that is just above the ground."""
    margin = max(sprite.alpha.shape) // 8
    alpha = np.pad(sprite.alpha, margin)
    colour = np.pad(sprite.colour, [(margin, margin)] * 2 + [(0, 0)])
    offset = rng.integers(-margin, margin + 1, 2).tolist()
    return Sprite(alpha, colour, np.roll(alpha, offset, (0, 1)))


def draw_distractor(channels: int, rng: Generator) -> Sprite:
    """Draw a rock, bush, branch or crate. Distractors are composited like people, so that
    compositing artefacts do not predict the class."""
    shape_selector, centre = rng.random(), SPRITE_SIZE / 2
    alpha = np.zeros((SPRITE_SIZE, SPRITE_SIZE), np.uint8)
    noise = generate_fractal_noise(
        alpha.shape, rng, int(rng.integers(8, 40)), rng.uniform(0.4, 0.9)
    )
    if shape_selector < 0.3:
        angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(6, 12)))
        radii = rng.uniform(24, 36, (len(angles), 1)) * (1, rng.uniform(0.45, 1))
        corners = centre + radii * np.column_stack([np.cos(angles), np.sin(angles)])
        cv2.fillPoly(alpha, [corners.astype(np.int32)], (1,))
    elif shape_selector < 0.6:
        y, x = (np.indices(alpha.shape) - centre) / 28
        alpha[np.hypot(x, y * rng.uniform(1, 2)) < 1 + noise.T * rng.uniform(0.05, 0.45)] = 1
    elif shape_selector < 0.78:
        branch_ends = [np.array([10, centre])]
        for _ in range(rng.integers(2, 9)):
            start = branch_ends[rng.integers(max(len(branch_ends) - 2, 0), len(branch_ends))]
            branch_ends.append(start + rng.normal((22, 0), (6, 13)))
            ends = (tuple(point.astype(int).tolist()) for point in (start, branch_ends[-1]))
            cv2.line(alpha, next(ends), next(ends), (1,), int(rng.integers(2, 6)))
    else:
        half_height = int(rng.integers(3, 34))
        alpha[SPRITE_SIZE // 2 - half_height : SPRITE_SIZE // 2 + half_height, 12:-12] = 1
        if rng.random() < 0.5:  # panes or slats
            noise[:, :: rng.integers(12, 40)] = noise[
                SPRITE_SIZE // 2 - 1 : SPRITE_SIZE // 2 + 2
            ] = -8
    alpha[SPRITE_SIZE // 2, SPRITE_SIZE // 2] = 1
    shading = (1 + noise * rng.uniform(0.03, 0.3))[..., None]
    if channels == 1:
        return Sprite(alpha.astype(np.float32), (0.8 * shading).astype(np.float32))
    tint = rng.normal(1, 0.07 if rng.random() < 0.85 else 0.35, 3)
    facet = 1 - (rng.normal() < noise.T)[..., None] * rng.uniform(0, 0.5)
    colour = (rng.uniform(0.15, 0.9) * tint * shading * facet).clip(0, 1)
    shadow = np.roll(alpha, rng.integers(-11, 12, 2).tolist(), (0, 1)).astype(np.float32)
    return Sprite(alpha.astype(np.float32), colour.astype(np.float32), shadow)


def draw_shrub_cluster(rng: Generator) -> Sprite:
    """Draw an irregular row of small bushes or shadows, blurred as by a thermal camera."""
    alpha, count = np.zeros((SPRITE_SIZE, SPRITE_SIZE), np.float32), rng.integers(2, 7)
    headings = np.cumsum(rng.normal(0, 0.8, count))
    centres = np.cumsum(rng.uniform(8, 16) * np.array([np.cos(headings), np.sin(headings)]).T, 0)
    for centre in (centres - centres.mean(0) + SPRITE_SIZE / 2).astype(int).tolist():
        cv2.circle(alpha, centre, int(rng.integers(5, 12)), (1,), -1)
    shading = 0.8 + rng.uniform(0, 0.2) * generate_fractal_noise(alpha.shape, rng, 32, 0.6)
    blurred = cv2.GaussianBlur(alpha, (0, 0), rng.uniform(0.5, 3))
    return Sprite(blurred, shading[..., None].astype(np.float32))
