"""Discovers a camera's telemetry topics, in a bag or live, where the choice is unambiguous."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product, starmap
from typing import Generic, Protocol, TypeVar

from uav_detector.core.errors import SettingError
from uav_detector.geo.poses.transforms import DJI_FPV_CAMERA
from uav_detector.geo.settings import GeoSettings
from uav_detector.messages.autopilots import DJI_POSITION
from uav_detector.messages.reading import IMAGE_TYPES
from uav_detector.messages.telemetry import ROLES, TF

TRANSPORTS = ("compressed", "ffmpeg", "foxglove")
# The drivers' topic names, in order of preference. Any prefix is the vehicle's namespace.
_KNOWN = {
    "pose": (
        r"/(?P<vehicle>\w+)/global_position/local",  # its height is from home
        r"/(?P<vehicle>\w+)/local_position/pose",
        r"/(?P<vehicle>\w+)/local_position/odom",
        r"/fmu/out/vehicle_odometry(_v\d+)?",
        r"/ap(/(?P<vehicle>v\d+))?/pose/filtered",
        r"(/wrapper)?/psdk_ros2/position_fused",
    ),
    "fix": (
        r"/(?P<vehicle>\w+)/global_position/global",
        r"/fmu/out/vehicle_global_position(_v\d+)?",
        r"/ap(/(?P<vehicle>v\d+))?/navsat(/navsat0)?",
        r"(/wrapper)?/psdk_ros2/gps_position_fused",
    ),
    "gimbal": (
        r"/(?P<vehicle>\w+)/gimbal_control/device/attitude_status",
        r"/fmu/out/gimbal_device_attitude_status(_v\d+)?",
        r"(/wrapper)?/psdk_ros2/gimbal_angles",
    ),
    "range": (r"/(?P<vehicle>\w+)/rangefinder/rangefinder",),
    "tf": ("/tf",),
    "tf_static": ("/tf_static",),
}
_DOWNWARD = ("down", "rangefinder", "altimeter", "lidarlite", "hrlv", "height")
_NOT_TELEMETRY = ("setpoint", "goal", "target", "/sightings")


class TopicLike(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def type_name(self) -> str: ...


T = TypeVar("T", bound=TopicLike)


@dataclass
class DiscoveredTopics(Generic[T]):
    """By role."""

    topics: dict[str, list[T]] = field(default_factory=dict)  # one vehicle's, the best first
    unclear: dict[str, list[T]] = field(default_factory=dict)


def get_camera_info_topic(image_topic: str) -> str:
    """Where image_transport puts a camera's CameraInfo."""
    base = re.sub(f"/({'|'.join(TRANSPORTS)})$", "", image_topic)
    return base.rpartition("/")[0] + "/camera_info"


def is_rectified(image_topic: str) -> bool:
    """By image_proc's names, such as image_rect_color."""
    return bool(re.search(r"(^|[/_])rect(ified)?($|[/_])", image_topic))


def check_gimbal(topic: str) -> None:
    if re.search("mount_orientation_(local|global)$", topic):
        raise SettingError(
            f"{topic} is ros2_gremsy's, whose quaternion is not the camera's attitude: "
            "use the gimbal's MAVLink status through MAVROS or PX4"
        )


def find_telemetry(
    topics: Sequence[T],
    camera: str,
    overrides: Mapping[str, T | None],
    geo: GeoSettings,
    is_bag: bool,
) -> DiscoveredTopics[T]:
    """`overrides` holds the roles that the user has set. A bag is from one vehicle, so a sole
    candidate of any name is accepted. A live graph may contain several vehicles."""
    discovered, camera = DiscoveredTopics[T](), _to_absolute_name(camera)
    for role in ("pose", "fix", "camera_info", "gimbal", "range", "tf", "tf_static"):
        options = [topic for topic in topics if topic.type_name in ROLES[role]]
        if role in overrides:
            chosen, unclear = list(filter(None, [overrides[role]])), list[T]()
        elif role == "camera_info":
            chosen, unclear = _match_camera_info(options, topics, camera, is_bag)
        else:
            chosen, unclear = _match_by_name(role, options, camera, is_bag)
            if unclear and "pose" in discovered.topics:
                chosen = _filter_by_vehicle(role, unclear, discovered.topics["pose"][0])
                unclear = [] if chosen else unclear
        discovered.topics |= {role: chosen} if chosen else {}
        discovered.unclear |= {role: unclear} if unclear else {}

    chosen_by_role = discovered.topics
    if not {"pose"} & {*chosen_by_role, *discovered.unclear, *overrides} and "tf" in chosen_by_role:
        chosen_by_role["pose"] = chosen_by_role["tf"]
    pose = chosen_by_role["pose"][0] if "pose" in chosen_by_role else None
    if pose and pose.type_name == DJI_POSITION:
        name = pose.name.rpartition("/")[0] + "/attitude"
        siblings = [t for t in topics if t.name == name and t.type_name in ROLES["attitude"]]
        chosen_by_role |= {"attitude": siblings} if siblings else {}
    from_tf = pose is not None and pose.type_name == TF
    unused = {
        "gimbal": not geo.gimbal_topic
        and (geo.camera_pitch is not None or bool(DJI_FPV_CAMERA.search(camera))),
        "tf": from_tf or geo.names_a_mount,  # as the pose, it is read already
        "tf_static": geo.names_a_mount and not from_tf,
    }
    for role in filter(unused.get, unused):
        chosen_by_role.pop(role, None)
        discovered.unclear.pop(role, None)
    return discovered


