"""A bag as a `Recording`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from uav_detector.bags import topics
from uav_detector.bags.reader import Bag
from uav_detector.bags.records import Topic
from uav_detector.core.errors import FrameError
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.settings import GeoSettings
from uav_detector.messages.discovery import may_be_mounted
from uav_detector.sources.bag.source import BagSource
from uav_detector.sources.bag.telemetry_player import TelemetryPlayer
from uav_detector.sources.recording import CameraStream, Recording, StreamSelection

_NO_MOUNT = "the bag has a pose: give --camera-pitch to get ground positions and a map"


class BagRecording(Recording):
    bag: Bag

    def __init__(self, bag: Bag, geo: GeoSettings) -> None:
        self.bag, self.path, self.files, self._geo = bag, bag.path, bag.files, geo

    @property
    def warnings(self) -> list[str]:
        return self.bag.warnings

    @property
    def is_complete(self) -> bool:
        return self.bag.is_complete

    def open_streams(self, selection: StreamSelection) -> Iterator[CameraStream]:
        for index, topic in enumerate(self._select_topics(selection)):
            modality = BagSource(self.bag, topic).detect_modality()
            stream = CameraStream(BagSource(self.bag, topic), modality, is_secondary=index > 0)
            overrides = dict(selection.telemetry_topics)
            if stream.is_secondary:  # --camera-info-topic applies to the first camera only
                overrides["camera_info"] = None
            yield self._add_telemetry(stream, topic, overrides) if selection.geolocate else stream

    def _select_topics(self, selection: StreamSelection) -> list[Topic]:
        """Of a pair, the infrared topic comes first."""
        candidates = topics.list_image_topics(self.bag)
        if selection.topics is not None:
            return [topic for topic in candidates if topic.name in selection.topics]
        if selection.topic is None and selection.allow_pair and len(candidates) == 2:
            with suppress(FrameError):
                pair = {BagSource(self.bag, t).detect_modality(): t for t in candidates}
                if len(pair) == 2:
                    return [pair["infrared"], pair["visible"]]
        return [topics.select_image_topic(self.bag, selection.topic)]

    def _add_telemetry(
        self, stream: CameraStream, image_topic: Topic, overrides: Mapping[str, str | None]
    ) -> CameraStream:
        candidates, ambiguities = topics.find_telemetry_topics(
            self.bag, image_topic, dict(overrides), self._geo
        )
        selected = {role: options[0] for role, options in candidates.items()}
        if may_be_mounted(self._geo, candidates):
            player = TelemetryPlayer(self.bag, image_topic, selected)
            geolocator = Geolocator.from_telemetry(player.telemetry, self._geo)
            stream = replace(
                stream, geolocator=geolocator, synchronize_telemetry=player.synchronize_telemetry
            )

        def get_warnings() -> list[str]:
            if stream.geolocator and stream.geolocator.is_enabled:
                return ambiguities
            return [_NO_MOUNT] if "pose" in selected else []

        names = {role: topic.name for role, topic in selected.items()}
        return replace(stream, telemetry_topics=names, get_telemetry_warnings=get_warnings)
