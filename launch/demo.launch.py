"""A simulated survey flight through the live node and rviz."""

from launch import LaunchDescription
from launch_ros.actions import Node

from uav_detector.ros.launching import create_detector_actions


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *create_detector_actions(
                "demo.yaml", image="/simulated/image_raw", rviz="true", run_name="demo"
            ),
            Node(package="uav_detector", executable="simulated_camera", output="screen"),
        ]
    )
