"""Every destination of the node's frames and sightings, and their diagnostics."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import TypeVar

from rclpy.node import Node

from uav_detector.ros import health
from uav_detector.ros.console import start_console
from uav_detector.ros.home import resolve_sightings_path
from uav_detector.ros.joint_ids import FIRST_PROVISIONAL_ID, JointIdSink
from uav_detector.ros.outputs import Outputs
from uav_detector.ros.overlay import OverlayTopics
from uav_detector.ros.parameters import Settings
from uav_detector.ros.record_topics import RecordPublisher, RecordSubscriber, create_poll_timer
from uav_detector.ros.rviz_view import RvizView
from uav_detector.ros.sighting_list import SightingList, tag_peer_events
from uav_detector.ros.sighting_topics import SightingTopics
from uav_detector.runner import Runner
from uav_detector.sinks.base import Sink
from uav_detector.sinks.mavlink import MavlinkSink
from uav_detector.sinks.tak import TakSink
from uav_detector.web.live_console import LiveConsole

SinkType = TypeVar("SinkType", bound=Sink)


class Destinations:
    """The runner that takes `sinks` closes them. If construction fails, nothing is left open."""

    def __init__(self, node: Node, settings: Settings, camera: str) -> None:
        self._node, self._settings = node, settings
        self._inputs = ExitStack()  # subscriptions and timers
        self._tak: TakSink | None = None
        self._mavlink: MavlinkSink | None = None
        self._console: LiveConsole | None = None
        with ExitStack() as self._rollback:
            self._open_list(camera)
            self._rollback.callback(self.close)
            self.outputs = self._register_sink(Outputs(node))
            self.sinks: list[Sink] = [self.outputs]
            if self._list.file:
                self.sinks.append(self._register_sink(self._list.file))
            records = self._register_sink(RecordPublisher(node, self._list.list_id))
            displays = self._create_displays()
            if settings.node.joint_topic:
                displays = [self._follow_joint_list(displays)]
            else:
                for sink in displays:
                    sink.on_sightings(self._list.recent)
            records.on_sightings(self._list.recent)
            self.sinks += [records, *displays]
            self._rollback.pop_all()
        self.store = self._list.store

    def subscribe_to_peer(self, runner: Runner) -> None:
        if topic := self._settings.node.peer_topic:
            subscriber = RecordSubscriber(
                self._node,
                topic,
                lambda list_id, events: runner.merge(list_id, tag_peer_events(list_id, events)),
            )
            self._inputs.enter_context(closing(subscriber))

    def get_diagnostics(self) -> dict[str, health.Diagnostic]:
        diagnostics = {}
        if file := self._list.file:
            diagnostics["node"] = health.diagnose_sink(
                file.problem, health.ERROR, "sightings are being written"
            )
        if self._tak:
            diagnostics["tak"] = health.diagnose_sink(
                self._tak.problem, health.WARN, "sightings are being sent"
            )
        if mavlink := self._mavlink:
            diagnostics["mavlink"] = health.diagnose_mavlink(
                mavlink.problem, mavlink.has_ground_station, mavlink.system_id
            )
        return diagnostics

    def show_diagnostics(self, diagnostics: Mapping[str, health.Diagnostic]) -> None:
        if self._console:
            self._console.set_health(
                {name: (status.level, status.message) for name, status in diagnostics.items()}
            )

    def close(self) -> None:
        """Call after the sinks are closed."""
        self._inputs.close()
        self._list.close()
        if (file := self._list.file) and file.pending_count:
            cause = file.problem or "the disk is slow"
            self._node.get_logger().error(
                f"{file.pending_count} sightings were not written: {cause}"
            )

    def _open_list(self, camera: str) -> None:
        settings, logger = self._settings.node, self._node.get_logger()
        self._list = SightingList(
            resolve_sightings_path(settings.sightings_file, self._node.get_namespace()),
            camera,
            FIRST_PROVISIONAL_ID if settings.joint_topic else 1,
            bool(settings.peer_topic),
        )
        if file := self._list.file:
            for warning in file.log.reader.warnings:
                logger.warning(warning)
            logger.info(
                f"writing sightings to {file.log.reader.path}, "
                f"after {len(self._list.resumed)} from earlier runs"
            )

    def _create_displays(self) -> list[Sink]:
        """Create the sinks that show ids to people."""
        node, settings, resumed = self._node, self._settings, self._list.resumed
        self.overlay = self._register_sink(OverlayTopics(node, settings.overlay))
        displays: list[Sink] = [self.overlay, self._register_sink(RvizView(node))]
        displays.append(self._register_sink(SightingTopics(node, resumed)))
        if settings.tak.tak_url:
            self._tak = self._register_sink(TakSink(settings.tak, self._list.list_id))
            displays.append(self._tak)
        if settings.mavlink.mavlink_url:
            self._mavlink = self._register_sink(MavlinkSink(settings.mavlink, resumed))
            displays.append(self._mavlink)
        if settings.console.console_port:
            # With a joint list, resumed sightings are shown once their joint ids arrive.
            recent = filter(None, () if settings.node.joint_topic else self._list.recent.values())
            self._console = self._register_sink(start_console(node, settings.console, recent))
            displays.append(self._console)
        return displays

    def _follow_joint_list(self, displays: list[Sink]) -> Sink:
        node, sink = self._node, JointIdSink(displays, self._list.list_id, self._list.recent)
        subscriber = RecordSubscriber(node, self._settings.node.joint_topic, sink.on_joint_events)
        self._inputs.enter_context(closing(subscriber))
        timer = create_poll_timer(node, sink.show_overdue_sightings)
        self._inputs.callback(node.destroy_timer, timer)
        return sink

    def _register_sink(self, sink: SinkType) -> SinkType:
        self._rollback.callback(sink.close)
        return sink
