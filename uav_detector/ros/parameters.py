"""The node's parameters. Each is a field of a settings class, which describes and checks it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, Literal, get_args, get_origin

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor

from uav_detector.candidates.settings import CandidateSettings
from uav_detector.core.errors import SettingError
from uav_detector.core.options import check_options, define_option
from uav_detector.core.urls import check_stream
from uav_detector.geo.settings import GeoSettings
from uav_detector.inference.settings import DetectorSettings
from uav_detector.ros.console import ConsoleSettings
from uav_detector.ros.overlay import OverlaySettings
from uav_detector.sinks.mavlink import MavlinkSettings
from uav_detector.sinks.tak_settings import TakSettings

AUTO = "auto"


@dataclass(frozen=True)
class NodeSettings:
    autostart: bool = define_option(True, "Configure and activate without a lifecycle manager.")
    image_type: Literal["auto", "raw", "compressed"] = define_option(
        "auto", "auto asks the publisher."
    )
    reliability: Literal["auto", "reliable", "best_effort"] = define_option(
        "auto", "Of the image subscription; auto matches the publisher."
    )
    max_rate: float = define_option(0.0, "Most frames processed a second; 0 is no cap.", (0, 1000))
    tracking: bool = define_option(True, "Give detections track ids, and collect sightings.")
    stream: str = define_option(
        "", "An rtsp://, rtmp://, rtp:// or udp:// address, to read in place of `image`."
    )
    pose_topic: str = define_option(AUTO, "The vehicle's pose; auto finds the usual autopilots'.")
    fix_topic: str = define_option(AUTO, "The satellite fix; empty for none.")
    camera_info_topic: str = define_option(
        "", "CameraInfo; by default the one beside the image topic."
    )
    range_topic: str = define_option(AUTO, "A downward Range; empty for none.")
    peer_topic: str = define_option(
        "", "Another node's sighting_records, to join into this one's list."
    )
    joint_topic: str = define_option(
        "", "The sighting_records of the node whose peer this is, to show that node's ids."
    )
    sightings_file: str = define_option(
        "", "A JSON Lines file that sightings are appended to; auto is one in ROS_HOME."
    )

    def __post_init__(self) -> None:
        check_options(self)
        if self.stream:
            check_stream(self.stream)

    @property
    def source(self) -> tuple[str, str, str]:
        """The settings whose change requires reconnecting to the camera."""
        return self.stream, self.image_type, self.reliability


@dataclass(frozen=True)
class Settings:
    node: NodeSettings = field(default_factory=NodeSettings)
    detector: DetectorSettings = field(default_factory=DetectorSettings)
    geo: GeoSettings = field(default_factory=GeoSettings)
    candidates: CandidateSettings = field(default_factory=CandidateSettings)
    overlay: OverlaySettings = field(default_factory=OverlaySettings)
    console: ConsoleSettings = field(default_factory=ConsoleSettings)
    tak: TakSettings = field(default_factory=TakSettings)
    mavlink: MavlinkSettings = field(default_factory=MavlinkSettings)

    def get_fixed_values(self) -> dict[str, Any]:
        """Return the parameters that cannot change while the node is configured."""
        names = ("sightings_file", "peer_topic", "joint_topic")
        values = {name: getattr(self.node, name) for name in names}
        return values | vars(self.console) | vars(self.tak) | vars(self.mavlink)

    def with_values(self, values: Mapping[str, Any]) -> "Settings":
        """Return a copy with new ROS parameter values. Raises `SettingError` if one is invalid."""
        groups = {}
        for name, group in vars(self).items():
            changes = {
                f.name: _from_ros(f, values[f.name]) for f in fields(group) if f.name in values
            }
            groups[name] = replace(group, **changes)
        return Settings(**groups)


def list_declarations() -> Iterator[tuple[str, Any, ParameterDescriptor]]:
    for group in vars(Settings()).values():
        for definition in fields(group):
            # Dynamic typing lets `max_rate:=5` mean 5.0.
            descriptor = ParameterDescriptor(
                description=definition.metadata["help"], dynamic_typing=True
            )
            default: Any = (
                _get_unset_value(definition)
                if definition.default in (None, ())
                else definition.default
            )
            if definition.default is None:
                descriptor.additional_constraints = f"{default} leaves it unset"
            if get_origin(definition.type) is Literal:
                descriptor.additional_constraints = f"one of {', '.join(get_args(definition.type))}"
            limits = definition.metadata["limits"]
            if limits and _get_field_type(definition) is int:
                lowest = min(limits[0], default)
                descriptor.integer_range = [IntegerRange(from_value=lowest, to_value=limits[1])]
            elif limits and not math.isnan(default):
                low, high = map(float, limits)
                descriptor.floating_point_range = [
                    FloatingPointRange(from_value=low, to_value=high)
                ]
            yield definition.name, default, descriptor


def _get_field_type(definition: "Field[Any]") -> Any:
    if get_origin(definition.type) is tuple:
        return tuple
    return (
        str
        if get_origin(definition.type) is Literal
        else (get_args(definition.type) or [definition.type])[0]
    )


def _get_unset_value(definition: "Field[Any]") -> Any:
    """A ROS parameter cannot be None or an empty list, so a sentinel value represents those."""
    if _get_field_type(definition) is tuple:
        return ""
    # Zero is a real pitch: level with the horizon.
    return math.nan if definition.metadata["limits"][0] < 0 else _get_field_type(definition)(0)


def _from_ros(definition: "Field[Any]", value: Any) -> Any:
    value_type = _get_field_type(definition)
    if value_type is tuple and (value is None or isinstance(value, str | list)):
        return (value,) if isinstance(value, str) else tuple(value or ())
    if value_type is float and type(value) is int:
        value = float(value)
    if type(value) is not value_type:
        raise SettingError(
            f"{definition.name} must be of type {value_type.__name__}, got {value!r}"
        )
    if definition.default is None and (
        value == _get_unset_value(definition)
        or (math.isnan(value) and math.isnan(_get_unset_value(definition)))
    ):
        return None
    return value
