"""Generate real type support for message packages, where ROS 2 comes from wheels.

Usage: generate_messages.py PACKAGE...
"""

import os
import re
import runpy
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

PACKAGE_SOURCE = Path(__file__).parents[1] / "uav_detector"
DEFINITIONS = runpy.run_path(str(PACKAGE_SOURCE / "messages/definitions.py"))["DEFINITIONS"]
PACKAGE = """<?xml version="1.0"?>
<package format="3">
  <name>NAME</name>
  <version>4.1.1</version>
  <description>The types that uav_detector uses</description>
  <maintainer email="maintainers@example.com">uav_detector maintainers</maintainer>
  <license>Apache-2.0</license>
  <depend>std_msgs</depend>
  <depend>geometry_msgs</depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""
CMAKE = """cmake_minimum_required(VERSION 3.20)
project(NAME)
foreach(package ament_cmake rosidl_default_generators std_msgs geometry_msgs)
  find_package(${package} REQUIRED)
endforeach()
file(GLOB messages RELATIVE ${CMAKE_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(NAME ${messages} DEPENDENCIES std_msgs geometry_msgs)
ament_package()
"""


def repair_include_paths() -> None:
    """The wheels name the include directories of the machine that built them."""
    for path in Path(sys.prefix).glob("share/*/cmake/*generator_py*.cmake"):
        text = re.sub(
            r'/opt/python/[^;"]*',
            lambda match: (
                np.get_include() if "numpy" in match[0] else sysconfig.get_path("include")
            ),
            path.read_text(),
        )
        path.write_text(text)


def generate_package(package: str) -> None:
    environment = {
        **os.environ,
        "AMENT_PREFIX_PATH": sys.prefix,
        "CMAKE_PREFIX_PATH": sys.prefix,
        "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}",
    }
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory)
        (source / "msg").mkdir()
        for name, fields in DEFINITIONS.items():
            if name.startswith(f"{package}/"):
                (source / f"{name.partition('/')[2]}.msg").write_text(fields + "\n")
        (source / "package.xml").write_text(PACKAGE.replace("NAME", package))
        (source / "CMakeLists.txt").write_text(CMAKE.replace("NAME", package))
        options = [
            f"-DCMAKE_INSTALL_PREFIX={sys.prefix}",
            f"-DPython3_EXECUTABLE={sys.executable}",
            "-DBUILD_TESTING=OFF",
        ]
        jobs = str(os.cpu_count())
        for step in (
            ["-S", ".", "-B", "build", *options],
            ["--build", "build", "--parallel", jobs],
            ["--install", "build"],
        ):
            process = subprocess.run(
                ["cmake", *step], cwd=source, env=environment, capture_output=True, text=True
            )
            if process.returncode:
                sys.exit(
                    f"{process.stdout[-3000:]}{process.stderr[-3000:]}\ncmake {step[0]} failed"
                )


if __name__ == "__main__":
    repair_include_paths()
    for package_name in sys.argv[1:]:
        if not find_spec(package_name):
            generate_package(package_name)
