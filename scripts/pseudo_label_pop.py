"""Pseudo-label POP's scenes F1 to F12, for copies of the set that lack the authors' labels.

Usage: pseudo_label_pop.py MODEL POP_DIRECTORY OUTPUT.csv.xz

A box becomes a label if the model also detects it in other frames of the same ground. Any other
plausible box becomes an ignored region. The frames are not numbered in time order, so neighbours
are selected by appearance and registered with ORB features.
"""

import csv
import lzma
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from uav_detector import Detector
from uav_detector.core import boxes as geometry
from uav_detector.core.arrays import Array
from uav_detector.core.detections import Detections
from uav_detector.imaging.files import list_image_files

SIZE, FILE_SCALE = (640, 512), 2  # the files are enlarged by FILE_SCALE from the sensor's SIZE
FRAME_INTERVAL = 4  # the frames of a scene nearly repeat
NEIGHBOUR_COUNT, MIN_INLIERS, MIN_IOU = 4, 20, 0.25
LABEL_SCORE, IGNORE_SCORE = 0.4, 0.12


def read_frame(path: Path) -> Array:
    return cv2.resize(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), SIZE, None, 0, 0, cv2.INTER_AREA)


def detect_people(detector: Detector, paths: Sequence[Path]) -> dict[str, Detections]:
    detector = detector.with_filter(0.03, "person")
    return {path.name: detector(read_frame(path)) for path in paths}


def register_neighbours(paths: Sequence[Path]) -> Iterator[list[tuple[str, Array]]]:
    """For each frame of one scene: its neighbours' names, and the similarity transform from each
    neighbour's pixels to its own."""
    orb, matcher = cv2.ORB.create(400, fastThreshold=5), cv2.BFMatcher(cv2.NORM_HAMMING, True)
    features, thumbnails = [], []
    for frame in map(read_frame, paths):
        features.append(orb.detectAndCompute(frame, None))
        thumbnails.append(cv2.resize(frame, (20, 16), interpolation=cv2.INTER_AREA).ravel())
    similarity = np.corrcoef(thumbnails) - 2 * np.eye(len(paths))
    for (keypoints, descriptors), row in zip(features, similarity, strict=True):
        neighbours = []
        for index in np.argsort(-row)[:NEIGHBOUR_COUNT]:
            other_keypoints, other_descriptors = features[index]
            if min(len(keypoints), len(other_keypoints)) < MIN_INLIERS:
                continue
            matches = matcher.match(other_descriptors, descriptors)
            source = np.float32([other_keypoints[match.queryIdx].pt for match in matches])
            target = np.float32([keypoints[match.trainIdx].pt for match in matches])
            transform, inliers = cv2.estimateAffinePartial2D(source, target)
            if transform is not None and inliers.sum() >= MIN_INLIERS:
                neighbours.append((paths[index].name, transform))
        yield neighbours


def transform_boxes(boxes: Array, transform: Array) -> Array:
    centres = geometry.compute_centres(boxes) @ transform[:, :2].T + transform[:, 2]
    half_sizes = np.sqrt(geometry.compute_sizes(boxes) ** 2 @ transform[:, :2].T ** 2) / 2
    return np.hstack([centres - half_sizes, centres + half_sizes])


def label_frame(
    reference: Detections, neighbours: Sequence[tuple[Detections, Array]]
) -> list[Array]:
    """The frame's people and its ignored regions."""
    votes, vote_counts = reference.scores.copy(), np.ones(len(reference))
    doubtful = [reference.boxes[reference.scores >= IGNORE_SCORE]]
    for detections, transform in neighbours:
        boxes = transform_boxes(detections.boxes, transform)
        centres = geometry.compute_centres(
            transform_boxes(reference.boxes, cv2.invertAffineTransform(transform))
        )
        vote_counts += ((centres > 0) & (centres < SIZE)).all(1)
        matches = geometry.compute_ious(reference.boxes, boxes) >= MIN_IOU
        votes += (matches * detections.scores).max(1, initial=0)
        doubtful.append(boxes[detections.scores >= LABEL_SCORE])
    is_person = (vote_counts > 1) & (votes / vote_counts >= LABEL_SCORE)
    is_person &= reference.scores >= IGNORE_SCORE
    # Detections are sorted by falling score, so this drops the weaker of two boxes on one body.
    overlaps = np.tril(geometry.compute_containment(reference.boxes, reference.boxes), -1)
    people = reference.boxes[is_person & (overlaps.max(1, initial=0) < 0.6)]
    ignored = geometry.clip_boxes(np.concatenate(doubtful), *SIZE)
    is_new = geometry.compute_ious(ignored, people).max(1, initial=0) < MIN_IOU
    is_new &= np.tril(geometry.compute_ious(ignored, ignored), -1).max(1, initial=0) < 0.6
    return [people, ignored[is_new & (geometry.compute_areas(ignored) > 0)]]


def write_labels(paths: Sequence[Path], detections: dict[str, Detections], output: Path) -> None:
    scenes = defaultdict(list)
    for path in paths:
        scenes[path.name.partition("_")[0]].append(path)
    with lzma.open(output, "wt", newline="") as file:
        writer = csv.writer(file)
        for scene in scenes.values():
            for path, neighbours in zip(scene, register_neighbours(scene), strict=True):
                registered = [(detections[name], transform) for name, transform in neighbours]
                regions = label_frame(detections[path.name], registered)
                for class_name, boxes in zip(("person", "ignored"), regions, strict=True):
                    rows = (boxes * FILE_SCALE).round().astype(int).tolist()
                    writer.writerows([path.name, *row, class_name] for row in rows)


if __name__ == "__main__":
    model, root, output_path = sys.argv[1:]
    frame_paths = list_image_files(Path(root, "train"))[::FRAME_INTERVAL]
    write_labels(frame_paths, detect_people(Detector(model), frame_paths), Path(output_path))
