"""Settings that carry their own description and limits, for both the node and the CLI."""

from collections.abc import Mapping
from dataclasses import field, fields
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

from uav_detector.core.errors import SettingError

T = TypeVar("T")


def define_option(default: T, description: str, limits: tuple[float, float] | None = None) -> T:
    return field(default=default, metadata={"help": description, "limits": limits})


def check_options(settings: Any) -> None:
    for definition in fields(settings):
        value, limits = getattr(settings, definition.name), definition.metadata.get("limits")
        numbers = value if isinstance(value, tuple) else () if value is None else (value,)
        if limits and not all(limits[0] <= number <= limits[1] for number in numbers):
            raise SettingError(
                f"{definition.name} must be from {limits[0]:g} to {limits[1]:g}, not {value}"
            )
        if get_origin(definition.type) is Literal and value not in get_args(definition.type):
            choices = ", ".join(get_args(definition.type))
            raise SettingError(f"{definition.name} must be one of {choices}, not '{value}'")


def from_mapping(settings_type: type[T], raw_values: Mapping[str, Any], **defaults: Any) -> T:
    """Build a dataclass from the values of a YAML file, over those in `defaults`."""
    return settings_type(**defaults | convert_option_values(settings_type, raw_values))


def convert_option_values(settings_type: Any, raw_values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each value of `raw_values`, which may be a string, to its field's type."""
    types = {definition.name: definition.type for definition in fields(settings_type)}
    values = {}
    for name, value in raw_values.items():
        if name not in types:
            raise SettingError(f"there is no setting '{name}'; choose from {', '.join(types)}")
        try:
            values[name] = _convert_value(value, types[name])
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise SettingError(f"{name} cannot be {repr(value)[:60]}") from error
    return values


def _convert_value(value: Any, expected_type: Any) -> Any:
    origin, arguments = get_origin(expected_type), get_args(expected_type)
    if origin is UnionType:
        return None if value in (None, "", "null", "~") else _convert_value(value, arguments[0])
    if origin is dict:
        return {
            _convert_value(key, str): _convert_value(item, arguments[1])
            for key, item in value.items()
        }
    if origin is tuple:
        values = value if isinstance(value, list | tuple) else [value]
        item_types = arguments[:1] * len(values) if ... in arguments else arguments
        return tuple(
            _convert_value(item, item_type)
            for item, item_type in zip(values, item_types, strict=True)
        )
    if isinstance(value, list | dict):
        raise TypeError(value)
    if expected_type is bool:
        return {"true": True, "yes": True, "false": False, "no": False}[str(value).lower()]
    return expected_type(str(value)) if expected_type in (int, float, Path) else str(value)
