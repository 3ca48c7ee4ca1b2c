"""The main loop: runs frames through a pipeline, updates the store, and notifies the sinks."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

from uav_detector.candidates.candidate import CANDIDATE_SOURCE
from uav_detector.candidates.store import CandidateStore
from uav_detector.frame import Frame
from uav_detector.pipeline import FrameResult, PendingFrame, Pipeline
from uav_detector.sightings.sighting import SightingEvents
from uav_detector.sightings.store import SightingStore
from uav_detector.sinks.base import Sink

_PREFETCH_COUNT = 2  # frames


class Runner:
    def __init__(
        self,
        pipeline: Pipeline,
        sinks: Sequence[Sink],
        store: SightingStore | None = None,
        camera: str = "",
        candidates: CandidateStore | None = None,
        is_new_frame: Callable[[Frame], bool] = lambda _: True,
    ) -> None:
        """`camera` distinguishes its tracks from those of other runners that share `store`.
        `is_new_frame` returns False for a frame that `candidates` has already counted."""
        self._camera, self._candidates, self._is_new_frame = camera, candidates, is_new_frame
        self.pipeline, self._sinks, self._store = pipeline, sinks, store
        self._lock, self._closed = threading.Lock(), False

    def run(
        self, read_batches: Iterable[Iterable[Frame]], keep_going: Callable[[], bool] = lambda: True
    ) -> bool:
        """Process every batch, and close. Within a batch, inference runs ahead of tracking. Return
        False if `keep_going` stopped it."""
        with closing(self), ThreadPoolExecutor(1) as one, ThreadPoolExecutor(2) as two:
            for frames in read_batches:
                for pending in self._prefetch_frames(frames, one, two):
                    self._dispatch_result(self.pipeline.finish_frame(pending))
                    if not keep_going():
                        return False
        return True

    def _prefetch_frames(
        self, frames: Iterable[Frame], one: Executor, two: Executor
    ) -> Iterator[PendingFrame]:
        """A single frame uses every core. Later frames run two at a time on half of the cores each,
        because one network's threads would stall on any that is preempted."""
        waiting: deque[PendingFrame] = deque()
        try:
            for frame in frames:
                halved = self.pipeline.config.detector.get_half_core_replica() if waiting else None
                waiting.append(self.pipeline.begin_frame(frame, two if halved else one, halved))
                if len(waiting) > _PREFETCH_COUNT:
                    yield waiting.popleft()
        except Exception:  # finish the frames read before the error
            yield from waiting
            raise
        yield from waiting

    def process(self, frame: Frame, is_needed: Callable[[], bool] = lambda: True) -> FrameResult:
        """If `is_needed` returns False after inference, the result is not dispatched."""
        return self._dispatch_result(self.pipeline.process(frame), is_needed)

    def _dispatch_result(
        self, result: FrameResult, is_needed: Callable[[], bool] = lambda: True
    ) -> FrameResult:
        with self._lock:
            if not is_needed() or self._closed:
                return result
            events: SightingEvents = {}
            errors = self._notify_sinks(lambda sink: sink.on_detections(result))
            try:
                result = self._update_stores(result, events)
            except Exception as error:  # the sinks still get the frame
                errors.append(error)
            errors += self._notify_sinks(lambda sink: sink.on_frame(result))
            self._dispatch_events(events, errors)
        return result

    def _update_stores(self, result: FrameResult, events: SightingEvents) -> FrameResult:
        """Return `result` with its sighting ids. `events` is updated in place, so that it keeps the
        sightings' events if the candidate store raises."""
        store, candidates, camera = self._store, self._candidates, self._camera
        if store is None or result.track_ids is None:
            return result
        events |= store.update(camera, result.to_observed_frame(self.pipeline.config.still_images))
        if candidates and result.candidates and self._is_new_frame(result.frame):
            promoted = candidates.update(camera, result.to_candidate_frame())
            events |= store.merge(CANDIDATE_SOURCE, promoted)
        sighting_ids = store.get_sighting_ids(camera, result.track_ids.tolist())
        return replace(result, sighting_ids=sighting_ids)

    def merge(self, source: str, events: SightingEvents) -> None:
        """Take sightings from elsewhere, on any thread."""
        with self._lock:
            if self._store and not self._closed:
                self._dispatch_events(self._store.merge(source, events))

    def close(self, revisions: float = math.inf, is_idle: bool = True) -> None:
        """End every track, reassign up to `revisions` earlier ones, and close the sinks. Unless
        `is_idle`, another thread may still be processing a frame."""
        with self._lock, ExitStack() as ending:
            self._closed, geolocator = True, self.pipeline.config.geolocator
            for sink in self._sinks:
                ending.callback(sink.close)
            if geolocator and is_idle:
                geolocator.finish()
            if self._store:
                self._dispatch_events(self._store.close(self._camera, revisions))
            if self._store and self._candidates:
                promoted = self._candidates.close(self._camera)
                self._dispatch_events(self._store.merge(CANDIDATE_SOURCE, promoted))

    def _dispatch_events(self, events: SightingEvents, errors: Sequence[Exception] = ()) -> None:
        """Then raise the first exception: of the earlier `errors`, or else of a sink."""
        if events:
            errors = [*errors, *self._notify_sinks(lambda sink: sink.on_sightings(events))]
        if errors:
            raise errors[0]

    def _notify_sinks(self, notify: Callable[[Sink], None]) -> list[Exception]:
        """Notify every sink, even if an earlier one raises. Return their exceptions."""
        errors = []
        for sink in self._sinks:
            try:
                notify(sink)
            except Exception as error:
                errors.append(error)
        return errors
