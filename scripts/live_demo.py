"""Fly the simulated camera through the live node, and print its output for a few seconds."""

import argparse
import os
import shlex
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

MESSAGE_COUNT, TIMEOUT_SECONDS = 50, 60


@contextmanager
def run_flight(*parameters: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Start the node and the camera, and yield the node's process."""
    parameter_file = Path(__file__).parents[1] / "config" / "demo.yaml"
    options = ["-r", "image:=/simulated/image_raw", "--params-file", str(parameter_file)]
    options += [word for parameter in parameters for word in ("-p", parameter)]
    processes = [
        subprocess.Popen([sys.executable, "-m", f"uav_detector.ros.{module}", *arguments])
        for module, arguments in (
            ("detector_node", ["--ros-args", *options]),
            ("simulated_camera", []),
        )
    ]
    try:
        yield processes[0]
    finally:
        for process in processes:
            process.terminate()
            process.wait()


def print_tracks() -> int:
    import rclpy
    from vision_msgs.msg import Detection2DArray

    print("\nNow the same flight, live through the ROS 2 node:", flush=True)
    messages = []
    with run_flight():
        rclpy.init()
        node = rclpy.create_node("demo_listener")
        node.create_subscription(Detection2DArray, "/uav_detector/detections", messages.append, 10)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while len(messages) < MESSAGE_COUNT and time.monotonic() < deadline:
            rclpy.spin_once(node, timeout_sec=0.1)
    tracks = {
        d.id: d.results[0].hypothesis.class_id for message in messages for d in message.detections
    }
    print(
        f"{len(messages)} Detection2DArray messages, with these tracks: "
        f"{dict(Counter(tracks.values()))}"
    )
    command = shlex.join([os.path.relpath(sys.executable), os.path.relpath(__file__), "--watch"])
    print(f"\nTo watch the simulated flight live in a browser, run:\n    {command}")
    return 0 if tracks else 1


def serve_live_page() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    print(f"Open http://127.0.0.1:{port}/ once the node has started. Ctrl+C stops.", flush=True)
    with suppress(KeyboardInterrupt), run_flight(f"console_port:={port}") as node:
        return node.wait()
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--watch", action="store_true", help="serve the live page until Ctrl+C")
    is_watching = parser.parse_args().watch
    if not find_spec("rclpy"):
        print("rclpy is not installed, so the live part of the demo is skipped.")
        return int(is_watching)
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ.update(ROS_LOCALHOST_ONLY="1")
    return serve_live_page() if is_watching else print_tracks()


if __name__ == "__main__":
    sys.exit(main())
