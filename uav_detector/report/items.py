"""A sighting or a candidate, as the page shows it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from uav_detector.candidates.candidate import Candidate
from uav_detector.core.classes import PERSON, get_group
from uav_detector.core.text import sanitize_text
from uav_detector.report.coordinates import format_coordinates
from uav_detector.report.flight_record import FlightRecord
from uav_detector.report.item_images import ImageIndex, ItemImage
from uav_detector.sightings.review import CONFIRMED, CONFLICT, REJECTED, REOPENED, Decision, Review
from uav_detector.sightings.sighting import Sighting
from uav_detector.sightings.size_prior import is_plausible_size
from uav_detector.sightings.times import is_known_time
from uav_detector.sinks.map_files import Marker

MAX_SIGHTING_CARDS, MAX_CANDIDATE_CARDS = 5000, 2000
_CANDIDATE_COLOUR = "#d97a00"
_CANDIDATE_KINDS = {PERSON: "shape", "thermal-anomaly": "heat", "colour-anomaly": "colour"}


@dataclass
class Item:
    key: str  # its target in a review
    sighting: Sighting  # without crops
    decision: Decision
    revision: int
    candidate: Candidate | None = None
    images: list[ItemImage] = field(default_factory=list)  # empty if it has no card
    flight: FlightRecord | None = None  # of its first image
    site: int | None = None  # an index into the page's maps
    point: list[float] | None = None  # on that map, in SVG coordinates

    @property
    def label(self) -> str:
        return f"candidate {self.key}" if self.candidate else sanitize_text(self.sighting.label)

    @property
    def is_person(self) -> bool:
        return get_group(self.sighting.class_name) == PERSON

    @property
    def is_disputed(self) -> bool:
        return self.decision.verdict in (CONFLICT, REOPENED)

    @property
    def has_implausible_size(self) -> bool:
        return self.is_person and not is_plausible_size(self.sighting.size)

    @property
    def colour(self) -> str:
        return _CANDIDATE_COLOUR if self.candidate else f"#{Marker(self.sighting).colour}"

    @property
    def kind(self) -> str:
        """The evidence for a candidate."""
        assert self.candidate
        return _CANDIDATE_KINDS.get(self.candidate.class_name, self.candidate.class_name)

    @property
    def coordinates(self) -> dict[str, str]:
        sighting = self.sighting
        if sighting.latitude is not None and sighting.longitude is not None:
            return format_coordinates(sighting.latitude, sighting.longitude)
        if sighting.position:
            return {"x, y": f"{sighting.position[0]:.1f}, {sighting.position[1]:.1f}"}
        return {}

    def to_json(self) -> dict[str, Any]:
        """Return the script's view of the item."""
        sighting = self.sighting
        return {
            "key": self.key,
            "former_keys": list(map(str, sighting.former_ids)),
            "revision": self.revision,
            "label": self.label,
            "is_candidate": self.candidate is not None,
            "is_person": self.is_person,
            "is_weak": not sighting.confirmed,
            "colour": self.colour,
            "site": self.site,
            "point": self.point,
            "radius": sighting.error_radius,
            "latitude": sighting.latitude,
            "longitude": sighting.longitude,
            "time": sighting.last_time if is_known_time(sighting.last_time) else None,
            "description": Marker(sighting).description,
            "images": [image.to_json() for image in self.images],
        }


def build_items(
    sightings: Iterable[Sighting],
    candidates: Iterable[Candidate],
    review: Review,
    images: ImageIndex,
) -> list[Item]:
    """Both inputs are in rank order. Past the card limits, an item still gets a card if a
    reviewer has confirmed or disputed it."""
    items = []

    def add_item(item: Item, is_within_limit: bool) -> None:
        if is_within_limit or item.decision.verdict not in ("", REJECTED):
            item.images = images.find_images(item.sighting)
        item.flight = images.find_flight(item.sighting)
        item.sighting = replace(item.sighting, crop=b"", other_crops=[], parts=[])
        items.append(item)

    for rank, sighting in enumerate(sightings):
        key, revision = str(sighting.id), sighting.revision
        decision = review.get_decision(key, revision)
        add_item(Item(key, sighting, decision, revision), rank < MAX_SIGHTING_CARDS)
    for rank, candidate in enumerate(c for c in candidates if not c.promoted):
        key, revision = f"C{candidate.id}", candidate.frames
        decision = review.get_decision(key, revision)
        item = Item(key, candidate.to_sighting(), decision, revision, candidate)
        add_item(item, rank < MAX_CANDIDATE_CARDS)
    return items


def categorize_item(item: Item) -> str:
    """Return its headline category. `categorizeItem` in cards.js has the same rules."""
    status = item.decision.verdict
    if item.candidate and status not in (CONFIRMED, CONFLICT):
        return "candidate"
    if status == REJECTED:
        return "rejected"
    if not item.is_person:
        return "other"
    return "confirmed" if status == CONFIRMED else "possible"
