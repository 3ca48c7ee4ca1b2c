"""Which person to announce next, over a link that loses messages and acknowledges none."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pymap3d import geodetic2enu

from uav_detector.core.classes import get_class_info
from uav_detector.sightings.sighting import Sighting, SightingEvents

REPEAT_SECONDS = 15.0  # longer than a ground station takes to speak an alert


class Alert(NamedTuple):
    sighting_id: int
    sighting: Sighting | None  # None if it was withdrawn
    needs_marker: bool  # its position is new to the receiver


@dataclass
class _Person:
    sighting: Sighting | None
    announced: Sighting | None = None
    announced_time: float = -math.inf
    repeat_count: int = 0  # still to be sent
    was_missed: bool = False  # it was last sent while no receiver was connected


def is_confirmed_person(sighting: Sighting) -> bool:
    return sighting.confirmed and get_class_info(sighting.class_name).is_search_target


class AlertSchedule:
    """A confirmed person is announced at once, and repeated once. A first position, or one outside
    the announced radius, starts that again."""

    def __init__(self, announced: Iterable[Sighting] = ()) -> None:
        self._people = {s.id: _Person(s, s) for s in announced if is_confirmed_person(s)}
        self._active_ids: set[int] = set()  # those that may need an alert

    def update(self, events: SightingEvents) -> None:
        for key, sighting in events.items():
            if key in self._people or (sighting and is_confirmed_person(sighting)):
                self._people.setdefault(key, _Person(sighting)).sighting = sighting
                self._active_ids.add(key)

    def reschedule_missed(self) -> None:
        """Call when a receiver connects."""
        for key, person in self._people.items():
            if person.was_missed:
                person.announced, person.was_missed = None, False
                self._active_ids.add(key)

    def get_next_alert(self, now: float) -> Alert | None:
        """New people come before updates and repeats, and the latest of them first."""
        updates = []
        for key in sorted(self._active_ids, reverse=True):
            person = self._people[key]
            sighting, announced = person.sighting, person.announced
            if sighting is None:
                if announced:
                    updates.append(Alert(key, None, False))
                    continue
            elif announced is None or (announced.latitude is None) > (sighting.latitude is None):
                return Alert(key, sighting, sighting.latitude is not None)
            elif (has_moved := _has_moved(announced, sighting)) or person.repeat_count:
                if now - person.announced_time >= REPEAT_SECONDS:
                    updates.append(Alert(key, sighting, has_moved))
                continue
            self._active_ids.remove(key)
        return updates[-1] if updates else None

    def mark_sent(self, alert: Alert, now: float, has_receiver: bool) -> None:
        person = self._people[alert.sighting_id]
        person.repeat_count = int(alert.needs_marker or person.announced is None)
        if person.repeat_count or alert.sighting is None:
            person.announced = alert.sighting
        person.announced_time, person.was_missed = now, not has_receiver


def _has_moved(before: Sighting, after: Sighting) -> bool:
    if before.latitude is None or after.latitude is None:
        return False
    east, north, _ = geodetic2enu(
        after.latitude, after.longitude, 0, before.latitude, before.longitude, 0
    )
    return math.hypot(east, north) > (before.error_radius or 0)
