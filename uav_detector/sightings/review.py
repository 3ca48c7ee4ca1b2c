"""Reviewers' decisions, as a grow-only set of immutable entries. Merging is a set union, so it
needs no clock and loses no decision."""

import hashlib
import json
import re
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from uav_detector.core.errors import UavDetectorError

FORMAT_VERSION = 2
CONFIRMED, REJECTED = "confirmed", "rejected"
CONFLICT, REOPENED = "conflict", "reopened"  # derived from entries, never stored in one
_MAX_TEXT_LENGTH = 100_000


class Decision(NamedTuple):
    verdict: str = ""  # CONFIRMED, REJECTED, CONFLICT, REOPENED or empty
    note: str = ""


class ReviewEntry(NamedTuple):
    id: str
    target: str  # a sighting's id, or "C" and a candidate's id
    verdict: str = ""  # CONFIRMED, REJECTED or empty
    note: str = ""
    reviewer: str = ""
    time: float | None = None
    revision: int = 0  # the target's, when the reviewer saw it
    replaces: tuple[str, ...] = ()  # entry ids


@dataclass(frozen=True)
class Review:
    incident_id: str
    name: str = ""
    entries: tuple[ReviewEntry, ...] = ()

    def to_json(self) -> dict[str, Any]:
        entries = [entry._asdict() | {"replaces": list(entry.replaces)} for entry in self.entries]
        identity = {"incident": self.incident_id, "name": self.name}
        return {"format_version": FORMAT_VERSION, **identity, "entries": entries}

    def merge(self, other: "Review") -> "Review":
        if other.incident_id != self.incident_id:
            raise UavDetectorError(
                f"the review belongs to incident '{other.name}' ({other.incident_id}), "
                f"not to '{self.name}' ({self.incident_id})"
            )
        return self.add_entries(other.entries)

    def add_entries(self, entries: Iterable[ReviewEntry]) -> "Review":
        """An entry whose id is already present is ignored."""
        entries_by_id = {entry.id: entry for entry in self.entries}
        for entry in entries:
            entries_by_id.setdefault(entry.id, entry)
        return replace(self, entries=tuple(entries_by_id.values()))

    def get_current_entries(self, target: str) -> list[ReviewEntry]:
        return self._current_entries.get(target, [])

    def get_decision(self, target: str, revision: int = 0) -> Decision:
        """A rejection of an earlier `revision` no longer counts."""
        entries = self.get_current_entries(target)
        verdicts = {
            REOPENED if entry.verdict == REJECTED and entry.revision < revision else entry.verdict
            for entry in entries
        }
        verdict = next((name for name in (CONFIRMED, REJECTED, REOPENED) if name in verdicts), "")
        note = "; ".join(dict.fromkeys(entry.note for entry in entries if entry.note))
        return Decision(CONFLICT if {CONFIRMED, REJECTED} <= verdicts else verdict, note)

    def with_decision(
        self, target: str, verdict: str, note: str = "", reviewer: str = "", revision: int = 0
    ) -> "Review":
        """Replace the reviewer's own entries, or every entry of a conflicting or reopened
        target."""
        is_open = self.get_decision(target, revision).verdict in (CONFLICT, REOPENED)
        entries = self.get_current_entries(target)
        replaces = tuple(entry.id for entry in entries if is_open or entry.reviewer == reviewer)
        values = (target, verdict, note, reviewer, round(time.time(), 3), revision, replaces)
        return self.add_entries([ReviewEntry(uuid.uuid4().hex, *values)])

    def copy_confirmations(self, source: str, target: str) -> "Review":
        """Give `target` the confirmations of `source`, which has become a part of it. A rejection
        is not copied, because the reviewer has not seen the rest of `target`. Idempotent."""

        def derive_id(entry_id: str) -> str:
            return _hash_values(entry_id, target)

        entries = [entry for entry in self.entries if entry.target == source]
        present_ids = {entry.id for entry in self.entries if entry.target == target}
        if self.get_decision(source).verdict not in (CONFIRMED, CONFLICT) and not any(
            derive_id(entry.id) in present_ids for entry in entries
        ):
            return self
        return self.add_entries(
            entry._replace(
                id=derive_id(entry.id),
                target=target,
                verdict=CONFIRMED if entry.verdict == CONFIRMED else "",
                replaces=tuple(map(derive_id, entry.replaces)),
            )
            for entry in entries
        )

    @cached_property
    def targets(self) -> set[str]:
        return {entry.target for entry in self.entries}

    @cached_property
    def _current_entries(self) -> dict[str, list[ReviewEntry]]:
        replaced_ids = {entry_id for entry in self.entries for entry_id in entry.replaces}
        entries = defaultdict(list)
        for entry in sorted(self.entries, key=lambda entry: (entry.time or 0, entry.id)):
            if entry.id not in replaced_ids:
                entries[entry.target].append(entry)
        return entries


