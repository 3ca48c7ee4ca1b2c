"""Typed values from a request's JSON body or query."""

import math
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from uav_detector.core.errors import SettingError

_MAX_TEXT_LENGTH = 10_000


async def read_json_object(request: web.Request) -> dict[str, Any]:
    try:
        content = await request.json()
    except (ValueError, RecursionError) as error:
        raise SettingError(f"the request's body must be JSON: {error}") from error
    if not isinstance(content, dict):
        raise SettingError(f"the request's body must be a JSON object, got {content!r:.40}")
    return content


def get_text(values: Mapping[str, Any], name: str) -> str:
    """A missing value is empty."""
    text = values.get(name, "")
    if not isinstance(text, str) or len(text) > _MAX_TEXT_LENGTH or "\0" in text:
        raise SettingError(
            f"{name} must be text of at most {_MAX_TEXT_LENGTH} characters, got {text!r:.40}"
        )
    return text


def get_number(values: Mapping[str, Any], name: str) -> float:
    try:
        number = float(values.get(name, ""))
    except (ValueError, TypeError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise SettingError(f"{name} must be a finite number, got {values.get(name)!r:.40}")
    return number
