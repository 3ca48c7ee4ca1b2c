"""The file in which a `CandidateStore` persists between flights."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uav_detector.candidates.ground import LocalMap
from uav_detector.candidates.tracks import BestView, Location, Track
from uav_detector.core.arrays import Array
from uav_detector.core.errors import UavDetectorError
from uav_detector.core.files import write_atomically
from uav_detector.core.text_files import read_json

FORMAT_VERSION = 1


class StoredState(NamedTuple):
    next_id: int
    new_ground: float  # in frames
    local_map: LocalMap | None
    footprints: list[Array]  # in metres on that map
    promoted_ids: list[int]
    published_ids: list[int]
    tracks: list[Track]


def write_versioned_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format_version": FORMAT_VERSION, **content}).encode())


@contextmanager
def open_versioned_json(path: Path) -> Iterator[dict[str, Any]]:
    """An error in the body, from a missing or mistyped field, is reported as a damaged file."""
    content = read_json(path)
    try:
        if content["format_version"] > FORMAT_VERSION:
            raise UavDetectorError(
                f"{path} has format_version {content['format_version']}, and this version reads "
                f"up to {FORMAT_VERSION}: upgrade uav_detector"
            )
        yield content
    except (LookupError, TypeError, ValueError) as error:
        raise UavDetectorError(f"{path} is damaged: {error!r}") from error


def write_state(path: Path, state: StoredState) -> None:
    content = state._asdict() | {
        "local_map": state.local_map and astuple(state.local_map),
        "footprints": [footprint.round(1).tolist() for footprint in state.footprints],
        "tracks": list(map(_encode_track, state.tracks)),
    }
    write_versioned_json(path, content)


def read_state(path: Path) -> StoredState:
    with open_versioned_json(path) as content:
        return StoredState(
            int(content["next_id"]),
            float(content["new_ground"]),
            content["local_map"] and LocalMap(*content["local_map"]),
            [np.array(footprint, float).reshape(-1, 2) for footprint in content["footprints"]],
            list(map(int, content["promoted_ids"])),
            list(map(int, content["published_ids"])),
            list(map(_decode_track, content["tracks"])),
        )


def _encode_track(track: Track) -> dict[str, Any]:
    record = {field.name: getattr(track, field.name) for field in fields(track) if field.repr}
    if track.best:
        record["best"] = track.best._asdict() | {"crop": base64.b64encode(track.best.crop).decode()}
    return record | {"location": track.location and track.location._asdict()}


def _decode_track(record: dict[str, Any]) -> Track:
    best, location = record["best"], record["location"]
    best = best and BestView(**best | {"crop": base64.b64decode(best["crop"])})
    values: dict[str, Any] = record | {"best": best, "location": location and Location(**location)}
    return Track(**values)
