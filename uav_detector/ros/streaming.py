"""The active node: connects the camera and telemetry inputs to the runner."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from uav_detector.core.errors import FrameError, get_first_line
from uav_detector.core.machine import count_usable_cores
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.messages.reading import FrameReader
from uav_detector.ros import health
from uav_detector.ros.camera_input import Arrival, Intake, StreamCamera, TopicCamera
from uav_detector.ros.outputs import Outputs
from uav_detector.ros.parameters import Settings
from uav_detector.ros.statistics import Statistics
from uav_detector.ros.telemetry_inputs import TelemetryInputs
from uav_detector.ros.worker import LatestFrameWorker
from uav_detector.runner import Runner

_POLL_SECONDS = 0.1
_LOG_SECONDS = 5.0


class Streaming:
    def __init__(
        self, node: Node, settings: Settings, runner: Runner, telemetry: Telemetry, outputs: Outputs
    ) -> None:
        self._node, self._runner, self._telemetry, self._outputs = node, runner, telemetry, outputs
        self.settings = settings  # another thread may replace it
        self._statistics, self._position_problem = Statistics(), ""
        self.worker = LatestFrameWorker(self._process_arrival, self._statistics.count_drop)
        # A separate group, so that frames are processed while a service loads a model.
        self._group = MutuallyExclusiveCallbackGroup()
        self._source, self._camera = settings.node.source, self._open_camera()
        self._inputs = TelemetryInputs(node, telemetry, self._group)
        self._poll_inputs()
        # A steady clock, because sim time is constant until a bag plays.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(_POLL_SECONDS, self._poll_inputs, self._group, steady)

    def stop(self, timeout: float) -> bool:
        """Return whether the current frame finished within `timeout`."""
        self._node.destroy_timer(self._timer)
        self._inputs.close()
        self._camera.close()
        finished = self.worker.stop(timeout)
        if finished:
            del self._runner  # rclpy can keep our callbacks, which must not keep the model
        return finished

    def get_diagnostics(self) -> dict[str, health.Diagnostic]:
        now, config = time.monotonic(), self._runner.pipeline.config
        name, identity = config.detector.card.name, config.detector.identity
        return {
            "camera": self._camera.get_diagnostic(now),
            "inference": health.diagnose_inference(
                name, identity, self._statistics, self.worker.busy_since, now
            ),
            "telemetry": health.diagnose_telemetry(
                self._inputs.get_states(), self._is_mounted, now
            ),
            "position": health.diagnose_position(config.geolocator, self._position_problem),
        }

    @property
    def _is_mounted(self) -> bool:
        geolocator = self._runner.pipeline.config.geolocator
        return geolocator is not None and geolocator.is_enabled

    def _open_camera(self) -> TopicCamera | StreamCamera:
        reader, settings = FrameReader(self._telemetry), self.settings.node
        intake = Intake(
            reader, self.worker, self._statistics, self._skip_on_error, self._has_spare_core
        )
        if settings.stream:
            return StreamCamera(self._node, intake, settings.stream)
        return TopicCamera(
            self._node, intake, self._group, settings.image_type, settings.reliability
        )

    def _poll_inputs(self) -> None:
        settings = self.settings
        self.worker.max_rate = settings.node.max_rate
        if settings.node.source != self._source:
            self._camera.close()
            self._source, self._camera = settings.node.source, self._open_camera()
        self._camera.poll()
        self._inputs.poll(settings, self._is_mounted)

    def _has_spare_core(self) -> bool:
        """Without one, decoding the next frame would slow the inference of the current one."""
        detector, cores = self._runner.pipeline.config.detector, count_usable_cores()
        busy = (detector.threads or cores) if detector.identity.device == "cpu" else 1
        return busy < cores and not self.worker.max_rate

    def _process_arrival(self, arrival: Arrival) -> None:
        with self._skip_on_error():
            frame = arrival.frame()
            result = self._runner.process(frame, lambda: not self.worker.stopped)
            self._statistics.count_result(
                arrival.arrival_time, self._outputs.published_at, frame.image
            )
            problem = result.position_problem
            self._position_problem = problem.message if problem else ""

    @contextmanager
    def _skip_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # no exception from one frame may stop the worker
            reason = get_first_line(error)
            reason = reason if isinstance(error, FrameError) else f"inference failed: {reason}"
            self._statistics.count_refusal(reason)
            self._node.get_logger().warning(
                f"skipped a frame: {reason}", throttle_duration_sec=_LOG_SECONDS
            )
