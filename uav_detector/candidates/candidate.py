"""A doubtful target as it is reported: one object, however many frames show it."""

from dataclasses import dataclass

from uav_detector.core.classes import PERSON
from uav_detector.sightings.sighting import Sighting

CANDIDATE_SOURCE = "candidates"  # the source of promoted candidates in a `SightingStore`


@dataclass(frozen=True)
class Candidate:
    id: int
    class_name: str  # of its best frame
    score: float  # the estimated probability that it is a person
    size: float | None  # its long side, in metres
    first_time: float
    last_time: float
    frames: int  # the frames in which it was a candidate
    views: int  # the frames that showed its position; 0 if that is not known
    position: list[float] | None  # x, y, z in the pose's frame
    error_radius: float | None  # metres, at 95%
    latitude: float | None
    longitude: float | None
    cameras: list[str]
    source: str  # the file or topic of its best frame
    frame: int  # that frame's number
    box: list[float]  # its corners there
    crop: bytes  # JPEG
    promoted: bool = False  # its evidence has made it a sighting
    has_target_colour: bool = False  # it ranks before those without

    def to_sighting(self) -> Sighting:
        """The id is the candidate's, and so is local to `CANDIDATE_SOURCE`. It is unconfirmed,
        because no frame reached the detector's confidence."""
        return Sighting(
            id=self.id,
            class_name=PERSON,
            best_score=self.score,
            first_time=self.first_time,
            last_time=self.last_time,
            frames=self.frames,
            track_ids=[],
            position=self.position,
            error_radius=self.error_radius,
            latitude=self.latitude,
            longitude=self.longitude,
            moving=False,
            crop=self.crop,
            confirmed=False,
            views=self.views,
            cameras=self.cameras,
            source=self.source,
            frame=self.frame,
            box=self.box,
            size=self.size,
        )
