"""IDF1 and id switches on virtual flights over HIT-UAV's validation frames, beside ByteTrack.

Usage: python benchmarks/tracking.py HIT_UAV [SEQUENCES]    (`pip install trackers` adds the peer)
       python benchmarks/tracking.py --camel CAMEL    (real video, with its labelled boxes and ids)
"""

import inspect
import sys
import time
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from uav_detector import Detections, Detector
from uav_detector.core.boxes import from_xywh
from uav_detector.datasets.loading import load_dataset
from uav_detector.evaluation.tracking import (
    FRAME_RATE,
    View,
    compute_identity_score,
    simulate_overflight,
    sum_scores,
)
from uav_detector.imaging.conversion import to_model_input
from uav_detector.imaging.files import list_image_files, read_image
from uav_detector.tracking.camera_motion import CameraMotion
from uav_detector.tracking.tracker import WEAK_CONFIDENCE, Tracker


def run_tracker(views, detections, confidence, compensate):
    tracker, camera, last = Tracker("abc"), CameraMotion(), 0.0
    for view, boxes in zip(views, detections, strict=True):
        motion = camera.update(view.image) if compensate else None
        ids, last = tracker.update(boxes, confidence, view.seconds - last, motion), view.seconds
        is_reported = boxes.scores >= confidence
        yield boxes.boxes[is_reported], ids[is_reported]


def run_peer_tracker(views, detections, confidence):
    """With our threshold, and ids from a track's first frame, as ours gives them."""
    import supervision
    from trackers import ByteTrackTracker

    tracker = ByteTrackTracker(
        frame_rate=FRAME_RATE,
        track_activation_threshold=confidence,
        high_conf_det_threshold=confidence,
        minimum_consecutive_frames=1,
    )
    takes_stamps = "timestamp" in inspect.signature(tracker.update).parameters
    for view, boxes in zip(views, detections, strict=True):
        peer_detections = supervision.Detections(
            boxes.boxes, confidence=boxes.scores, class_id=boxes.class_ids
        )
        tracked = tracker.update(
            peer_detections, **({"timestamp": view.seconds} if takes_stamps else {})
        )
        is_reported = (tracked.tracker_id >= 0) & (tracked.confidence >= confidence)
        yield tracked.xyxy[is_reported], tracked.tracker_id[is_reported]


def measure_cost(image):
    """Milliseconds a frame for camera motion and association, at 640 x 512 with 50 targets."""
    corners = np.random.default_rng(0).uniform(0, 480, (50, 2))
    tracker, camera, times = Tracker("abc"), CameraMotion(), []
    for index in range(300):
        shift = round(40 * np.sin(index / 8))
        boxes = np.hstack([corners, corners + 15]) + np.array([shift, 0, shift, 0])
        detections, frame = (
            Detections(boxes, np.full(50, 0.9), np.zeros(50, int)),
            np.roll(image, shift, 1),
        )
        start_time = time.perf_counter()
        tracker.update(detections, 0.5, 1 / FRAME_RATE, camera.update(frame))
        times.append(1000 * (time.perf_counter() - start_time))
    return np.percentile(times, (50, 99))


def score_camel(root):
    """The sequences that look down."""
    for sequence in (9, 10, 12):
        rows, views = np.loadtxt(root / f"labels/Seq{sequence}-IR.txt"), []
        for path in list_image_files(root / f"images/Sequence-{sequence}"):
            frame_rows = rows[rows[:, 0] == int(path.stem)]
            classes = (frame_rows[:, 2] != 1).astype(int)
            truth = Detections(from_xywh(frame_rows[:, 3:]), np.full(len(frame_rows), 0.9), classes)
            views.append(
                View(len(views) / FRAME_RATE, read_image(path), truth, frame_rows[:, 1].astype(int))
            )
        score = compute_identity_score(
            views, list(run_tracker(views, [v.truth for v in views], 0.5, True))
        )
        print(f"{sequence}: {len(views)} frames, IDF1 {score.idf1:.3f}, {score.switches} switches")


def main():
    if sys.argv[1] == "--camel":
        return score_camel(Path(sys.argv[2]))
    samples = [
        s for s in load_dataset(Path(sys.argv[1]), "val").samples if len(s.labels.boxes) >= 8
    ][::5][: int(sys.argv[2]) if sys.argv[2:] else None]
    images = [to_model_input(read_image(sample.path), 1) for sample in samples]
    print("cost: {:.1f} ms, p99 {:.1f} ms".format(*measure_cost(images[0])))
    detector, rng, scores = (
        Detector("infrared", size=448),
        np.random.default_rng(0),
        defaultdict(list),
    )
    for image, sample in zip(images, samples, strict=True):
        views = list(simulate_overflight(image, sample.labels, rng))
        sources = {
            "true boxes": [view.truth for view in views],
            "infrared": [
                detector.find(view.image, WEAK_CONFIDENCE, detector.confidence) for view in views
            ],
        }
        for source, detections in sources.items():
            inputs = (views, detections, detector.confidence)
            runs = {
                "Tracker": run_tracker(*inputs, True),
                "Tracker, uncompensated": run_tracker(*inputs, False),
            }
            for name, tracked in (
                runs | ({"ByteTrack": run_peer_tracker(*inputs)} if find_spec("trackers") else {})
            ).items():
                scores[source, name].append(compute_identity_score(views, list(tracked)))
    print(f"{len(samples)} sequences of 60 frames")
    for (source, name), values in scores.items():
        total = sum_scores(values)
        print(f"{source}, {name}: IDF1 {total.idf1:.3f}, {total.switches} switches")


if __name__ == "__main__":
    main()
