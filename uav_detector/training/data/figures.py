"""Synthetic people in the poses and views that the datasets lack: lying, sitting and nadir."""

import colorsys
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from uav_detector.core.arrays import Array
from uav_detector.training.data.sprites import SPRITE_SIZE, Sprite

_SKIN, _HAIR, _TOP, _SLEEVES, _TROUSERS, _SHINS, _SHOES, _PACK = range(1, 9)


class _Limb(NamedTuple):
    """A capsule, in metres: x is to the figure's side, y is forward, and z is up."""

    start: Array
    end: Array
    radius: float
    material: int


def draw_figure(channels: int, rng: Generator) -> Sprite:
    pose = rng.choice(["upright", "sitting", "lying"], p=[0.64, 0.1, 0.26])
    limbs = _build_limbs(pose, rng)
    joints = np.array([(limb.start, limb.end) for limb in limbs])
    if pose == "lying":
        joints = (
            joints
            @ _compute_rotation_matrix(2, rng.choice([0, np.pi, 1.3, -1.3]))
            @ _compute_rotation_matrix(0, np.pi / 2)
        )
    joints = joints @ _compute_rotation_matrix(2, rng.uniform(0, 2 * np.pi))
    joints[..., 2] -= joints[..., 2].min()
    shadow_joints = joints.copy()
    shadow_joints[..., :2] += joints[..., 2:] * rng.normal(0, 0.55, 2)
    shadow_joints[..., 2] = 0

    min_elevation = 45 if pose == "lying" else 10
    elevation = np.radians(
        rng.uniform(72, 90) if rng.random() < 0.2 else rng.uniform(min_elevation, 70)
    )
    view = np.array(
        [
            [1, 0, 0],
            [0, -np.sin(elevation), -np.cos(elevation)],
            [0, -np.cos(elevation), np.sin(elevation)],
        ]
    )
    # Away from the centre of a nadir image, perspective tilts people in any direction.
    roll = rng.uniform(-np.pi, np.pi) if elevation > 1.0 else rng.normal(0, 0.12)
    joints, shadow_joints = (
        points @ view.T @ _compute_rotation_matrix(2, roll) for points in (joints, shadow_joints)
    )
    image_points = joints[..., :2].reshape(-1, 2)
    extent_metres = np.ptp(image_points, axis=0).max() + 0.25
    scale, length_fraction = (
        SPRITE_SIZE * (0.8 if channels == 1 else 0.55) / extent_metres,
        min(extent_metres / 1.7, 1),
    )
    origin = SPRITE_SIZE / 2 - scale * (image_points.min(0) + image_points.max(0)) / 2
    order = np.argsort(joints[..., 2].mean(1))

    def rasterise_limbs(points: Array) -> Array:
        image = np.zeros((SPRITE_SIZE, SPRITE_SIZE), np.uint8)
        pixels = (origin + scale * points[..., :2]).round().astype(int).tolist()
        for i in order:
            width = max(round(2 * limbs[i].radius * scale), 1)
            cv2.line(image, pixels[i][0], pixels[i][1], (limbs[i].material,), width)
        return image

    materials = rasterise_limbs(joints)
    alpha = (materials > 0).astype(np.float32)
    texture = cv2.resize(rng.standard_normal((14, 14), np.float32), (SPRITE_SIZE, SPRITE_SIZE))
    if channels == 1:
        colour = _sample_temperatures(rng)[materials] + texture * rng.uniform(0.03, 0.3)
        return Sprite(alpha, colour[..., None].astype(np.float32), None, length_fraction)
    blurred_alpha = cv2.GaussianBlur(alpha, (0, 0), 2.0)
    strength, light_offset = rng.uniform(0, 0.7), rng.integers(-3, 4, 2).tolist()
    shading = 1 + strength * (np.roll(blurred_alpha, light_offset, (0, 1)) - 0.8)
    colour = (
        _sample_colours(rng)[materials] * (shading + texture * rng.uniform(0.03, 0.18))[..., None]
    )
    return Sprite(
        alpha,
        colour.clip(0, 1).astype(np.float32),
        (rasterise_limbs(shadow_joints) > 0).astype(np.float32),
        length_fraction,
    )


def _compute_rotation_matrix(axis: int, angle: float) -> Array:
    return np.asarray(cv2.Rodrigues(np.eye(3)[axis] * angle)[0])


