"""Groups a card's files into sites and flights. Each flight measures heights from its own
take-off, whose altitude is the absolute altitude minus the height."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np
import pymap3d

from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.poses.captures import create_world_frame, to_local_positions
from uav_detector.geo.settings import GeoSettings
from uav_detector.geo.world import WorldFrame

_SITE_METRES = 10_000.0  # flights further apart get world frames of their own
_MAX_TAKE_OFF_HEIGHT = 3.0  # metres; a lower camera is at its take-off point
_MIN_ALTITUDE_STEP = 5.0  # metres; a smaller one may be a barometer's drift within a flight
_ALTITUDE_DRIFT = 3.0 / 3600  # metres per second, of a barometer as the weather changes
_SIGMAS_95 = 1.96  # standard deviations that hold 95% of a one-dimensional error
_MAX_SAMPLES = 200  # of a flight's positions
_Position = tuple[float, float]


class Flight(NamedTuple):
    world: WorldFrame | None
    captures: Sequence[CaptureMetadata]

    @property
    def take_off_altitude(self) -> float | None:
        altitudes = [c.take_off_altitude for c in self.captures if c.position]
        known = [altitude for altitude in altitudes if altitude is not None]
        return median(known) if known else None


class Sites:
    """One world frame for each area that a card covers."""

    def __init__(self, take_off: _Position | None) -> None:
        self._take_off, self._worlds = take_off, list[WorldFrame]()

    def get_index(self, world: WorldFrame | None) -> int:
        return self._worlds.index(world) if world else 0

    def find_world(
        self, captures: Sequence[CaptureMetadata], home: _Position | None = None
    ) -> WorldFrame | None:
        """Return the world frame for the first fix in `captures`, creating it if necessary."""
        first = next((capture for capture in captures if capture.position), None)
        if first is None or (position := first.position) is None:
            return None
        for world in self._worlds:
            if world.anchor and _is_same_site(position, world.anchor[2:4]):
                return world
        is_on_ground = first.height is not None and abs(first.height) < _MAX_TAKE_OFF_HEIGHT
        candidates = (self._take_off, home, position if is_on_ground else None)
        take_off = next(
            (point for point in candidates if point and _is_same_site(point, position)), None
        )
        self._worlds.append(create_world_frame(*(take_off or position), take_off is not None))
        return self._worlds[-1]


def find_flight_starts(captures: Sequence[CaptureMetadata]) -> list[int]:
    """Return the index of each flight's first capture. `captures` are in time order."""
    starts, previous = [0], None
    for index, capture in enumerate(captures):
        if (altitude := capture.take_off_altitude) is not None:
            if previous is not None and abs(altitude - previous) > _MIN_ALTITUDE_STEP:
                starts.append(index)
            previous = altitude
    return starts


def adjust_ground_settings(
    flights: Sequence[Flight], settings: GeoSettings
) -> list[tuple[GeoSettings, float]]:
    """Return each flight's settings, and an extra standard deviation of its ground's height.

    `terrain` and `ground_height` refer to the take-off of a site's earliest flight. Without them
    the ground is level with each flight's own take-off, which cannot hold for two flights over the
    same ground whose take-offs differ.
    """
    altitudes = [flight.take_off_altitude for flight in flights]
    results = []
    for flight, altitude in zip(flights, altitudes, strict=True):
        steps = [
            (other, altitude - other_altitude)
            for other, other_altitude in zip(flights, altitudes, strict=True)
            if altitude is not None and other_altitude is not None and other.world is flight.world
        ]
        if steps and (settings.terrain or settings.ground_height):
            earliest, step = min(steps, key=lambda item: item[0].captures[0].seconds)
            elapsed = flight.captures[0].seconds - earliest.captures[0].seconds
            ground_height = float(np.clip(settings.ground_height - step, -1e4, 1e4))
            error = min(abs(step), _ALTITUDE_DRIFT * elapsed)
            results.append((replace(settings, ground_height=ground_height), error))
        else:
            conflicts = (
                abs(step)
                for other, step in steps
                if abs(step) > _MIN_ALTITUDE_STEP and _share_ground(flight, other)
            )
            results.append((settings, max(conflicts, default=0.0) / _SIGMAS_95))
    return results


def _share_ground(first: Flight, second: Flight) -> bool:
    """Whether two flights pass within the sum of their heights of each other."""
    assert first.world
    tracks = []
    for flight in (first, second):
        located = [c for c in flight.captures if c.position and c.height is not None]
        tracks.append(to_local_positions(located[:: len(located) // _MAX_SAMPLES + 1], first.world))
    distances = np.linalg.norm(tracks[0][:, None, :2] - tracks[1][:, :2], axis=2)
    return bool((distances < np.abs(tracks[0][:, 2:]) + np.abs(tracks[1][:, 2])).any())


def _is_same_site(position: Sequence[float], other: Sequence[float]) -> bool:
    return math.hypot(*pymap3d.geodetic2enu(*position, 0, *other, 0)) < _SITE_METRES
