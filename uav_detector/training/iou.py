"""IoU and its penalised forms, between paired rows of (..., 4) boxes."""

import math

import torch
from torch import Tensor

_EPSILON = 1e-7


def compute_iou(predicted: Tensor, target: Tensor) -> Tensor:
    corner = torch.maximum(predicted[..., :2], target[..., :2])
    intersection = _compute_areas(
        (torch.minimum(predicted[..., 2:], target[..., 2:]) - corner).clamp(min=0)
    )
    return intersection / (
        _compute_areas(_compute_sizes(predicted))
        + _compute_areas(_compute_sizes(target))
        - intersection
        + _EPSILON
    )


def compute_ciou_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Complete IoU: Eq. 7 to 9 of the L-YOLO paper."""
    overlap = compute_iou(predicted, target)
    aspect = (
        4
        / math.pi**2
        * (_compute_aspect_angles(target) - _compute_aspect_angles(predicted)).square()
    )
    weight = (aspect / (1 - overlap + aspect + _EPSILON)).detach()
    return 1 - overlap + _compute_centre_penalty(predicted, target) + weight * aspect


def compute_eiou_loss(predicted: Tensor, target: Tensor, focal: bool = False) -> Tensor:
    """Efficient IoU: Eq. 13 of the L-YOLO paper. The focal form weights it by the root of IoU."""
    overlap = compute_iou(predicted, target)
    side_penalties = (_compute_sizes(predicted) - _compute_sizes(target)).square() / (
        _compute_enclosing_sizes(predicted, target).square() + _EPSILON
    )
    loss = 1 - overlap + _compute_centre_penalty(predicted, target) + side_penalties.sum(-1)
    return loss * overlap.detach().sqrt() if focal else loss


def _compute_sizes(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def _compute_areas(sizes: Tensor) -> Tensor:
    # The backward pass of `prod` checks for zeros, which synchronises the GPU.
    return sizes[..., 0] * sizes[..., 1]


def _compute_aspect_angles(boxes: Tensor) -> Tensor:
    width, height = _compute_sizes(boxes).unbind(-1)
    return torch.atan(width / (height + _EPSILON))


def _compute_enclosing_sizes(first: Tensor, second: Tensor) -> Tensor:
    """Width and height of the smallest box around both."""
    corner = torch.minimum(first[..., :2], second[..., :2])
    return torch.maximum(first[..., 2:], second[..., 2:]) - corner


def _compute_centre_penalty(first: Tensor, second: Tensor) -> Tensor:
    offset = (first[..., :2] + first[..., 2:] - second[..., :2] - second[..., 2:]) / 2
    return offset.square().sum(-1) / (
        _compute_enclosing_sizes(first, second).square().sum(-1) + _EPSILON
    )
