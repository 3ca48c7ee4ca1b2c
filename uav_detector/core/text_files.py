"""Reads YAML and JSON files with size limits."""

import json
from pathlib import Path
from typing import Any

import yaml

from uav_detector.core.errors import DatasetError, get_first_line

_MAX_YAML_BYTES = 4 << 20
_MAX_YAML_VALUES = 200_000


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise DatasetError(f"cannot read {path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise DatasetError(f"{path}:{error.lineno}: it is not valid JSON: {error.msg}") from error
    except RecursionError as error:
        raise DatasetError(f"{path} is nested too deeply") from error
    except ValueError as error:
        raise DatasetError(f"{path} is not valid JSON: {get_first_line(error)}") from error


def read_yaml(path: Path) -> Any:
    """Load every scalar as a string, so that class names such as `no` and `010` are preserved."""
    if path.stat().st_size > _MAX_YAML_BYTES:
        raise DatasetError(f"{path} is above the limit of {_MAX_YAML_BYTES >> 20} MB for YAML")
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except RecursionError as error:
        raise DatasetError(f"{path} is nested too deeply") from error
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or get_first_line(error)
        raise DatasetError(
            f"{path}:{mark.line + 1 if mark else 1}: it is not valid YAML: {problem}"
        ) from error
    values = [content]
    for value in values:  # aliases can expand a few lines to billions of values
        values += (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        )
        if len(values) > _MAX_YAML_VALUES:
            raise DatasetError(f"{path} expands to more than {_MAX_YAML_VALUES} values")
    return content


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Reject duplicate keys, of which YAML would keep the last."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value in seen:
                problem = f"'{key.value}' is a duplicate key"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value if isinstance(key.value, str) else "")
        return super().construct_mapping(node, deep)
