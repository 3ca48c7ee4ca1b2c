"""Frames and telemetry from ROS bags."""
