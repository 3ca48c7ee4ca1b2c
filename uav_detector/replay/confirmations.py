"""Applies reviewers' confirmations to candidates, and to sightings that have merged."""

from collections.abc import Iterable
from dataclasses import replace

from uav_detector.candidates.candidate import CANDIDATE_SOURCE, Candidate
from uav_detector.replay.result_files import IncidentSnapshot
from uav_detector.report.images import hash_crop
from uav_detector.sightings.log import SightingReader
from uav_detector.sightings.review import CONFIRMED, CONFLICT, Review
from uav_detector.sightings.sighting import Sighting, SightingEvents
from uav_detector.sightings.store import SightingStore


def promote_candidates(snapshot: IncidentSnapshot, reader: SightingReader | None) -> SightingEvents:
    """Return the events that make a sighting of each confirmed candidate that is not one yet."""
    present = {key for sighting in snapshot.sightings for key in list_candidate_ids(sighting)}
    missing_ids = list_confirmed_candidate_ids(snapshot.review) - present
    candidates = [candidate for candidate in snapshot.candidates if candidate.id in missing_ids]
    if not (candidates and reader):
        return {}
    flight_numbers = {
        crop_hash: number
        for number, record in snapshot.records.items()
        for crop_hash, _ in record.list_images()
    }

    def convert_candidate(candidate: Candidate) -> Sighting:
        flight_number = flight_numbers.get(hash_crop(candidate.crop), 0)
        return replace(candidate.to_sighting(), flight=flight_number)

    first_id, last_flight = max(reader.offsets, default=0) + 1, snapshot.flights[-1].number
    store = SightingStore(first_id, snapshot.sightings, flight=last_flight)
    return store.merge(CANDIDATE_SOURCE, {c.id: convert_candidate(c) for c in candidates})


def list_confirmed_candidate_ids(review: Review) -> set[int]:
    """The candidates that at least one reviewer confirms."""
    return {
        int(target[1:])
        for target in review.targets
        if target.startswith("C") and review.get_decision(target).verdict in (CONFIRMED, CONFLICT)
    }


def carry_over_confirmations(review: Review, sightings: Iterable[Sighting]) -> Review:
    """Copy to each sighting the confirmations of its candidates and its former ids."""
    targets = review.targets
    for sighting in sightings:
        sources = [
            *map(str, sighting.former_ids),
            *(f"C{n}" for n in list_candidate_ids(sighting)),
        ]
        for source in targets.intersection(sources):
            review = review.copy_confirmations(source, str(sighting.id))
    return review


def list_candidate_ids(sighting: Sighting) -> list[int]:
    origins = (part.origin.partition(":") for part in sighting.parts or [sighting])
    return [int(key) for source, _, key in origins if source == CANDIDATE_SOURCE and key.isdigit()]
