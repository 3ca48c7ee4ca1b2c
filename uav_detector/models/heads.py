"""Detection heads. `forward` returns raw maps for the loss, and `decode` converts them to boxes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from uav_detector.models.blocks import Conv

# The prior for class logits. Nearly every cell is background, and would dominate the early loss.
_BACKGROUND_LOGIT = -math.log(200.0)
_REFERENCE_HALF_SIZE, _MAX_LOG_SIZE = 12.0, 5.0
_COARSE_HALF_SIZE = 40.0
# The ranges overlap, so that an object near one level's limit is well inside the other's range.
_LENGTH_RANGES = ((0.0, 88.0), (52.0, math.inf))
# By stride: those of the YOLOv3 paper, clustered on COCO, and half the smallest for stride 4.
_COCO_ANCHORS = {
    4: [(5, 6), (8, 15), (16, 11)],
    8: [(10, 13), (16, 30), (33, 23)],
    16: [(30, 61), (62, 45), (59, 119)],
    32: [(116, 90), (156, 198), (373, 326)],
}


class Head(nn.Module):
    strides: tuple[int, ...]
    classes: int

    def decode(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return float32 boxes (batch, 4, cells) as x1, y1, x2, y2, and (batch, classes, cells)."""
        raise NotImplementedError

    def get_class_layer_names(self) -> list[str]:
        """The names of the layers that have per-class output channels."""
        raise NotImplementedError

    def get_output_rows(self, class_ids: Sequence[int]) -> list[int]:
        """The output channels of those layers for `class_ids`, and the class-independent ones."""
        return list(class_ids)


def compute_cell_centres(level: Tensor) -> Tensor:
    """The (2, height * width) x and y of a map's cell centres, in cells."""
    height, width = level.shape[-2:]
    x = torch.arange(width, device=level.device, dtype=torch.float32) + 0.5
    y = torch.arange(height, device=level.device, dtype=torch.float32) + 0.5
    return torch.stack([x[None].expand(height, width), y[:, None].expand(height, width)]).flatten(1)


