"""A bag played through the live node in sim time, with rviz."""

from launch import LaunchDescription

from uav_detector.ros.launching import create_bag_player, create_detector_actions


def generate_launch_description() -> LaunchDescription:
    detector = create_detector_actions(
        "infrared.yaml", image=None, rviz="true", use_sim_time="true", run_name="replay"
    )
    return LaunchDescription([*detector, *create_bag_player()])