def iterate_list_keys(sightings_file: Path) -> Iterator[str]:
    """A review of format 1 identifies its sightings file by a hash. Yield the hash of the empty
    file, and the hash after each line, so that it is still recognised after an append."""
    digest = hashlib.sha256()
    with sightings_file.open("rb") as file:
        for line in chain([b""], file):
            digest.update(line)
            yield digest.hexdigest()[:16]


def compute_list_key(sightings_file: Path) -> str:
    return deque(iterate_list_keys(sightings_file), maxlen=1)[0]


def parse_review(
    content: Any, origin: str = "the review", revisions: Mapping[str, int] | None = None
) -> Review:
    """`origin` names the content in errors. Format 1 has no revisions, so its decisions get those
    of `revisions`, by target; its `list` hash becomes the incident id."""
    try:
        version = _get_field(content, "format_version", int)
        if version > FORMAT_VERSION:
            raise UavDetectorError(
                f"{origin} has format_version {version}, from a newer uav_detector: "
                "upgrade to read it"
            )
        if version == 1:
            return _parse_format_1(content, revisions or {})
        review = Review(_get_field(content, "incident", str), _get_field(content, "name", str, ""))
        return review.add_entries(map(_parse_entry, _get_field(content, "entries", list)))
    except ValueError as error:
        raise UavDetectorError(f"{origin} is not a valid review: {error}") from error


def _parse_format_1(content: dict[str, Any], revisions: Mapping[str, int]) -> Review:
    entries = []
    for target, decision in _get_field(content, "decisions", dict).items():
        values = {name: _get_field(decision, name, str, "") for name in ("verdict", "note")}
        revision = revisions.get(target, 0)
        entry_id = _hash_values(target, values, revision)
        entries.append(_parse_entry(dict(values, id=entry_id, target=target, revision=revision)))
    return Review(_get_field(content, "list", str), entries=tuple(entries))


def _parse_entry(content: Any) -> ReviewEntry:
    entry = ReviewEntry(
        _get_field(content, "id", str),
        _get_field(content, "target", str),
        _get_field(content, "verdict", str, ""),
        _get_field(content, "note", str, ""),
        _get_field(content, "reviewer", str, ""),
        content.get("time"),
        _get_field(content, "revision", int, 0),
        tuple(_get_field(content, "replaces", list, [])),
    )
    if not re.fullmatch(r"C?[1-9][0-9]{0,9}", entry.target):
        raise ValueError(f"target must be an id such as '12' or 'C12', got {entry.target!r:.40}")
    if entry.verdict not in ("", CONFIRMED, REJECTED):
        raise ValueError(
            f"verdict must be '{CONFIRMED}', '{REJECTED}' or empty, got {entry.verdict!r:.40}"
        )
    if entry.time is not None and not (type(entry.time) in (int, float) and abs(entry.time) < 1e15):
        raise ValueError(f"time must be a number of seconds or null, got {entry.time!r:.40}")
    if any(type(entry_id) is not str for entry_id in entry.replaces):
        raise ValueError(f"replaces must list entry ids, got {list(entry.replaces)!r:.40}")
    return entry


def _get_field(content: Any, name: str, field_type: type, default: Any = None) -> Any:
    if not isinstance(content, dict):
        raise ValueError(f"expected an object with the key '{name}', got {content!r:.40}")
    value = content.get(name, default)
    if type(value) is not field_type:
        raise ValueError(f"{name} must have type {field_type.__name__}, got {value!r:.40}")
    if isinstance(value, str) and len(value) > _MAX_TEXT_LENGTH:
        raise ValueError(
            f"{name} must have at most {_MAX_TEXT_LENGTH} characters, got {len(value)}"
        )
    return value


def _hash_values(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]
