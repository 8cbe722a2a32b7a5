"""Viewings of videos, from logs or from a simulation."""
