"""POP, SARD and COCO's people."""

import csv
import hashlib
import json
import lzma
import zipfile
from dataclasses import replace
from fnmatch import fnmatchcase

import cv2
import numpy as np
import pytest

from uav_detector.core.errors import DatasetError
from uav_detector.datasets.entry import load_entry, parse_entry
from uav_detector.datasets.mix import Part
from uav_detector.datasets.public import pop
from uav_detector.datasets.public.catalogue import load_catalogue
from uav_detector.datasets.public.download import compute_content_checksum, download_dataset
from uav_detector.evaluation.field_benchmark import POSES, select_pose


def write_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".jpg", image)[1].tobytes())


def write_annotations(path, images, annotations):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"images": images, "annotations": annotations}))


def load_public_set(name, root, purpose="training"):
    entry = parse_entry(name, {}, root, root)
    return Part(entry, load_entry(entry, purpose))


def test_pop_prefers_the_authors_labels_to_the_pseudo_labels(tmp_path):
    with lzma.open(pop.PSEUDO_LABELS, "rt") as table:
        rows = list(csv.reader(table))
    name = next(row[0] for row in rows if row[5] == "person")
    expected = [[int(v) / 2 for v in row[1:5]] for row in rows if row[::5] == [name, "person"]]
    write_image(tmp_path / "pop-f1-f12" / "train" / name, np.zeros((1024, 1280), np.uint8))

    dataset = load_public_set("pop-f1-f12", tmp_path).dataset
    assert dataset.samples[0].labels.boxes.tolist() == expected
    assert dataset.samples[0].load_image().shape[:2] == (512, 640)
    assert dataset.provenance.credit.endswith(
        "authors, but scenes F1 to F12 are model-labelled here"
    )

    annotation = {"image_id": 7, "bbox": [100, 200, 40, 60]}
    write_annotations(
        tmp_path / "pop-f1-f12" / "train.json", [{"id": 7, "file_name": name}], [annotation]
    )
    dataset = load_public_set("pop-f1-f12", tmp_path).dataset
    assert dataset.samples[0].labels.boxes.tolist() == [[50, 100, 70, 130]]
    assert "model-labelled" not in dataset.provenance.credit


@pytest.mark.parametrize(("name", "expected"), [("pop-f13-f14", [13, 14]), ("pop-f16", [16])])
def test_pop_is_split_by_scene(name, expected):
    patterns = load_catalogue()[name].archive.files
    scenes = [n for n in range(1, 17) if any(fnmatchcase(f"F{n}_0_30.JPG", p) for p in patterns)]
    assert scenes == expected


def test_a_large_label_file_is_checked_against_its_git_blob_id(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as file:
        file.writestr("repository/POP/val/Annotations/val.json", "{}")
        file.writestr("repository/POP/train/Annotations/train.json", "[]")
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / "val.json").write_text("{}")
    archive = replace(
        load_catalogue()["pop-f1-f12"].archive,
        files=("*",),
        directories={"POP/val/Annotations": "labels"},
        sha256=compute_content_checksum(tmp_path, ["labels"]),
    )
    url, output_directory = (tmp_path / "all.zip").as_uri(), tmp_path / "pop"
    with pytest.raises(DatasetError, match="is not the Git blob"):
        download_dataset("pop", archive, output_directory, url)
    assert not list(output_directory.iterdir())

    blob_id = hashlib.sha1(b"blob 2\0[]").hexdigest()
    archive = replace(archive, large_files=dict.fromkeys(archive.large_files, blob_id))
    download_dataset("pop", archive, output_directory, url)
    assert (output_directory / "train.json").read_text() == "[]"


def test_sard_is_scored_by_pose_on_its_labelled_frames_only(tmp_path):
    file_names = set(load_catalogue()["sard"].archive.files)
    assert len(file_names) == 36 and not any("*" in name for name in file_names)
    for name in file_names:
        write_image(tmp_path / "sard" / "images" / name, np.zeros((8, 8), np.uint8))
    part = load_public_set("sard", tmp_path, "validation")
    subsets = [select_pose(part, pose).dataset for pose in POSES]
    assert [subset.box_count for subset in subsets] == [30, 19, 19]
    assert sum(len(sample.labels.ignored) for sample in subsets[2].samples) == 22 + 30 + 19


def build_keypoints(shoulder, hip, knee):
    keypoints = np.zeros((17, 3), int)
    for row, point in zip((5, 11, 13), (shoulder, hip, knee), strict=True):
        keypoints[row] = (*point, 2) if point else 0
    return keypoints.ravel().tolist()


def test_coco_sheets_contain_full_bodies_with_matching_boxes(tmp_path):
    lying = build_keypoints((110, 120), (180, 125), (230, 120))
    portrait = build_keypoints((110, 120), None, None)
    image = np.zeros((480, 640, 3), np.uint8)
    image[90:150, 90:270] = 255
    images, annotations = [], []
    for index in range(1, 99):
        write_image(tmp_path / "coco" / "train2017" / f"{index}.jpg", image)
        images.append({"id": index, "file_name": f"{index}.jpg", "width": 640, "height": 480})
        keypoints = lying if index % 2 else portrait
        annotations.append(
            {"image_id": index, "iscrowd": 0, "bbox": [90, 90, 180, 60], "keypoints": keypoints}
        )
    path = tmp_path / "coco" / "annotations" / "person_keypoints_train2017.json"
    write_annotations(path, images, annotations)

    dataset = load_public_set("coco", tmp_path).dataset
    assert len(dataset.samples) == 2 and "non-commercial" in dataset.provenance.notice
    # Of 49 bodies, one in seven starts in the last pixels of a row and is clipped.
    assert dataset.box_count == 42
    for sample in dataset.samples:
        statistics = cv2.connectedComponentsWithStats(np.uint8(sample.load_image()[..., 0] > 127))[
            2
        ]
        x, y, width, height, _ = statistics[1:].T
        assert sample.labels.boxes == pytest.approx(np.c_[x, y, x + width, y + height], abs=1)
