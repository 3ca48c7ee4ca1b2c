import numpy as np
import pytest
import torch

from uav_detector.core.model_files import find_weights, read_card
from uav_detector.imaging.scene import draw_probe_frame
from uav_detector.models import build_network
from uav_detector.models.storage import load_network
from uav_detector.training import distillation
from uav_detector.training.data.batches import Targets
from uav_detector.training.distillation import Teacher, compute_hint_loss
from uav_detector.training.losses import compute_losses
from uav_detector.training.recipes import NANO_INFRARED

from support.released import RELEASED_MODEL


def compute_loss_and_gradients(student_features, teacher_features, distilled):
    """`student_features` is (images, 8, 16, 16), and `teacher_features` (images, 256, width)."""
    student_features, empty = student_features.clone().requires_grad_(), torch.empty(0)
    scores = torch.where(torch.tensor(distilled), 0.1, -1.0).view(-1, 1, 1).expand(-1, 3, 256)
    targets = Targets(*[empty] * 6, teacher_scores=scores, teacher_features=teacher_features)
    loss = compute_hint_loss(student_features, torch.zeros(len(student_features), 3, 256), targets)
    loss.backward()
    return loss.item(), student_features.grad.abs().sum((1, 2, 3)).tolist()


def test_hint_loss_is_zero_for_an_affine_map_of_the_student_features():
    torch.manual_seed(0)
    student_features = torch.randn(2, 8, 16, 16)
    teacher_features = student_features.flatten(2).mT @ torch.randn(8, 12) + 3
    assert compute_loss_and_gradients(student_features, teacher_features, [True, True])[
        0
    ] == pytest.approx(0, abs=1e-3)
    assert (
        compute_loss_and_gradients(
            torch.randn_like(student_features), teacher_features, [True, True]
        )[0]
        > 4
    )


def test_only_distilled_crops_get_hint_gradients():
    torch.manual_seed(0)
    student_features, teacher_features = torch.randn(2, 8, 16, 16), torch.randn(2, 256, 12)
    _, (distilled, undistilled) = compute_loss_and_gradients(
        student_features, teacher_features, [True, False]
    )
    assert distilled > 0 == undistilled
    assert compute_loss_and_gradients(student_features, teacher_features, [False, False]) == (
        0,
        [0, 0],
    )


@pytest.mark.parametrize(
    ("teacher_name", "architecture", "expected"),
    [("visible", "nano-visible-2", [64, 80]), ("search-visible", "nano-visible", [64, 64])],
)
def test_a_teacher_scores_the_levels_that_both_heads_have(teacher_name, architecture, expected):
    weights, student = find_weights(teacher_name), build_network(architecture, 3, 10)
    teacher = Teacher(weights, student, read_card(weights).classes, torch.device("cpu"))
    images = torch.rand(1, 3, 64, 64)
    boxes, ids = torch.zeros(0, 4), torch.zeros(0, dtype=torch.long)
    targets = teacher.add_targets(images, Targets(boxes, ids, ids, boxes, ids), np.array([1]))
    scores = targets.teacher_scores[0, 0]
    assert [(scores >= 0).sum(), len(scores)] == expected
    assert compute_losses(student.head, student(images), targets, NANO_INFRARED)[
        "taught_box"
    ].isfinite()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_box_gradients_point_to_the_teacher_boxes_in_distilled_crops(monkeypatch, dtype):
    monkeypatch.setattr(distillation, "select_compute_dtype", lambda _: dtype)
    weights = find_weights(RELEASED_MODEL)
    student, card = load_network(weights)
    teacher = Teacher(weights, student, card.classes, torch.device("cpu"))
    images = torch.tensor(draw_probe_frame()).view(1, 1, 512, 640).expand(2, -1, -1, -1) / 255
    empty, no_ids = torch.zeros(0, 4), torch.zeros(0, dtype=torch.long)
    targets = teacher.add_targets(
        images, Targets(empty, no_ids, no_ids, empty, no_ids), np.array([1, 0])
    )

    def compute_loss_and_gradient_signs(log_size_offset):
        cells = student(images)[0].detach()
        cells[:, 2:4] += log_size_offset
        loss = compute_losses(student.head, [cells.requires_grad_()], targets, NANO_INFRARED)[
            "taught_box"
        ]
        loss.backward()
        return loss.item(), cells.grad[:, 2:4].sum((1, 2, 3)).sign().tolist()

    assert compute_loss_and_gradient_signs(0)[0] < 0.1
    assert compute_loss_and_gradient_signs(0.5) == (
        pytest.approx(2 * (1 - np.exp(-1)), abs=0.05),
        [1, 0],
    )
