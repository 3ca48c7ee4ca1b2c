"""The published accuracy of G-YOLO and L-YOLO, and the same metrics for the shipped weights."""

from collections.abc import Callable
from typing import NamedTuple

from uav_detector.datasets.labels import Dataset
from uav_detector.evaluation.dataset_run import evaluate_dataset
from uav_detector.evaluation.summary import format_card_scores
from uav_detector.inference.detector import Detector
from uav_detector.inference.settings import DetectorSettings


class PaperResult(NamedTuple):
    model: str
    table: str
    dataset: str  # its name in the catalogue
    split: str
    image_count: int
    sizes: tuple[int, ...]  # the working sizes to score at
    metrics: dict[str, float]  # in percent, by a key of the card's scores or by class name
    download_instructions: str  # {path} is the dataset's directory


PAPER_RESULTS = (
    PaperResult(
        "g-yolo",
        "Table 4",
        "hit-uav",
        "test",
        571,
        (640,),
        {"map50": 91.4, "person": 89.7, "vehicle": 97.2, "bicycle": 87.4, "f1": 87.1},
        "run `uav-detector data download hit-uav --out {path}`",
    ),
    # The paper states no input size. Its GFLOPs match 640, and the shipped model's size is 1280.
    PaperResult(
        "l-yolo",
        "Table 3",
        "visdrone",
        "val",
        548,
        (640, 1280),
        {"map50": 35.3, "map50_95": 19.2},
        "unzip VisDrone2019-DET-val from github.com/VisDrone/VisDrone-Dataset into {path}",
    ),
)


def score_shipped_model(
    paper: PaperResult, dataset: Dataset, size: int, on_image: Callable[[], None]
) -> dict[str, float | None]:
    """The metrics of `paper`, in percent. A class with no objects in `dataset` has None."""
    detector = Detector.from_settings(DetectorSettings(paper.model, size=size))
    scores = format_card_scores(evaluate_dataset(detector, dataset, on_image=on_image).accuracy)
    scores |= scores["ap50_by_class"]
    return {name: scores[name] for name in paper.metrics}
