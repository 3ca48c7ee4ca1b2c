"""An incident's original photos, and the sighting for a person marked in one."""

import math
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.classes import PERSON, get_class_info
from uav_detector.core.errors import SettingError
from uav_detector.imaging.conversion import to_8_bit
from uav_detector.imaging.drawing import crop_around
from uav_detector.imaging.files import encode_image, read_image_size, read_pages
from uav_detector.replay import photo_index
from uav_detector.replay.incident import Incident
from uav_detector.replay.photo_index import GroundPosition, Photo, PhotoIndex
from uav_detector.sightings.sighting import Sighting

_MIN_MARK_PIXELS = 24


class PhotoKey(NamedTuple):
    flight: int
    source: str
    page: int = 0


class PhotoLibrary:
    """Only a photo that a flight has indexed can be read, and only with unchanged content."""

    def __init__(self, incident: Incident) -> None:
        self._incident = incident
        self._locations: dict[PhotoKey, tuple[PhotoIndex, int]] = {}
        self.photos: dict[PhotoKey, Photo] = {}
        for flight in incident.flights:
            index = PhotoIndex(incident.get_record_path(flight).with_suffix(photo_index.SUFFIX))
            for row, photo in enumerate(index.photos):
                key = PhotoKey(flight.number, photo.source, photo.page)
                self.photos[key], self._locations[key] = photo, (index, row)

    def read_original(self, key: PhotoKey) -> tuple[bytes, str]:
        """Return the content and its media type: a JPEG as it is, and any other format as PNG."""
        path = self._incident.find_source_file(key.flight, key.source)
        photo, is_jpeg = self.photos[key], path.suffix.lower() in (".jpg", ".jpeg")
        if is_jpeg and read_image_size(path)[:2] == (photo.width, photo.height):
            return path.read_bytes(), "image/jpeg"
        return encode_image(self._decode_photo(key), ".png"), "image/png"

    def locate_pixel(self, key: PhotoKey, x: float, y: float) -> GroundPosition | None:
        photo, (index, row) = self.photos[key], self._locations[key]
        if not (0 <= x <= photo.width and 0 <= y <= photo.height):
            raise SettingError(
                f"x and y must be within {photo.width} x {photo.height} pixels, got {x:g}, {y:g}"
            )
        return index.locate_pixel(row, x, y)

    def build_mark(self, key: PhotoKey, x: float, y: float) -> Sighting:
        photo, ground = self.photos[key], self.locate_pixel(key, x, y)
        side = _MIN_MARK_PIXELS
        if ground and (neighbour := self.locate_pixel(key, abs(x - side), y)):
            metres_per_pixel = math.dist(ground.position, neighbour.position) / side
            person_pixels = (get_class_info(PERSON).size or 0) / max(metres_per_pixel, 1e-3)
            side = max(side, round(person_pixels)) if x >= side else side
        box = np.add((x, y, x, y), np.array([-1, -1, 1, 1]) * side / 2)
        box = box.clip(0, (photo.width, photo.height) * 2).round(1)
        return Sighting(
            id=0,
            class_name=PERSON,
            best_score=1.0,
            first_time=photo.time,
            last_time=photo.time,
            frames=1,
            track_ids=[],
            position=ground.position if ground else None,
            error_radius=ground.error_radius if ground else None,
            latitude=ground.latitude if ground else None,
            longitude=ground.longitude if ground else None,
            moving=False,
            crop=encode_image(crop_around(self._decode_photo(key), box)),
            cameras=[photo.camera],
            source=photo.source,
            frame=photo.number,
            box=box.tolist(),
            flight=key.flight,
        )

    def _decode_photo(self, key: PhotoKey) -> Array:
        path = self._incident.find_source_file(key.flight, key.source)
        photo, image = self.photos[key], next(islice(read_pages(path), key.page, None))
        # A radiometric JPEG may be rendered larger than its counts, whose pixels the boxes use.
        return cv2.resize(to_8_bit(image, 3), (photo.width, photo.height))
