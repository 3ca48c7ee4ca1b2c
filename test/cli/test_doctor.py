"""The status that `doctor` gives to absent and to broken libraries."""

import sys

import pytest

from uav_detector.cli import doctor
from uav_detector.inference.backends.gpu import Gpu, list_gpus

from support.fake import FAKE

OPTIONAL_FEATURES = ("terrain", "the node", "ros2 launch", "training")


@pytest.fixture
def run_doctor(capsys, monkeypatch):
    """Runs `doctor` on an install with no extras and no ROS. Returns the status of each subject."""
    for name in ("rasterio", "rclpy", "vision_msgs", "launch_ros", "torch", "onnx"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delenv("ROS_DISTRO", raising=False)
    monkeypatch.setattr(doctor, "list_shipped_models", lambda: [str(FAKE)])

    def get_statuses():
        assert doctor.run() == 0
        output = capsys.readouterr().out
        return {line[10:30].strip(): line[:10].strip() for line in output.splitlines()[3:] if line}

    return get_statuses


def test_a_laptop_without_extras_has_nothing_missing(run_doctor):
    statuses = run_doctor()
    assert {statuses[feature] for feature in OPTIONAL_FEATURES} == {"optional"}
    assert set(statuses.values()) == {"ok", "optional"}


@pytest.mark.parametrize(
    ("module", "feature"), [("lz4", "replay and scoring"), ("matplotlib", "training")]
)
def test_an_absent_required_library_is_missing(run_doctor, monkeypatch, module, feature):
    monkeypatch.setitem(sys.modules, module, None)
    assert run_doctor()[feature] == "missing"


@pytest.mark.parametrize("source", ["raise OSError('libgdal.so')", "import an_absent_dependency"])
def test_a_broken_optional_library_is_missing(run_doctor, monkeypatch, tmp_path, source):
    (tmp_path / "rasterio.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "rasterio")
    assert run_doctor()["terrain"] == "missing"


def test_ros_modules_are_required_when_ros_is_sourced(run_doctor, monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "jazzy")
    statuses = run_doctor()
    assert (statuses["the node"], statuses["terrain"]) == ("missing", "optional")


@pytest.mark.skipif(bool(list_gpus()), reason="needs a machine without a GPU")
def test_gpu_backends_that_are_not_installed_are_optional(run_doctor, monkeypatch):
    monkeypatch.setattr(doctor, "list_gpus", lambda: [Gpu("RTX 4060", "8.9", 12060)])
    statuses = run_doctor()
    subjects = ("NVIDIA GPU", "torch on CUDA", "onnxruntime on CUDA", "TensorRT")
    assert [statuses[subject] for subject in subjects] == ["ok", *["optional"] * 3]
