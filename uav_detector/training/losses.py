"""The loss of each head, as named terms that are summed."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from uav_detector.models.heads import (
    AnchorFreeHead,
    AnchorHead,
    ClassifierHead,
    DirectHead,
    Head,
    compute_cell_centres,
)
from uav_detector.training import assignment
from uav_detector.training.data.batches import Targets
from uav_detector.training.iou import compute_ciou_loss, compute_eiou_loss, compute_iou
from uav_detector.training.recipes import Recipe

_TEACHER_WEIGHT = 0.5
_LABEL_SMOOTHING = 0.01  # for the verifier's targets


def compute_losses(
    head: Head, maps: Sequence[Tensor], targets: Targets, recipe: Recipe
) -> dict[str, Tensor]:
    if isinstance(head, AnchorHead):
        return compute_anchor_losses(head, maps, targets, recipe)
    if isinstance(head, DirectHead):
        return compute_direct_losses(head, maps, targets, recipe)
    if isinstance(head, ClassifierHead):
        return compute_verifier_losses(maps[0].flatten(1).float(), targets)
    assert isinstance(head, AnchorFreeHead)
    return compute_anchor_free_losses(head, maps, targets, recipe)


def compute_slide_weight(x: Tensor, mean_iou: Tensor) -> Tensor:
    """Eq. 4 of the G-YOLO paper: hard samples, near `mean_iou`, get the highest weight."""
    return torch.where(x <= mean_iou - 0.1, 1.0, torch.exp(1 - torch.maximum(x, mean_iou)))


def compute_distribution_focal_loss(logits: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy against the two bins around each distance (Li et al. 2020).

    (..., bins) and (...) -> (...).
    """
    distances = distances.clamp(0, logits.shape[-1] - 1.01)[..., None]
    lower, log_p = distances.long(), logits.log_softmax(-1)
    return -torch.lerp(log_p.gather(-1, lower), log_p.gather(-1, lower + 1), distances.frac())[
        ..., 0
    ]


def compute_anchor_free_losses(
    head: AnchorFreeHead, maps: Sequence[Tensor], targets: Targets, recipe: Recipe
) -> dict[str, Tensor]:
    side_logits, class_logits, centres, strides = head.flatten_levels(maps)
    boxes = head.decode_boxes(side_logits.detach(), centres, strides)
    matches = assignment.assign_task_aligned(boxes, class_logits.sigmoid(), centres, targets)
    box_weights, class_loss = _compute_class_loss(matches, class_logits, centres, targets, recipe)
    image_indices, cells = targets.image_indices[matches.objects], matches.cells
    logits = _gather_cells(side_logits.flatten(1, 2), image_indices, cells).view(-1, 4, head.bins)
    centre, stride, true_boxes = (
        centres.T[cells],
        strides[cells, None],
        targets.boxes[matches.objects],
    )
    predicted = head.decode_boxes(logits.permute(1, 2, 0), centre.T, stride[:, 0]).T
    distances = torch.cat([centre - true_boxes[:, :2], true_boxes[:, 2:] - centre], 1) / stride
    return {
        "box": 7.5 * (compute_ciou_loss(predicted, true_boxes) * box_weights).sum(),
        "class": class_loss,
        "dfl": 1.5
        * (compute_distribution_focal_loss(logits, distances).mean(1) * box_weights).sum(),
    }


def compute_direct_losses(
    head: DirectHead, maps: Sequence[Tensor], targets: Targets, recipe: Recipe
) -> dict[str, Tensor]:
    outputs, class_logits, centres = head.flatten_levels(maps)
    boxes = head.decode_boxes(outputs.detach(), centres)
    levels = list(zip((level[0, 0].numel() for level in maps), head.length_ranges, strict=True))
    matches = assignment.assign_by_level(boxes, class_logits.sigmoid(), centres, targets, levels)
    box_weights, class_loss = _compute_class_loss(matches, class_logits, centres, targets, recipe)
    image_indices, cells = targets.image_indices[matches.objects], matches.cells
    predicted = head.decode_boxes(
        _gather_cells(outputs, image_indices, cells).T, centres[:, cells]
    ).T
    errors = compute_ciou_loss(predicted, targets.boxes[matches.objects])
    terms = {"box": 5.0 * (errors * box_weights).sum(), "class": class_loss}
    if targets.teacher_boxes.numel():
        # Distillation raises scores in unassigned cells, so those cells need box targets too.
        teacher_confidence = targets.teacher_scores.amax(1).clamp(min=0).square()
        errors = compute_ciou_loss(head.decode_boxes(outputs, centres).mT, targets.teacher_boxes.mT)
        terms["taught_box"] = (
            2.0 * (errors * teacher_confidence).sum() / teacher_confidence.sum().clamp(min=1)
        )
    return terms


def compute_verifier_losses(logits: Tensor, targets: Targets) -> dict[str, Tensor]:
    flat_indices = targets.image_indices * logits.shape[1] + targets.class_ids
    is_real = targets.boxes[:, 2] > 0  # and not padding
    target_scores = _scatter_add(is_real, flat_indices, logits.shape).clamp(
        _LABEL_SMOOTHING, 1 - _LABEL_SMOOTHING
    )
    return {"class": _sum_cross_entropy(logits, target_scores, targets.labelled) / len(logits)}


