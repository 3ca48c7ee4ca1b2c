"""Conversion between ROS messages and this package's types, without importing ROS."""
