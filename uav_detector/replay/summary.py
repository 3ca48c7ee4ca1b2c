"""summary.json: the totals of an incident, and the details of its latest flight."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from uav_detector.replay.manifest import Flight
from uav_detector.sightings.sighting import Sighting

FORMAT_VERSION = 1


def count_sightings(sightings: Iterable[Sighting]) -> dict[str, dict[str, int]]:
    rows = [(sighting.class_name, sighting.confirmed) for sighting in sightings]
    return {
        "sightings": dict(Counter(name for name, _ in rows)),
        "confirmed_sightings": dict(Counter(name for name, confirmed in rows if confirmed)),
    }


def list_flight_warnings(flights: Sequence[Flight]) -> list[str]:
    """Incomplete flights come first."""
    warnings = []
    for flight in sorted(flights, key=lambda flight: flight.is_complete):
        texts = flight.summary.get("warnings", ["it has not been processed to its end"])
        warnings += [f"{flight.name}: " * (len(flights) > 1) + text for text in texts]
    return warnings


def merge_summaries(flights: Sequence[Flight]) -> dict[str, Any]:
    summaries = [flight.summary for flight in flights if "frames" in flight.summary]
    detections: Counter[str] = Counter()
    for summary in summaries:
        detections.update(summary["detections"])
    return (summaries[-1] if summaries else {}) | {
        "format_version": FORMAT_VERSION,
        "complete": all(flight.is_complete for flight in flights),
        "frames": sum(summary["frames"] for summary in summaries),
        "skipped_frames": sum(summary["skipped_frames"] for summary in summaries),
        "duration_s": round(sum(summary["duration_s"] for summary in summaries), 3),
        "detections": dict(detections),
        "warnings": list_flight_warnings(flights),
        "flights": [
            flight.summary
            | {"number": flight.number, "bag": flight.name, "complete": flight.is_complete}
            for flight in flights
        ],
    }
