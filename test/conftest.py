import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from uav_detector import Detector
from uav_detector.cli.main import main
from uav_detector.datasets.loading import load_dataset

from support.fake import FAKE
from support.released import RELEASED_MODEL
from support.skips import find_unexpected_skips

# DDS would otherwise multicast, and discover the nodes of a real robot.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # as Humble always does

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=150, database=None
)
settings.load_profile("seeded")

_REQUIRED_MODULES = {"models": "torch", "training": "torch", "ros": "rclpy"}
_MISSING_MODULES = {
    directory: module for directory, module in _REQUIRED_MODULES.items() if not find_spec(module)
}
collect_ignore = list(_MISSING_MODULES)


def pytest_report_header():
    return [
        f"test/{directory} is not collected: {module} is not installed"
        for directory, module in _MISSING_MODULES.items()
    ]


def pytest_addoption(parser):
    parser.addoption(
        "--strict-skips",
        nargs="*",
        metavar="MODULE",
        help="fail on a skip that support/skips.py does not list, unless for lack of these modules",
    )


def pytest_sessionfinish(session):
    absent_modules = session.config.getoption("--strict-skips")
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    reasons = [report.longrepr[2] for report in reporter.stats.get("skipped", [])]
    reasons += [f"{module} is not installed" for module in _MISSING_MODULES.values()]
    if absent_modules is not None and (
        unexpected := find_unexpected_skips(reasons, absent_modules)
    ):
        reporter.write_line(f"\nskipped for no listed reason: {sorted(set(unexpected))}", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def real_data():
    directory = os.environ.get("UAV_DETECTOR_TEST_DATA")
    if not directory:
        pytest.skip("set UAV_DETECTOR_TEST_DATA to a directory with hit-uav, visdrone and bags")
    return Path(directory)


@pytest.fixture(scope="session")
def hit_uav(real_data):
    return load_dataset(real_data / "hit-uav", "val")


@pytest.fixture(scope="session")
def visdrone(real_data):
    return load_dataset(real_data / "visdrone", "val")


@pytest.fixture(scope="session")
def infrared():
    return Detector("infrared", device="cpu")


@pytest.fixture(scope="session")
def released_detector():
    return Detector(RELEASED_MODEL, device="cpu")


@pytest.fixture(scope="session")
def fake():
    return Detector(FAKE, device="cpu")


@pytest.fixture
def run(capfd):
    """Runs a command, and returns its exit status, stdout and stderr."""

    def run_command(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return run_command


@pytest.fixture
def run_expecting_error(run):
    """Runs a command that must fail with one line, and returns that line."""

    def run_command(*arguments):
        status, _, errors = run(*arguments)
        assert status == 1
        (line,) = errors.splitlines()
        assert line.startswith("error: ")
        return line

    return run_command
