"""Synthetic scenery that HIT-UAV lacks, for use as hard negatives."""

from itertools import pairwise

import cv2
import numpy as np
from numpy.random import Generator

from uav_detector.core.arrays import Array
from uav_detector.imaging.texture import generate_fractal_noise


def draw_background(size: int, rng: Generator) -> Array:
    """Draw one or two scenery layers as float32 (2, size, size): the transmittance, and the
    premultiplied intensity."""
    transmittance, composite = np.ones((size, size), np.float32), np.zeros((size, size), np.float32)
    for index in rng.permutation(len(_LAYER_GENERATORS))[: rng.integers(1, 3)]:
        alpha, intensity = _LAYER_GENERATORS[index](size, size, rng)
        blur_sigma = rng.uniform(0.4, 1.3)
        alpha, colour = (
            cv2.GaussianBlur(layer.astype(np.float32), (0, 0), blur_sigma)
            for layer in (alpha, alpha * intensity)
        )
        transmittance, composite = transmittance * (1 - alpha), composite * (1 - alpha) + colour
    return np.stack([transmittance, composite])


def _draw_foliage(height: int, width: int, rng: Generator) -> tuple[Array, Array]:
    """Tree crowns, rocks or clouds: noise patches, with bright gaps of warm ground."""
    patches = generate_fractal_noise((height, width), rng, coarsest=int(rng.integers(12, 64)))
    leaves = generate_fractal_noise(
        (height, width), rng, int(rng.integers(4, 24)), rng.uniform(0.5, 1.0)
    )
    if rng.random() < 0.5:
        leaves = np.exp(leaves * rng.uniform(0.3, 0.8)) - 1
    intensity = rng.uniform(20, 200) + leaves * rng.uniform(8, 40) * rng.choice([1, 1, -1])
    return patches > rng.uniform(-1.5, 0.6), intensity


def _draw_scrub(height: int, width: int, rng: Generator) -> tuple[Array, Array]:
    """Isolated bushes and shadows on open ground: cool, low-contrast and person-sized."""
    patches = generate_fractal_noise(
        (height, width), rng, int(rng.integers(12, 48)), rng.uniform(0.4, 0.8)
    )
    leaves = generate_fractal_noise((height, width), rng, int(rng.integers(4, 24)), 0.7)
    depth = (rng.uniform(0.15, 0.5) * (1 + 0.25 * leaves)).clip(0, 1)
    return (patches > rng.uniform(0.9, 1.9)) * depth, np.zeros_like(depth)


