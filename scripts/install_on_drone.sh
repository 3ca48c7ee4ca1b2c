#!/usr/bin/env bash
# Usage: install_on_drone.sh [DIRECTORY]      with ROS 2 sourced; DIRECTORY is ~/uav_detector by default
# Installs the node and the command line into DIRECTORY, and changes nothing outside it.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
directory=$(realpath -m "${1:-$HOME/uav_detector}")
python=$directory/venv/bin/python
cd /  # in the clone, pyenv would choose the developers' Python over ROS's

if ! python3 -c 'import rclpy, vision_msgs, colcon_core' 2>/dev/null; then
    echo "error: source ROS 2, and run: sudo apt install ros-\$ROS_DISTRO-vision-msgs" \
        "python3-venv python3-colcon-common-extensions" >&2
    exit 1
fi
if [ -n "$(ls -A "$directory" 2>/dev/null)" ] && [ ! -e "$directory/venv/pyvenv.cfg" ]; then
    echo "error: $directory is not empty and is not an earlier install: choose another directory" >&2
    exit 1
fi
python3 -m venv --system-site-packages "$directory/venv"

# The system's OpenCV, SciPy and ROS messages are built for its numpy, so pip may not leave that
# major version. Ubuntu 22.04's is one patch too old for ONNX Runtime, and its SciPy needs < 1.25.
python3 - >"$directory/constraints.txt" <<'PYTHON'
import numpy
old = tuple(map(int, numpy.__version__.split(".")[:2])) < (1, 25)
print("numpy<1.25" if old else f"numpy=={numpy.__version__}")
PYTHON
requirements=(--requirement "$source/requirements/tools.txt")
# NVIDIA's builds of these have other package names, and pip's would shadow them.
"$python" -c 'import onnxruntime' 2>/dev/null || requirements+=(onnxruntime)
"$python" -c 'import cv2' 2>/dev/null || requirements+=(opencv-python-headless)
"$python" -m pip install --quiet --constraint "$directory/constraints.txt" "${requirements[@]}" \
    rasterio pymavlink pyserial

"$python" -m colcon --log-base "$directory/log" build --paths "$source" \
    --build-base "$directory/build" --install-base "$directory/install"
printf 'source %q\n' "$directory/install/setup.bash" "$directory/venv/bin/activate" >"$directory/setup.bash"

set +u
source "$directory/setup.bash"
uav-detector doctor
echo "Installed. In each shell, run: source $directory/setup.bash"
