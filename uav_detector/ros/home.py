"""The node's files in ROS's home directory."""

import os
from pathlib import Path


def get_state_directory() -> Path:
    return Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "uav_detector"


def resolve_sightings_path(sightings_file: str, namespace: str) -> Path | None:
    """`auto` gives each namespace its own file."""
    if sightings_file == "auto":
        name = "-".join([*filter(None, namespace.split("/")), "sightings.jsonl"])
        return get_state_directory() / name
    return Path(sightings_file).expanduser() if sightings_file else None