def _draw_lattice(height: int, width: int, rng: Generator) -> tuple[Array, Array]:
    """A pylon or a crane, with its wires and a string of insulators."""
    alpha = np.zeros((height, width), np.uint8)

    def draw_line(start: Array, end: Array, thickness: int) -> None:
        cv2.line(
            alpha,
            start.astype(int).tolist(),
            end.astype(int).tolist(),
            (255,),
            thickness,
            cv2.LINE_AA,
        )

    def sample_point() -> Array:
        return np.asarray(rng.random(2) * (width, height))

    def sample_direction() -> Array:
        angle = rng.normal(np.pi / 2, 0.2) if rng.random() < 0.5 else rng.uniform(0, np.pi)
        return np.array([np.cos(angle), np.sin(angle)])

    for _ in range(rng.integers(1, 3)):
        axis, midpoint, bay = sample_direction(), sample_point(), rng.uniform(8, 60)
        normal = np.array([-axis[1], axis[0]]) * bay * rng.uniform(0.3, 0.7)
        thickness, taper = int(rng.integers(1, 2 + int(bay) // 9)), rng.uniform(0, 0.1)
        for shift in (0, *(rng.normal(0, bay / 4, (rng.integers(2), 2)))):
            rungs = [
                [
                    midpoint + shift + axis * bay * i + side * normal * (1 + taper * i)
                    for side in (-1, 1)
                ]
                for i in range(-8, 9)
            ]
            for (a, b), (c, d) in pairwise(rungs):
                for start, end in ((a, c), (b, d), (a, d), (b, c), (a, b))[: rng.integers(3, 6)]:
                    draw_line(start, end, thickness)
    wire = sample_direction()[::-1] * 2 * width
    for _ in range(rng.integers(5)):
        wire_point = sample_point()
        draw_line(wire_point - wire, wire_point + wire, int(rng.integers(1, 3)))
    if rng.random() < 0.5:
        axis, start, pitch = sample_direction(), sample_point(), rng.uniform(5, 22)
        disc = np.array([-axis[1], axis[0]]) * pitch * rng.uniform(0.5, 1.5)
        for i in range(rng.integers(5, 14)):
            centre = start + axis * pitch * i
            draw_line(centre - disc, centre + disc, int(pitch * 0.5))
    intensity = rng.choice([rng.uniform(150, 255), rng.uniform(0, 255)])
    return alpha / np.float32(255), intensity + generate_fractal_noise(
        (height, width), rng, 32
    ) * 12


def _draw_skyline(height: int, width: int, rng: Generator) -> tuple[Array, Array]:
    """Cold sky above a ridge, and towers with rows of windows."""
    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    ridge = height * rng.uniform(0.3, 1.1) + generate_fractal_noise(
        (1, width), rng, 64
    ) * rng.uniform(1, 14)
    alpha = rows < ridge
    intensity = rng.uniform(0, 90) + rows * rng.uniform(0, 0.4)
    intensity += generate_fractal_noise((height, width), rng, 48) * rng.uniform(0, 14)
    for _ in range(rng.integers(7)):
        left, top = rng.integers(width), rng.integers(height)
        tower = np.s_[top:, left : left + int(rng.uniform(2, 9) ** 2)]
        period_x, period_y = rng.uniform(3, 22, 2)
        windows = (columns[tower] % period_x < period_x * rng.uniform(0.3, 0.8)) & (
            rows[tower] % period_y < period_y * rng.uniform(0.3, 1.1)
        )
        alpha[tower] = True
        intensity[tower] = rng.uniform(100, 240) + windows * rng.normal(0, 45)
    return alpha, intensity


def _draw_panels(height: int, width: int, rng: Generator) -> tuple[Array, Array]:
    """Solar panels or roof sheets: long strips of cells, the size and shape of parked cars."""
    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    angle = rng.uniform(0, np.pi) if rng.random() < 0.6 else rng.normal(0, 0.05)
    u = columns * np.cos(angle) + rows * np.sin(angle) + rng.uniform(0, 100)
    v = rows * np.cos(angle) - columns * np.sin(angle) + rng.uniform(0, 100)
    cell, strip = rng.uniform(6, 36), rng.uniform(25, 110)
    seams = (u % cell < rng.uniform(1, 4)) | (v % (strip / rng.integers(1, 5)) < 1.5)
    intensity = rng.uniform(10, 230) + seams * rng.normal(0, 50)
    return v % strip < strip * rng.uniform(0.4, 0.9), intensity + generate_fractal_noise(
        (height, width), rng
    ) * 7


def _draw_village(height: int, width: int, rng: Generator) -> tuple[Array, Array]:
    """Ribbed roofs larger than a car, and the small hot details of distant buildings."""
    alpha, intensity = np.zeros((2, height, width), np.float32)

    def draw_rectangle(centre: Array, size: Array, degrees: float, tone: float) -> None:
        corners = cv2.boxPoints((centre.tolist(), size.tolist(), degrees)).astype(np.int32)
        cv2.fillConvexPoly(alpha, corners, (1,))
        cv2.fillConvexPoly(intensity, corners, (tone,))

    for _ in range(rng.integers(3)):
        centre, degrees, tone = (
            rng.random(2) * (width, height),
            rng.uniform(0, 180),
            rng.uniform(5, 220),
        )
        axis, depth = (
            np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]),
            rng.uniform(30, 130),
        )
        rib, contrast = rng.uniform(5, 25), rng.uniform(0, 25)
        for offset in np.arange(-1, 1, rib / rng.uniform(45, 110)) * rng.uniform(45, 110):
            draw_rectangle(
                centre + axis * offset,
                np.array([rib * 1.6, depth]),
                degrees,
                tone + rng.normal(0, contrast),
            )
    for _ in range(rng.integers(1, 4)):
        centre, spread, peak_intensity = (
            rng.random(2) * (width, height),
            rng.uniform((5, 3), (70, 25)),
            rng.uniform(150, 300),
        )
        for _ in range(rng.integers(1, 25)):
            size = (
                rng.uniform((1, 1), (5, 5)) if rng.random() < 0.5 else rng.uniform((7, 1), (26, 6))
            )
            draw_rectangle(
                rng.normal(centre, spread),
                size,
                rng.normal(0, 15),
                peak_intensity * rng.uniform(0.6, 1),
            )
    return alpha, intensity


def _draw_facade(height: int, width: int, rng: Generator) -> tuple[Array, Array]:
    """A wall with rows of framed windows, which resembles a distant car park."""
    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    bay, storey = rng.uniform(12, 45, 2)
    u = (columns + rows * rng.normal(0, 0.1)) / bay
    v = (rows + columns * rng.normal(0, 0.3) - rng.uniform(0, height)) / storey
    offset_x, offset_y = (
        np.abs(u % 1 - 0.5) / rng.uniform(0.15, 0.4),
        np.abs(v % 1 - 0.5) / rng.uniform(0.15, 0.4),
    )
    inset = np.maximum(offset_x, offset_y)
    panes = rng.normal(rng.normal(-30, 50), 15, (64, 64))[u.astype(int) % 64, v.astype(int) % 64]
    intensity = (
        rng.uniform(70, 210) + (inset < 1) * panes + (np.abs(inset - 1.1) < 0.2) * rng.normal(0, 35)
    )
    intensity += (u % 1 < 0.12) * rng.normal(0, 30) + generate_fractal_noise(
        (height, width), rng
    ) * 6
    return (v > 0) & (v < rng.integers(1, 7)), intensity


_LAYER_GENERATORS = (
    *[_draw_scrub] * 4,
    *[_draw_foliage, _draw_lattice, _draw_village] * 2,
    _draw_skyline,
    _draw_panels,
    _draw_facade,
)
