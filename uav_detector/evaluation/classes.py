"""Matching a model's classes with a dataset's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from uav_detector.core.classes import get_group
from uav_detector.core.detections import Detections
from uav_detector.core.errors import DatasetError
from uav_detector.datasets.labels import Labels
from uav_detector.evaluation.matching import select_scorable


class SharedClasses:
    """Matches class names case-insensitively. If one side has a group and the other its members,
    the group is scored. Ground truth with no class names is background for every class."""

    def __init__(self, model: Sequence[str], truth: Sequence[str]) -> None:
        model_names, truth_names = (
            [name.strip().casefold() for name in side] for side in (model, truth)
        )

        def get_shared_name(name: str, other_names: list[str]) -> str:
            return (
                get_group(name)
                if name not in other_names and get_group(name) in other_names
                else name
            )

        model_names, truth_names = (
            [get_shared_name(n, truth_names) for n in model_names],
            [get_shared_name(n, model_names) for n in truth_names],
        )
        if truth_names and not set(model_names) & set(truth_names):
            raise DatasetError(
                f"the model's classes ({', '.join(model)}) and the ground truth's "
                f"({', '.join(truth)}) have none in common"
            )
        self.names = names = list(dict.fromkeys(model_names))
        self.model_ids, self.truth_ids = (
            np.array([names.index(name) if name in names else -1 for name in side], np.int64)
            for side in (model_names, truth_names)
        )
        self._unlabelled = tuple(
            i for i, name in enumerate(names) if truth_names and name not in truth_names
        )
        unscored = {
            "the model has no such class": [
                n
                for n, shared_name in zip(truth, truth_names, strict=True)
                if shared_name not in names
            ],
            "the truth does not label it": [names[i] for i in self._unlabelled],
        }
        self.warnings = [
            f"not scored, since {reason}: {', '.join(n)}" for reason, n in unscored.items() if n
        ]

    def map_frames(
        self, all_detections: Iterable[Detections], truth: Iterable[Labels]
    ) -> Iterator[tuple[Detections, Labels]]:
        """Yield each image's scorable detections and its labels, with shared class ids."""
        for detections, labels in zip(all_detections, truth, strict=True):
            class_ids = self.truth_ids[labels.class_ids]
            is_scored = class_ids >= 0
            labels = Labels(
                labels.boxes[is_scored], class_ids[is_scored], labels.ignored, self._unlabelled
            )
            remapped = replace(detections, class_ids=self.model_ids[detections.class_ids])
            yield select_scorable(remapped, labels), labels
