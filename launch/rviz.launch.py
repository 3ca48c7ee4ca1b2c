"""rviz alone, to watch a node that runs on another machine."""

from launch import LaunchDescription

from uav_detector.ros.launching import create_viewer_actions


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(create_viewer_actions())
