"""Typestores for bags: a bag's own definitions, with the standard ones as a fallback."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from uav_detector.bags.records import ZSTD_MAGIC, Record, Topic, open_chunk
from uav_detector.core.errors import FrameError, get_first_line
from uav_detector.messages.definitions import DEFINITIONS, OLDER_DEFINITIONS

_MAX_DEFINITION = 100_000
_MAX_MESSAGE = 1 << 29


@cache
def get_ros2_typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_HUMBLE)
    for name, fields in DEFINITIONS.items():
        store.register(get_types_from_msg(fields, name))
    return store


@cache
def get_ros1_typestore() -> Typestore:
    return get_typestore(Stores.ROS1_NOETIC)


@lru_cache(64)
def _get_topic_typestore(topic: Topic) -> Typestore:
    if 0 < len(topic.definition) < _MAX_DEFINITION:
        try:
            store = get_typestore(Stores.EMPTY)
            store.register(get_types_from_msg(topic.definition, topic.type_name))
            store.get_msgdef(topic.type_name)
            return store
        except Exception:  # it is IDL, partial or damaged; rosbags has no one error for those
            pass
    return get_ros1_typestore() if topic.serialisation == "ros1" else get_ros2_typestore()


def deserialize_record(record: Record) -> Any:
    topic, data = record.topic, record.data
    if not data:
        raise FrameError("the message is in a damaged part of the bag")
    try:
        if topic.serialisation == "ros1":
            return _get_topic_typestore(topic).deserialize_ros1(data, topic.type_name)
        if data.startswith(ZSTD_MAGIC):  # compressed by message; CDR never starts this way
            data = open_chunk(data, "zstd").read(_MAX_MESSAGE)
        return _get_topic_typestore(topic).deserialize_cdr(data, topic.type_name)
    except Exception as error:  # rosbags lets struct, assertion and value errors through
        if not topic.definition and (older := OLDER_DEFINITIONS.get(topic.type_name)):
            return deserialize_record(record._replace(topic=topic._replace(definition=older)))
        raise FrameError(
            f"the message is not a valid {topic.type_name}: {get_first_line(error)}"
        ) from error


class _BagTypes:
    """`MessageTypes` in rosbags' classes."""

    def create_message(self, name: str, **fields: Any) -> Any:
        return _get_message_factory(name.replace("/", "/msg/"))(**fields)

    def data(self, content: bytes) -> Any:
        return np.frombuffer(content, np.uint8)


BAG_TYPES = _BagTypes()


@cache
def _get_message_factory(name: str) -> Callable[..., Any]:
    """Return a constructor with default field values, which rosbags' classes lack."""
    message_class = get_ros2_typestore().types[name]
    factories = {
        field: _get_default_factory(*node)
        for field, node in get_ros2_typestore().fielddefs[name][1]
    }
    if name == "geometry_msgs/msg/Quaternion":
        factories["w"] = lambda: 1.0
    return lambda **values: message_class(
        **{k: create_default() for k, create_default in factories.items() if k not in values},
        **values,
    )


def _get_default_factory(node: Nodetype, detail: Any) -> Callable[[], Any]:
    if node == Nodetype.NAME:
        return _get_message_factory(detail)
    if node == Nodetype.BASE:
        return str if detail[0] == "string" else float if "float" in detail[0] else int
    (element, described), length = detail
    if element != Nodetype.BASE or described[0] == "string":
        return list
    return partial(np.zeros, length if node == Nodetype.ARRAY else 0, described[0])
