import pytest

from support.ros import Rig


@pytest.fixture(autouse=True)
def ros_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros_home"))
    return tmp_path / "ros_home"


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as test_rig:
        yield test_rig
    assert "Traceback" not in test_rig.log
