"""The class table: what tracking, ranking and display need to know about each class."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.errors import SettingError

PERSON = "person"
# Speeds are modelled as normal, with the top speed this many standard deviations from zero.
_TOP_SPEED_SIGMAS = 5


@dataclass(frozen=True)
class ClassInfo:
    group: str  # classes of one group can be the same target
    top_speed: float = 30.0  # metres per second
    size: float | None = None  # typical long side in metres, if known
    priority: int = 0  # higher ranks first; above 0, it is a search target
    is_rigid: bool = True  # its apparent size does not depend on posture

    @property
    def speed_sigma(self) -> float:
        return self.top_speed / _TOP_SPEED_SIGMAS

    @property
    def is_search_target(self) -> bool:
        return self.priority > 0


_PERSON = ClassInfo(PERSON, top_speed=6.0, size=1.7, priority=1, is_rigid=False)
_VEHICLE = ClassInfo("vehicle", size=4.5)
CLASS_TABLE = {
    "person": _PERSON,
    "pedestrian": _PERSON,
    "people": _PERSON,
    "vehicle": _VEHICLE,
    "car": _VEHICLE,
    "van": replace(_VEHICLE, size=5.5),
    "truck": replace(_VEHICLE, size=8.0),
    "bus": replace(_VEHICLE, size=12.0),
    "bicycle": ClassInfo("bicycle", size=1.8),
}


def get_class_info(name: str) -> ClassInfo:
    """Case-insensitive. A class that is not in the table forms its own group."""
    return CLASS_TABLE.get(name.casefold()) or ClassInfo(name.casefold())


def get_group(name: str) -> str:
    return get_class_info(name).group


def get_person_mask(class_names: Sequence[str]) -> Array:
    """The result is shared and read-only."""
    return _build_person_mask(tuple(class_names))


@lru_cache
def _build_person_mask(class_names: tuple[str, ...]) -> Array:
    mask = np.array([get_group(name) == PERSON for name in class_names])
    mask.setflags(write=False)
    return mask


def split_names(names: str | Iterable[str]) -> list[str]:
    """Split each comma-separated entry of `names`, and strip whitespace."""
    entries = [names] if isinstance(names, str) else names
    return [name for entry in entries for part in str(entry).split(",") if (name := part.strip())]


def select_classes(selection: str | Iterable[str], class_names: Sequence[str]) -> list[int]:
    """Return the ids of the classes that match a class or group name in `selection`."""
    selected: set[int] = set()
    for name in split_names(selection):
        ids = [
            class_id
            for class_id, known in enumerate(class_names)
            if name.casefold() in (known.casefold(), get_group(known))
        ]
        if not ids:
            raise SettingError(f"the model has no class '{name}'; it has: {', '.join(class_names)}")
        selected.update(ids)
    return sorted(selected)
