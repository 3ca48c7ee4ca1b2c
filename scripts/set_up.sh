#!/usr/bin/env bash
# Usage: set_up.sh PYTHON DIRECTORY REQUIREMENTS ROS_REQUIREMENTS [MESSAGE_PACKAGE...]
# Makes a virtual environment with ROS 2 in it: the sourced one if there is one, else from wheels.
set -euo pipefail
python=$1 directory=$2 requirements=$3 ros_requirements=$4
pip_install=("$directory/bin/pip" install --quiet --no-compile --requirement "$requirements")

# Checked first, so that an unsupported Python leaves no environment behind.
"$python" - "$(cat .python-version)" <<'PYTHON'
import sys
if not (3, 10) <= sys.version_info[:2] <= tuple(map(int, sys.argv[1].split("."))):
    sys.exit("error: Python 3.10 to %s is required, got %d.%d" % (sys.argv[1], *sys.version_info[:2]))
PYTHON

if [ -e "$directory/pyvenv.cfg" ] && [ "$("$directory/bin/python" -V)" != "$("$python" -V)" ]; then
    echo "error: $directory was created with another Python than $python: delete it, or set PYTHON" >&2
    exit 1
fi

if [ -n "${ROS_DISTRO:-}" ] && "$python" -c 'import rclpy' 2>/dev/null; then
    echo "Setting up $directory with the sourced ROS 2 $ROS_DISTRO"
    "$python" -m venv --system-site-packages "$directory"
    "$directory/bin/python" -c 'import vision_msgs' 2>/dev/null ||
        { echo "error: install ros-$ROS_DISTRO-vision-msgs first" >&2; exit 1; }
    "${pip_install[@]}"
elif [ "$(uname -sm)" = "Linux x86_64" ]; then
    echo "Setting up $directory with ROS 2 from wheels, which takes a few minutes"
    "$python" -m venv "$directory"
    "${pip_install[@]}" --requirement "$ros_requirements"
    "$directory/bin/python" scripts/generate_messages.py vision_msgs "${@:5}"
else
    echo "Setting up $directory without ROS 2: none is sourced, and there are no wheels for this machine"
    "$python" -m venv "$directory"
    "${pip_install[@]}"
fi
touch "$directory/COLCON_IGNORE"
