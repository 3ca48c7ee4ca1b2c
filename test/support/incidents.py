"""Small cards, and helpers that replay them in-process into a result directory."""

import json
import math
from functools import cache

import pymap3d

from uav_detector.candidates.settings import CandidateSettings
from uav_detector.inference.settings import DetectorSettings
from uav_detector.replay.incident import Incident
from uav_detector.replay.job import ReplayConfig, ReplayOptions, replay_sources
from uav_detector.replay.model_selection import ModelSelector

from support import cards
from support.fake import FAKE

FAKE_MODELS = ("--infrared-model", FAKE, "--visible-model", FAKE)


def write_strip(directory, person_index, start_second=0, photo_count=3):
    """Photos that show only `cards.PEOPLE[person_index]`."""
    east, north = [(24, 42), (52, 68)][person_index]
    for index in range(photo_count):
        path = directory / f"DJI_{index:04d}_T.JPG"
        cards.write_photo(path, start_second + 3 * index, east + 3 * index, north, 90)
    return directory


@cache
def load_models():
    return ModelSelector(DetectorSettings(str(FAKE)))


def replay(sources, directory, on_frame=lambda count: True, candidates=0, **options):
    """`on_frame` gets the number of frames so far, and returns False to stop."""
    stages = []

    def on_progress(progress):
        stages.append(progress.stage.startswith("Detecting"))
        return not stages[-1] or on_frame(sum(stages))

    settings = CandidateSettings(candidates=candidates)
    config = ReplayConfig(load_models(), ReplayOptions(**options), candidates=settings)
    sources = sources if isinstance(sources, list) else [sources]
    return replay_sources(sources, directory, config, on_progress)


def find_person_index(latitude, longitude, max_error=1.0):
    position = pymap3d.geodetic2enu(latitude, longitude, 0, *cards.HOME)[:2]
    errors = [math.dist(position, person) for person in cards.PEOPLE]
    return errors.index(min(errors)) if min(errors) < max_error else None


def read_features(directory):
    features = json.loads((directory / "sightings.geojson").read_text())["features"]
    return {feature["id"]: feature["properties"] for feature in features}


def read_people(directory):
    """By id: the index in `cards.PEOPLE`, and the frame count."""
    return {
        key: (find_person_index(row["latitude"], row["longitude"]), row["frames"])
        for key, row in read_features(directory).items()
    }


def read_lines(directory):
    return list(map(json.loads, (directory / "detections.jsonl").read_text().splitlines()))


def read_visible_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


def save_review(directory, path, reviewer="", **verdicts):
    """`s1="confirmed"` decides sighting 1, as a report that is open now would."""
    incident = Incident(directory)
    review, revisions = (
        incident.read_review(),
        {s.id: s.revision for s in incident.read_sightings()},
    )
    for name, verdict in verdicts.items():
        review = review.with_decision(name[1:], verdict, "", reviewer, revisions[int(name[1:])])
    path.write_text(json.dumps(review.to_json()))
    return path
