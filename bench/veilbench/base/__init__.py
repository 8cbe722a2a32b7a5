"""Errors, seeds, progress and threads: what every other folder needs."""
