"""Diagnostics with remediations, computed from plain state objects without rclpy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from uav_detector.geo.geolocator import Geolocator
from uav_detector.inference.backends.base import BackendInfo
from uav_detector.messages.telemetry import ROLES
from uav_detector.ros.statistics import Statistics

OK, WARN, ERROR = range(3)
_TIMEOUT_SECONDS = 2.0
_STALL_SECONDS = 3.0
_KEY_FRAME_PACKETS = 300


@dataclass(frozen=True)
class Diagnostic:
    level: int
    message: str
    values: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class CameraState:
    topic: str
    publisher_since: float | None  # None while there is no usable publisher
    other_types: Sequence[str]  # types on the topic that the node does not accept
    image_topics: Sequence[str]
    reliability_conflict: bool
    missing_type: str = ""  # the topic's type, if its package is not installed
    middleware: str = "rmw_fastrtps_cpp"


@dataclass(frozen=True)
class TelemetryState:
    topic: str = ""
    has_publisher: bool = False
    silent_since: float | None = None  # if it has a publisher that has never sent anything
    other_types: Sequence[str] = ()
    missing_type: str = ""
    unclear: Sequence[str] = ()  # topics that may belong to another vehicle


def diagnose_camera(state: CameraState, statistics: Statistics, now: float) -> Diagnostic:
    return _build_source_diagnostic(
        state.topic, _find_camera_problem(state, statistics, now), statistics, now
    )


def diagnose_stream(name: str, problem: str, statistics: Statistics, now: float) -> Diagnostic:
    source_problem = (WARN, f"cannot read {name}: {problem}; trying again") if problem else None
    if not source_problem and statistics.last_arrival is None:
        source_problem = (OK, "waiting for the first frame")
    return _build_source_diagnostic(
        name, source_problem or _find_image_problem(statistics, now), statistics, now
    )


def _build_source_diagnostic(
    name: str, problem: tuple[int, str] | None, statistics: Statistics, now: float
) -> Diagnostic:
    level, message = problem or (OK, "frames are arriving")
    values: dict[str, object] = {
        "topic": name,
        "input_rate_hz": round(statistics.get_rates(now)[0], 1),
        "received_frames": statistics.received,
        "refused_frames": statistics.refused,
        "lost_frames": statistics.lost,
    }
    return Diagnostic(level, message, values)


def _find_camera_problem(
    state: CameraState, statistics: Statistics, now: float
) -> tuple[int, str] | None:
    topic, last, remediation = (
        state.topic,
        statistics.last_arrival,
        _get_large_frame_remediation(state.middleware),
    )
    if state.publisher_since is None:
        if state.other_types:
            return WARN, (
                f"{topic} carries {state.other_types[0]}: remap `image` to an Image or "
                "CompressedImage topic, and leave image_type on auto"
            )
        if state.image_topics:
            return (
                WARN,
                f"no publisher on {topic}: remap `image` to one of {', '.join(state.image_topics)}",
            )
        return WARN, (
            f"no publisher on {topic}, and no other image topic: "
            "start the camera, and check that it has the same ROS_DOMAIN_ID"
        )
    if state.missing_type:
        return WARN, _format_missing_package(topic, state.missing_type)
    if state.reliability_conflict:
        return WARN, f"no frames can arrive: {topic} is best effort, so set reliability to auto"
    if last is None or last < state.publisher_since:
        if now - state.publisher_since < _TIMEOUT_SECONDS:
            return OK, "waiting for the first frame"
        return (
            WARN,
            f"{topic} has a publisher, but its frames do not arrive: "
            f"if they are large, {remediation}",
        )
    if (lost_fraction := statistics.get_lost_fraction(now)) > 0.5:
        return WARN, f"most frames are lost on the way ({lost_fraction:.0%}): {remediation}"
    if now - last > max(_TIMEOUT_SECONDS, 3 * statistics.usual_interval):
        return WARN, (
            f"the camera is frozen: no frame for {now - last:.0f} s; check its driver and cable, "
            f"and for large frames {remediation}"
        )
    return _find_image_problem(statistics, now)


def _get_large_frame_remediation(middleware: str) -> str:
    buffers = "raise net.core.rmem_max to 16777216 with sysctl"
    if "fastrtps" in middleware:
        return (
            "start the camera with the Fast DDS profile config/fastdds_large_frames.xml, "
            f"or if it is on another computer (UDP), {buffers}"
        )
    return (
        f"{buffers}, and set Cyclone's SocketReceiveBufferSize"
        if "cyclone" in middleware
        else buffers
    )


def _format_missing_package(topic: str, type_name: str) -> str:
    return f"{topic} carries {type_name}: install and source {type_name.partition('/')[0]}"


def _find_image_problem(statistics: Statistics, now: float) -> tuple[int, str] | None:
    if statistics.last_refusal and now - statistics.last_refusal[0] < 2 * _TIMEOUT_SECONDS:
        return WARN, f"frames are refused: {statistics.last_refusal[1]}"
    if statistics.repeats >= 3 and now - statistics.last_change > _TIMEOUT_SECONDS:
        return WARN, "the camera is frozen: it repeats one image; restart its driver"
    if (
        not (statistics.processed or statistics.refused)
        and statistics.received > _KEY_FRAME_PACKETS
    ):
        return WARN, "the video has sent no key frame: have the camera send one each second or two"
    return None


def diagnose_inference(
    model: str, identity: BackendInfo, statistics: Statistics, busy_since: float | None, now: float
) -> Diagnostic:
    level, message = OK, f"running with {identity}"
    busy = 0.0 if busy_since is None else now - busy_since
    if busy > max(_STALL_SECONDS, 3 * statistics.get_latency_ms(50) / 1000):
        level = ERROR
        message = (
            f"inference has stalled: one frame has taken {busy:.0f} s; "
            "check the GPU and the machine's load, or use a smaller size or tiling:=never"
        )
    elif identity.device == "cpu":
        level = WARN
        message = "running on the CPU; if there is a GPU, `uav-detector doctor` says what it lacks"
    values: dict[str, object] = {
        "model": model,
        **identity._asdict(),
        "processed_rate_hz": round(statistics.get_rates(now)[1], 1),
        "processed_frames": statistics.processed,
        "dropped_frames": statistics.dropped,
        "latency_p50_ms": round(statistics.get_latency_ms(50), 1),
        "latency_p99_ms": round(statistics.get_latency_ms(99), 1),
    }
    return Diagnostic(level, message, values)


def diagnose_telemetry(
    state: Mapping[str, TelemetryState], is_mounted: bool, now: float
) -> Diagnostic:
    values: dict[str, object] = {
        role: role_state.topic for role, role_state in state.items() if role_state.topic
    }
    roles = ("pose", "gimbal", "fix", "camera_info") if is_mounted else ("gimbal",)
    for role in roles:
        if role in state and (problem := _find_telemetry_problem(role, state[role], now)):
            return Diagnostic(WARN, problem, values)
    if is_mounted and "pose" not in state:
        remediation = (
            "start MAVROS, PX4's or ArduPilot's DDS agent or DJI's wrapper, or set pose_topic"
        )
        return Diagnostic(WARN, f"no pose topic was found: {remediation}", values)
    return Diagnostic(OK, "telemetry is followed" if is_mounted else "none is needed", values)


def _find_telemetry_problem(role: str, state: TelemetryState, now: float) -> str | None:
    topic = state.topic
    if not topic:
        return f"set {role}_topic if one of these is this vehicle's: {', '.join(state.unclear)}"
    if state.missing_type:
        return _format_missing_package(topic, state.missing_type)
    if not state.has_publisher and state.other_types:
        usable = ", ".join(name.rpartition("/")[2] for name in ROLES[role])
        return f"{topic} carries {state.other_types[0]}: set {role}_topic to one of {usable}"
    if role == "camera_info":  # field_of_view can replace it
        return None
    if not state.has_publisher:
        return f"no publisher on {topic}: start its driver, or set {role}_topic"
    if state.silent_since is None or now - state.silent_since < _STALL_SECONDS:
        return None
    remediation = "check its driver's link to the autopilot"
    if "_position/" in topic:
        service = topic.rsplit("/", 2)[0] + "/set_stream_rate"
        remediation = (
            "ArduPilot sends nothing until it is asked: ros2 service call "
            f"{service} mavros_msgs/srv/StreamRate '{{message_rate: 20, on_off: true}}'"
        )
    return f"{topic} has a publisher, but is silent: {remediation}"


def diagnose_position(geolocator: Geolocator | None, problem: str) -> Diagnostic:
    if geolocator is None or not geolocator.is_enabled:
        return Diagnostic(
            OK, "positions are off: give camera_pitch or gimbal_topic to turn them on"
        )
    return (
        Diagnostic(WARN, problem)
        if problem
        else Diagnostic(OK, "; ".join(["positions are given", *geolocator.corrections]))
    )


def diagnose_sink(problem: str, problem_level: int, ok_message: str) -> Diagnostic:
    return Diagnostic(problem_level, problem) if problem else Diagnostic(OK, ok_message)


def diagnose_mavlink(problem: str, has_ground_station: bool, system_id: int) -> Diagnostic:
    if not (problem or has_ground_station):
        problem = (
            "no ground station's heartbeat arrives on mavlink_url: "
            "alerts are sent, and are sent again when one arrives"
        )
    return Diagnostic(
        WARN if problem else OK, problem or "alerts are being sent", {"system_id": system_id}
    )
