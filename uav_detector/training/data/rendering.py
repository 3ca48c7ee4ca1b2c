"""Rendering sampled crops: with OpenCV, or a whole batch at once on a GPU.

`prepare_request` runs in a loader worker, and `render_batch` in the training process.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uav_detector.core.arrays import Array
from uav_detector.core.machine import count_usable_cores
from uav_detector.training.data.compositing import apply_pastes
from uav_detector.training.data.crops import Crop, Window
from uav_detector.training.data.frame_store import FrameStore
from uav_detector.training.data.synthetic_backgrounds import draw_background
from uav_detector.training.recipes import Recipe

RenderRequest = dict[
    str, Any
]  # arrays; or a tensor, which passes between processes in shared memory
_PADDING = 114
_ANTIALIAS_SCALE = 0.6  # below this scale, sampling needs antialiasing
_OBJECT_MARGIN = (-4, -4, 4, 4)  # a synthetic background does not cover an object or this margin
_ATLAS_TILES, _TILE_SIZE = 32, 256
_LINEAR, _CUBIC, _SUPERSAMPLED = range(3)


class CropRenderer(Protocol):
    def prepare_request(self, crops: Sequence[Crop], size: int) -> RenderRequest: ...

    def render_batch(self, request: RenderRequest) -> Tensor:
        """Return uint8 (batch, size, size, channels) on the training device."""


def create_renderer(
    frames: FrameStore, recipe: Recipe, device: torch.device, seed: int
) -> CropRenderer:
    required_bytes = len(frames.labels) * frames.extents.max(0).prod() * frames.channels
    has_composites = any(part.entry.composite for part in frames.mix.parts)
    if (
        device.type == "cuda"
        and not has_composites
        and required_bytes < torch.cuda.mem_get_info(device)[0] / 3
    ):
        return BatchRenderer(
            frames, device, seed, _ATLAS_TILES if recipe.synthetic_background else 1
        )
    return OpenCvRenderer(frames, device)


class OpenCvRenderer:
    def __init__(self, frames: FrameStore, device: torch.device) -> None:
        self._frames, self._device = frames, device

    def prepare_request(self, crops: Sequence[Crop], size: int) -> RenderRequest:
        pixels = np.empty((len(crops), size, size, self._frames.channels), np.uint8)
        for crop, canvas in zip(crops, pixels, strict=True):
            for window in crop.windows:
                x1, y1, x2, y2 = window.region
                canvas[y1:y2, x1:x2] = self._warp_window(window).reshape(y2 - y1, x2 - x1, -1)
            if crop.background_seed is not None:
                transmittance, colour = draw_background(
                    size, np.random.default_rng(crop.background_seed)
                )
                for x1, y1, x2, y2 in _get_protected_boxes(crop):
                    transmittance[y1:y2, x1:x2], colour[y1:y2, x1:x2] = 1, 0
                canvas[:] = (canvas * transmittance[..., None] + colour[..., None]).clip(0, 255)
            apply_pastes(canvas, crop.pastes)
        return {"pixels": torch.from_numpy(pixels)}

    def render_batch(self, request: RenderRequest) -> Tensor:
        pixels: Tensor = request["pixels"]
        return pixels.to(self._device, non_blocking=True)

    def _warp_window(self, window: Window) -> Array:
        frame = self._frames.get_pixels(window.frame)
        x1, y1, x2, y2 = window.region
        origin = np.zeros(2)
        if window.scale < _ANTIALIAS_SCALE:
            inverse_matrix = cv2.invertAffineTransform(window.matrix)
            corners = np.array([(x, y, 1) for x in (x1, x2) for y in (y1, y2)]) @ inverse_matrix.T
            origin = (corners.min(0) - 8).clip(0).astype(int)
            (left, top), (right, bottom) = origin, corners.max(0).astype(int) + 8
            frame = cv2.GaussianBlur(frame[top:bottom, left:right], (0, 0), 0.35 / window.scale)
        # Box coordinates refer to pixel corners, and those of warpAffine to pixel centres.
        shift = window.matrix @ (*(origin + 0.5), 1) - 0.5 - (x1, y1)
        return cv2.warpAffine(
            frame,
            np.column_stack([window.matrix[:, :2], shift]),
            (x2 - x1, y2 - y1),
            flags=cv2.INTER_CUBIC if window.cubic else cv2.INTER_LINEAR,
            borderValue=(_PADDING,) * 3,
        )


class BatchRenderer:
    """Keeps every frame on the device. Synthetic backgrounds are slow to render, so they are cut
    from a prerendered atlas."""

    def __init__(self, frames: FrameStore, device: torch.device, seed: int, tiles: int) -> None:
        self._device, self._extent = device, frames.extents.max(0)
        shape = (len(frames.labels), *self._extent[::-1], frames.channels)
        self._frames = torch.full(shape, _PADDING, dtype=torch.uint8, device=device)
        for index, (width, height) in enumerate(frames.extents):
            self._frames[index, :height, :width] = torch.tensor(frames.get_pixels(index))
        generators = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(tiles**2))
        with ThreadPoolExecutor(count_usable_cores()) as pool:
            backgrounds = np.stack(
                list(pool.map(lambda rng: draw_background(_TILE_SIZE, rng), generators))
            )
        atlas = (
            self._to_device(backgrounds)
            .view(tiles, tiles, 2, _TILE_SIZE, _TILE_SIZE)
            .permute(2, 0, 3, 1, 4)
        )
        self._atlas = atlas.reshape(2, tiles * _TILE_SIZE, tiles * _TILE_SIZE)

    def prepare_request(self, crops: Sequence[Crop], size: int) -> RenderRequest:
        windows = [window for crop in crops for window in crop.windows]
        matrices = np.array([[*window.matrix, (0, 0, 1)] for window in windows])
        # grid_sample uses coordinates normalised to [-1, 1].
        to_unit = np.column_stack([np.diag(2 / self._extent), (-1, -1)])
        synthetic_crops = [crop for crop in crops if crop.background_seed is not None]
        protected_boxes = [_get_protected_boxes(crop) for crop in synthetic_crops]
        return {
            "shape": np.array([len(crops), size]),
            "frames": np.array([window.frame for window in windows]),
            "image_indices": np.repeat(
                np.arange(len(crops)), [len(crop.windows) for crop in crops]
            ),
            "inverse_matrices": (to_unit @ np.linalg.inv(matrices)).astype(np.float32),
            "regions": np.array([window.region for window in windows]),
            "sampling": np.array(
                [_SUPERSAMPLED if w.scale < _ANTIALIAS_SCALE else int(w.cubic) for w in windows]
            ),
            "synthetic_indices": np.flatnonzero(
                [crop.background_seed is not None for crop in crops]
            ),
            "seeds": np.array([crop.background_seed for crop in synthetic_crops], np.int64),
            "protected_boxes": np.concatenate([np.empty((0, 4), np.int64), *protected_boxes]),
            "protected_indices": np.repeat(
                np.arange(len(protected_boxes)), list(map(len, protected_boxes))
            ),
        }

    def render_batch(self, request: RenderRequest) -> Tensor:
        count, size = request["shape"].tolist()
        canvas = torch.zeros((count, self._frames.shape[3], size, size), device=self._device)
        for sampling in np.unique(request["sampling"]):
            frames, image_indices, inverse_matrix, regions = (
                self._to_device(request[key][request["sampling"] == sampling])
                for key in ("frames", "image_indices", "inverse_matrices", "regions")
            )
            pixels = self._sample_frames(frames, inverse_matrix, size, sampling)
            canvas.index_add_(0, image_indices, pixels * _rasterise_boxes(regions, size)[:, None])
        canvas += _PADDING
        if len(request["synthetic_indices"]):
            rows = self._to_device(request["synthetic_indices"])
            canvas[rows] = self._add_background(canvas[rows], request)
        return canvas.round_().clamp_(0, 255).byte().permute(0, 2, 3, 1)

    def _sample_frames(
        self, frames: Tensor, inverse_matrix: Tensor, size: int, sampling: int
    ) -> Tensor:
        """Return the sampled pixels minus `_PADDING`, because grid_sample pads with zero."""
        samples = 2 if sampling == _SUPERSAMPLED else 1
        coordinates = (torch.arange(size * samples, device=self._device) + 0.5) / samples
        x_axis, y_axis, origin = inverse_matrix[:, None, None].unbind(-1)
        grid = x_axis * coordinates[:, None] + (y_axis * coordinates[:, None, None] + origin)
        source = self._frames[frames].permute(0, 3, 1, 2) - float(_PADDING)
        mode = "bicubic" if sampling == _CUBIC else "bilinear"
        pixels = functional.grid_sample(source, grid, mode, align_corners=False)
        return functional.avg_pool2d(pixels, samples)

    def _add_background(self, crops: Tensor, request: RenderRequest) -> Tensor:
        size, side = crops.shape[-1], self._atlas.shape[-1]
        # Each seed encodes an atlas offset and a direction for each axis.
        random_bits = self._to_device(np.stack([request["seeds"], request["seeds"] >> 31]))[
            ..., None
        ]
        steps = torch.arange(size, device=self._device)
        x, y = (random_bits // 2 + (random_bits % 2 * 2 - 1) * steps) % side
        transmittance, colour = self._atlas[:, y[:, :, None], x[:, None, :]]
        protected_boxes = _rasterise_boxes(
            self._to_device(request["protected_boxes"]), size
        ).float()
        is_protected = torch.zeros_like(colour).index_add_(
            0, self._to_device(request["protected_indices"]), protected_boxes
        )
        return torch.where(
            is_protected[:, None] > 0, crops, crops * transmittance[:, None] + colour[:, None]
        )

    def _to_device(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device, non_blocking=True)


def _get_protected_boxes(crop: Crop) -> Array:
    return np.asarray((crop.labels.boxes + _OBJECT_MARGIN).clip(0), np.int64)


def _rasterise_boxes(boxes: Tensor, size: int) -> Tensor:
    """(N, 4) -> (N, size, size)."""
    coordinates = torch.arange(size, device=boxes.device)
    x1, y1, x2, y2 = boxes[:, :, None].unbind(1)
    return ((coordinates >= y1) & (coordinates < y2))[:, :, None] & (
        (coordinates >= x1) & (coordinates < x2)
    )[:, None]
