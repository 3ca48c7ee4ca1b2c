"""The job that detects in a live stream, and keeps it as a flight of the incident."""

import time
from collections import deque
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from uav_detector.core.modality import Modality
from uav_detector.core.urls import check_stream, redact_url, resolve_rtmp_url
from uav_detector.pipeline import FrameResult
from uav_detector.replay.job import Progress, ReplayConfig, replay_recording
from uav_detector.sinks.base import Sink
from uav_detector.web.access import ALL_INTERFACES, list_network_addresses
from uav_detector.web.jobs import Job
from uav_detector.web.live_feed import Health, LiveFeed
from uav_detector.web.live_recording import LiveCamera, LiveRecording

_OK, _WARNING, _ERROR = range(3)
_RATE_WINDOW_SECONDS = 3.0
_MIN_FRAME_RATE = 1.0  # a person is in view for a few seconds, and an alert needs several frames


class LiveJob(Job, Sink):
    is_live = True

    def __init__(
        self, url: str, modality: Modality | None, config: ReplayConfig, feed: LiveFeed
    ) -> None:
        """With `modality` None, it is detected, and each change of it begins another flight."""
        check_stream(url)
        self._push_urls = _list_push_urls(url)
        super().__init__("pushed video" if self._push_urls else redact_url(url))
        self._modality, self._config, self._feed = modality, config, feed
        self._frame_times: deque[float] = deque(maxlen=1000)
        self._position_health: tuple[int, str] | None = None
        self._detected_modality = modality
        self._camera = LiveCamera(url)

    def add_flights(self, directory: Path) -> bool:
        with closing(self._camera):
            while frame := self._camera.take_frame():
                recording = LiveRecording(self._camera, frame, self._modality, self._config.geo)
                self._detected_modality = recording.modality
                result = replay_recording(
                    recording, directory, self._config, self._keep_running, [self._feed, self]
                )
                self.messages = [*self.messages, *result.warnings]
        return True

    def request_stop(self) -> None:
        super().request_stop()
        self._camera.close()

    def on_frame(self, result: FrameResult) -> None:
        self._frame_times.append(time.monotonic())
        if problem := result.position_problem:
            self._position_health = (_WARNING, problem.message)
        elif result.projection:
            self._position_health = (_OK, "from the stream's KLV metadata")
        else:
            self._position_health = (_WARNING, "none, because the stream has no KLV metadata")

    def get_health(self) -> Health:
        if not self.is_active:
            cause = self.messages[0] if self.state == "failed" else "start it on the Flights page"
            return {"camera": (_ERROR, f"live video has stopped: {cause}")}
        now, problem = time.monotonic(), self._camera.stream.problem
        frame_count = sum(now - stamp < _RATE_WINDOW_SECONDS for stamp in self._frame_times.copy())
        if self.state == "queued":
            camera = (_WARNING, "the current flight is being paused")
        elif frame_count and not problem:
            rate = frame_count / _RATE_WINDOW_SECONDS
            text = f"{self._detected_modality}, {rate:.1f} frames a second are searched"
            advice = ": people may be missed, so fly slower or close other programs"
            camera = (_OK, text) if rate >= _MIN_FRAME_RATE else (_WARNING, text + advice)
        elif self._push_urls and problem:
            camera = (_ERROR, f"{problem}. Stream to {' or '.join(self._push_urls)}")
        else:
            camera = (_ERROR, f"{problem} ({self.name})") if problem else (_WARNING, "starting")
        position = self._position_health
        return {"camera": camera} | ({"position": position} if position and frame_count else {})

    def to_json(self) -> dict[str, Any]:
        stage = "Stopping" if self.is_stop_requested else self.get_health()["camera"][1]
        return super().to_json() | {"stage": stage, "pushUrls": self._push_urls}

    def _keep_running(self, _: Progress) -> bool:
        return True  # closing the camera ends the recording, which is then complete


def _list_push_urls(url: str) -> list[str]:
    """Return the addresses to type into the controller, if `url` listens for RTMP."""
    if not url.startswith("rtmp://"):
        return []
    address = urlsplit(resolve_rtmp_url(url))
    if address.hostname != ALL_INTERFACES:
        return [f"rtmp://{address.netloc}/live/drone"]
    hosts = list_network_addresses() or ["THIS_COMPUTER"]
    return [f"rtmp://{host}:{address.port}/live/drone" for host in hosts]
