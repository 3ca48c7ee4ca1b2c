"""Pascal VOC XML, as CVAT, Label Studio and Roboflow export it."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from uav_detector.core.errors import DatasetError
from uav_detector.datasets.collecting import (
    BoxList,
    Collector,
    ImageIndex,
    create_validated_sample,
    enclose_rotated_box,
    infer_split,
    normalise_name,
)
from uav_detector.datasets.labels import Labels
from uav_detector.datasets.problems import LineLocator, Problems, read_lines


def read_documents(files: Sequence[Path], problems: Problems) -> dict[Path, ElementTree.Element]:
    """Parse every XML file in `files`, whatever its schema."""
    documents = {}
    for path in (path for path in files if path.suffix.lower() == ".xml"):
        try:
            documents[path] = ElementTree.fromstring(path.read_bytes().lstrip())
        except ElementTree.ParseError as error:
            problems.errors.append(f"{path}:{error.position[0]}: invalid XML: {error}")
        except (ValueError, LookupError) as error:
            raise DatasetError(
                f"{path} has an unsupported encoding ({error}): save it as UTF-8"
            ) from error
    return documents


def read_dataset(
    documents: Mapping[Path, ElementTree.Element],
    files: Sequence[Path],
    index: ImageIndex,
    collector: Collector,
    problems: Problems,
) -> None:
    names = {
        _get_class_name(element)
        for root in documents.values()
        for element in root.findall("object")
    }
    for name in sorted(names - {""}):
        collector.register_class(name)
    listed_splits = _read_listed_splits(files)
    for path, root in documents.items():
        # Users often rename files without updating the <filename> element, so prefer the file name.
        mirrored_name, tagged_name = (
            f"{path.parent.name}/{path.name}",
            root.findtext("filename", "").strip(),
        )
        name_match_count, tag_match_count = (
            len(index.find_candidates(name, path)) for name in (mirrored_name, tagged_name)
        )
        image_reference = (
            tagged_name if name_match_count != 1 and tag_match_count == 1 else mirrored_name
        )
        if not name_match_count and not tag_match_count:
            problems.errors.append(f"{path}: no image matches '{path.stem}' or '{tagged_name}'")
            continue
        if (
            image := index.find_image(
                image_reference if name_match_count else tagged_name, path, path.__str__, problems
            )
        ) is None:
            continue
        try:
            width, height = (
                float(root.findtext(f"size/{side}") or 0) or math.inf
                for side in ("width", "height")
            )
            boxes = BoxList(width, height, problems)
        except ValueError as error:
            problems.errors.append(
                f"{LineLocator(path, b'<size').locate(0)}: width and height must be positive "
                f"numbers: {error}"
            )
            continue
        labels = _parse_labels(root, collector, boxes, LineLocator(path, b"<object"), problems)
        if sample := create_validated_sample(image, labels, (width, height), path, problems):
            directories = (path.parent.name, path.parent.parent.name)[
                : 1 + (path.parent.name.lower() == "annotations")
            ]
            split = listed_splits.get(
                (path.parent.parent, normalise_name(path.stem))
            ) or infer_split(*directories)
            collector.add_sample(split, sample, path)


def _get_class_name(element: ElementTree.Element) -> str:
    return element.findtext("name", "").strip()


def _parse_labels(
    root: ElementTree.Element,
    collector: Collector,
    boxes: BoxList,
    locator: LineLocator,
    problems: Problems,
) -> Labels:
    for position, element in enumerate(root.findall("object")):
        try:
            box = [
                float(element.findtext(f"bndbox/{side}", ""))
                for side in ("xmin", "ymin", "xmax", "ymax")
            ]
            class_id = collector.register_class(_get_class_name(element))
            rotation_degrees = element.findtext("attributes/attribute[name='rotation']/value") or 0
            aligned_box = enclose_rotated_box(box, float(rotation_degrees))
        except ValueError as error:
            problems.errors.append(
                f"{locator.locate(position)}: an object needs a name and a bndbox of four numbers: "
                f"{error}"
            )
            continue
        difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        boxes.add_box(
            aligned_box, None if difficult else class_id, partial(locator.locate, position)
        )
    return boxes.to_labels()


def _read_listed_splits(files: Sequence[Path]) -> dict[tuple[Path, str], str]:
    """Read split lists such as ImageSets/Main/val.txt. Per-class lists such as car_val.txt are
    skipped."""
    list_files = [
        p for p in files if p.parent.name == "Main" and p.suffix == ".txt" and "_" not in p.stem
    ]
    return {
        (path.parent.parent.parent, normalise_name(Path(line.strip()).name)): infer_split(path.stem)
        for path in sorted(list_files, key=lambda path: infer_split(path.stem) != "train")
        for line in read_lines(path)
    }