def may_be_mounted(geo: GeoSettings, roles: Mapping[str, Sequence[TopicLike]]) -> bool:
    """Whether any setting or topic can give the camera's orientation."""
    return geo.names_a_mount or any(
        role == "gimbal" or topics[0].type_name == TF for role, topics in roles.items()
    )


def _match_by_name(
    role: str, options: list[T], camera: str, is_bag: bool
) -> tuple[list[T], list[T]]:
    vehicles: dict[str, list[T]] = {}
    for pattern, topic in product(_KNOWN[role], options):
        if match := re.fullmatch(f"(.*?){pattern}", _to_absolute_name(topic.name)):
            vehicles.setdefault(match[1], []).append(topic)
    if namespaces := [namespace for namespace in vehicles if camera.startswith(f"{namespace}/")]:
        known = vehicles[max(namespaces, key=len)]
    elif is_bag and len(vehicles) == 1:
        (known,) = vehicles.values()
    else:
        known = []
    if known:
        # Two autopilots, such as /uas1/local_position/pose and /uas2/local_position/pose.
        prefixes = {(match.re, match["vehicle"]) for match in _match_vehicles(role, known)}
        is_unique = len(prefixes) == len(dict(prefixes))
        return (known, []) if is_unique else ([], known)
    candidates = [
        topic
        for topic in options
        if topic.type_name != TF and not any(word in topic.name for word in _NOT_TELEMETRY)
    ]
    if role == "range":  # a forward-facing one does not measure the ground
        candidates = [
            topic for topic in candidates if any(word in topic.name for word in _DOWNWARD)
        ]
    if role == "gimbal":  # QuaternionStamped and Vector3Stamped are too generic
        candidates = [topic for topic in candidates if "Gimbal" in topic.type_name]
    return (candidates, []) if is_bag and len(candidates) == 1 else ([], candidates)


def _match_vehicles(role: str, topics: Sequence[T]) -> list[re.Match[str]]:
    """The matches of those driver names that can distinguish several autopilots."""
    patterns = [f"(.*?){pattern}" for pattern in _KNOWN[role] if "<vehicle>" in pattern]
    names = [_to_absolute_name(topic.name) for topic in topics]
    return list(filter(None, starmap(re.fullmatch, product(patterns, names))))


def _filter_by_vehicle(role: str, topics: list[T], pose: T) -> list[T]:
    """Keep the topics that the driver of `pose` publishes."""

    def get_prefixes(topic_role: str, topic: T) -> set[tuple[str, str]]:
        return {(match[1], match["vehicle"]) for match in _match_vehicles(topic_role, [topic])}

    return [topic for topic in topics if get_prefixes(role, topic) & get_prefixes("pose", pose)]


def _match_camera_info(
    options: list[T], topics: Sequence[T], camera: str, is_bag: bool
) -> tuple[list[T], list[T]]:
    siblings = [
        topic for topic in options if _to_absolute_name(topic.name) == get_camera_info_topic(camera)
    ]
    if siblings or not is_bag:
        return siblings[:1], []
    # Another camera's intrinsics would give wrong positions.
    assigned = {get_camera_info_topic(t.name) for t in topics if t.type_name in IMAGE_TYPES}
    options = [t for t in options if t.name not in assigned and _may_describe(t.name, camera)]
    return (options, []) if len(options) == 1 else ([], options)


def _may_describe(info: str, camera: str) -> bool:
    first, *rest = info.strip("/").split("/")
    return not rest or first == camera.split("/")[1]


def _to_absolute_name(name: str) -> str:
    return "/" + name.lstrip("/")
