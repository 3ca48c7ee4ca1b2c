"""The detections of one frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uav_detector.core.arrays import Array, Floats, Integers


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays with a row for each object."""

    boxes: Floats  # (N, 4): x1, y1, x2, y2 in the input image's pixels
    scores: Floats  # (N,)
    class_ids: Integers  # (N,): indices into the model's class names

    def __post_init__(self) -> None:
        count = len(self.scores)
        if self.boxes.shape != (count, 4) or self.class_ids.shape != (count,):
            raise ValueError(
                f"boxes must have shape ({count}, 4) and class_ids ({count},) to match scores, "
                f"got {self.boxes.shape} and {self.class_ids.shape}"
            )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Array | slice) -> "Detections":
        return Detections(self.boxes[rows], self.scores[rows], self.class_ids[rows])

    @staticmethod
    def empty() -> "Detections":
        return Detections(
            np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64)
        )

    @staticmethod
    def concatenate(parts: Sequence["Detections"]) -> "Detections":
        return Detections(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.class_ids for part in parts]),
        )

    def to_records(
        self, class_names: Sequence[str], track_ids: Array | None = None
    ) -> list[dict[str, object]]:
        """Return the detections as JSON Lines records."""
        boxes, scores = self.boxes.astype(float).round(2), self.scores.astype(float).round(4)
        records: list[dict[str, object]] = [
            {"class": class_names[class_id], "score": score, "box": box}
            for box, score, class_id in zip(
                boxes.tolist(), scores.tolist(), self.class_ids.tolist(), strict=True
            )
        ]
        if track_ids is not None:
            for record, track_id in zip(records, track_ids.tolist(), strict=True):
                record["id"] = track_id
        return records
