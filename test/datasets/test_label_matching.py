"""Each label file matches exactly one image, and an unused or ambiguous one is reported."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uav_detector import UavDetectorError
from uav_detector.datasets.loading import load_dataset

from support.datasets import (
    BOXES,
    LAYOUTS,
    build_coco_json,
    build_images,
    build_yolo_labels,
    encode_jpeg,
    list_boxes,
    write_dataset,
)


def prefix_paths(directory, files):
    return {f"{directory}/{name}": content for name, content in files.items()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_two_flights_in_one_directory_keep_separate_labels(tmp_path, layout):
    second_flight = {
        k: v.replace("car", "van") if isinstance(v, str) else v for k, v in LAYOUTS[layout].items()
    }
    dataset = load_dataset(
        write_dataset(
            tmp_path, prefix_paths("one", LAYOUTS[layout]) | prefix_paths("two", second_flight)
        ),
        "all",
    )
    flight_classes = {
        (sample.path.relative_to(tmp_path).parts[0], dataset.class_names[class_id])
        for sample in dataset.samples
        for class_id in sample.labels.class_ids
    }
    assert flight_classes == {("one", "car"), ("one", "no"), ("two", "van"), ("two", "no")}
    assert len({sample.path for sample in dataset.samples}) == len(dataset.samples) == 6


COCO, YOLO = LAYOUTS["coco-cvat"], LAYOUTS["yolo-label-studio"]
SHIFTED_COCO = build_coco_json().replace("    10,", "    15,", 1)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            prefix_paths("one", COCO)
            | {"two/labels.json": build_coco_json(), "two/z.jpg": encode_jpeg()},
            "a.jpg is missing",
        ),
        (
            {"labels.json": build_coco_json()} | build_images("left") | build_images("right"),
            "a.jpg is ambiguous",
        ),
        (COCO | {"annotations/corrected.json": SHIFTED_COCO}, "label a.jpg differently"),
        (YOLO | {"corrected.json": SHIFTED_COCO}, "label a.jpg differently"),
        (YOLO | {"labels/classes.txt": "no\ncar\n"}, "list different classes"),
        (YOLO | build_yolo_labels("labels_corrected"), "is unused, and has the same name"),
        (YOLO | {"images/a.png": encode_jpeg()}, "matches a.jpg and a.png"),
        ({k.replace("é b.txt", "é_b.txt"): v for k, v in YOLO.items()}, "é_b.txt: no image"),
        ({"a.json": '{"categories": ' + "[" * 10**5}, "nested too deeply"),
        ({"data.yaml": "names: " + "[" * 10**4}, "nested too deeply"),
        (
            {
                "data.yaml": "a0: &a0 [x, x]\n"
                + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
                + "names: [a]\ntrain: *a60"
            },
            "expands to more than",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ambiguous_or_conflicting_labels_are_errors(tmp_path, run, files, message):
    status, *outputs = run("data", "check", write_dataset(tmp_path, files))
    assert status == 1 and message in "".join(outputs)


def test_a_label_named_with_its_images_suffix_is_found(tmp_path):
    files = {k.replace("a.txt", "a.jpg.txt"): v for k, v in YOLO.items()}
    assert list_boxes(load_dataset(write_dataset(tmp_path, files), "all")) == sorted(BOXES.values())


def test_image_lists_define_the_splits(tmp_path):
    files = LAYOUTS["yolo-cvat-1.1"] | {"valid.txt": "data/obj_train_data/a.jpg\n"}
    assert [s.path.name for s in load_dataset(write_dataset(tmp_path, files), "val").samples] == [
        "a.jpg"
    ]


ROTATED_COCO = {
    "categories": [{"id": 1, "name": "car"}],
    "images": [{"id": 1, "file_name": "a.jpg"}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "bbox": [30, 30, 40, 20], "attributes": {"rotation": 90}}
    ],
}
BOX = 'xtl="30" ytl="30" xbr="70" ybr="50" rotation="270"'


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": json.dumps(ROTATED_COCO)},
        {
            "a.xml": f'<annotations><image name="a.jpg">'
            f'<box label="car" {BOX}/></image></annotations>'
        },
        {
            "a.xml": '<annotations><image name="a.jpg">'
            '<polygon label="car" points="40,20;60,30;50,60"/></image></annotations>'
        },
        {
            "a.xml": f'<annotations><track label="car"><box frame="7" {BOX}/>'
            f'<box frame="8" outside="1" {BOX}/></track></annotations>',
            "frame_000007.PNG": encode_jpeg(),
        },
        {
            "a.xml": "<annotation><object><name>car</name><bndbox><xmin>30</xmin><ymin>30</ymin>"
            "<xmax>70</xmax><ymax>50</ymax></bndbox><attributes><attribute><name>rotation</name>"
            "<value>90</value></attribute></attributes></object></annotation>"
        },
        {
            "data.yaml": "train: .\nkpt_shape: [2, 2]\nnames: [car]",
            "a.txt": "0 .5 .5 .2 .5 .45 .4 .55 .6",
        },
        {"classes.txt": "car", "a.txt": "0 .5 .5 .2 .5 .45 .4 2 0 0 0"},
    ],
    ids=["coco", "cvat", "cvat polygon", "cvat video", "voc", "keypoints", "flagged keypoints"],
)
def test_rotated_boxes_polygons_and_keypoint_rows_become_aligned_boxes(tmp_path, files):
    dataset = load_dataset(write_dataset(tmp_path, files | {"a.jpg": encode_jpeg()}), "all")
    assert list_boxes(dataset) == [[("car", 40, 20, 60, 60)]]


@pytest.fixture(scope="module")
def dataset_directories(tmp_path_factory):
    return {
        layout: write_dataset(tmp_path_factory.mktemp("set"), files)
        for layout, files in LAYOUTS.items()
    }


@settings(max_examples=400)
@given(
    st.sampled_from(
        [
            (k, name)
            for k, files in LAYOUTS.items()
            for name, text in files.items()
            if isinstance(text, str)
        ]
    ),
    st.floats(0, 1),
    st.binary(min_size=1, max_size=4)
    | st.sampled_from([b"1e999", b"null", b"[]", b"-", b"nan", b"{}"]),
)
def test_a_mutated_label_file_loads_or_raises_a_package_error(
    dataset_directories, target, position, replacement
):
    layout, name = target
    content = LAYOUTS[layout][name].encode()
    offset = int(position * len(content))
    (dataset_directories[layout] / name).write_bytes(
        content[:offset] + replacement + content[offset + 1 :]
    )
    try:
        with suppress(UavDetectorError):
            for sample in load_dataset(dataset_directories[layout], "all").samples:
                assert (abs(sample.labels.boxes) < 1e30).all()
    finally:
        (dataset_directories[layout] / name).write_bytes(content)
