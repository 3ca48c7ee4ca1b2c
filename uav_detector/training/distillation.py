"""A trained teacher's class maps (Hinton et al. 2015), boxes and features (Romero et al. 2015), as
further targets for a student."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from uav_detector.core.arrays import Array
from uav_detector.core.errors import TrainingError
from uav_detector.models.heads import DirectHead
from uav_detector.models.network import Network
from uav_detector.models.storage import load_network
from uav_detector.training.cards import check_compatible
from uav_detector.training.data.batches import Targets
from uav_detector.training.hardware import select_compute_dtype

_HINT_WEIGHT = 5.0
_RIDGE = 1e-3


class Teacher:
    def __init__(
        self, path: Path, student: Network, class_names: Sequence[str], device: torch.device
    ) -> None:
        network, card = load_network(path)
        if not (isinstance(network.head, DirectHead) and isinstance(student.head, DirectHead)):
            raise TrainingError(
                f"the teacher {path} and its student must be nano, ResNet or ConvNeXt networks, "
                f"got {type(network.head).__name__} and {type(student.head).__name__}"
            )
        check_compatible(card, class_names, student.channels, f"the teacher {path}", "student")
        self._dtype = select_compute_dtype(device)
        self._network = network.create_fused_copy().to(device, self._dtype)
        self._network.to(memory_format=torch.channels_last)
        assert isinstance(self._network.head, DirectHead)
        self._head, self._student_strides = self._network.head, student.head.strides

    @torch.no_grad()
    def add_targets(self, images: Tensor, targets: Targets, is_distilled: Array) -> Targets:
        """Add the teacher's scores, boxes and features for the images in the mask
        `is_distilled`."""
        count, _, height, width = images.shape
        cell_counts = [height * width // stride**2 for stride in self._student_strides]
        scores = images.new_full((count, self._head.classes, sum(cell_counts)), -1)
        features = images.new_zeros((count, cell_counts[0], self._head.output.in_channels))
        boxes = images.new_zeros((count, 4, sum(cell_counts)))
        if is_distilled.any():
            rows = torch.from_numpy(np.flatnonzero(is_distilled)).to(
                images.device, non_blocking=True
            )
            levels = self._network.extract_features(images[rows].to(self._dtype))
            shared_cells = slice(sum(cell_counts[: len(levels)]))  # the levels that both heads have
            outputs = (
                output[..., shared_cells] for output in self._head.decode(self._head(levels))
            )
            boxes[rows, :, shared_cells], scores[rows, :, shared_cells] = outputs
            features[rows] = levels[0].flatten(2).mT.float()
        return targets._replace(
            teacher_scores=scores, teacher_features=features, teacher_boxes=boxes
        )


def compute_hint_loss(features: Tensor, class_logits: Tensor, targets: Targets) -> Tensor:
    """The fraction of the teacher's feature variance that a ridge regression on the student's
    features leaves unexplained.

    Class maps are near zero in most cells, so features carry more information. The regression is
    fitted per batch, and adds no trainable weights.
    """
    student_features, teacher_features = (
        features.flatten(2).mT.flatten(0, 1).float(),
        targets.teacher_features.flatten(0, 1),
    )
    with torch.no_grad():
        # Weight cells by either network's score, to balance foreground and background.
        teacher_scores = targets.teacher_scores.amax(1)
        weight = torch.maximum(teacher_scores, class_logits.amax(1).sigmoid()).sqrt() * (
            teacher_scores >= 0
        )
        weight = weight[:, : features[0, 0].numel()]  # of the finest level
        weight = (weight / weight.sum().clamp(min=1)).view(-1, 1)
    student_features, teacher_features = (
        (features_matrix - (weight * features_matrix).sum(0)) * weight.sqrt()
        for features_matrix in (student_features, teacher_features)
    )
    with torch.no_grad():
        gram = student_features.T @ student_features
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-9)
        mapping = torch.linalg.solve_ex(gram, student_features.T @ teacher_features).result
    error: Tensor = (student_features @ mapping - teacher_features).square().sum()
    return _HINT_WEIGHT * error / teacher_features.square().sum().clamp(min=1e-9)
