"""The simulated flight as a bag."""

from collections.abc import Callable
from pathlib import Path

from uav_detector.bags.types import BAG_TYPES
from uav_detector.bags.writer import START_NS, BagWriter
from uav_detector.sim.messages import build_messages
from uav_detector.sim.survey import FRAME_RATE, Survey


def record_survey(survey: Survey, out: Path, on_frame: Callable[[], None] = lambda: None) -> None:
    with BagWriter(out) as bag:
        for index in range(survey.frame_count):
            time_ns = START_NS + index * 10**9 // FRAME_RATE
            for topic, message in build_messages(
                survey.render_sample(index), time_ns, BAG_TYPES, True
            ).items():
                bag.write(topic, time_ns, message)
            on_frame()
