import numpy as np
import pytest

from uav_detector import Detector
from uav_detector.core.errors import FrameError
from uav_detector.frame import Frame
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.runner import Runner
from uav_detector.sightings.store import SightingStore
from uav_detector.sinks.base import Sink

from support.fake import target_frame


class RecordingSink(Sink):
    def __init__(self):
        self.lines, self.sightings = [], {}

    def on_sightings(self, events):
        self.sightings |= events

    def on_frame(self, result):
        self.lines.append(
            (result.stamp, result.detections.boxes.tolist(), result.track_ids.tolist())
        )


def generate_frames():
    """Raw counts that drift, with a change of size part-way."""
    for index in range(12):
        counts = np.roll(target_frame(), 5 * index, 1).astype(np.uint16) * (8 + index) + 3000
        yield Frame(counts[: 480 if index > 6 else 512], index * 10**8)


@pytest.mark.parametrize("threads", [1, 2])
def test_prefetching_does_not_change_results(fake, threads):
    ahead, in_turn, fake = (
        RecordingSink(),
        RecordingSink(),
        Detector(fake.files.path, threads=threads, device="cpu"),
    )
    assert Runner(Pipeline(PipelineConfig(fake)), [ahead]).run([generate_frames()])
    runner = Runner(Pipeline(PipelineConfig(fake)), [in_turn])
    for frame in generate_frames():
        runner.process(frame)
    assert ahead.lines == in_turn.lines and len({tuple(ids) for *_, ids in ahead.lines}) > 1


def test_frames_before_a_read_error_are_processed(fake):
    def generate_then_fail():
        yield from generate_frames()
        raise FrameError("truncated")

    messages = RecordingSink()
    with pytest.raises(FrameError):
        Runner(Pipeline(PipelineConfig(fake)), [messages]).run([generate_then_fail()])
    assert len(messages.lines) == 12


class FailingSink(Sink):
    def __init__(self, method):
        setattr(self, method, self._raise_error)

    def _raise_error(self, *_):
        raise OSError("disk full")


@pytest.mark.parametrize("method", ["on_detections", "on_frame", "on_sightings"])
def test_a_failing_sink_does_not_skip_the_others(fake, method):
    before, after = RecordingSink(), RecordingSink()
    runner = Runner(
        Pipeline(PipelineConfig(fake)), [before, FailingSink(method), after], SightingStore()
    )
    with pytest.raises(OSError, match="disk full"):
        runner.process(Frame(target_frame()))
    assert len(before.lines) == len(after.lines) == 1
    assert sorted(before.sightings) == sorted(after.sightings) == [1, 2, 3]


def test_detections_reach_sinks_before_association(fake):
    store, sink, sighting_counts = SightingStore(), Sink(), []
    sink.on_detections = sink.on_frame = lambda _: sighting_counts.append(len(store.sightings))
    Runner(Pipeline(PipelineConfig(fake)), [sink], store).process(Frame(target_frame()))
    assert sighting_counts == [0, 3]


def test_a_failing_store_does_not_skip_the_sinks(fake, monkeypatch):
    store, sink = SightingStore(), RecordingSink()
    monkeypatch.setattr(store, "update", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Runner(Pipeline(PipelineConfig(fake)), [sink], store).process(Frame(target_frame()))
    assert len(sink.lines) == 1
