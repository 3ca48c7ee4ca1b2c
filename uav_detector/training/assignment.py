"""Label assignment: matching cells to ground-truth objects.

A CUDA graph needs static shapes, so each object has a fixed number of rows and a validity mask.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from uav_detector.training.data.batches import Targets
from uav_detector.training.iou import compute_iou

# A box smaller than the finest stride may contain no cell centre, so it is expanded to this size.
_MIN_SEARCH_SIDE = 8.0
_OUT_OF_IMAGE = 10_000.0
Level = tuple[int, tuple[float, float]]  # cell count, and the range of object lengths


class AlignedMatches(NamedTuple):
    objects: Tensor
    cells: Tensor
    kept: Tensor
    quality: Tensor  # the target class score
    ious: Tensor


class AnchorMatches(NamedTuple):
    objects: Tensor
    anchors: Tensor
    cells: Tensor
    is_valid: Tensor


def compute_point_mask(boxes: Tensor, points: Tensor) -> Tensor:
    """(N, 4) boxes and (2, M) points -> (N, M)."""
    x1, y1, x2, y2 = boxes[:, :, None].unbind(1)
    return (points[0] >= x1) & (points[0] < x2) & (points[1] >= y1) & (points[1] < y2)


def find_ignored_cells(targets: Targets, centres: Tensor, image_count: int) -> Tensor:
    """(images, cells): whether a cell's centre lies in an ignored region."""
    hits = torch.zeros(image_count, centres.shape[1], device=centres.device)
    return (
        hits.index_add_(
            0, targets.ignored_image_indices, compute_point_mask(targets.ignored, centres).float()
        )
        > 0
    )


@torch.no_grad()
def assign_task_aligned(
    boxes: Tensor,
    scores: Tensor,
    centres: Tensor,
    targets: Targets,
    top_k: int = 10,
    alpha: float = 0.5,
    beta: float = 6.0,
) -> AlignedMatches:
    """Task-aligned assignment (Feng et al. 2021), for predicted boxes (images, 4, cells) and scores
    (images, classes, cells).

    An object is assigned the `top_k` cells inside it with the highest score^alpha * IoU^beta. A
    cell assigned to two objects keeps the one with the higher IoU.
    """
    box_centres = (targets.boxes[:, :2] + targets.boxes[:, 2:]) / 2
    half_sizes = (targets.boxes[:, 2:] - targets.boxes[:, :2]).clamp(min=_MIN_SEARCH_SIDE) / 2
    inside = compute_point_mask(
        torch.cat([box_centres - half_sizes, box_centres + half_sizes], 1), centres
    )
    all_objects, all_cells = (torch.arange(n, device=boxes.device) for n in inside.shape)

    def compute_pair_ious(objects: Tensor, cells: Tensor) -> Tensor:
        return compute_iou(boxes[targets.image_indices[objects], :, cells], targets.boxes[objects])

    def compute_alignment(objects: Tensor, cells: Tensor) -> Tensor:
        score = scores[targets.image_indices[objects], targets.class_ids[objects], cells]
        return score**alpha * compute_pair_ious(objects, cells) ** beta

    if inside.is_cpu:
        pairs = inside.nonzero(as_tuple=True)
        table = scores.new_zeros(inside.shape).index_put_(pairs, compute_alignment(*pairs))
    else:  # a CUDA graph cannot use `nonzero`, so all pairs are scored
        table = compute_alignment(all_objects[:, None], all_cells)
    alignment, top_cells = torch.where(inside, table, -1).topk(min(top_k, inside.shape[1]), dim=1)

    objects, cells = all_objects[:, None].expand_as(top_cells).flatten(), top_cells.flatten()
    overlap = compute_pair_ious(objects, cells)
    cell_keys = targets.image_indices[objects] * inside.shape[1] + cells
    kept = select_best_per_group(cell_keys, overlap, alignment.flatten() >= 0)
    alignment, ious = (x.view_as(top_cells) * kept.view_as(top_cells) for x in (alignment, overlap))
    relative = alignment / alignment.amax(1, keepdim=True).clamp(min=1e-30)
    quality = relative * ious.amax(1, keepdim=True)
    return AlignedMatches(objects, cells, kept, quality.flatten(), ious.flatten())


@torch.no_grad()
def assign_by_level(
    boxes: Tensor, scores: Tensor, centres: Tensor, targets: Targets, levels: Sequence[Level]
) -> AlignedMatches:
    """`assign_task_aligned` within each level, for the objects in that level's length range."""
    lengths = (targets.boxes[:, 2:] - targets.boxes[:, :2]).amax(1, keepdim=True)
    matches, start = [], 0
    for cell_count, (min_length, max_length) in levels:
        cells = slice(start, start + cell_count)
        in_range = (lengths >= min_length) & (lengths < max_length)
        # Moving a box outside the image excludes it without changing any tensor's shape.
        selected = targets._replace(boxes=targets.boxes - _OUT_OF_IMAGE * ~in_range)
        match = assign_task_aligned(
            boxes[..., cells], scores[..., cells], centres[:, cells], selected
        )
        matches.append(match._replace(cells=match.cells + start))
        start += cell_count
    return AlignedMatches(*map(torch.cat, zip(*matches, strict=True)))


def select_best_per_group(groups: Tensor, overlaps: Tensor, is_valid: Tensor) -> Tensor:
    """Mask of the valid row with the highest overlap in each group."""
    order = torch.where(is_valid, overlaps, -1).argsort(descending=True, stable=True)
    order = order[groups[order].argsort(stable=True)]
    is_first = torch.ones_like(is_valid)
    is_first[1:] = groups[order[1:]] != groups[order[:-1]]
    return torch.empty_like(is_first).scatter_(0, order, is_first) & is_valid


def match_anchor_shapes(boxes: Tensor, anchors: Tensor, limit: float = 4.0) -> Tensor:
    """(objects, levels, anchors): whether both side ratios to the anchor are below `limit`.

    An object that matches no anchor is assigned the nearest, so that it is not background.
    """
    ratio = (boxes[:, 2:] - boxes[:, :2])[:, None, None] / anchors
    max_ratio = torch.maximum(ratio, 1 / ratio).amax(-1)
    return (max_ratio < limit) | (max_ratio == max_ratio.amin((1, 2), keepdim=True))


def assign_neighbouring_cells(
    boxes: Tensor, shape_matches: Tensor, stride: int, rows: int, columns: int
) -> AnchorMatches:
    """For each of `shape_matches` (objects, anchors): the cell that contains the object's centre,
    and the nearest horizontal and vertical neighbours."""
    box_centres = (boxes[:, :2] + boxes[:, 2:]) / (2 * stride)
    direction = torch.where(box_centres.frac() < 0.5, -1, 1)
    axes = torch.eye(3, dtype=torch.long, device=boxes.device)[:, 1:]  # no offset, x and y
    x, y = (box_centres.long() + axes[:, None] * direction)[:, :, None].unbind(-1)
    is_valid = (x >= 0) & (x < columns) & (y >= 0) & (y < rows) & shape_matches
    objects, anchors = (torch.arange(n, device=boxes.device) for n in shape_matches.shape)
    parts = (objects[:, None], anchors, (y * columns + x) * is_valid, is_valid)
    return AnchorMatches(*(part.expand_as(is_valid).flatten() for part in parts))