def _build_limbs(pose: str, rng: Generator) -> list[_Limb]:
    def compute_limb_vector(length: float, forward_angle: float, lateral_angle: float) -> Array:
        lateral_cosine = np.cos(lateral_angle)
        direction = (
            np.sin(lateral_angle),
            lateral_cosine * np.sin(forward_angle),
            -lateral_cosine * np.cos(forward_angle),
        )
        return np.asarray(np.multiply(length, direction))

    thickness, stride = rng.uniform(0.85, 1.25), rng.uniform(-0.5, 0.5)
    lean = abs(rng.normal(0, 0.1 if pose == "upright" and rng.random() < 0.9 else 0.35))
    spine = -compute_limb_vector(1, -lean, 0)
    head, curl = 0.69 * spine, rng.uniform(0, 1.2) * (rng.random() < 0.4)
    crown = head + np.array([0, -0.025, 0.035])
    limbs = [_Limb(0.6 * spine, head, 0.08, _SKIN), _Limb(crown, crown, 0.095, _HAIR)]
    if rng.random() < 0.25:
        pack_offset = np.array([0, -0.16, 0])
        limbs.append(_Limb(0.2 * spine + pack_offset, 0.38 * spine + pack_offset, 0.14, _PACK))
    for side in (-1, 1):
        lateral_axis = np.array([side, 0, 0])
        if pose == "upright":
            thigh, bend, spread = side * stride, rng.uniform(0, 0.6), rng.uniform(0, 0.12)
            swing, lift = -side * stride * 0.8, rng.uniform(0.05, 0.3) + 1.5 * (rng.random() < 0.06)
        elif pose == "sitting":
            thigh, bend, spread = rng.uniform((1.3, 0.2, 0), (2.1, 2.2, 0.5))
            swing, lift = rng.uniform((-0.4, 0.1), (0.9, 0.4))
        else:
            thigh, bend, spread = rng.uniform((0, 0, 0), (0.3, 0.5, 0.35)) + np.array(
                [curl, curl, 0]
            )
            swing, lift = rng.uniform(0, 0.3) + curl, 0.1 + 2.4 * rng.random() ** 2.5
        hip, shoulder = 0.085 * lateral_axis, 0.46 * spine + 0.2 * lateral_axis
        knee = hip + compute_limb_vector(0.44, thigh, side * spread)
        ankle = knee + compute_limb_vector(0.42, thigh - bend, side * spread / 2)
        elbow = shoulder + compute_limb_vector(0.29, swing, side * lift)
        wrist = elbow + compute_limb_vector(
            0.25, swing + 1.6 * rng.random() ** 2, side * lift * rng.random()
        )
        limbs += [
            _Limb(
                0.1 * spine + 0.05 * lateral_axis,
                0.43 * spine + 0.08 * lateral_axis,
                0.105 * thickness,
                _TOP,
            ),
            _Limb(hip, knee, 0.078 * thickness, _TROUSERS),
            _Limb(knee, ankle, 0.056 * thickness, _SHINS),
            _Limb(ankle, ankle + compute_limb_vector(0.15, thigh - bend + 1.4, 0), 0.045, _SHOES),
            _Limb(shoulder, elbow, 0.05 * thickness, _TOP),
            _Limb(elbow, wrist, 0.04 * thickness, _SLEEVES),
            _Limb(wrist, wrist, 0.045, _SKIN),
        ]
    return limbs


def _sample_temperatures(rng: Generator) -> Array:
    """Relative temperatures by material. A coat insulates more than trousers."""
    temperatures = rng.uniform(0.45, 1.0, _PACK + 1)
    temperatures[[_SKIN, _TOP, _PACK]] = rng.uniform((0.9, 0.25, -0.1), (1.25, 1.0, 0.5))
    temperatures[_SLEEVES] = temperatures[_SKIN if rng.random() < 0.3 else _TOP]
    temperatures[_SHINS] = temperatures[_TROUSERS] * rng.uniform(0.75, 1.15)
    if rng.random() < 0.3:  # by day, clothes may be warmer or cooler than the ground
        temperatures[[_TOP, _SLEEVES]] = rng.choice([-1, 1]) * rng.uniform(0.4, 1)
        temperatures[[_TROUSERS, _SHINS]] = rng.choice([-1, 1]) * rng.uniform(0.3, 1)
        return temperatures
    uniformity = rng.random() ** 2
    return np.asarray(temperatures * (1 - uniformity) + 0.9 * uniformity)


def _sample_colours(rng: Generator) -> Array:
    def sample_cloth_colour(dark_probability: float) -> Array:
        brightness = (
            rng.uniform(0.05, 0.3) if rng.random() < dark_probability else rng.uniform(0.35, 1)
        )
        return np.array(colorsys.hsv_to_rgb(rng.random(), 0.9 * rng.random() ** 1.5, brightness))

    colours = np.array(
        [sample_cloth_colour(0.65 if i >= _TROUSERS else 0.25) for i in range(_PACK + 1)]
    )
    colours[_SKIN] = np.array([0.62, 0.72, 0.92]) * rng.uniform(0.35, 1)
    if rng.random() < 0.75:  # the rest wear a hat
        colours[_HAIR] = np.array([0.7, 0.8, 1]) * (0.06 + 0.6 * rng.random() ** 4)
    colours[_SLEEVES] = colours[_SKIN if rng.random() < 0.45 else _TOP]
    colours[_SHINS] = colours[_SKIN if rng.random() < 0.2 else _TROUSERS]
    return np.asarray(colours)
