"""A sighting as one line of JSON."""

import base64
import json
from dataclasses import fields
from typing import Any

from uav_detector.sightings.sighting import Sighting, SightingEvents

FORMAT_VERSION = 2  # version 1 lacks the fields that have defaults
_OPTIONAL_FIELDS = {  # written only if set
    *("size", "peer_parts", "flight", "former_ids", "related_ids"),
    *("revision", "is_manual", "origin", "parts"),
}
_TIMES = (-2.5e10, 2.5e11)  # the years 1178 to 9892


def write_record(key: int, sighting: Sighting | None, incident_id: str = "") -> str:
    record = build_record(key, sighting)
    return json.dumps(record | {"incident": incident_id} if incident_id else record)


def build_record(key: int, sighting: Sighting | None) -> dict[str, Any]:
    values = {"withdrawn": True} if sighting is None else _to_json(sighting)
    record = {"format_version": FORMAT_VERSION, "id": key, **values}
    record["id"] = key  # which may differ from the sighting's
    return record


def _to_json(sighting: Sighting) -> dict[str, Any]:
    values = vars(sighting).copy()
    values["crop"] = _encode_base64(sighting.crop)
    values["other_crops"] = list(map(_encode_base64, sighting.other_crops))
    values["parts"] = list(map(_to_json, sighting.parts))
    for name in _OPTIONAL_FIELDS:
        if not values[name]:
            del values[name]
    return values


def _encode_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def read_record(text: str) -> SightingEvents:
    """Raises `ValueError` if `text` is not a valid record."""
    try:
        return parse_record(json.loads(text))
    except RecursionError as error:
        raise ValueError("the record is nested too deeply") from error


def parse_record(record: Any) -> SightingEvents:
    try:
        key = _validate_count(record["id"])
        return {key: None if record.get("withdrawn") is True else _parse_sighting(record)}
    except (LookupError, TypeError, OverflowError) as error:
        raise ValueError(f"a field is missing or has the wrong type: {error}") from error


def _parse_sighting(record: dict[str, Any]) -> Sighting:
    values = {
        definition.name: record[definition.name]
        for definition in fields(Sighting)
        if definition.name in record
    }
    values["crop"] = base64.b64decode(values["crop"])
    values["other_crops"] = list(map(base64.b64decode, values.get("other_crops", ())))
    values["parts"] = list(map(_parse_sighting, values.get("parts", ())))
    sighting = Sighting(**values)
    limits = [
        ("best_score", sighting.best_score, 0, 1),
        ("first_time", sighting.first_time, *_TIMES),
        ("last_time", sighting.last_time, *_TIMES),
    ]
    if sighting.position is not None:
        x, y, z = sighting.position
        limits += [("position", value, -1e9, 1e9) for value in (x, y, z)]
        limits += [("error_radius", values["error_radius"], 0, 1e12)]
    if sighting.latitude is not None:
        limits += [("latitude", sighting.latitude, -90, 90)]
        limits += [("longitude", values["longitude"], -360, 360)]
    if sighting.size is not None:
        limits += [("size", sighting.size, 0, 1e12)]
    if sighting.box:
        x1, y1, x2, y2 = sighting.box
        limits += [("box", value, -1e6, 1e6) for value in (x1, y1, x2, y2)]
    for name, value, low, high in limits:
        if not low <= value <= high:
            raise ValueError(f"{name} must be in [{low:g}, {high:g}], got {value}")
    texts = [sighting.class_name, sighting.source, sighting.origin, *sighting.cameras]
    if {type(text) for text in texts} != {str}:
        raise ValueError(f"class_name, source, origin and cameras must be strings, got {texts}")
    if type(sighting.peer_parts) is not dict or any(
        len(counts) != 3 for counts in sighting.peer_parts.values()
    ):
        raise ValueError(f"peer_parts must map to 3 counts each, got {sighting.peer_parts!r}")
    for count in (
        *(count for counts in sighting.peer_parts.values() for count in counts),
        sighting.frames,
        sighting.frame,
        sighting.views,
        sighting.confirmed + 0,
        sighting.is_manual + 0,
        sighting.id,
        sighting.flight,
        sighting.revision,
        *sighting.track_ids,
        *sighting.former_ids,
        *sighting.related_ids,
    ):
        _validate_count(count)
    return sighting


def _validate_count(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 2**31:
        raise ValueError(f"a count must be an integer in [0, 2**31), got {value!r}")
    return value
