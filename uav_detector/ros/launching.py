"""The launch files' shared logic."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, ExecuteProcess, GroupAction, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from uav_detector.ros.home import get_state_directory

OUTPUT_TOPICS = (
    *("detections", "detections_3d", "markers", "view", "overlay", "overlay/compressed"),
    *("label_info", "vision_info", "sightings", "sighting_records", "candidates"),
)
# Launch arguments that override the parameter file when they are given.
_DESTINATION_OVERRIDES = {
    "sightings_file": (str, "A file that sightings are appended to."),
    "tak_url": (str, "tls://, tcp://, stcp:// or udp://HOST:PORT of a TAK input."),
    "tak_certificate": (str, "For tls://: a data package, or a .p12 or .pem file."),
    "tak_truststore": (str, "The TAK server's certificate authority."),
    "mavlink_url": (str, "udp://HOST:PORT or another MAVLink link, to alert the pilot."),
    "console_port": (int, "TCP port of the live page."),
    "console_host": (str, "0.0.0.0 shares the live page on the network, with a token."),
}
_OVERRIDES = {
    "peer_topic": (str, "Another node's sighting_records, to join into this one's list."),
    "joint_topic": (str, "The sighting_records of the node whose peer this is."),
    "stream": (str, "An rtsp://, rtmp:// or udp:// address, to read in place of image."),
    **_DESTINATION_OVERRIDES,
    "pose_topic": (str, "The vehicle's pose, if it is not discovered."),
    "fix_topic": (str, "The satellite fix, if it is not discovered."),
    "terrain": (str, "A GeoTIFF elevation model."),
    "model": (str, "A shipped model's name or a model file."),
    "backend": (str, "auto, torch, onnxruntime or openvino."),
    "confidence": (float, "Lowest score published."),
    "candidates": (int, "Most candidates in a frame; 0 for none."),
    "target_colour": (str, "The subject's clothing: a name, a hex value or a sample image."),
    "camera_pitch": (float, "Degrees below the horizon; turns ground positions on."),
}


def get_share_path(*parts: str) -> str:
    return str(Path(get_package_share_directory("uav_detector"), *parts))


def create_detector_actions(
    config: str,
    image: str | None = "image",
    rviz: str = "false",
    use_sim_time: str = "false",
    run_name: str = "",
) -> list[Any]:
    """Create the arguments, the node and rviz from each argument's default; None requires it.
    With a `run_name`, sightings go to a new file, apart from those of real flights."""
    arguments = {
        "image": (image, "The camera's Image or CompressedImage topic."),
        "params_file": (get_share_path("config", config), "The node's parameter file."),
        "namespace": ("", "The node's namespace."),
        "rviz": (rviz, "Open rviz."),
        "use_sim_time": (use_sim_time, "Take the time from /clock."),
        **{name: ("", f"{text} Overrides params_file.") for name, (_, text) in _OVERRIDES.items()},
    }
    if run_name:
        path = get_state_directory() / f"{run_name}-{time.strftime('%Y%m%d-%H%M%S')}.jsonl"
        arguments["sightings_file"] = (str(path), arguments["sightings_file"][1])
    return [
        *_declare_arguments(arguments),
        OpaqueFunction(function=_create_nodes, args=[get_share_path("config", config)]),
    ]


def create_viewer_actions() -> list[Any]:
    return [*_declare_arguments({"namespace": ("", "The node's namespace.")}), _create_rviz_node()]


def create_namespaced_detector(modality: str, peer: str = "", joint: str = "") -> list[Any]:
    """Create one of several detectors, with arguments prefixed by `modality`. It merges the
    sightings of the detector in the namespace `peer`, or shows the ids of that in `joint`."""
    arguments = {
        "image": ("image", f"The {modality} camera's topic."),
        "model": ("", f"The {modality} model."),
        "params_file": (
            get_share_path("config", f"{modality}.yaml"),
            f"The {modality} node's parameters.",
        ),
    }
    inner = {name: LaunchConfiguration(f"{modality}_{name}") for name in arguments}
    if joint:  # only the joint list goes to the destinations that the arguments name
        inner |= dict.fromkeys(_DESTINATION_OVERRIDES, "")
    return [
        *_declare_arguments(
            {f"{modality}_{name}": argument for name, argument in arguments.items()}
        ),
        GroupAction(
            create_detector_actions(f"{modality}.yaml"),
            launch_configurations={
                "namespace": modality,
                "peer_topic": peer and f"/{peer}/uav_detector/sighting_records",
                "joint_topic": joint and f"/{joint}/uav_detector/sighting_records",
                **inner,
            },
        ),
    ]


def create_bag_player() -> list[Any]:
    arguments = {"bag": (None, "The ROS 2 bag to play."), "rate": ("1.0", "Playback speed.")}
    return [*_declare_arguments(arguments), OpaqueFunction(function=_create_player_process)]


def _create_player_process(context: Any) -> list[Any]:
    configurations = context.launch_configurations
    node = "/".join(["", *filter(None, configurations["namespace"].split("/")), "uav_detector"])
    # Remap the recorded outputs, so that they do not mix with the live ones.
    remappings = [f"{node}/{topic}:=/recorded{node}/{topic}" for topic in OUTPUT_TOPICS]
    # The delay lets the node load its model and find the bag's topics.
    options = ["--rate", configurations["rate"], "--delay", "4", "--remap", *remappings, "--clock"]
    bag = str(Path(configurations["bag"]).expanduser())
    return [ExecuteProcess(cmd=["ros2", "bag", "play", bag, *options], output="screen")]


def _declare_arguments(arguments: Mapping[str, tuple[str | None, str]]) -> list[Any]:
    return [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]


def _create_nodes(context: Any, defaults: str) -> list[Any]:
    configurations = context.launch_configurations
    params_file = Path(configurations["params_file"]).expanduser()
    if not params_file.is_file():  # launch_ros would only warn, and run with the defaults
        raise FileNotFoundError(f"params_file {params_file} does not exist")
    clock = {"use_sim_time": ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)}
    overrides = {
        name: ParameterValue(value_type(configurations[name]), value_type=value_type)
        for name, (value_type, _) in _OVERRIDES.items()
        if configurations[name]
    }
    return [
        Node(
            package="uav_detector",
            executable="detector_node",
            name="uav_detector",
            parameters=[defaults, str(params_file), clock | overrides],
            remappings=[("image", configurations["image"])],
            namespace=configurations["namespace"],
            output="screen",
        ),
        _create_rviz_node(IfCondition(LaunchConfiguration("rviz"))),
    ]


def _create_rviz_node(condition: Any = None) -> Any:
    """On the wall clock even in a replay, since rviz resets itself whenever sim time jumps."""
    return Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", get_share_path("config", "uav_detector.rviz")],
        remappings=[("/tf", "uav_detector/view")],
        condition=condition,
        namespace=LaunchConfiguration("namespace"),
        output="screen",
    )
