import json
from dataclasses import replace

import cv2
import numpy as np

from uav_detector.datasets.labels import Dataset, Provenance, Sample
from uav_detector.datasets.mix import Part
from uav_detector.evaluation import field_benchmark
from uav_detector.evaluation.field_recall_curve import measure_recall_curve

from support.fake import FAKE, PEOPLE, target_frame
from support.samples import build_labels

FAINT_PERSON, HIDDEN_PERSON = [300, 420, 310, 440], [40, 400, 50, 420]


def build_part(directory, image, boxes, name="set"):
    cv2.imwrite(str(path := directory / f"{name}.png"), image)
    dataset = Dataset(
        Provenance(name, "", ""), "val", ("person",), [Sample(path, build_labels(boxes))]
    )
    part = Part.from_dataset(dataset, iou=0.25)
    return part._replace(entry=replace(part.entry, name=name))


def test_field_reports_recall_against_the_crops_to_review(tmp_path, run, monkeypatch):
    image = target_frame().copy()
    image[420:440, 300:310] = 150
    part = build_part(tmp_path, image, [*PEOPLE, FAINT_PERSON, HIDDEN_PERSON], "pop-f16")
    other = part._replace(entry=replace(part.entry, name="other"))
    monkeypatch.setattr(
        field_benchmark, "_load_part", lambda _, name, **__: part if name == "pop-f16" else other
    )
    status, output, _ = run("field", "--model", FAKE, "--sets", "pop-f16", "--json")
    assert status == 0
    assert json.loads(output)["candidates"]["pop-f16"][:2] == [
        {"candidates": 0, "crops_per_frame": 2, "recall": 50},
        {"candidates": 1, "crops_per_frame": 3, "recall": 75},
    ]


def test_the_recall_curve_rises_to_the_share_of_visible_people(fake, tmp_path):
    image = np.zeros((200, 300), np.uint8)
    image[40:72, 50:66] = 255
    part = build_part(tmp_path, image, [[50, 40, 66, 72], [200, 100, 216, 132]])
    curve = measure_recall_curve(fake, [part])
    # The fake model needs a width of 5 pixels.
    assert curve.recalls[:2] == (0, 0) and curve.recalls[-3:] == (0.5, 0.5, 0.5)
    assert (curve.person_counts, curve.confidence) == ((2,) * 7, 0.5)
    assert curve.correlation > 0.8  # the same person is missed at every scale