class AnchorFreeHead(Head):
    """A decoupled head: each cell predicts class logits, and a distribution for each box side."""

    bins = 16

    def __init__(self, widths: Sequence[int], strides: Sequence[int], classes: int) -> None:
        super().__init__()
        self.strides, self.classes = tuple(strides), classes
        self.sides = nn.ModuleList(_build_branch(width, 4 * self.bins, 0.0) for width in widths)
        self.labels = nn.ModuleList(
            _build_branch(width, classes, _BACKGROUND_LOGIT) for width in widths
        )

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Return each level's (batch, 4 * bins, h, w), then each one's (batch, classes, h, w)."""
        return [
            branch(level)
            for branches in (self.sides, self.labels)
            for branch, level in zip(branches, features, strict=True)
        ]

    def get_class_layer_names(self) -> list[str]:
        return [f"labels.{level}.2" for level in range(len(self.strides))]

    def flatten_levels(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Join the levels: side logits (batch, 4, bins, cells), class logits (batch, classes,
        cells), cell centres in pixels (2, cells), and strides (cells,)."""
        sides, labels = maps[: len(self.strides)], maps[len(self.strides) :]
        centres = [compute_cell_centres(level) for level in sides]
        strides = torch.cat(
            [torch.full_like(c[0], s) for c, s in zip(centres, self.strides, strict=True)]
        )
        side_logits = torch.cat([level.flatten(2) for level in sides], 2).float()
        return (
            side_logits.reshape(side_logits.shape[0], 4, self.bins, -1),
            torch.cat([level.flatten(2) for level in labels], 2).float(),
            torch.cat(centres, 1) * strides,
            strides,
        )

    def decode_boxes(self, side_logits: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
        """Decode each side as the mean of its distribution: (..., 4, bins, cells) -> (..., 4,
        cells)."""
        values = torch.arange(self.bins, device=centres.device, dtype=torch.float32)
        distances = (side_logits.softmax(-2) * values[:, None]).sum(-2) * strides
        return torch.cat([centres - distances[..., :2, :], centres + distances[..., 2:, :]], -2)

    def decode(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        side_logits, class_logits, centres, strides = self.flatten_levels(maps)
        return self.decode_boxes(side_logits, centres, strides), class_logits.sigmoid()


def _build_branch(inputs: int, outputs: int, bias: float, width: int = 64) -> nn.Sequential:
    output_layer = nn.Conv2d(width, outputs, 1)
    assert output_layer.bias is not None
    nn.init.constant_(output_layer.bias, bias)
    return nn.Sequential(Conv(inputs, width, 3), Conv(width, width, 3), output_layer)


class DirectHead(Head):
    """One 1 x 1 convolution per map: each cell predicts a box offset, a log size and class logits.
    With `coarse_width`, a second map at twice the stride predicts the large objects."""

    def __init__(self, width: int, stride: int, classes: int, coarse_width: int = 0) -> None:
        super().__init__()
        self.classes = classes
        self.output = _build_output_layer(width, classes, _REFERENCE_HALF_SIZE)
        self.strides = (stride, 2 * stride) if coarse_width else (stride,)
        # For each level, the range of object lengths, in pixels, that are assigned to it.
        self.length_ranges = _LENGTH_RANGES if coarse_width else ((0.0, math.inf),)
        if coarse_width:
            self.coarse_output = _build_output_layer(coarse_width, classes, _COARSE_HALF_SIZE)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Return each level's (batch, 4 + classes, h, w)."""
        layers = map(self.get_submodule, self.get_class_layer_names())
        return [layer(level) for layer, level in zip(layers, features, strict=True)]

    def get_class_layer_names(self) -> list[str]:
        return ["output", "coarse_output"][: len(self.strides)]

    def get_output_rows(self, class_ids: Sequence[int]) -> list[int]:
        return [*range(4), *(4 + class_id for class_id in class_ids)]

    def flatten_levels(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Box outputs (batch, 4, cells), class logits (batch, classes, cells), and cell centres in
        pixels (2, cells)."""
        rows = torch.cat([level.flatten(2) for level in maps], 2).float()
        centres = [
            compute_cell_centres(level) * s for level, s in zip(maps, self.strides, strict=True)
        ]
        return rows[:, :4], rows[:, 4:], torch.cat(centres, 1)

    @staticmethod
    def decode_boxes(outputs: Tensor, centres: Tensor) -> Tensor:
        """(..., 4, cells) -> corners. Offsets are in units of the half size, so they are
        scale-invariant."""
        half_sizes = outputs[..., 2:, :].clamp(max=_MAX_LOG_SIZE).exp() * _REFERENCE_HALF_SIZE
        box_centres = centres + outputs[..., :2, :] * half_sizes
        return torch.cat([box_centres - half_sizes, box_centres + half_sizes], -2)

    def decode(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        outputs, class_logits, centres = self.flatten_levels(maps)
        return self.decode_boxes(outputs, centres), class_logits.sigmoid()


def _build_output_layer(width: int, classes: int, half_size: float) -> nn.Conv2d:
    layer = nn.Conv2d(width, 4 + classes, 1)
    nn.init.normal_(layer.weight, std=0.01)
    log_size = math.log(half_size / _REFERENCE_HALF_SIZE)
    bias = [0.0, 0.0, log_size, log_size] + [_BACKGROUND_LOGIT] * classes
    layer.bias = nn.Parameter(torch.tensor(bias))
    return layer


class ClassifierHead(Head):
    """Class logits for a whole crop, from a feature map of `cells` x `cells`. It predicts no
    box."""

    def __init__(self, width: int, cells: int, classes: int) -> None:
        super().__init__()
        self.classes, self._area = classes, cells**2
        self.output = nn.Conv2d(width, classes, cells)
        nn.init.zeros_(self.output.weight)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Return one (batch, classes, 1, 1)."""
        # Dividing by the area matches this layer's effective learning rate to the backbone's.
        return [self.output(features[0] / self._area)]

    def get_class_layer_names(self) -> list[str]:
        return ["output"]

    def decode(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        scores = maps[0].flatten(2).float().sigmoid()
        return torch.zeros_like(scores[:, :1]).expand(-1, 4, -1), scores


class AnchorHead(Head):
    """A coupled head: each anchor of each cell predicts x, y, w, h, objectness and class logits."""

    anchors: Tensor  # (levels, anchors_per_level, 2): width and height in pixels
    anchors_per_level = 3

    def __init__(self, widths: Sequence[int], strides: Sequence[int], classes: int) -> None:
        super().__init__()
        self.strides, self.classes = tuple(strides), classes
        self.register_buffer("anchors", torch.tensor([_COCO_ANCHORS[s] for s in strides]).float())
        bias = torch.tensor([0.0] * 4 + [_BACKGROUND_LOGIT] + [-math.log(classes)] * classes)
        self.outputs = nn.ModuleList()
        for width in widths:
            output = nn.Conv2d(width, self.anchors_per_level * len(bias), 1)
            output.bias = nn.Parameter(bias.repeat(self.anchors_per_level))
            self.outputs.append(output)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Return each level's (batch, anchors * (5 + classes), h, w)."""
        return [output(level) for output, level in zip(self.outputs, features, strict=True)]

    def get_class_layer_names(self) -> list[str]:
        return [f"outputs.{level}" for level in range(len(self.strides))]

    def get_output_rows(self, class_ids: Sequence[int]) -> list[int]:
        anchor_rows = [*range(5), *(5 + class_id for class_id in class_ids)]
        return [
            anchor_index * (5 + self.classes) + row
            for anchor_index in range(self.anchors_per_level)
            for row in anchor_rows
        ]

    def split_by_anchor(self, level: Tensor) -> Tensor:
        """One level as (batch, anchors, 5 + classes, cells)."""
        return level.reshape(level.shape[0], self.anchors_per_level, 5 + self.classes, -1)

    @staticmethod
    def decode_boxes(activations: Tensor, centres: Tensor, anchors: Tensor, stride: int) -> Tensor:
        """Sigmoid outputs (..., 4, n) -> corners. The centre offset is at most one cell, and the
        size at most four times the anchor's."""
        box_centres = (centres + activations[..., :2, :] * 2 - 1) * stride
        half_sizes = activations[..., 2:, :].square() * (2 * anchors)
        return torch.cat([box_centres - half_sizes, box_centres + half_sizes], -2)

    def decode(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        boxes: list[Tensor] = []
        scores: list[Tensor] = []
        for index, (level, stride) in enumerate(zip(maps, self.strides, strict=True)):
            activations, centres = (
                self.split_by_anchor(level).float().sigmoid(),
                compute_cell_centres(level),
            )
            for anchor_index in range(self.anchors_per_level):
                anchor = self.anchors[index, anchor_index, :, None].float()
                boxes.append(
                    self.decode_boxes(activations[:, anchor_index, :4], centres, anchor, stride)
                )
                scores.append(activations[:, anchor_index, 5:] * activations[:, anchor_index, 4:5])
        return torch.cat(boxes, 2), torch.cat(scores, 2)
