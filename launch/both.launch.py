"""An infrared and a visible detector side by side, in namespaces of those names."""

from launch import LaunchDescription

from uav_detector.ros.launching import create_namespaced_detector


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *create_namespaced_detector("infrared", peer="visible"),
            *create_namespaced_detector("visible", joint="infrared"),
        ]
    )
