"""A drawn thermal landscape with people and cars at known positions. Nothing in it is real."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from uav_detector.core.arrays import Array
from uav_detector.imaging.texture import generate_fractal_noise

PIXELS_PER_METRE = 16
_SPRITE_DETAIL = 4  # targets are drawn this much larger, then shrunk


@dataclass(frozen=True)
class Target:
    class_name: str
    east: float  # metres from the scene's south-west corner
    north: float


@dataclass(frozen=True, eq=False)
class Scene:
    pixels: Array  # uint8, white-hot, north up
    targets: list[Target]


def draw_scene(width: int, height: int, targets: list[Target], seed: int = 0) -> Scene:
    """Draw `width` by `height` metres of night-time ground, with a road under each vehicle.

    People stand upright in every view, so `draw_person` adds them to each frame.
    """
    rng = np.random.default_rng(seed)
    shape = (height * PIXELS_PER_METRE, width * PIXELS_PER_METRE)
    ground = 78 + 9 * generate_fractal_noise(shape, rng, coarsest=256, roughness=0.62)
    positions = [
        (round(t.east * PIXELS_PER_METRE), shape[0] - round(t.north * PIXELS_PER_METRE))
        for t in targets
    ]
    _draw_trees(ground, positions, rng)
    for row in {
        y for (_, y), t in zip(positions, targets, strict=True) if t.class_name == "vehicle"
    }:
        road = ground[max(row - 34, 0) : row + 70]
        road[:] = 128 + 3 * generate_fractal_noise(road.shape, rng, coarsest=64)
        road[[0, 1, -2, -1]] = 100
        road[len(road) - 45 : len(road) - 43, np.arange(shape[1]) % 130 < 50] = 112
    for (x, y), target in zip(positions, targets, strict=True):
        if target.class_name == "vehicle":
            _paste_sprite(ground, _create_car_sprite(rng), x, y)
    return Scene(cv2.GaussianBlur(ground, (0, 0), 0.55).clip(0, 255).astype(np.uint8), targets)


@cache
def draw_probe_frame() -> Array:
    """One 640 x 512 frame with two people and a car."""
    frame = draw_scene(40, 32, [Target("vehicle", 20, 12)]).pixels.copy()
    draw_person(frame, 128, 128, 0)
    draw_person(frame, 464, 80, 1)
    return frame


def draw_person(image: Array, x: float, y: float, seed: int) -> None:
    _paste_sprite(image, _create_person_sprite(np.random.default_rng(seed)), round(x), round(y))


def _draw_trees(ground: Array, clearings: list[tuple[int, int]], rng: Generator) -> None:
    woods = generate_fractal_noise(ground.shape, rng, coarsest=200, roughness=0.6) > 0.9
    cover = woods.astype(np.float32)
    for position in clearings:
        cv2.circle(cover, position, 45, (0,), -1)
    leaves = 52 + 7 * generate_fractal_noise(ground.shape, rng, coarsest=24, roughness=0.7)
    ground += cv2.GaussianBlur(cover, (0, 0), 1.5) * (leaves - ground)


def _create_person_sprite(rng: Generator) -> Array:
    """Standing, seen from above and to one side. Zero is transparent."""
    sprite = np.zeros((96, 96), np.float32)
    stride = int(rng.integers(4, 11))
    for side in (-1, 1):
        cv2.line(
            sprite, (48 + 5 * side, 52), (48 + stride * side, 80 + stride * side // 2), (225,), 11
        )
        cv2.line(sprite, (48 + 12 * side, 30), (48 + 16 * side, 52), (215,), 7)
    cv2.ellipse(sprite, (48, 41), (13, 18), 0, 0, 360, (float(rng.uniform(195, 235)),), -1)
    cv2.circle(sprite, (48, 18), 8, (255,), -1)
    return sprite


def _create_car_sprite(rng: Generator) -> Array:
    """Facing east or west, with a warm bonnet and a roof that mirrors the cold sky."""
    sprite = np.zeros((140, 310), np.float32)

    def draw_panel(corners: list[tuple[int, int]], shade: float, rounding: int) -> None:
        cv2.fillConvexPoly(sprite, np.array(corners), (shade,))
        cv2.polylines(sprite, [np.array(corners)], True, (shade,), rounding)

    draw_panel([(30, 32), (275, 34), (282, 70), (275, 106), (30, 108)], rng.uniform(70, 95), 44)
    draw_panel([(228, 34), (272, 40), (280, 70), (272, 100), (228, 106)], rng.uniform(170, 225), 26)
    draw_panel([(58, 32), (208, 26), (218, 70), (208, 114), (58, 108), (52, 70)], 150, 10)
    draw_panel([(88, 40), (172, 38), (176, 70), (172, 102), (88, 100)], rng.uniform(25, 50), 14)
    for side in (8, 132):
        cv2.circle(sprite, (200, side), 6, (70,), -1)
    # Heat spreads, so real panels have no crisp edges or even tones.
    mottling = 7 * generate_fractal_noise(sprite.shape, rng, coarsest=48)
    soft = (cv2.GaussianBlur(sprite, (0, 0), 5) + mottling).clip(1) * (sprite > 0)
    return np.asarray(soft if rng.random() < 0.5 else soft[:, ::-1])


def _paste_sprite(ground: Array, sprite: Array, x: int, y: int) -> None:
    size = (sprite.shape[1] // _SPRITE_DETAIL, sprite.shape[0] // _SPRITE_DETAIL)
    cover, shade = (
        cv2.resize(layer.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        for layer in (sprite > 0, sprite)
    )
    left, top = x - size[0] // 2, y - size[1] // 2
    patch = ground[max(top, 0) : max(top + size[1], 0), max(left, 0) : max(left + size[0], 0)]
    shown = np.s_[max(-top, 0) :, max(-left, 0) :]
    cover, shade = (layer[shown][: patch.shape[0], : patch.shape[1]] for layer in (cover, shade))
    patch[:] = patch * (1 - cover) + shade
