"""Corrections to poses and ground height, from image matches."""
