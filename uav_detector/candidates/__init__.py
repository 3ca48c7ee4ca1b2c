"""Doubtful targets, ranked for review, and the probability that a search missed none."""
