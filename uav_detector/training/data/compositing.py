"""Compositing people into crops, with random rotation and occlusion."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array, Floats
from uav_detector.imaging.texture import generate_fractal_noise
from uav_detector.training.data.figures import draw_figure
from uav_detector.training.data.sprites import (
    Sprite,
    add_cast_shadow,
    draw_distractor,
    draw_shrub_cluster,
)
from uav_detector.training.recipes import Recipe

_OCCLUSION_PROBABILITY, _COOL_PROBABILITY = 0.2, 0.3
_MIN_COOL_LENGTH, _MIN_VISIBLE_LIMB_LENGTH = 16, 32
_SPRITE_CACHE_SIZE = 24
_MIN_CONTRAST = {1: 15.0, 3: 32.0}  # in grey levels, by channel count
# An enlarged thermal cutout has no detail, and would make any blob a positive.
_MAX_ENLARGEMENT = {1: 1.1, 3: 2.0}
# Annotators draw boxes slightly larger than the visible object.
_BOX_MARGIN = np.array([-1, -1, 1, 1])


class Paste(NamedTuple):
    sprite: Sprite  # at the crop's scale
    left: int
    top: int
    contrast: float  # one channel: contrast with the background; three: shadow opacity


class PosedSprite(NamedTuple):
    """A transformed sprite of a person or a distractor, before it has a position."""

    sprite: Sprite
    box: Array
    length: float
    is_person: bool
    cool_probability: float


def sample_pastes(
    size: int,
    occupied_boxes: Floats,
    cutouts: Sequence[Sprite],
    recipe: Recipe,
    rng: Generator,
    sprite_cache: list[PosedSprite] | None = None,
) -> tuple[list[Paste], Floats]:
    """Sample people and distractors that avoid `occupied_boxes`. Returns the pastes and the
    people's boxes.

    Rendering sprites dominates the loader's time, so the crops of a batch share `sprite_cache`.
    """
    pastes, people, sprite_cache = [], [], [] if sprite_cache is None else sprite_cache
    for _ in range(rng.poisson(3.5 * (size / 192) ** 2)):
        if is_new := len(sprite_cache) < _SPRITE_CACHE_SIZE:
            sprite_cache.append(_create_posed_sprite(cutouts, recipe, rng))
        sprite, box, length, is_person, cool_probability = sprite_cache[
            -1 if is_new else rng.integers(_SPRITE_CACHE_SIZE)
        ]
        height, width = sprite.alpha.shape
        if max(height, width) > size:
            continue
        left, top = rng.integers((size - width + 1, size - height + 1)).tolist()
        box = geometry.clip_boxes(box + np.array([left, top] * 2) + _BOX_MARGIN, size, size)
        if (geometry.compute_containment(box, occupied_boxes) > 0.2).any():
            continue
        occupied_boxes = np.concatenate([occupied_boxes, box])
        contrast = _sample_contrast(recipe.channels, length, rng.random() < cool_probability, rng)
        pastes.append(Paste(sprite, left, top, contrast))
        people += [box] * is_person
    return pastes, geometry.as_boxes(people)


def _create_posed_sprite(cutouts: Sequence[Sprite], recipe: Recipe, rng: Generator) -> PosedSprite:
    is_person, has_shrubs = rng.random() < 0.62, recipe.scraps > 0 and recipe.channels == 1
    length, angle = float(np.exp(rng.uniform(*np.log(recipe.pasted_length)))), rng.uniform(0, 360)
    is_shrub = has_shrubs and not is_person and rng.random() < recipe.scraps
    may_be_cool = not (is_person and has_shrubs)
    if is_shrub:
        sprite, length = draw_shrub_cluster(rng), rng.uniform(14, 40)
    elif not is_person:
        sprite = draw_distractor(recipe.channels, rng)
        # A warm blob of about 12 pixels resembles a person from above, so distractors avoid that
        # size.
        length = rng.uniform(2, 5) if length < 15 and recipe.channels == 1 else length
    elif cutouts and rng.random() >= recipe.drawn_people:
        sprite = cutouts[int(rng.integers(len(cutouts)))]
        length = min(length, _MAX_ENLARGEMENT[recipe.channels] * max(sprite.alpha.shape))
        angle = angle if rng.random() < 0.65 else 0
        sprite = add_cast_shadow(sprite, rng) if recipe.channels == 3 else sprite
    else:
        sprite, angle = draw_figure(recipe.channels, rng), 0
        length = max(length * sprite.length_fraction**0.5, recipe.pasted_length[0])
        may_be_cool |= length > _MIN_VISIBLE_LIMB_LENGTH
    may_be_cool &= recipe.channels == 1 and length > _MIN_COOL_LENGTH
    cool_probability = 1 if is_shrub else _COOL_PROBABILITY * may_be_cool
    return PosedSprite(
        *_transform_sprite(sprite, length, angle, rng), length, is_person, cool_probability
    )


def apply_pastes(crop: Array, pastes: Sequence[Paste]) -> None:
    """Composite `pastes` in place into `crop`, which is uint8 (size, size, channels)."""
    for (alpha, colour, shadow, _), left, top, contrast in pastes:
        patch = crop[top : top + alpha.shape[0], left : left + alpha.shape[1]]
        background, alpha = patch.astype(np.float32), alpha[..., None]
        background_level = float((background * alpha).mean() / alpha.mean())
        if crop.shape[2] == 1:
            # Reverse the contrast if the background is too close to saturation.
            contrast = contrast if 0 < background_level + 0.5 * contrast < 250 else -0.6 * contrast
            foreground = background_level * alpha + contrast * colour
        else:
            # match the background brightness
            foreground = colour * np.clip(140 + background_level, 160, 280)
            if shadow is not None:
                background *= 1 - contrast * shadow[..., None]
        difference = foreground - background * alpha
        # Enforce a minimum contrast, because an invisible labelled object is label noise.
        noise_factor = np.interp(alpha.sum(), (40, 300), (1.9, 0.9))
        mean_contrast = np.abs(difference).max(2).sum() / alpha.sum()
        difference *= np.clip(
            max(_MIN_CONTRAST[crop.shape[2]], noise_factor * background.std((0, 1)).max())
            / (mean_contrast + 1),
            1,
            3,
        )
        patch[:] = (background + difference).clip(0, 255)


def _sample_contrast(channels: int, length: float, is_cool: bool, rng: Generator) -> float:
    if channels == 3:
        return float(rng.uniform(0.25, 0.75) * (rng.random() < 0.55))
    # larger objects are visible at lower contrast
    min_contrast = np.interp(length, (10, 40), (50, 22))
    if is_cool:  # cooler than sunlit ground
        return -float(np.exp(rng.uniform(np.log(min_contrast), np.log(80))))
    return float(np.exp(rng.uniform(np.log(min_contrast), np.log(150))))


def _compute_convex_hull(mask: Array) -> Array:
    """The (N, 2) vertices of the convex hull of `mask`."""
    return cv2.convexHull(cv2.findNonZero(mask.view(np.uint8))).reshape(-1, 2)


def _transform_sprite(
    sprite: Sprite, length: float, degrees: float, rng: Generator
) -> tuple[Sprite, Array]:
    """Rotate, scale and blur `sprite`. Returns it with premultiplied alpha, and its box."""
    shadows = [] if sprite.shadow is None else [sprite.shadow]
    layers = [sprite.alpha, sprite.colour * sprite.alpha[..., None], *shadows]
    points = _compute_convex_hull(sprite.alpha > 0.5)
    matrix = cv2.getRotationMatrix2D((0, 0), degrees, 1)
    matrix[:, 0] *= rng.choice([-1, 1])
    scale = length / (np.ptp(points @ matrix[:, :2].T, axis=0).max() + 1)
    matrix *= scale
    body = points @ matrix[:, :2].T
    outline = _compute_convex_hull(sprite.alpha + sum(shadows) > 0) @ matrix[:, :2].T
    matrix[:, 2] = 3 - outline.min(0)
    extent = np.ceil(np.ptp(outline, axis=0) + 7).astype(int).tolist()
    blur_sigma = rng.uniform(0.3, 0.8 + length / 80 * (sprite.colour.shape[2] == 1))

    def warp_layer(layer: Array) -> Array:
        if scale < 0.7:
            layer = cv2.GaussianBlur(layer, (0, 0), 0.4 / scale)
        return cv2.GaussianBlur(cv2.warpAffine(layer, matrix, extent), (0, 0), blur_sigma)

    alpha, colour, *shadows = map(warp_layer, layers)
    colour = colour.reshape(*alpha.shape, -1)
    if length > 16 and rng.random() < _OCCLUSION_PROBABILITY:
        occlusion_noise = generate_fractal_noise(
            alpha.shape, rng, max(int(length * rng.uniform(0.1, 0.5)), 2)
        )
        visibility = (2 * (occlusion_noise + rng.uniform(0.7, 1.4))).clip(0, 1)
        alpha, colour = alpha * visibility, colour * visibility[..., None]
    box = np.r_[body.min(0) - scale / 2, body.max(0) + scale / 2] + np.tile(matrix[:, 2] + 0.5, 2)
    return Sprite(alpha + 1e-6, colour, shadows[0] if shadows else None), box
