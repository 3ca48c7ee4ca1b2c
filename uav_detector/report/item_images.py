"""Finds the frames behind each crop, and selects those that fit in the page."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, NamedTuple

from uav_detector.report.flight_record import FlightRecord, ImageRecord
from uav_detector.report.images import FRAME_SIDE, hash_crop
from uav_detector.report.rendering import format_interval, format_jpeg_url, format_time
from uav_detector.sightings.sighting import Sighting

# Limits on the JPEG data in one page, so that it can be mailed.
_MAX_FRAME_BYTES, _MAX_DETAIL_BYTES = 5 << 20, 5 << 20
_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".dng")


class EmbeddedFrame(NamedTuple):
    element_id: str
    size: tuple[int, int]
    jpeg: bytes


@dataclass
class ItemImage:
    crop: bytes
    time_text: str
    source_text: str = ""
    record: ImageRecord | None = None
    frame: EmbeddedFrame | None = None
    detail: bytes | None = None
    # Where the console finds the original, if there is no record.
    origin: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        caption = " · ".join(filter(None, [self.time_text, self.source_text]))
        if (record := self.record) is None:
            return {"caption": caption, **self.origin}
        return {
            "caption": caption,
            "flight": record.flight.path.stem,
            "source": record.source,
            "frame": record.number,
            "size": record.size,
            "box": record.box,
            "region": record.region,
            "is_reduced": max(record.size) > FRAME_SIDE,
            "frame_id": self.frame and self.frame.element_id,
            "detail": self.detail and format_jpeg_url(self.detail),
        }


class ImageIndex:
    def __init__(self, flights: Sequence[FlightRecord]) -> None:
        self._flights = {flight.path.stem: flight for flight in flights}
        self._records: dict[bytes, list[ImageRecord]] = defaultdict(list)
        for flight in flights:
            for crop_hash, record in flight.list_images():
                self._records[crop_hash].append(record)

    def find_flight(self, sighting: Sighting) -> FlightRecord | None:
        record = self._find_record(sighting.crop, sighting)
        return record.flight if record else self._flights.get(f"flight-{sighting.flight}")

    def find_images(self, sighting: Sighting) -> list[ItemImage]:
        """Return an image for each crop. Without a record, its time is known only to lie in the
        sighting's interval."""
        images = []
        for crop in (sighting.crop, *sighting.other_crops):
            if record := self._find_record(crop, sighting):
                source_text = _format_source(record.source, record.number)
                prefix = f"{record.flight.name}: " if len(self._flights) > 1 else ""
                images.append(
                    ItemImage(crop, format_time(record.time), prefix + source_text, record)
                )
            else:
                time_text = format_interval(sighting.first_time, sighting.last_time)
                images.append(ItemImage(crop, time_text))
        if not images[0].record:
            images[0].source_text = _format_source(sighting.source, sighting.frame)
            if (flight := self.find_flight(sighting)) and sighting.box:
                images[0].origin = {
                    "flight": flight.path.stem,
                    "source": sighting.source,
                    "frame": sighting.frame,
                    "box": sighting.box,
                }
        return images

    def _find_record(self, crop: bytes, sighting: Sighting) -> ImageRecord | None:
        """Of several records with an identical crop, prefer the one that `sighting` names."""
        return max(
            self._records.get(hash_crop(crop), ()),
            key=lambda record: (
                sighting.first_time <= (record.time or 0) <= sighting.last_time,
                record.source == sighting.source,
                record.number == sighting.frame,
                -math.dist(record.box, sighting.box or record.box),
            ),
            default=None,
        )


def embed_images(images: Iterable[ItemImage]) -> list[EmbeddedFrame]:
    """Set `frame` and `detail` of each image in turn, until their byte limits are reached.
    Return the distinct frames."""
    frames: dict[tuple[FlightRecord, int], EmbeddedFrame] = {}
    frame_bytes = detail_bytes = 0
    for image in images:
        if (record := image.record) is None:
            continue
        key = (record.flight, record.frame_id)
        if key not in frames and frame_bytes < _MAX_FRAME_BYTES:
            jpeg = record.flight.read_jpeg("frames", record.frame_id)
            frames[key] = EmbeddedFrame(f"frame-{len(frames)}", record.size, jpeg)
            frame_bytes += len(jpeg)
        image.frame = frames.get(key)
        if detail_bytes < _MAX_DETAIL_BYTES:
            image.detail = record.flight.read_jpeg("details", record.detail_id)
            detail_bytes += len(image.detail)
    return list(frames.values())


def _format_source(source: str, frame_number: int) -> str:
    is_photo = PurePath(source).suffix.lower() in _PHOTO_SUFFIXES
    return source if is_photo or not source else f"{source}, frame {frame_number}"
