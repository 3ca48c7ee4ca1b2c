"""An incident's review on disk, shared by threads and processes."""

import json
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from uav_detector.core.files import write_atomically
from uav_detector.core.text_files import read_json
from uav_detector.sightings.review import Review, parse_review


class ReviewStore:
    def __init__(self, path: Path, incident_id: str, name: str) -> None:
        self.path, self._empty_review = path, Review(incident_id, name)

    def read(self) -> Review:
        if not self.path.exists():
            return self._empty_review
        return self._empty_review.merge(parse_review(read_json(self.path), str(self.path)))

    def merge(self, review: Review) -> Review:
        return self.update(lambda stored: stored.merge(review))

    def update(self, transform: Callable[[Review], Review]) -> Review:
        """Read, transform and write the review under a lock."""
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            updated = transform(stored := self.read())
            if updated != stored:
                write_atomically(self.path, json.dumps(updated.to_json()).encode())
        return updated
