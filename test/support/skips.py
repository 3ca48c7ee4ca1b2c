"""The only reasons for which a test may skip in CI. Whatever `.ci/run` can install is not one."""

import re

_NOT_PACKAGED = "PyPI, Debian and conda-forge have no ROS 2 build of it"
ALLOWED = {
    "NVIDIA GPU": "CI has none",
    "AVX2": "INT8 needs it",
    "a core to spare": "the runner may have one core",
    "launch_ros": _NOT_PACKAGED,
    "ros2cli": _NOT_PACKAGED,
    "ros2bag": _NOT_PACKAGED,
    "cv_bridge": _NOT_PACKAGED,
}


def find_unexpected_skips(reasons, absent_modules):
    """`absent_modules` are those that this environment omits on purpose."""
    pattern = "|".join(rf"\b{re.escape(key)}\b" for key in (*ALLOWED, *absent_modules))
    return [reason for reason in reasons if not re.search(pattern, reason)]
