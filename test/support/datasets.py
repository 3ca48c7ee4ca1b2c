"""One small dataset in every tool's export layout, with common file variations."""

import io
import json

from PIL import Image

NAMES = ("car", "no")  # YAML reads the second as false
BOXES = {
    "a": [("car", 10, 20, 30, 60), ("no", 50, 10, 70, 30)],
    "é b": [("no", 0, 0, 100, 80)],
    "empty": [],
}


def encode_jpeg(rotated=False):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6 if rotated else 1
    Image.new("L", (80, 100) if rotated else (100, 80)).save(file, "JPEG", exif=exif)
    return file.getvalue()


def build_images(directory):
    return {f"{directory}/{stem}.jpg": encode_jpeg() for stem in BOXES}


def build_yolo_labels(directory):
    return {
        f"{directory}/{stem}.txt": "".join(
            f"{NAMES.index(n)} {(a + c) / 200} {(b + d) / 160} {(c - a) / 100} {(d - b) / 80}\n"
            for n, a, b, c, d in rows
        )
        for stem, rows in BOXES.items()
        if rows
    }


def build_coco_json(prefix="", first_id=1, parent=()):
    rows = [(i, row) for i, rows in enumerate(BOXES.values()) for row in rows]
    content = {
        "categories": [
            *parent,
            *({"id": first_id + i, "name": n, "supercategory": "all"} for i, n in enumerate(NAMES)),
        ],
        "images": [
            {"id": i, "file_name": f"{prefix}{stem}.jpg", "width": 100, "height": 80}
            for i, stem in enumerate(BOXES)
        ],
        "annotations": [
            {
                "id": k,
                "image_id": i,
                "category_id": first_id + NAMES.index(n),
                "bbox": [a, b, c - a, d - b],
            }
            for k, (i, (n, a, b, c, d)) in enumerate(rows)
        ],
    }
    return json.dumps(content, indent=1)


def build_voc_labels(directory):
    box = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin>"
        "<xmax>{}</xmax><ymax>{}</ymax></bndbox></object>\n"
    )
    header = (
        '<?xml version="1.0"?>\n<annotation><filename>old.jpg</filename>'
        "<size><width>100</width><height>80</height></size>\n"
    )
    return {
        f"{directory}/{stem}.xml": header
        + "".join(box.format(*row) for row in rows)
        + "</annotation>"
        for stem, rows in BOXES.items()
    }


def build_cvat_xml():
    box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>\n'
    image_elements = (
        f'<image name="{stem}.jpg" width="100" height="80">\n'
        + "".join(box.format(*row) for row in rows)
        + "</image>\n"
        for stem, rows in BOXES.items()
    )
    return f"<annotations>\n{''.join(image_elements)}</annotations>"


LAYOUTS = {
    "yolo": {
        "data.yaml": "path: /elsewhere\ntrain: images/train\nval: "
        "images/train\nnames:\n  0: car\n  1: no\n"
    }
    | build_images("images/train")
    | build_yolo_labels("labels/train"),
    "yolo-inline-list": {
        "data.yaml": "train: [images/a.jpg, ./images/empty.jpg]\nval:\n- C:\\set\\images\\é b.jpg\n"
        "names: [car, no]\n"
    }
    | build_images("images")
    | build_yolo_labels("labels"),
    "yolo-roboflow": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['car', 'no']\n"
    }
    | build_images("train/images")
    | build_yolo_labels("train/labels"),
    "yolo-cvat": {"data.yaml": "path: .\nTrain: Train.txt\nnames: {0: car, 1: no}\n"}
    | {"Train.txt": "".join(f"data/images/Train/{stem}.jpg\n" for stem in BOXES)}
    | build_images("images/Train")
    | build_yolo_labels("labels/Train"),
    "yolo-cvat-1.1": {"obj.names": "car\nno\n"}
    | build_images("obj_train_data")
    | build_yolo_labels("obj_train_data"),
    "yolo-label-studio": {"classes.txt": "car\nno\n"}
    | build_images("images")
    | build_yolo_labels("labels"),
    "coco-cvat": {"annotations/instances_default.json": build_coco_json()}
    | build_images("images/default"),
    "coco-plain": {"annotations/train.json": build_coco_json()} | build_images("train"),
    "coco-label-studio": {"result.json": build_coco_json("C:\\upload\\images\\", first_id=0)}
    | build_images("images"),
    "coco-roboflow": {
        "train/_annotations.coco.json": build_coco_json(
            parent=[{"id": 0, "name": "all", "supercategory": "none"}]
        )
    }
    | build_images("train"),
    "voc-cvat": {"ImageSets/Main/default.txt": "\n".join(BOXES)}
    | build_images("JPEGImages")
    | build_voc_labels("Annotations"),
    "cvat": {"annotations.xml": build_cvat_xml()} | build_images("images"),
    "voc-roboflow": build_images("train") | build_voc_labels("train"),
}
VARIANTS = {
    "clean": lambda name, data: (name, data),
    "windows": lambda name, data: (
        name,
        "\ufeff" + data.replace("\n", "\r\n") if isinstance(data, str) else data,
    ),
    "blank lines": lambda name, data: (
        name,
        data.replace("\n", " \n\n") if isinstance(data, str) else data,
    ),
    "upper case": lambda name, data: (name.replace(".jpg", ".JPG"), data),
    "macos accents": lambda name, data: (name.replace("é b.jpg", "e\u0301 b.jpg"), data),
    "exif": lambda name, data: (name, data if isinstance(data, str) else encode_jpeg(rotated=True)),
}


def write_dataset(directory, files, variant="clean"):
    for name, data in (VARIANTS[variant](*file) for file in files.items()):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return directory


def list_boxes(dataset):
    return sorted(
        [
            (dataset.class_names[c], *box)
            for c, box in zip(s.labels.class_ids, s.labels.boxes.round().tolist(), strict=True)
        ]
        for s in dataset.samples
    )
