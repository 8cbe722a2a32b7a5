"""Scores, intervals, noise and transforms of arrays."""
