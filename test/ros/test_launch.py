"""The package as colcon builds it, under the real `ros2 launch` where that is installed."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from rcl_interfaces.srv import GetParameters
from vision_msgs.msg import Detection2DArray, Detection3DArray, VisionInfo

from uav_detector.core.model_files import find_model

from support.fake import FAKE, target_frame
from support.released import RELEASED_MODEL
from support.ros import get_class_names
from support.samples import write_yolo_set
from support.source import copy_source

MODALITIES = ("infrared", "visible")
TARGET_CLASSES = ["person", "person", "vehicle"]

pytestmark = pytest.mark.slow
needs_launch = pytest.mark.skipif(
    not (find_spec("launch_ros") and shutil.which("ros2")),
    reason="launch_ros and ros2cli are not installed",
)


@pytest.fixture(scope="module")
def workspace_environment(tmp_path_factory):
    """The environment after `colcon build` and `source install/setup.bash`."""
    pytest.importorskip("colcon_ros", reason="colcon is not installed")
    workspace = tmp_path_factory.mktemp("workspace")
    copy_source(workspace / "src" / "uav_detector")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(
        [sys.executable, "-m", "colcon", "build"], cwd=workspace, env=environment, check=True
    )
    shutil.rmtree(workspace / "src")
    listing = subprocess.check_output(
        ["bash", "-c", "source install/setup.bash && env -0"],
        cwd=workspace,
        env=environment,
        text=True,
    )
    return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)


def start_launch_file(rig, workspace_environment, name, **arguments):
    pairs = [f"{key}:={value}" for key, value in arguments.items()]
    return rig.start_process(
        ["ros2", "launch", "--noninteractive", "uav_detector", f"{name}.launch.py", *pairs],
        workspace_environment,
    )


def write_sample_bag(run, directory):
    if not find_spec("ros2bag"):
        pytest.skip("ros2bag is not installed")
    samples = write_yolo_set(directory / "set", 40)
    run("data", "to-bag", samples, "--split", "all", "--out", directory / "bag")
    return directory / "bag"


def start_installed_node(rig, workspace_environment, *ros_arguments):
    executable = shutil.which("detector_node", path=workspace_environment["PATH"])
    rig.start_process(
        [executable, "--ros-args", "-r", f"__ns:={rig.namespace}", *ros_arguments],
        workspace_environment,
    )


def assert_node_runs_model(rig, model, node="uav_detector"):
    messages = rig.collect_messages(VisionInfo, f"{node}/vision_info", latched=True)
    assert (
        rig.wait_until(lambda: messages)[0].method == f"uav_detector {find_model(model).card.name}"
    )


def test_colcon_installs_a_node_that_runs_without_the_source(rig, workspace_environment):
    node = Path(shutil.which("detector_node", path=workspace_environment["PATH"]))
    assert node.parent.match("install/uav_detector/lib/uav_detector")
    assert node.read_text().startswith("#!/usr/bin/env python3")
    program = "import uav_detector; print(uav_detector.__file__)"
    assert "/install/" in subprocess.check_output(
        [sys.executable, "-c", program], env=workspace_environment, cwd="/", text=True
    )
    start_installed_node(rig, workspace_environment, "-p", f"model:={FAKE}")
    assert (
        get_class_names(rig.detect_image(rig.create_publisher(), target_frame())) == TARGET_CLASSES
    )


@pytest.mark.parametrize("modality", MODALITIES)
def test_an_installed_parameter_file_starts_its_installed_model(
    rig, workspace_environment, modality, ros_home
):
    prefix = Path(shutil.which("detector_node", path=workspace_environment["PATH"])).parents[2]
    parameter_file = prefix / f"share/uav_detector/config/{modality}.yaml"
    start_installed_node(rig, workspace_environment, "--params-file", parameter_file)
    assert_node_runs_model(rig, modality)
    assert rig.detect_image(rig.create_publisher(), target_frame())
    assert (ros_home / f"uav_detector/{rig.namespace[1:]}-sightings.jsonl").exists()


@needs_launch
@pytest.mark.parametrize("section", ["/**", "/**/uav_detector"])
def test_infrared_arguments_override_the_parameter_file(
    rig, workspace_environment, tmp_path, section
):
    (tmp_path / "custom.yaml").write_text(
        f"{section}: {{ros__parameters: {{classes: [person], model: visible}}}}"
    )
    options = {
        "params_file": tmp_path / "custom.yaml",
        "model": FAKE,
        "use_sim_time": "true",
        "confidence": "0.3",
    }
    start_launch_file(
        rig,
        workspace_environment,
        "infrared",
        namespace=rig.namespace,
        image="boson/image_raw",
        **options,
    )
    assert get_class_names(
        rig.detect_image(rig.create_publisher(topic="boson/image_raw"), target_frame())
    ) == [
        "person",
        "person",
    ]
    request = GetParameters.Request(names=["model", "use_sim_time", "confidence"])
    model, sim_time, confidence = rig.call_service(GetParameters, "get_parameters", request).values
    assert (model.string_value, sim_time.bool_value, confidence.double_value) == (
        str(FAKE),
        True,
        0.3,
    )


@needs_launch
@pytest.mark.parametrize("modality", MODALITIES)
def test_a_launch_file_starts_the_model_of_its_modality(rig, workspace_environment, modality):
    start_launch_file(rig, workspace_environment, modality, namespace=rig.namespace)
    assert_node_runs_model(rig, modality)
    assert rig.detect_image(rig.create_publisher(), target_frame())


@needs_launch
def test_both_starts_each_model_and_gives_destinations_to_one_node(
    rig, workspace_environment, ros_home
):
    start_launch_file(rig, workspace_environment, "both", sightings_file=ros_home / "joint.jsonl")
    values = {}
    for modality in MODALITIES:
        assert_node_runs_model(rig, modality, node := f"/{modality}/uav_detector")
        request = GetParameters.Request(names=["sightings_file", "peer_topic", "joint_topic"])
        response = rig.call_service(GetParameters, "get_parameters", request, node)
        values[modality] = [value.string_value for value in response.values]
    assert values == {
        "infrared": [str(ros_home / "joint.jsonl"), "/visible/uav_detector/sighting_records", ""],
        "visible": ["auto", "", "/infrared/uav_detector/sighting_records"],
    }
    assert (ros_home / "uav_detector/visible-sightings.jsonl").exists()


@needs_launch
def test_both_gives_each_node_its_own_camera_model_and_parameters(
    rig, workspace_environment, tmp_path
):
    expected_classes = {"infrared": ["person", "person"], "visible": ["vehicle"]}
    arguments = {}
    for modality, classes in expected_classes.items():
        parameter_file = tmp_path / f"{modality}.yaml"
        parameter_file.write_text(f"/**: {{ros__parameters: {{classes: [{classes[0]}]}}}}")
        arguments[f"{modality}_params_file"] = parameter_file
        arguments[f"{modality}_image"] = f"{rig.namespace}/{modality}"
        arguments[f"{modality}_model"] = FAKE
    start_launch_file(rig, workspace_environment, "both", **arguments)
    for modality, classes in expected_classes.items():
        assert_node_runs_model(rig, FAKE, f"/{modality}/uav_detector")
        messages = rig.collect_messages(Detection2DArray, f"/{modality}/uav_detector/detections")
        assert (
            get_class_names(
                rig.detect_image(
                    rig.create_publisher(topic=modality), target_frame(), responses=messages
                )
            )
            == classes
        )


@needs_launch
def test_demo_publishes_positions(rig, workspace_environment, ros_home):
    start_launch_file(
        rig,
        workspace_environment,
        "demo",
        namespace=rig.namespace,
        model=RELEASED_MODEL,
        rviz="false",
    )
    messages = rig.collect_messages(Detection3DArray, "uav_detector/detections_3d")
    assert rig.wait_until(lambda: any(message.detections for message in messages))
    (path,) = ros_home.glob("uav_detector/*.jsonl")
    assert path.name.startswith("demo-")


@needs_launch
def test_replay_plays_a_bag_through_the_node(rig, workspace_environment, tmp_path, run):
    start_launch_file(
        rig,
        workspace_environment,
        "replay",
        bag=write_sample_bag(run, tmp_path),
        image="/camera/image_raw",
        model=RELEASED_MODEL,
        namespace=rig.namespace,
        rviz="false",
    )
    assert rig.wait_until(lambda: any(message.detections for message in rig.detections))


@needs_launch
def test_a_missing_parameter_file_stops_the_launch(rig, workspace_environment):
    assert (
        start_launch_file(rig, workspace_environment, "infrared", params_file="/nothing.yaml").wait(
            60
        )
        != 0
    )
    assert "/nothing.yaml does not exist" in rig.log


@needs_launch
def test_ros2_bag_accepts_the_bag_that_replay_writes(rig, workspace_environment, tmp_path, run):
    input_bag = write_sample_bag(run, tmp_path)
    run("replay", input_bag, "--model", FAKE, "--out", tmp_path / "result")
    bag, topic = tmp_path / "result/bag", "/uav_detector/detections"
    listing = subprocess.check_output(
        ["ros2", "bag", "info", bag], env=workspace_environment, text=True
    )
    assert f"{topic} | Type: vision_msgs/msg/Detection2DArray | Count: 40" in listing
    messages = rig.collect_messages(Detection2DArray, "played")
    remapping = f"{topic}:={rig.namespace}/played"
    rig.start_process(
        ["ros2", "bag", "play", bag, "--loop", "--remap", remapping], workspace_environment
    )
    assert rig.wait_until(lambda: len(messages) >= 40)
