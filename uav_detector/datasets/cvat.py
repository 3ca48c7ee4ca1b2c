"""CVAT's native XML format, for images and for video."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from uav_detector.datasets.collecting import (
    BoxList,
    Collector,
    ImageIndex,
    create_validated_sample,
    enclose_rotated_box,
    infer_split,
)
from uav_detector.datasets.problems import LineLocator, Problems

_AREA_SHAPES = ("polygon", "ellipse", "mask", "box")


def read_dataset(
    documents: Mapping[Path, Element], index: ImageIndex, collector: Collector, problems: Problems
) -> None:
    for path, root in documents.items():
        for name in root.iterfind("meta//labels/label/name"):
            collector.register_class((name.text or "").strip())
        locator = LineLocator(path, b"<image " if root.find("image") is not None else b"<track ")
        for position, (attributes, shapes) in enumerate(_iterate_images(root)):
            format_location = partial(locator.locate, position)
            try:
                size = tuple(
                    float(attributes.get(side) or math.inf) for side in ("width", "height")
                )
                boxes = BoxList(size[0], size[1], problems)
                for label, shape in shapes:
                    if shape.tag in _AREA_SHAPES:
                        boxes.add_box(
                            _parse_box(shape),
                            collector.register_class(label.strip()),
                            format_location,
                        )
                    elif shape.tag != "tag":
                        problems.notes.append(
                            f"{format_location()}: a {shape.tag} has no area, and is skipped"
                        )
            except (KeyError, ValueError) as error:
                problems.errors.append(
                    f"{format_location()}: a shape has a missing or invalid attribute: {error}"
                )
                continue
            image = index.find_image(attributes.get("name", ""), path, format_location, problems)
            if image and (
                sample := create_validated_sample(
                    image, boxes.to_labels(), (size[0], size[1]), path, problems
                )
            ):
                collector.add_sample(
                    infer_split(attributes.get("subset", ""), path.parent.name), sample, path
                )


def _iterate_images(root: Element) -> Iterator[tuple[Mapping[str, str], list[tuple[str, Element]]]]:
    for image in root.iterfind("image"):
        yield image.attrib, [(shape.get("label", ""), shape) for shape in image]
    frames = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in (element for element in track if element.get("outside") != "1"):
            frames[shape.get("frame", "")].append((track.get("label", ""), shape))
    size = {side: root.findtext(f"meta//original_size/{side}", "") for side in ("width", "height")}
    for frame, shapes in frames.items():
        yield {"name": f"frame_{frame.zfill(6)}.png", **size}, shapes


def _parse_box(shape: Element) -> tuple[float, ...]:
    def read_floats(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    if shape.tag == "polygon":
        values = [float(value) for value in shape.attrib["points"].replace(";", ",").split(",")]
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    if shape.tag == "mask":
        x, y, width, height = read_floats("left", "top", "width", "height")
        return x, y, x + width, y + height
    if shape.tag == "ellipse":
        x, y, half_width, half_height = read_floats("cx", "cy", "rx", "ry")
        angle = math.radians(float(shape.get("rotation", 0)))
        half_width, half_height = (
            math.hypot(a * math.cos(angle), b * math.sin(angle))
            for a, b in ((half_width, half_height), (half_height, half_width))
        )
        return x - half_width, y - half_height, x + half_width, y + half_height
    return enclose_rotated_box(
        read_floats("xtl", "ytl", "xbr", "ybr"), float(shape.get("rotation", 0))
    )
