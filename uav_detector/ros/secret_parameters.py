"""Keeps credentials out of the parameter service and `/parameter_events`."""

from collections.abc import Collection, Sequence
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from uav_detector.core.errors import SettingError
from uav_detector.core.urls import redact_url

_PLACEHOLDER = "/REDACTED"


class SecretParameters:
    """Stores URL parameters privately, and gives rclpy their redacted form.

    Create it before the node declares a parameter or adds a callback. rclpy runs the oldest
    callback last, so the others validate the real value first.
    """

    def __init__(self, node: Node, names: Collection[str]) -> None:
        self._names = names
        self._urls: dict[str, str] = {}
        node.add_on_set_parameters_callback(self._redact_parameters)

    def reveal_values(self, parameters: Sequence[Any]) -> dict[str, Any]:
        """Return the values by name. The redacted form of a current URL stands for that URL, so
        that `ros2 param load` accepts the output of `ros2 param dump`."""
        values = {parameter.name: self._reveal_value(parameter) for parameter in parameters}
        for name in self._names:
            if str(values.get(name)).endswith(_PLACEHOLDER):
                raise SettingError(f"{name} must be the full URL, got the redacted {values[name]}")
        return values

    def _reveal_value(self, parameter: Any) -> Any:
        url = self._urls.get(parameter.name)
        return url if url and parameter.value == _get_public_value(url) else parameter.value

    def _redact_parameters(self, parameters: list[Any]) -> Any:
        # rclpy stores and publishes this same list. Humble has no pre-set callback.
        for index, parameter in enumerate(parameters):
            if parameter.name in self._names and isinstance(parameter.value, str):
                url = self._urls[parameter.name] = self._reveal_value(parameter)
                parameters[index] = Parameter(parameter.name, value=_get_public_value(url))
        return SetParametersResult(successful=True)


def _get_public_value(url: str) -> str:
    """Cameras also take credentials in the path and the query, so both are removed."""
    return url if url in ("", "rtmp://", redact_url(url)) else redact_url(url) + _PLACEHOLDER
