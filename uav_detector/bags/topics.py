"""Selects a bag's image and telemetry topics, where the choice is unambiguous."""

from collections.abc import Collection, Sequence

from uav_detector.bags.reader import Bag
from uav_detector.bags.records import Topic
from uav_detector.core.errors import BagError
from uav_detector.geo.settings import GeoSettings
from uav_detector.messages.discovery import check_gimbal, find_telemetry
from uav_detector.messages.reading import DETECTIONS_TYPE, IMAGE_TYPES
from uav_detector.messages.telemetry import ROLES


def filter_by_type(bag: Bag, types: Collection[str]) -> list[Topic]:
    return sorted(
        topic for topic, count in bag.counts.items() if count and topic.type_name in types
    )


def find_by_name(bag: Bag, name: str, types: Collection[str]) -> Topic:
    options = filter_by_type(bag, types)
    for topic in options:
        if topic.name.strip("/") == name.strip("/"):
            return topic
    type_names = " or ".join(type_name.rpartition("/")[2] for type_name in types)
    raise BagError(
        f"{bag.path} has no {type_names} messages on {name}; "
        f"topics of that type: {_format_topics(bag, options)}"
    )


def list_image_topics(bag: Bag) -> list[Topic]:
    options = filter_by_type(bag, IMAGE_TYPES)
    return [topic for topic in options if "uav_detector/overlay" not in topic.name] or options


def select_image_topic(bag: Bag, name: str | None) -> Topic:
    if name:
        return find_by_name(bag, name, IMAGE_TYPES)
    options = list_image_topics(bag)
    if not options:
        cause = "".join(f"; {warning}" for warning in bag.warnings)
        raise BagError(
            f"{bag.path} has no images; "
            f"its topics are: {_format_topics(bag, sorted(bag.counts))}{cause}"
        )
    if len(options) > 1:
        raise BagError(
            f"{bag.path} has several image topics; "
            f"choose one with --topic: {_format_topics(bag, options)}"
        )
    return options[0]


def find_truth_topic(bag: Bag) -> Topic | None:
    options = [topic for topic in filter_by_type(bag, [DETECTIONS_TYPE]) if "truth" in topic.name]
    return options[0] if len(options) == 1 else None


def find_telemetry_topics(
    bag: Bag, camera: Topic, names: dict[str, str | None], geo: GeoSettings
) -> tuple[dict[str, list[Topic]], list[str]]:
    """Each role's topics, and a warning for each that had several candidates."""
    check_gimbal(geo.gimbal_topic)
    names = names | {"gimbal": geo.gimbal_topic}
    overrides = {role: find_by_name(bag, name, ROLES[role]) for role, name in names.items() if name}
    discovered = find_telemetry(sorted(+bag.counts), camera.name, overrides, geo, is_bag=True)
    return discovered.topics, [
        f"choose the {role} topic with --{role.replace('_', '-')}-topic: "
        f"{_format_topics(bag, options)}"
        for role, options in discovered.unclear.items()
    ]


def _format_topics(bag: Bag, topics: Sequence[Topic], limit: int = 12) -> str:
    names = [f"{topic.name} ({bag.counts[topic]})" for topic in topics[:limit]]
    return ", ".join(names + ["..."] * (len(topics) > limit)) or "none"
