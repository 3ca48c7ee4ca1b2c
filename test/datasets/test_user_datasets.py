"""One small dataset in every tool's export layout, with common file variations."""

import json

import pytest

from uav_detector.core.errors import DatasetError
from uav_detector.datasets.loading import load_dataset
from uav_detector.imaging.files import read_image

from support.datasets import (
    BOXES,
    LAYOUTS,
    NAMES,
    VARIANTS,
    build_coco_json,
    build_images,
    encode_jpeg,
    list_boxes,
    write_dataset,
)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_export_layout_loads_the_same_dataset(tmp_path, layout, variant):
    directory = write_dataset(
        tmp_path / "vol d'été", LAYOUTS[layout] | {"images/._a.jpg": "metadata"}, variant
    )
    dataset = load_dataset(directory, "all")
    assert dataset.class_names == NAMES and list_boxes(dataset) == sorted(BOXES.values())
    assert read_image(dataset.samples[0].path).shape == (80, 100)
    train, val = (
        {s.path for s in load_dataset(directory, split).samples} for split in ("train", "val")
    )
    assert train and val and not train & val


def test_splits_with_the_same_file_names_are_separate(tmp_path):
    files = {f"{split}/_annotations.coco.json": build_coco_json() for split in ("train", "valid")}
    write_dataset(tmp_path, files | build_images("train") | build_images("valid"))
    assert {s.path.parent.name for s in load_dataset(tmp_path, "val").samples} == {"valid"}


def test_boxes_in_stored_pixels_follow_the_exif_orientation(tmp_path):
    content = json.loads(build_coco_json())
    content["images"], content["annotations"] = (
        [{**content["images"][0], "width": 80, "height": 100}],
        content["annotations"][:1],
    )
    write_dataset(tmp_path, {"a.json": json.dumps(content), "a.jpg": encode_jpeg(rotated=True)})
    assert list_boxes(load_dataset(tmp_path, "all")) == [[("car", 40, 10, 80, 30)]]


@pytest.mark.parametrize(
    ("layout", "file", "old", "new", "message"),
    [
        (
            "yolo",
            "labels/train/a.txt",
            "1 0.6",
            "2 0.6",
            "a.txt:2: the class id must be in [0, 1], got 2",
        ),
        ("yolo", "labels/train/a.txt", "0.6 ", "60 ", "a.txt:2: coordinates must be normalised"),
        ("yolo", "labels/train/a.txt", "0.6 ", "0,6 ", "a.txt:2: expected numbers"),
        (
            "yolo",
            "labels/train/a.txt",
            "0.6 ",
            "nan ",
            "a.txt:2: the box must have finite corners",
        ),
        ("yolo-inline-list", "data.yaml", "empty.jpg", "absent.jpg", "absent.jpg is missing"),
        ("yolo", "labels/train/a.txt", "0.6 ", "", "a.txt:2: expected class, x, y"),
        (
            "coco-plain",
            "annotations/train.json",
            '"category_id": 1',
            '"category_id": 9',
            "train.json:37 (annotation 0): category 9 is not defined",
        ),
        ("coco-plain", "annotations/train.json", "empty.jpg", "gone.jpg", "gone.jpg is missing"),
        (
            "coco-plain",
            "annotations/train.json",
            '"width": 100',
            '"width": 200',
            "labelled as 200 x 80",
        ),
        ("voc-roboflow", "train/a.xml", "<width>100", "<width>nan", "a.xml:2: width and height"),
        ("voc-roboflow", "train/a.xml", "<xmin>50", "<xmin>x", "a.xml:4: an object needs"),
        ("voc-roboflow", "train/a.xml", "</annotation>", "", "a.xml:5: invalid XML"),
    ],
)
def test_an_invalid_label_is_reported_with_file_and_line(
    tmp_path, run, layout, file, old, new, message
):
    write_dataset(tmp_path, LAYOUTS[layout] | {file: LAYOUTS[layout][file].replace(old, new)})
    status, output, _ = run("data", "check", tmp_path)
    assert status == 1 and message in output
    with pytest.raises(DatasetError):
        load_dataset(tmp_path, "train")


def test_check_prints_counts_and_sizes(tmp_path, run):
    status, output, _ = run("data", "check", write_dataset(tmp_path, LAYOUTS["coco-cvat"]))
    assert status == 0 and "1 without objects" in output and "20 x 40" in output
