"""Measuring how fast a detector runs."""
