"""Reads and writes users' files, and turns a table into a dataset."""
