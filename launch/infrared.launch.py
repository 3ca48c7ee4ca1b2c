"""The infrared detector on one camera."""

from launch import LaunchDescription

from uav_detector.ros.launching import create_detector_actions


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(create_detector_actions("infrared.yaml"))
