"""A target as it is reported."""

from dataclasses import dataclass, field

from uav_detector.core.classes import PERSON, get_class_info, get_group
from uav_detector.sightings.size_prior import adjust_score_for_size, is_plausible_size

Rank = tuple[int, bool, bool, int, float]


@dataclass(frozen=True)
class Sighting:
    id: int
    class_name: str
    best_score: float
    first_time: float
    last_time: float
    frames: int
    track_ids: list[int]
    position: list[float] | None  # x, y, z in the pose's frame
    error_radius: float | None  # metres, at 95%
    latitude: float | None
    longitude: float | None
    moving: bool
    crop: bytes  # JPEG
    confirmed: bool = True
    views: int = 0  # the frames that showed its position; 0 if that is not known
    cameras: list[str] = field(default_factory=list)
    other_crops: list[bytes] = field(default_factory=list)  # from its other cameras and flights
    source: str = ""  # the file or topic of its best frame
    frame: int = 0  # the number of its best frame
    box: list[float] = field(default_factory=list)  # its corners in that frame
    # By the list id of each peer node that contributed: its id there, its frames and its views.
    peer_parts: dict[str, list[int]] = field(default_factory=dict)
    size: float | None = None  # the long side of `box` on the ground, in metres
    flight: int = 0  # the number of its best frame's flight in an incident; 0 if it has none
    former_ids: list[int] = field(default_factory=list)  # withdrawn by a merge with this one
    related_ids: list[int] = field(default_factory=list)  # nearby, from another time or flight
    revision: int = 0  # increases with evidence from a later run, and with each related sighting
    is_manual: bool = False  # a reviewer marked it
    origin: str = ""  # identifies a part's first observation, so that a resume finds it again
    parts: list["Sighting"] = field(default_factory=list)  # in an incident, if it has several

    def replace_fields(self, **changes: object) -> "Sighting":
        """Like `dataclasses.replace`, in a tenth of the time: it does not call `__init__`."""
        sighting = object.__new__(Sighting)
        vars(sighting).update(vars(self), **changes)
        return sighting

    @property
    def label(self) -> str:
        """Its name in text for people. Every person class is displayed as `person`."""
        return f"{PERSON if get_group(self.class_name) == PERSON else self.class_name} {self.id}"

    @property
    def flights(self) -> set[int]:
        return {part.flight for part in self.parts or [self]}

    @property
    def rank(self) -> Rank:
        """The sort key: class priority first, then the evidence that it is real. A rock persists
        over frames, so a person's size precedes `confirmed`."""
        size = self.size if get_group(self.class_name) == PERSON else None
        return (
            get_class_info(self.class_name).priority,
            is_plausible_size(size),
            self.confirmed,
            max(len(self.cameras), 1),
            adjust_score_for_size(self.best_score, size),
        )


# Each sighting's latest state by id, or None if it was merged into another.
SightingEvents = dict[int, Sighting | None]
