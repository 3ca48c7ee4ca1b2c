"""The lifecycle node. Configure loads the model; activate starts processing."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import SetParametersResult
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import ParameterException
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from uav_detector.candidates.store import CandidateStore
from uav_detector.core.errors import SettingError, UavDetectorError, get_first_line
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.inference.detector import Detector
from uav_detector.messages.discovery import is_rectified
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.ros import health, status_messages
from uav_detector.ros.destinations import Destinations
from uav_detector.ros.parameters import Settings, list_declarations
from uav_detector.ros.secret_parameters import SecretParameters
from uav_detector.ros.streaming import Streaming
from uav_detector.ros.telemetry_inputs import get_configured_topics
from uav_detector.runner import Runner

_SUCCESS, _FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE
_STOP_SECONDS = 0.8
_LAST_REVISIONS = 200  # bounds the shutdown time
_REPEAT_WARNING_SECONDS = 30.0
# The discovery time of drivers that were launched with the node.
_STARTUP_SECONDS, _INPUT_DIAGNOSTICS = 3.0, ("camera", "telemetry", "position", "mavlink")


class DetectorNode(LifecycleNode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("uav_detector")
        self._secrets = SecretParameters(self, ["stream", "tak_url"])
        try:
            parameters = [self.declare_parameter(*d) for d in list_declarations()]
        except ParameterException as error:
            raise SettingError(get_first_line(error)) from error
        self.settings = Settings().with_values(self._secrets.reveal_values(parameters))
        get_configured_topics(self.settings, "/image")
        self.add_on_set_parameters_callback(self._on_parameters)
        self._runner: Runner | None = None
        self._telemetry = Telemetry()
        self._candidates = CandidateStore(self.settings.candidates)
        self._destinations: Destinations | None = None
        self._streaming: Streaming | None = None
        self._stopped: Streaming | None = None
        self._failure, self._startup_deadline = "", 0.0
        self._logged: dict[str, tuple[str, float]] = {}
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(1.0, self._publish_diagnostics, MutuallyExclusiveCallbackGroup(), steady)
        library = logging.getLogger("uav_detector")
        library.setLevel(logging.INFO)
        library.handlers = [_RosHandler(self.get_logger())]

    @property
    def is_busy(self) -> bool:
        """Whether a frame from before the last deactivation is still being processed."""
        return bool(self._stopped and self._stopped.worker.busy_since)

    def on_configure(self, _: Any) -> Any:
        settings = self.settings
        image = self.resolve_topic_name("image")
        self._telemetry = Telemetry(is_rectified(image))
        try:
            config = PipelineConfig(
                Detector.from_settings(settings.detector),
                self._create_geolocator(settings),
                settings.node.tracking,
                candidates=settings.candidates,
            )
            self._destinations = destinations = Destinations(self, settings, image)
        except Exception as error:  # rclpy would discard the exception without logging it
            self._failure = get_first_line(error)
            self.get_logger().error(self._failure)
            return _FAILURE
        self._failure = ""
        self._candidates = CandidateStore(settings.candidates)
        self._runner = Runner(
            Pipeline(config), destinations.sinks, destinations.store, image, self._candidates
        )
        destinations.subscribe_to_peer(self._runner)
        destinations.outputs.publish_model_info(config.detector)
        return _SUCCESS

    def on_activate(self, _: Any) -> Any:
        assert self._runner and self._destinations
        if self.is_busy:
            self.get_logger().error("cannot activate: an earlier frame is still being processed")
            return _FAILURE
        self._streaming = Streaming(
            self, self.settings, self._runner, self._telemetry, self._destinations.outputs
        )
        self._startup_deadline = time.monotonic() + _STARTUP_SECONDS
        return _SUCCESS

    def on_deactivate(self, _: Any) -> Any:
        streaming, self._streaming = self._streaming, None
        if streaming:
            self._stopped = None if streaming.stop(_STOP_SECONDS) else streaming
        return _SUCCESS

    def on_cleanup(self, _: Any) -> Any:
        if self._runner:
            self._runner.close(_LAST_REVISIONS, not self.is_busy)
            self._runner.pipeline.config.detector.close()
        if self._destinations:
            self._destinations.close()
        self._runner = self._destinations = None
        return _SUCCESS

    def on_shutdown(self, state: Any) -> Any:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def _on_parameters(self, parameters: Sequence[Any]) -> Any:
        try:
            settings = self.settings.with_values(self._secrets.reveal_values(parameters))
            get_configured_topics(settings, "/image")
            self._apply_settings(settings)
        except UavDetectorError as error:
            self.get_logger().warning(f"rejected a parameter: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    def _apply_settings(self, settings: Settings) -> None:
        """Every check runs before any state changes."""
        old, runner, destinations = self.settings, self._runner, self._destinations
        if runner is None or destinations is None:
            return
        for name, value in old.get_fixed_values().items():
            if settings.get_fixed_values()[name] != value:
                raise SettingError(f"{name} can change only while the node is unconfigured")
        # Keep the geolocator's calibration unless its settings change.
        geolocator = runner.pipeline.config.geolocator
        geolocator = geolocator if settings.geo == old.geo else self._create_geolocator(settings)
        previous = runner.pipeline.config.detector
        confidence, classes = settings.detector.confidence, settings.detector.classes
        reloaded = (
            replace(old.detector, confidence=confidence, classes=classes) != settings.detector
        )
        detector = (
            Detector.from_settings(settings.detector)
            if reloaded
            else previous.with_filter(confidence, classes)
        )
        runner.pipeline.config = PipelineConfig(
            detector, geolocator, settings.node.tracking, candidates=settings.candidates
        )
        if reloaded:
            previous.close()
        if settings.detector != old.detector:
            destinations.outputs.publish_model_info(detector)
        self._candidates.settings = settings.candidates
        destinations.overlay.settings = settings.overlay
        if self._streaming:
            self._streaming.settings = settings

    def _create_geolocator(self, settings: Settings) -> Geolocator:
        return Geolocator.from_telemetry(self._telemetry, settings.geo)

    def _publish_diagnostics(self) -> None:
        if self._streaming:
            diagnostics = self._streaming.get_diagnostics()
        else:
            state = "inactive" if self._runner else "not configured"
            diagnostics = {"inference": health.Diagnostic(health.WARN, f"the node is {state}")}
        if self._failure:
            diagnostics["node"] = health.Diagnostic(health.ERROR, self._failure)
        if destinations := self._destinations:
            diagnostics |= destinations.get_diagnostics()
            destinations.show_diagnostics(diagnostics)
        now = time.monotonic()
        for part, diagnostic in diagnostics.items():
            if part in _INPUT_DIAGNOSTICS and now < self._startup_deadline:
                continue
            # The prefix identifies the problem; the rest may hold a changing count.
            problem = diagnostic.message[:20] if diagnostic.level else ""
            logged, logged_time = self._logged.get(part, ("", now))
            due = part == "camera" and now - logged_time > _REPEAT_WARNING_SECONDS
            if problem != logged or (problem and due):
                self._logged[part] = (problem, now)
                if problem:
                    self.get_logger().warning(diagnostic.message)
        stamp = self.get_clock().now().to_msg()
        name = f"{self.get_namespace().rstrip('/')}/{self.get_name()}"
        self._diagnostics.publish(status_messages.build_diagnostic_array(diagnostics, name, stamp))


class _RosHandler(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        # Two calls, because rclpy ties each calling line to one severity.
        if record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())