def _compute_class_loss(
    matches: assignment.AlignedMatches,
    class_logits: Tensor,
    centres: Tensor,
    targets: Targets,
    recipe: Recipe,
) -> tuple[Tensor, Tensor]:
    """Return each match's weight in the box losses, and the class loss."""
    with torch.no_grad():
        image_indices, cells, quality = (
            targets.image_indices[matches.objects],
            matches.cells,
            matches.quality,
        )
        images, classes, count = class_logits.shape
        flat_indices = (
            image_indices * classes + targets.class_ids[matches.objects]
        ) * count + cells
        target_scores = _scatter_add(quality, flat_indices, class_logits.shape)
        ignored = assignment.find_ignored_cells(targets, centres, images)
        is_assigned = _scatter_add(matches.kept, image_indices * count + cells, ignored.shape)
        weight = torch.maximum(is_assigned, ~ignored)[:, None]
        # A cell that is matched to an object is a negative for every other class, labelled or not.
        weight = torch.maximum(weight * targets.labelled[..., None], is_assigned[:, None])
        if recipe.slide_loss:
            mean_iou = matches.ious.sum() / matches.kept.sum().clamp(min=1)
            # With `mean_iou` below 0.1, the weighted band would include the background's target of
            # 0.
            weight = weight * compute_slide_weight(target_scores, mean_iou.clamp(min=0.2))
        if targets.teacher_scores.numel():
            # Cross-entropy is linear in its target, so two targets are one weighted mean.
            teacher_weight = _TEACHER_WEIGHT * (targets.teacher_scores >= 0)
            label_weight = weight * (1 - teacher_weight)
            weight = label_weight + teacher_weight
            target_scores = (
                label_weight * target_scores + teacher_weight * targets.teacher_scores
            ) / weight.clamp(min=1e-6)
        total = quality.sum().clamp(min=1)
    return quality / total, _sum_cross_entropy(class_logits, target_scores, weight) / total


def compute_anchor_losses(
    head: AnchorHead, maps: Sequence[Tensor], targets: Targets, recipe: Recipe
) -> dict[str, Tensor]:
    shape_matches = assignment.match_anchor_shapes(targets.boxes, head.anchors)
    box_loss = (
        partial(compute_eiou_loss, focal=recipe.focal_eiou) if recipe.eiou else compute_ciou_loss
    )
    box, objectness, class_loss, counts = [], [], [], []
    for index, (level, stride) in enumerate(zip(maps, head.strides, strict=True)):
        logits, centres = head.split_by_anchor(level), compute_cell_centres(level)
        objects, anchor_indices, cells, is_valid = assignment.assign_neighbouring_cells(
            targets.boxes, shape_matches[:, index], stride, level.shape[2], level.shape[3]
        )
        true_boxes = targets.boxes[objects]
        planes = (
            targets.image_indices[objects] * head.anchors_per_level + anchor_indices
        )  # image and anchor
        matched = _gather_cells(
            logits.flatten(0, 1), planes, cells
        ).float()  # (matches, 5 + classes)
        anchors = head.anchors[index][anchor_indices]
        predicted = head.decode_boxes(
            matched[:, :4].sigmoid().T, centres[:, cells], anchors.T, stride
        ).T
        overlap = compute_iou(predicted.detach(), true_boxes)
        # If several objects are assigned one anchor of one cell, keep the one with the highest IoU.
        cell_keys = planes * centres.shape[1] + cells
        kept = assignment.select_best_per_group(cell_keys, overlap, is_valid).float()

        objectness_logits = logits[:, :, 4].float()
        target_scores = _scatter_add(overlap * kept, cell_keys, objectness_logits.shape)
        ignored = assignment.find_ignored_cells(targets, centres * stride, len(level))
        objectness_weights = torch.maximum(
            _scatter_add(kept, cell_keys, objectness_logits.shape), ~ignored[:, None]
        )
        classes = functional.one_hot(targets.class_ids[objects], head.classes).float()
        # Objectness is shared by all classes, so an unassigned cell's weight is the predicted
        # probability of the annotated classes.
        class_probabilities = logits[:, :, 5:].detach().float().softmax(2)
        labelled_probability = (class_probabilities * targets.labelled[:, None, :, None]).sum(2)
        objectness_weights = torch.maximum(
            objectness_weights * labelled_probability, target_scores > 0
        )

        box.append((box_loss(predicted, true_boxes) * kept).sum())
        objectness.append(_sum_cross_entropy(objectness_logits, target_scores, objectness_weights))
        class_loss.append(_sum_cross_entropy(matched[:, 5:], classes, kept[:, None]))
        counts.append(kept.sum())
    total = torch.stack(counts).sum().clamp(min=1)
    return {
        "box": 3.0 * torch.stack(box).sum() / total,
        "object": torch.stack(objectness).sum() / total,
        "class": torch.stack(class_loss).sum() / total,
    }


def _gather_cells(maps: Tensor, image_indices: Tensor, cells: Tensor) -> Tensor:
    """Equal to `maps[image_indices, :, cells]`, whose backward pass is slow on a GPU for repeated
    indices."""
    return maps.mT.flatten(0, 1).index_select(0, image_indices * maps.shape[2] + cells)


def _scatter_add(values: Tensor, flat_indices: Tensor, shape: torch.Size) -> Tensor:
    """A zero tensor of `shape`, with `values` added at `flat_indices`."""
    zeros = torch.zeros(shape.numel(), device=values.device)
    return zeros.index_add_(0, flat_indices, values.float()).view(shape)


def _sum_cross_entropy(logits: Tensor, target_scores: Tensor, weight: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(
        logits, target_scores, weight, reduction="sum"
    )
