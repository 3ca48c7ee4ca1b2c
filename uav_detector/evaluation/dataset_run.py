"""Running a detector over a labelled dataset."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.datasets.labels import Dataset, Sample
from uav_detector.evaluation.accuracy import SCORING_CONFIDENCE, Protocol
from uav_detector.evaluation.assessment import EvaluationResult, assess_detections
from uav_detector.evaluation.classes import SharedClasses
from uav_detector.inference.detector import Detector


def detect_in_dataset(
    detector: Detector, dataset: Dataset, on_image: Callable[[], None] = lambda: None
) -> list[Detections]:
    """The detections of each image, down to `SCORING_CONFIDENCE`."""
    SharedClasses(detector.class_names, dataset.class_names)  # raises early if no class matches
    half_core_detector, all_detections = detector.get_half_core_replica(), []
    active_detector = half_core_detector or detector

    def detect_sample(sample: Sample) -> Detections:
        image = active_detector.prepare(sample.load_image())
        return active_detector.find(
            image, SCORING_CONFIDENCE, ground_resolution=sample.ground_resolution
        )

    # Decoding and NMS of one image overlap with inference on another.
    with ThreadPoolExecutor(2) as pool:
        for detections in (pool.map if half_core_detector else map)(detect_sample, dataset.samples):
            all_detections.append(detections)
            on_image()
    return all_detections


def evaluate_dataset(
    detector: Detector,
    dataset: Dataset,
    protocol: Protocol = "coco",
    on_image: Callable[[], None] = lambda: None,
) -> EvaluationResult:
    def load_images(indices: set[int]) -> Iterator[tuple[int, str, Array]]:
        for index in indices:
            sample = dataset.samples[index]
            yield index, sample.path.name, detector.prepare(sample.load_image())

    all_detections = detect_in_dataset(detector, dataset, on_image)
    truth = [sample.labels for sample in dataset.samples]
    return assess_detections(
        detector.card.name,
        lambda: all_detections,
        detector.class_names,
        truth,
        dataset.class_names,
        detector.confidence,
        protocol,
        images=load_images,
    )
