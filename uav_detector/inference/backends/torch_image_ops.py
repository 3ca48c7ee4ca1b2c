"""`ImageOps` on torch tensors, so that a frame is uploaded to a GPU only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uav_detector.core.arrays import Array
from uav_detector.core.card import STRIDE, VERIFIER_CROP_SIZE
from uav_detector.inference.image_ops import CROP_CONTRAST, CROP_NOISE, CropTransform, ImageOps


@dataclass(frozen=True)
class TorchImageOps(ImageOps):
    """Images are (H, W, C), and are within one grey level of OpenCV's."""

    device: torch.device

    def upload_image(self, image: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(np.atleast_3d(image)), device=self.device)

    def resize_image(self, image: Tensor, size: tuple[int, int]) -> Tensor:
        resized = functional.interpolate(_to_planes(image), size[::-1], mode="bilinear")
        return _round_to_uint8(resized[0].permute(1, 2, 0))

    def pad_image(self, image: Tensor) -> Tensor:
        height, width = image.shape[:2]
        if not (height % STRIDE or width % STRIDE):
            return image
        tone = _round_to_uint8(image[::8].float().mean((0, 1)))
        padded = tone.repeat(height + -height % STRIDE, width + -width % STRIDE, 1)
        padded[:height, :width] = image
        return padded

    def extract_crops(self, transforms: Sequence[CropTransform]) -> Tensor:
        groups = groupby(transforms, key=lambda transform: id(transform.source))
        crops = torch.cat([self._warp_crops(list(group)) for _, group in groups]).round()
        deviations, means = torch.std_mean(crops, (1, 2, 3), correction=0, keepdim=True)
        return _round_to_uint8((crops - means) * (CROP_CONTRAST / (deviations + CROP_NOISE)) + 128)

    def _warp_crops(self, transforms: Sequence[CropTransform]) -> Tensor:
        """Sample `transforms`, which share one source, in one kernel."""
        source, side = transforms[0].source, VERIFIER_CROP_SIZE
        # grid_sample's coordinates run from -1 to 1 between the outer edges of the source.
        matrices = 2 * np.array([transform.matrix for transform in transforms])
        matrices[..., 2] += 1
        matrices /= np.array(source.shape[1::-1])[:, None]
        matrices[..., 2] -= 1
        x_step, y_step, origin = torch.tensor(matrices, dtype=torch.float32, device=self.device)[
            :, None, None
        ].unbind(-1)
        indices = torch.arange(side, device=self.device)[:, None]
        grid = origin + x_step * indices + y_step * indices[:, None]
        crops = functional.grid_sample(
            _to_planes(source), grid.flatten(0, 1)[None], padding_mode="border", align_corners=False
        )
        return crops[0].permute(1, 2, 0).reshape(len(transforms), side, side, -1)


def _to_planes(image: Tensor) -> Tensor:
    return image.permute(2, 0, 1)[None].float()


def _round_to_uint8(values: Tensor) -> Tensor:
    return values.round().clamp(0, 255).to(torch.uint8)
