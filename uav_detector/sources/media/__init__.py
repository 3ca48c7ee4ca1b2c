"""Frames and capture metadata from photos, videos and memory cards."""
