"""One camera of a bag."""

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, count, groupby, islice

import numpy as np

from uav_detector.bags.reader import Bag
from uav_detector.bags.records import Topic
from uav_detector.bags.types import deserialize_record
from uav_detector.core.errors import FrameError
from uav_detector.frame import Frame
from uav_detector.messages.reading import RAW, FrameReader, LazyFrame, detect_video_codec
from uav_detector.sources.base import FrameSource

_GAP_NS = 150_000_000
_FRAMES_FOR_RATE = 16


class BagSource(FrameSource):
    def __init__(self, bag: Bag, topic: Topic) -> None:
        super().__init__()
        self._bag, self._topic = bag, topic
        self.name, self.count = topic.name, bag.counts[topic]
        times = [record.time_ns for record in islice(bag.read_records(topic), _FRAMES_FOR_RATE)]
        self.rate = 1e9 / max(float(np.median(np.diff(times))), 1) if len(times) > 1 else 1.0

    def read(self, only: Container[int] | None = None) -> Iterator[Frame]:
        return chain.from_iterable(self.read_batches(only))

    def read_batches(self, only: Container[int] | None = None) -> Iterator[Iterable[Frame]]:
        """A time gap ends a batch, so that telemetry stays near the frame being located."""
        gaps = last = 0

        def count_gaps(entry: tuple[int, int, LazyFrame]) -> int:
            nonlocal gaps, last
            gaps, last = gaps + (abs(entry[1] - last) > _GAP_NS), entry[1]
            return gaps

        def decode_frames(entries: Iterable[tuple[int, int, LazyFrame]]) -> Iterator[Frame]:
            for number, _, lazy in entries:
                with self._skip_on_error():
                    yield replace(lazy(), number=number)

        selected = (entry for entry in self._read_lazy_frames() if only is None or entry[0] in only)
        return (decode_frames(entries) for _, entries in groupby(selected, count_gaps))

    def _read_lazy_frames(self) -> Iterator[tuple[int, int, LazyFrame]]:
        """An image's number is its message index. Video frames are numbered in decoding order."""
        reader, type_name = FrameReader(), self._topic.type_name
        images, packets, time_ns = count(), 0, 0
        for number, record in enumerate(self._bag.read_records(self._topic)):
            with self._skip_on_error():
                message, time_ns = deserialize_record(record), record.time_ns
                is_video = detect_video_codec(message, type_name) is not None
                packets += is_video
                for lazy in reader.read(message, type_name, time_ns):
                    yield next(images) if is_video else number, time_ns, lazy
        yield from ((next(images), time_ns, lazy) for lazy in reader.flush())
        decoded_count = next(images)
        # A raw message may hold part of a frame, so loss is certain only if nothing was decoded.
        if (lost := packets - decoded_count) > 0 and (type_name != RAW or not decoded_count):
            self.skipped["they are damaged, or come before a key frame of the video"] += lost

    @contextmanager
    def _skip_on_error(self) -> Iterator[None]:
        try:
            yield
        except FrameError as error:
            self._record_skipped_frame(error)
        except (AttributeError, TypeError):
            self._record_skipped_frame(
                FrameError(f"the bag's {self._topic.type_name} is not ROS's")
            )
