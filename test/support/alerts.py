"""Shared by the tests of sinks that deliver on their own thread."""

import time

from uav_detector.sightings.sighting import Sighting

PERSON = Sighting(1, "person", 0.9, 0, 1, 5, [1], [0, 0, 0], 4.5, -33.5, 151.25, False, b"")


def wait_until(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result
